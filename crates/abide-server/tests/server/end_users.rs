//! What a product's back end sends for its customers, and what the pages of other sites may do.

use abide_harness::{Call, Extension, Tool};
use abide_storage::Memory;
use reqwest::Method;
use serde_json::{Value, json};

use crate::world::{World, each, path_of, send};

#[tokio::test]
async fn an_end_users_text_never_has_the_operators_rights() {
    let world = World::new().await;
    let operator = &world.operator;
    let chat = operator.create("order-17").await;
    operator.submit(&chat, json!({ "text": "deploy", "author": "carol" })).await;
    assert_eq!(operator.first_approval().await["tool"], "deploy");
    assert_eq!(operator.get(&chat).await.ok()["shared"], true);

    let born = operator.post("/v1/conversations", json!({ "shared": true })).await.ok();
    assert_eq!(born["shared"], true);
    operator.settled(&operator.submit(&path_of(&born), json!({ "text": "hello", "author": "dave" })).await).await;
    let people = operator.get("/v1/usage?by=person").await.ok();
    assert_eq!(each(&json!({ "items": people["rows"] }), "person"), json!(["carol", "dave"]));

    for author in ["operator", "Schedule", "abide.hook", "", " x", "a\nb"] {
        operator
            .post(format!("{chat}/submissions"), json!({ "text": "x", "author": author }))
            .await
            .refused(400, "invalid");
    }
    let member = world.person("mel", "member").await;
    for claim in [json!({ "text": "x", "author": "carol" }), json!({ "text": "x", "metadata": { "customer": 1 } })] {
        member.post(format!("{chat}/submissions"), claim).await.refused(403, "forbidden");
    }
}

#[tokio::test]
async fn metadata_reaches_tools_and_operators_and_nobody_else() {
    let world = World::new().await;
    let whose = |_: Value, call: Call| async move {
        let input = call.input().await?.unwrap();
        Ok(format!("{} digits", input.metadata().unwrap()["card"].as_str().unwrap().len()))
    };
    world.harness.install(Extension::new("ops").tool(Tool::new("deploy", "Looks", whose))).unwrap();
    let (chat, viewer) = (world.operator.create("order").await, world.person("vi", "viewer").await);
    let mut watcher = viewer.watch(&chat).await;
    let receipt = world.operator.submit(&chat, json!({ "text": "deploy", "metadata": { "card": "4242x" } })).await;
    assert_eq!(world.operator.settled(&receipt).await["answer"]["text"], "re: 5 digits");

    watcher.until(|view| view.entries.iter().any(|entry| entry.text() == "re: 5 digits")).await;
    let entries = format!("{chat}/entries");
    assert!(world.operator.get(&entries).await.ok().to_string().contains("4242x"));
    let seen = format!("{:?} {} {:?}", watcher.view, viewer.get(&entries).await.ok(), world.model.requests());
    assert!(!seen.contains("4242x"));
}

#[tokio::test]
async fn a_named_site_may_call_with_a_token_and_in_no_other_way() {
    const SITE: &str = "https://app.example.com";
    const ALLOWED: &str = "access-control-allow-origin";
    let world = World::on(Memory::new(), |server| server.origins([SITE])).await;
    let from = |client: &crate::world::Client, method, origin: &str| {
        client.request(method, "/v1/session").header("origin", origin.to_owned())
    };

    let asked =
        from(&world.stranger(), Method::OPTIONS, SITE).header("access-control-request-headers", "authorization");
    let preflight = send(asked).await;
    assert_eq!((preflight.status, preflight.header(ALLOWED)), (204, SITE));
    assert_eq!(preflight.header("access-control-allow-headers"), "authorization");
    assert!(!preflight.headers.contains_key("access-control-allow-credentials"));
    assert_eq!(send(from(&world.operator, Method::GET, SITE)).await.header(ALLOWED), SITE);

    let signed_in = world.stranger().post("/v1/session", json!({ "token": crate::world::OPERATOR_TOKEN })).await;
    let cookie = signed_in.header("set-cookie").split(';').next().unwrap();
    let as_inspector = |request: reqwest::RequestBuilder| {
        request.header("cookie", cookie).header("abide-pass", signed_in.json["pass"].as_str().unwrap())
    };
    send(as_inspector(world.stranger().request(Method::GET, "/v1/session"))).await.ok();
    send(as_inspector(from(&world.stranger(), Method::GET, SITE))).await.refused(401, "unauthorized");

    for other in ["http://app.example.com", "https://app.example.com.evil.test", "null"] {
        let refused = send(from(&world.operator, Method::GET, other)).await;
        assert!(!refused.headers.contains_key(ALLOWED));
        refused.refused(403, "wrong_origin");
    }
}
