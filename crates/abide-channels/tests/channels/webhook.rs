//! The webhook, against a loopback receiver.

use std::{sync::Arc, time::Duration};

use abide_channels::{OutboxTx, Outgoing, State, Webhook};
use axum::{
    Router,
    http::{HeaderMap, StatusCode},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::stage::*;

/// The example of the Standard Webhooks libraries.
const SECRET: &str = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

#[test]
fn it_signs_as_the_standard_does_and_refuses_a_weak_secret() {
    let webhook = Webhook::new("http://127.0.0.1/hook", &format!("whsec_{SECRET}\n")).unwrap();
    let signature = webhook.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#);
    assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    for (url, secret) in [("http://127.0.0.1/hook", "aHVudGVyMg=="), ("hooks.example/hunter2", SECRET)] {
        let error = Webhook::new(url, secret).err().unwrap().to_string();
        assert!(!error.contains("hunter2") && !error.contains("aHVu"), "{error}");
    }
}

#[tokio::test]
async fn it_retries_under_one_id_and_follows_no_redirect() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let statuses = [503, 204, 307, 410].map(|status| StatusCode::from_u16(status).unwrap());
    let record = seen.clone();
    let receiver = Router::new().fallback(async move |headers: HeaderMap, body: String| {
        record.lock().push((headers, body));
        (statuses[record.lock().len() - 1], [("retry-after", "90"), ("location", "/elsewhere")])
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let webhook = Webhook::new(&format!("http://{}/hook", listener.local_addr().unwrap()), SECRET).unwrap();
    tokio::spawn(axum::serve(listener, receiver).into_future());

    let stage = Stage::new();
    let process = stage.start().await;
    let _running = process.outbox().attach("crm", webhook.clone()).unwrap();
    let event = |total| Outgoing::text("crm", "order-17", "order.changed").data(json!({ "total": total }));
    let app = process.harness.conversation("app").await.unwrap();
    app.commit(|tx| (1..=3).try_for_each(|total| tx.enqueue(event(total)))).await.unwrap();
    until("the first refusal", async || process.messages().await[0].error.is_some()).await;
    stage.clock.advance(Duration::from_secs(90));
    until("the outcomes", async || process.states().await == [State::Sent, State::Dead, State::Dead]).await;

    let seen = seen.lock();
    let header = |index: usize, name: &str| seen[index].0[name].to_str().unwrap();
    assert_eq!((seen.len(), header(0, "webhook-id"), &seen[0].1), (4, header(1, "webhook-id"), &seen[1].1));
    assert_eq!((header(0, "webhook-timestamp"), header(1, "webhook-timestamp")), ("1798761600", "1798761690"));
    assert_eq!(
        header(1, "webhook-signature"),
        webhook.sign(header(1, "webhook-id"), 1_798_761_690, seen[1].1.as_bytes())
    );
    assert_eq!(
        serde_json::from_str::<Value>(&seen[1].1).unwrap(),
        json!({ "type": "order.changed", "timestamp": "2027-01-01T00:00:00Z", "address": "order-17", "data": { "total": 1 } })
    );
}
