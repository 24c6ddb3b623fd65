//! Reminders and schedules, through the binary and its API.

use reqwest::{Client, Method};
use serde_json::{Value, json};

use crate::{
    listening::Listening,
    scripts::obey,
    world::{World, until},
};

async fn send_as(server: &Listening, token: &str, method: Method, path: &str, body: Value) -> (u16, Value) {
    let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.request(method, format!("{}/v1/{path}", server.url())).bearer_auth(token);
    let response = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
async fn a_reminder_that_run_sets_is_fired_once_by_a_later_process() {
    let world = World::new(obey).await;
    world.configure("time_zone = \"Tokyo\"", "");
    world.run(&["run", "hi"]).await.with(2, &["config.toml:2", "IANA"]);

    world.configure("time_zone = \"Asia/Tokyo\"", "");
    let elsewhere = ["run", r#"schedule {"text":"Tea.","after":"1h"}"#, "--store", "other.db"];
    world.run(&elsewhere).await.with(0, &["Reminders fire while `abide serve --store other.db` runs"]);
    let answer = world.run(&["run", r#"schedule {"text":"Tea.","after":"2s"}"#]).await.ok();
    assert!(answer.contains("Asia/Tokyo): Tea."), "{answer}");
    let server = Listening::start(&world, &["serve"]).await;
    world
        .until_stored(|view| view.entries.iter().any(|entry| entry.text().starts_with("re: [A reminder is due")))
        .await;
    server.kill().await;
    world.run(&["resume"]).await.ok();
    let inputs = world.entries("user").await;
    assert_eq!((inputs.len(), &inputs[1]["author"]), (2, &json!("schedule")));
}

#[tokio::test]
async fn the_api_adds_lists_and_cancels_schedules_within_each_tokens_rights() {
    let world = World::echo().await;
    let server = Listening::start(&world, &["serve"]).await;
    let create = async |name| server.post("conversations", json!({ "name": name })).await["id"].take();
    let (_, theirs) = (create("mine").await, create("theirs").await);
    let token = async |name, role| {
        let issued = server.post("tokens", json!({ "name": name, "role": role, "conversations": [theirs] }));
        issued.await["token"].as_str().unwrap().to_owned()
    };
    let (member, viewer) = (token("m", "member").await, token("v", "viewer").await);
    let daily = || json!({ "text": "News.", "cron": "0 9 * * *", "time_zone": "Asia/Tokyo" });
    let mine = server.post("conversations/mine/schedules", daily()).await;
    assert_eq!(mine["next_at"].as_i64().unwrap() % 86_400_000, 0);

    let add = async |token, to, body| {
        send_as(&server, token, Method::POST, &format!("conversations/{to}/schedules"), body).await
    };
    assert_eq!((add(&member, "mine", daily()).await.0, add(&viewer, "theirs", daily()).await.0), (404, 403));
    for wrong in [json!({ "text": "x" }), json!({ "text": "x", "at": 5 }), json!({ "text": "x", "cron": "* * * * *" })]
    {
        assert_eq!(add(&member, "theirs", wrong).await.0, 400);
    }
    let (_, once) = add(&member, "theirs", json!({ "text": "Tea.", "at": "2999-01-01T00:00Z" })).await;

    let first = server.get("schedules?limit=1").await;
    let second = server.get(&format!("schedules?before={}", first["next"].as_str().unwrap())).await;
    assert_eq!((&first["items"], &second["items"]), (&json!([mine]), &json!([once])));
    assert_eq!(send_as(&server, &viewer, Method::GET, "schedules", Value::Null).await.1["items"], json!([once]));

    let cancel = async |token, schedule: &Value| {
        let path = format!("schedules/{}", schedule["id"].as_str().unwrap());
        send_as(&server, token, Method::DELETE, &path, Value::Null).await.0
    };
    let statuses = [cancel(&member, &mine).await, cancel(&viewer, &once).await, cancel(&member, &once).await];
    assert_eq!((statuses, cancel(&member, &once).await), ([404, 403, 200], 404));
    until("the list to shrink", async || server.get("schedules").await["items"] == json!([mine])).await;
}
