//! `/metrics` and the log.

use abide::models::testing::Script;
use reqwest::Client;
use serde_json::{Value, json};

use crate::{
    listening::Listening,
    world::{Process, World, bash},
};

pub(crate) async fn fetch(server: &Listening, path: &str, token: &Value) -> (u16, String) {
    let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.get(format!("{}/{path}", server.url())).bearer_auth(token.as_str().unwrap());
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn one_round() -> World {
    World::new(|request| match request.last_role() {
        "tool" => Script::new().text("an answer about marlin").usage(30, 4),
        _ => bash("echo sail$((1))fish # tuna").usage(20, 3),
    })
    .await
}

#[tokio::test]
async fn a_scrape_counts_a_run_and_names_nothing_of_it() {
    let world = one_round().await;
    let server = Listening::start(&world, &["serve"]).await;
    let id = server.post("conversations", json!({ "name": "kingfisher" })).await["id"].take();
    server.post("conversations/kingfisher/submissions", json!({ "text": "swordfish" })).await;
    server.said("kingfisher", "marlin").await;
    let token = async |body| server.post("tokens", body).await["token"].take();
    let limited = token(json!({ "name": "one", "role": "viewer", "conversations": [id] })).await;
    let scraper = token(json!({ "name": "all", "role": "viewer", "all": true })).await;
    assert_eq!(fetch(&server, "metrics", &limited).await.0, 403);
    assert_eq!(fetch(&server, "kingfisher", &json!("wrong")).await.0, 404);

    let (_, page) = fetch(&server, "metrics", &scraper).await;
    for sample in [
        r#"abide_runs_total{outcome="answered"} 1"#,
        r#"abide_tool_calls_total{outcome="ok"} 1"#,
        r#"abide_model_requests_total{provider="local",outcome="ok"} 2"#,
        r#"abide_model_tokens_total{provider="local",kind="input"} 50"#,
        r#"abide_http_requests_total{route="/v1/conversations/{conversation}/submissions",method="POST",status="200"} 1"#,
        r#"abide_http_requests_total{route="other",method="GET",status="404"} 1"#,
        r#"abide_outbox_messages{state="unknown"} 0"#,
        "abide_held_trees 0",
        "abide_store_processes 1",
        "abide_store_up 1",
    ] {
        assert!(page.lines().any(|line| line == sample), "{sample} is not in:\n{page}");
    }
    assert!(!page.contains("fish") && !page.contains("abide_flush_duration_seconds_count 0"), "{page}");
}

#[tokio::test]
async fn the_most_verbose_log_has_every_span_and_no_content() {
    let world = one_round().await;
    world.configure("", "api_key_env = \"LOCAL_KEY\"");
    let mut command = world.command(&["run", "swordfish", "-c", "kingfisher", "--json"]);
    let ended = Process::start(command.env("ABIDE_LOG", "trace").env("LOCAL_KEY", "sesame")).end().await;
    let log = ended
        .with(0, &["step{task=t_", "flush{number=", "model_request{model=local/small", r#"tool_call{tool="bash"}"#]);
    assert!(log.out.contains("sail1fish"), "{log:?}");
    for content in ["fish", "tuna", "marlin", "sesame"] {
        assert!(!log.err.contains(content), "{content} is in:\n{}", log.err);
    }
}

#[tokio::test]
async fn idle_conversations_stay_in_memory_unless_the_cache_is_too_small() {
    for (setting, expected) in [("", 20..100), ("cache_mb = 0", 0..10)] {
        let world = World::echo().await;
        world.configure(setting, "");
        let server = Listening::start(&world, &["serve"]).await;
        for _ in 0..20 {
            server.post("conversations", json!({})).await;
        }
        let (_, page) = fetch(&server, "metrics", &json!(server.token)).await;
        let trees = page.lines().find_map(|line| line.strip_prefix("abide_resident_trees ")?.parse().ok()).unwrap();
        assert!(expected.contains(&trees), "{trees} trees with {setting:?}");
    }
}
