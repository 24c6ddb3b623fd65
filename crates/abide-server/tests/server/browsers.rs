//! The cookie, and what keeps other web pages out.

use abide_core::storage::Memory;
use reqwest::Method;
use serde_json::json;
use tokio::net::TcpListener;

use crate::world::{Client, OPERATOR_TOKEN, Reply, World, send};

async fn get_with(client: &Client, headers: &[(&str, &str)]) -> Reply {
    let request = client.request(Method::GET, "/v1/session");
    send(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).await
}

async fn cookie_of(browser: &Client, token: &str) -> String {
    let reply = browser.post("/v1/session", json!({ "token": token })).await;
    let (cookie, attributes) = reply.header("set-cookie").split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Strict"), "{attributes}");
    cookie.into()
}

#[tokio::test]
async fn a_cookie_signs_in_only_this_servers_page_and_ends_with_its_token() {
    let (world, other) = (World::new().await, World::new().await);
    let (browser, ann) = (world.stranger(), world.person("ann", "viewer").await);
    browser.post("/v1/session", json!({ "token": "wrong" })).await.refused(401, "unauthorized");
    let (own, others) =
        (cookie_of(&browser, ann.token.as_ref().unwrap()).await, cookie_of(&other.stranger(), OPERATOR_TOKEN).await);
    let both = format!("{others}; {own}");
    assert_eq!(get_with(&browser, &[("cookie", &both), ("origin", &browser.base)]).await.ok()["name"], "ann");
    assert_eq!(get_with(&other.stranger(), &[("cookie", &both)]).await.ok()["name"], "operator");

    get_with(&browser, &[("cookie", &both), ("sec-fetch-site", "same-site")]).await.refused(401, "unauthorized");
    assert!(browser.delete("/v1/session").await.header("set-cookie").contains("=; Max-Age=0"));
    world.operator.delete("/v1/tokens/ann").await.ok();
    get_with(&browser, &[("cookie", &both)]).await.refused(401, "unauthorized");
}

#[tokio::test]
async fn other_origins_and_host_names_are_refused_even_with_a_token() {
    let world = World::on(Memory::new(), |server| server.hosts(["abide.test"])).await;
    for origin in ["https://other.test", "http://127.0.0.1:1", "http://localhost", "https://abide.test:8443", "null"] {
        get_with(&world.operator, &[("origin", origin)]).await.refused(403, "wrong_origin");
    }
    for host in ["other.test", "localhost.other.test:7750", "127.0.0.1.other.test", "192.0.2.1", ""] {
        get_with(&world.operator, &[("host", host)]).await.refused(403, "wrong_host");
    }
    for host in ["localhost:7750", "[::1]:7750", "Abide.test", "abide.test:8443"] {
        get_with(&world.operator, &[("host", host), ("origin", &format!("http://{host}"))]).await.ok();
    }
    let through_proxy = world.stranger().request(Method::POST, "/v1/session").header("origin", "https://abide.test");
    assert!(
        send(through_proxy.json(&json!({ "token": OPERATOR_TOKEN }))).await.header("set-cookie").ends_with("Secure")
    );
}

#[tokio::test]
async fn a_mounted_router_keeps_its_checks_and_leads_to_its_page() {
    let world = World::new().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let browser = Client::new(format!("http://{}/agent", listener.local_addr().unwrap()));
    tokio::spawn(
        axum::serve(listener, axum::Router::new().nest_service("/agent", world.server.router())).into_future(),
    );

    let page = browser.request(Method::GET, "").send().await.unwrap();
    assert_eq!((page.status().as_u16(), page.url().path()), (200, "/agent/"));
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("script-src 'self'") && policy.contains("frame-ancestors 'none'"), "{policy}");
    browser.get("/v1/session").await.refused(401, "unauthorized");
    let operator = browser.with_token(OPERATOR_TOKEN);
    get_with(&operator, &[("host", "other.test")]).await.refused(403, "wrong_host");
    assert_eq!(operator.ask(&operator.create("a").await, "hello").await["answer"]["text"], "re: hello");
}
