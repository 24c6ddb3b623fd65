//! Every route of the OpenAPI document against every role. The rights are stated here, apart from the route table, and
//! a route that is not mentioned must be the operator's alone.

use reqwest::Method;
use serde_json::{Value, json};

use crate::world::{Client, Reply, World, path_of, picture, send, text};

const ANYONE: &[&str] = &[
    "GET /",
    "GET /app.js",
    "GET /app.css",
    "GET /icon.svg",
    "GET /healthz",
    "GET /openapi.json",
    "POST /v1/session",
    "DELETE /v1/session",
];

const VIEWERS: &[&str] = &[
    "GET /v1/session",
    "GET /metrics",
    "GET /v1/usage",
    "GET /v1/search",
    "GET /v1/schedules",
    "GET /v1/approvals",
    "GET /v1/questions",
    "GET /v1/attention",
    "GET /v1/tasks/{task}",
    "GET /v1/tasks/{task}/calls",
    "GET /v1/conversations",
    "GET /v1/conversations/{conversation}",
    "GET /v1/conversations/{conversation}/markdown",
    "GET /v1/conversations/{conversation}/watch",
    "GET /v1/chat/{id}",
    "GET /v1/chat/{id}/stream",
    "GET /v1/conversations/{conversation}/entries",
    "GET /v1/conversations/{conversation}/entries/{entry}",
    "GET /v1/conversations/{conversation}/entries/{entry}/calls",
    "GET /v1/conversations/{conversation}/entries/{entry}/context",
    "GET /v1/conversations/{conversation}/blobs/{blob}",
    "GET /v1/conversations/{conversation}/submissions",
    "GET /v1/conversations/{conversation}/submissions/{submission}",
    "GET /v1/conversations/{conversation}/settings",
    "GET /v1/conversations/{conversation}/permissions",
    "GET /v1/conversations/{conversation}/usage",
    "GET /v1/conversations/{conversation}/diagnosis",
    "GET /v1/conversations/{conversation}/tasks",
    "GET /v1/conversations/{conversation}/documents",
    "GET /v1/conversations/{conversation}/documents/{kind}",
];

const MEMBERS: &[&str] = &[
    "POST /v1/conversations",
    "PATCH /v1/conversations/{conversation}",
    "POST /v1/chat",
    "POST /v1/chat/{id}/stop",
    "POST /v1/conversations/{conversation}/submissions",
    "DELETE /v1/conversations/{conversation}/submissions/{submission}",
    "POST /v1/conversations/{conversation}/recalls",
    "POST /v1/conversations/{conversation}/abort",
    "POST /v1/conversations/{conversation}/continue",
    "POST /v1/conversations/{conversation}/compact",
    "POST /v1/conversations/{conversation}/reset",
    "POST /v1/conversations/{conversation}/forks",
    "GET /v1/conversations/{conversation}/diff",
    "GET /v1/conversations/{conversation}/entries/{entry}/diff",
    "POST /v1/conversations/{conversation}/undo",
    "PATCH /v1/conversations/{conversation}/settings",
    "POST /v1/conversations/{conversation}/schedules",
    "DELETE /v1/schedules/{schedule}",
];

/// Each as `METHOD /path`.
pub(crate) async fn routes(world: &World) -> Vec<String> {
    let document = world.stranger().get("/openapi.json").await.ok();
    let paths = document["paths"].as_object().unwrap().iter();
    let methods = |(path, item): (&String, &Value)| {
        item.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())).collect::<Vec<_>>()
    };
    paths.flat_map(methods).collect()
}

/// Real values for the parameters of paths.
pub(crate) struct Sample(pub(crate) Vec<(&'static str, String)>);

impl Sample {
    pub(crate) async fn new(world: &World, name: &str, author: &Client) -> Self {
        let (chat, (bytes, input)) = (world.operator.create(name).await, picture());
        world.share(&chat).await;
        world.operator.patch(format!("{chat}/settings"), json!({ "thinking": "low" })).await.ok();
        let receipt = author.settled(&author.submit(&chat, input).await).await;
        let tasks = world.operator.get(format!("{chat}/tasks")).await.ok();
        Self(vec![
            ("{conversation}", chat.rsplit('/').next().unwrap().into()),
            ("{submission}", text(&receipt["id"])),
            ("{entry}", text(&receipt["entry"])),
            ("{task}", text(&tasks["items"][0]["id"])),
            ("{blob}", abide_harness::BlobId::of(&bytes).to_string()),
            ("{kind}", "abide.settings".into()),
            ("{memory}", "operator".into()),
        ])
    }

    pub(crate) async fn call(&self, client: &Client, route: &str) -> Reply {
        let filled = self.0.iter().fold(route.to_owned(), |route, (name, value)| route.replace(name, value));
        let (method, path) = filled.split_once(' ').unwrap();
        send(client.request(method.parse::<Method>().unwrap(), path)).await
    }
}

#[tokio::test]
async fn every_route_admits_exactly_the_roles_that_it_should() {
    let world = World::new().await;
    world.harness.install(abide_tools::extensions::files()).unwrap();
    let (viewer, member) = (world.person("vi", "viewer").await, world.person("mel", "member").await);
    let routes = routes(&world).await;
    for listed in [ANYONE, VIEWERS, MEMBERS].concat() {
        assert!(routes.iter().any(|route| route == listed), "{listed} is not in the document");
    }

    let forged = world.stranger().with_token(&format!("{}x", member.token.as_ref().unwrap()));
    let deputy = world.person("deputy", "operator").await;
    let callers = [
        (0, world.stranger()),
        (0, forged),
        (1, viewer),
        (2, member.clone()),
        (3, deputy),
        (3, world.operator.clone()),
    ];
    for route in &routes {
        // Some routes erase what they are given.
        let sample = Sample::new(&world, route, &member).await;
        let least = [ANYONE, VIEWERS, MEMBERS].iter().position(|list| list.contains(&route.as_str())).unwrap_or(3);
        for (rank, client) in &callers {
            let Reply { status, json, .. } = sample.call(client, route).await;
            let expected: &[u16] = match *rank {
                0 if least > 0 => &[401],
                rank if rank < least => &[403],
                _ if least == 1 && route.ends_with("/stream") => &[204],
                _ if least == 1 && route.contains('{') => &[200],
                // The body is empty, and some parameters name nothing.
                _ => &[200, 400, 404, 409],
            };
            assert!(expected.contains(&status), "{route} gave rank {rank} {status} {json}");
        }
    }
}

#[tokio::test]
async fn where_nothing_is_shared_a_member_can_only_read_and_is_told_the_remedy() {
    let world = World::new().await;
    let (operator, member) = (&world.operator, world.person("mel", "member").await);
    let chat = operator.create("private").await;
    let at = operator.ask(&chat, "delegate").await["entry"].clone();
    let subagent = path_of(&operator.get(&chat).await.ok()["subagents"][0]);
    let reminder = json!({ "text": "tea", "cron": "0 9 * * *" });
    let schedule = operator.post(format!("{chat}/schedules"), reminder.clone()).await.ok();
    let (running, queued) = (operator.say(&chat, "slow").await, operator.say(&chat, "next").await);
    let acts = [
        (Method::POST, "submissions", json!({ "text": "hello" })),
        (Method::POST, "recalls", json!({ "request_id": "1" })),
        (Method::POST, "reset", json!({ "note": "deploy" })),
        (Method::POST, "compact", json!({ "instructions": "say deploy" })),
        (Method::POST, "continue", json!({})),
        (Method::POST, "abort", json!({ "background": true })),
        (Method::POST, "forks", json!({ "at": at })),
        (Method::POST, "schedules", reminder),
        (Method::PATCH, "settings", json!({ "thinking": "high" })),
    ];
    for (method, route, body) in &acts {
        for target in [&chat, &subagent] {
            let reply = send(member.request(method.clone(), format!("{target}/{route}")).json(body)).await;
            assert!(reply.refused(403, "forbidden").contains("abide token open"), "{route}");
        }
    }
    member.delete(format!("/v1/schedules/{}", text(&schedule["id"]))).await.refused(403, "forbidden");
    member.delete(&queued).await.refused(403, "forbidden");

    assert_eq!(member.get(&chat).await.ok()["shared"], false);
    world.latch.open();
    assert_eq!(member.settled(&running).await["answer"]["text"], "one two");
}
