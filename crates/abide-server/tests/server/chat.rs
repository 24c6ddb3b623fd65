//! The routes for `useChat`, where rights and time matter. The inspector's tests drive them with the real client.

use std::time::Duration;

use futures_util::{StreamExt, stream::BoxStream};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use sse_stream::{Sse, SseByteStream};

use crate::world::{Client, World, soon, text, until};

struct Page(BoxStream<'static, Result<Sse, sse_stream::Error>>);

impl Page {
    async fn open(request: RequestBuilder) -> Self {
        let response = soon(request.send()).await.unwrap();
        assert_eq!(response.status(), 200);
        Self(SseByteStream::new(response.bytes_stream()).boxed())
    }

    async fn send(client: &Client, body: Value) -> Self {
        Self::open(client.request(Method::POST, "/v1/chat").json(&body)).await
    }

    async fn next(&mut self) -> Option<Value> {
        serde_json::from_str(&soon(self.0.next()).await?.unwrap().data.unwrap()).ok()
    }

    async fn until(&mut self, sort: &str) -> Value {
        loop {
            let chunk = self.next().await.unwrap_or_else(|| panic!("there was no {sort}"));
            if chunk["type"] == sort {
                return chunk;
            }
        }
    }

    /// The text of the rest.
    async fn answer(mut self) -> String {
        let mut answer = String::new();
        while let Some(chunk) = self.next().await {
            answer.extend(chunk["delta"].as_str().or(chunk["errorText"].as_str()));
        }
        answer
    }
}

fn saying(id: &str, words: &str, mut body: Value) -> Value {
    body["id"] = "chat".into();
    body["messages"] = json!([{ "id": id, "role": "user", "parts": [{ "type": "text", "text": words }] }]);
    body
}

fn approving(approval: &Value, mut body: Value) -> Value {
    let part =
        json!({ "toolCallId": "x", "state": "approval-responded", "approval": { "id": approval, "approved": true } });
    body["id"] = "chat".into();
    body["messages"] = json!([{ "id": "m1-answer", "role": "assistant", "parts": [part] }]);
    body
}

async fn ends_as(world: &World, reason: Value) {
    let has_ended = async || {
        let receipts = world.operator.get("/v1/conversations/chat/submissions").await.ok();
        Some(receipts["items"][0].clone()).filter(|receipt| receipt["status"] != "placed")
    };
    assert_eq!(until(has_ended).await["reason"], reason);
}

#[tokio::test]
async fn a_run_ends_once_its_page_has_stayed_away_unless_it_is_to_keep_running() {
    let world = World::limited(|limits| limits.chat_grace = Duration::ZERO).await;
    Page::send(&world.operator, saying("m1", "hang", json!({}))).await.until("text-delta").await;
    ends_as(&world, "aborted".into()).await;

    let world = World::limited(|limits| limits.chat_grace = Duration::ZERO).await;
    Page::send(&world.operator, saying("m1", "slow", json!({ "keep_running": true }))).await.until("text-delta").await;
    let metrics = async || world.operator.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    until(async || metrics().await.contains("abide_watchers 0").then_some(())).await;
    world.latch.open();
    ends_as(&world, Value::Null).await;

    // It ended while nobody read it, so it is sent once more.
    let resume = || world.operator.request(Method::GET, "/v1/chat/chat/stream");
    assert_eq!(Page::open(resume()).await.answer().await, "one two");
    assert_eq!(resume().send().await.unwrap().status(), 204);
}

#[tokio::test]
async fn a_repeated_message_is_answered_once_and_a_changed_one_is_refused() {
    let world = World::new().await;
    for _ in 0..2 {
        assert_eq!(Page::send(&world.operator, saying("m1", "hi", json!({ "own": 1 }))).await.answer().await, "re: hi");
    }
    assert_eq!(world.model.requests().len(), 1);
    world.operator.post("/v1/chat", saying("m1", "other", json!({}))).await.refused(409, "request_conflict");

    let file = json!({ "type": "file", "mediaType": "image/png", "url": "http://127.0.0.1:1/x.png" });
    let linked = json!({ "id": "chat", "message": { "id": "m2", "role": "user", "parts": [file] } });
    assert!(world.operator.post("/v1/chat", linked).await.refused(400, "invalid").contains("data:"));
    let system = json!({ "id": "chat", "messages": [{ "id": "m3", "role": "system", "parts": [] }] });
    world.operator.post("/v1/chat", system).await.refused(400, "invalid");
}

#[tokio::test]
async fn a_guest_approves_only_what_the_back_end_has_named() {
    let world = World::new().await;
    let mut page = Page::send(&world.operator, saying("m1", "deploy", json!({ "author": "carol" }))).await;
    page.until("tool-input-available").await;
    let approval = world.operator.first_approval().await["id"].clone();
    let forged = approving(&approval, json!({ "author": "carol", "may_approve": ["deploy"] }));
    world.operator.post("/v1/chat", forged).await.refused(403, "forbidden");
    world.operator.post(format!("/v1/approvals/{}", text(&approval)), json!({ "allow": true })).await.ok();
    assert_eq!(page.answer().await, "re: deployed");

    let world = World::new().await;
    let terms = json!({ "author": "carol", "may_approve": ["deploy"] });
    let asked = Page::send(&world.operator, saying("m1", "deploy", terms)).await.until("tool-approval-request").await;
    let answer = Page::send(&world.operator, approving(&asked["approvalId"], json!({}))).await.answer().await;
    assert_eq!(answer, "re: deployed");

    let world = World::new().await;
    let ann = world.member("ann").await;
    ann.post("/v1/chat", saying("m1", "deploy", json!({ "may_approve": ["deploy"] }))).await.refused(403, "forbidden");
    let _page = Page::send(&ann, saying("m1", "deploy", json!({}))).await;
    let approval = world.operator.first_approval().await["id"].clone();
    ann.post("/v1/chat", approving(&approval, json!({}))).await.refused(403, "forbidden");
}

#[tokio::test]
async fn a_guests_forks_follow_the_chat_and_are_erased_with_it() {
    let world = World::new().await;
    let (ann, bob) = (world.member("ann").await, world.member("bob").await);
    assert_eq!(
        Page::send(&ann, saying("m1", "fail", json!({}))).await.answer().await,
        "There is no answer (model_error)."
    );
    let first = text(&ann.get("/v1/chat/chat").await.ok()["conversation"]);
    assert_eq!(bob.get(format!("/v1/chat/{first}")).await.ok()["messages"], json!([]));

    // More than dependants may nest.
    for attempt in 0..40 {
        let edited = saying("m1", &format!("try {attempt}"), json!({ "messageId": "m1" }));
        assert_eq!(Page::send(&ann, edited).await.answer().await, format!("re: try {attempt}"));
    }
    assert!(!format!("{:?}", world.model.requests().last()).contains("try 38"));
    assert_eq!(ann.get("/v1/chat/chat").await.ok()["messages"].as_array().unwrap().len(), 2);

    let chat = format!("/v1/conversations/{first}");
    world.operator.patch(format!("{chat}/settings"), json!({ "budget": { "tokens": 1 } })).await.ok();
    assert_eq!(Page::send(&ann, saying("m2", "more", json!({}))).await.answer().await, "There is no answer (budget).");
    world.operator.delete(&chat).await.ok();
    assert_eq!(world.harness.conversations(abide_harness::Page::ALL).await.unwrap(), []);
}

/// A page that has these messages, each of which has its text as its id.
fn holding(texts: &[&str], mut body: Value) -> Value {
    let message = |text| json!({ "id": text, "role": "user", "parts": [{ "type": "text", "text": text }] });
    body["id"] = "chat".into();
    body["messages"] = texts.iter().map(message).collect();
    body
}

fn again(mut body: Value) -> Value {
    body["trigger"] = "regenerate-message".into();
    body
}

async fn inputs_on_page(client: &Client) -> Vec<String> {
    let messages = client.get("/v1/chat/chat").await.ok()["messages"].as_array().unwrap().clone();
    messages.iter().filter(|message| message["role"] == "user").map(|message| text(&message["id"])).collect()
}

#[tokio::test]
async fn a_guest_cannot_approve_under_the_terms_of_an_earlier_message() {
    let allowed = json!({ "author": "carol", "may_approve": ["deploy"] });
    for earlier in [json!({}), json!({ "author": "dave", "may_approve": ["deploy"] }), allowed.clone()] {
        let world = World::new().await;
        Page::send(&world.operator, saying("m1", "hello", earlier)).await.answer().await;
        let _page = Page::send(&world.operator, saying("m2", "deploy", json!({ "author": "carol" }))).await;
        let approval = world.operator.first_approval().await["id"].clone();
        for terms in [json!({ "author": "carol" }), allowed.clone()] {
            world.operator.post("/v1/chat", approving(&approval, terms)).await.refused(403, "forbidden");
        }
        assert_eq!(world.operator.first_approval().await["id"], approval);
    }

    // The right can be taken back while the call waits.
    let world = World::new().await;
    let asked = Page::send(&world.operator, saying("m1", "deploy", allowed)).await.until("tool-approval-request").await;
    let without = approving(&asked["approvalId"], json!({ "author": "carol" }));
    world.operator.post("/v1/chat", without).await.refused(403, "forbidden");
}

#[tokio::test]
async fn a_page_that_was_loaded_earlier_drops_nothing_and_a_guest_takes_back_only_their_own() {
    let world = World::new().await;
    let by = |author| json!({ "author": author });
    for (texts, author) in [(&["one"][..], "carol"), (&["one", "two"], "carol"), (&["one", "three"], "dave")] {
        Page::send(&world.operator, holding(texts, by(author))).await.answer().await;
    }
    assert_eq!(inputs_on_page(&world.operator).await, ["one", "two", "three"]);
    for author in ["carol", "dave"] {
        world.operator.post("/v1/chat", holding(&["one", "two"], again(by(author)))).await.refused(409, "changed");
    }
    let own = holding(&["one", "three"], again(by("dave")));
    assert_eq!(Page::send(&world.operator, own).await.answer().await, "re: three");
}

#[tokio::test]
async fn the_name_leads_to_where_the_chat_goes_on() {
    let world = World::new().await;
    let (operator, chat) = (&world.operator, "/v1/conversations/chat");
    Page::send(operator, holding(&["one"], json!({}))).await.answer().await;
    Page::send(operator, saying("one", "uno", json!({ "messageId": "one" }))).await.answer().await;
    let latest = operator.get("/v1/chat/chat").await.ok()["conversation"].clone();
    let listed = operator.get("/v1/conversations").await.ok()["items"].clone();
    assert_eq!((&listed[0]["id"], &listed[0]["name"], &listed[1]), (&latest, &json!("chat"), &Value::Null));

    // A limit that is set by name holds for a guest, in this version and in the next.
    operator.patch(format!("{chat}/settings"), json!({ "budget": { "tokens": 1 } })).await.ok();
    let carols = json!({ "author": "carol" });
    for body in [holding(&["one", "two"], carols.clone()), holding(&["one", "two"], again(carols))] {
        assert_eq!(Page::send(operator, body).await.answer().await, "There is no answer (budget).");
    }
    operator.patch(format!("{chat}/settings"), json!({ "budget": null })).await.ok();
    operator.patch(chat, json!({ "name": "Trip plans" })).await.ok();
    assert_eq!(Page::send(operator, holding(&["one", "two", "three"], json!({}))).await.answer().await, "re: three");
    assert_eq!(inputs_on_page(operator).await, ["one", "two", "three"]);

    let latest = text(&operator.get("/v1/chat/chat").await.ok()["conversation"]);
    operator.delete(format!("/v1/conversations/{latest}")).await.ok();
    assert_eq!(world.harness.conversations(abide_harness::Page::ALL).await.unwrap(), []);
}

#[tokio::test]
async fn going_back_ends_the_work_that_is_taken_back_and_takes_earlier_schedules_along() {
    let world = World::new().await;
    let operator = &world.operator;
    let scheduled_in = async || {
        let schedules = abide_tools::schedules::list(&world.harness, None, 10).await.unwrap();
        Vec::from_iter(schedules.iter().map(|schedule| json!(schedule.conversation)))
    };
    let once = &["remind me"][..];
    let later = &["remind me", "thanks"][..];
    for (texts, is_again) in [(once, false), (once, true), (later, false), (later, true), (later, true)] {
        Page::send(operator, holding(texts, if is_again { again(json!({})) } else { json!({}) })).await.answer().await;
        let latest = operator.get("/v1/chat/chat").await.ok()["conversation"].clone();
        until(async || (scheduled_in().await == [latest.clone()]).then_some(())).await;
    }

    // The second message makes the call late, so that it outlasts its run.
    let carols = json!({ "author": "carol" });
    let _page = Page::send(operator, saying("m1", "deploy", carols.clone())).await;
    operator.first_approval().await;
    Page::send(operator, saying("m2", "well?", carols.clone())).await.answer().await;
    Page::send(operator, again(saying("m1", "never mind", carols))).await.answer().await;
    until(async || (operator.get("/v1/approvals").await.ok()["items"] == json!([])).then_some(())).await;
}

#[tokio::test]
async fn a_guest_is_not_told_why_a_call_failed() {
    let world = World::new().await;
    let mut page = Page::send(&world.operator, saying("m1", "nothing", json!({ "author": "carol" }))).await;
    assert_eq!(page.until("tool-output-error").await["errorText"], "It failed.");
    page.answer().await;
    let messages = world.operator.get("/v1/chat/chat").await.ok()["messages"].clone();
    assert_eq!(messages[1]["parts"][1]["errorText"], "It failed.");
}

#[tokio::test]
async fn whoever_is_let_into_a_chat_sees_where_it_goes_on_and_is_not_left_behind() {
    let world = World::new().await;
    let (operator, bob) = (&world.operator, world.member("bob").await);
    let edit = |words| saying("one", words, json!({ "messageId": "one" }));
    let said_to_bob = async || bob.get("/v1/chat/chat").await.ok()["messages"][0]["parts"][0]["text"].clone();
    Page::send(operator, holding(&["one"], json!({}))).await.answer().await;
    Page::send(operator, edit("uno")).await.answer().await;
    let latest = text(&operator.get("/v1/chat/chat").await.ok()["conversation"]);
    operator.put("/v1/tokens/bob/conversations/chat").await.ok();
    assert_eq!(said_to_bob().await, "uno");

    assert_eq!(Page::send(operator, edit("eins")).await.answer().await, "re: eins");
    assert_eq!(said_to_bob().await, "eins");

    // He can take back his own, which undoes no setting and gives him no right, and nobody else's.
    Page::send(&bob, holding(&["two"], json!({}))).await.answer().await;
    operator.patch("/v1/conversations/chat/settings", json!({ "instructions": "Be brief." })).await.ok();
    assert_eq!(Page::send(&bob, saying("two", "dos", json!({ "messageId": "two" }))).await.answer().await, "re: dos");
    assert!(format!("{:?}", world.model.requests().last()).contains("Be brief."));
    let seen = operator.get("/v1/chat/chat").await.ok();
    assert_eq!(seen["messages"][2]["parts"][0]["text"], "dos");
    assert_eq!(super::world::each(&bob.get("/v1/conversations").await.ok(), "id"), json!([seen["conversation"]]));
    bob.patch("/v1/conversations/chat", json!({ "archived": true })).await.refused(403, "forbidden");
    let first = inputs_on_page(&bob).await.remove(0);
    bob.post("/v1/chat", saying(&first, "mine", json!({ "messageId": first }))).await.refused(409, "changed");

    operator.delete(format!("/v1/tokens/bob/conversations/{latest}")).await.ok();
    assert_eq!(said_to_bob().await, Value::Null);
}

#[tokio::test]
async fn a_guest_still_decides_on_a_call_that_another_input_has_made_late() {
    let world = World::new().await;
    let terms = json!({ "author": "carol", "may_approve": ["deploy"] });
    let mut page = Page::send(&world.operator, saying("m1", "deploy", terms.clone())).await;
    let asked = page.until("tool-approval-request").await;
    Page::send(&world.operator, saying("m2", "hello", json!({ "author": "dave" }))).await.answer().await;
    Page::send(&world.operator, approving(&asked["approvalId"], terms)).await.answer().await;
    assert_eq!(world.operator.get("/v1/approvals").await.ok()["items"], json!([]));
}

#[tokio::test]
async fn a_guest_who_goes_back_cancels_no_schedule_of_the_back_end_and_drops_no_waiting_message() {
    let world = World::new().await;
    let (operator, carols) = (&world.operator, json!({ "author": "carol", "keep_running": true }));
    Page::send(operator, holding(&["one"], carols.clone())).await.answer().await;
    operator.post("/v1/conversations/chat/schedules", json!({ "text": "tea", "cron": "0 9 * * *" })).await.ok();
    Page::send(operator, holding(&["one"], again(carols.clone()))).await.answer().await;
    until(async || (operator.get("/v1/schedules").await.ok()["items"][0]["text"] == "tea").then_some(())).await;

    let mut slow = Page::send(operator, holding(&["one", "slow"], carols.clone())).await;
    slow.until("text-delta").await;
    let _queued = Page::send(operator, holding(&["one", "two"], json!({ "author": "dave" }))).await;
    operator.post("/v1/chat", holding(&["one", "slow"], again(carols))).await.refused(409, "changed");
}

#[tokio::test]
async fn erasing_a_message_reaches_every_version_that_it_was_sent_to() {
    let world = World::new().await;
    let mut versions = Vec::new();
    for body in [json!({}), again(json!({})), again(json!({}))] {
        Page::send(&world.operator, saying("m1", "card 4111", body)).await.answer().await;
        let id = text(&world.operator.get("/v1/chat/chat").await.ok()["conversation"]);
        versions.push(world.harness.conversation_by_id(id.parse().unwrap()));
    }
    let inputs_of = async |version: &abide_harness::Conversation| {
        let entries = version.entries(abide_harness::EntryRange::ALL).await.unwrap();
        Vec::from_iter(entries.into_iter().filter(|entry| entry.kind == "user" && entry.text().contains("4111")))
    };
    let left_behind = inputs_of(&versions[1]).await.pop().unwrap().id;
    world.operator.delete(format!("/v1/conversations/chat/entries/{left_behind}")).await.ok();
    for version in &versions {
        assert_eq!(inputs_of(version).await, []);
    }
}

#[tokio::test]
async fn a_page_that_is_loaded_has_its_queued_message_and_resumes_its_own_answer() {
    let world = World::new().await;
    let operator = &world.operator;
    let mut slow = Page::send(operator, holding(&["slow"], json!({ "author": "carol" }))).await;
    slow.until("text-delta").await;
    let _queued = Page::send(operator, holding(&["slow", "two"], json!({ "author": "dave" }))).await;
    assert_eq!(inputs_on_page(operator).await, ["slow", "two"]);

    let resume = async |query| Page::open(operator.request(Method::GET, format!("/v1/chat/chat/stream{query}"))).await;
    let (carols, latest) = (resume("?author=carol").await, resume("").await);
    world.latch.open();
    assert_eq!((carols.answer().await, latest.answer().await), ("one two".into(), "re: two".into()));
}

#[tokio::test]
async fn a_late_approval_is_on_the_page_of_whoever_may_decide_it() {
    let world = World::new().await;
    let operator = &world.operator;
    let terms = json!({ "author": "carol", "may_approve": ["deploy"] });
    Page::send(operator, saying("m1", "deploy", terms)).await.until("tool-approval-request").await;
    Page::send(operator, saying("m2", "hello", json!({ "author": "dave" }))).await.answer().await;
    let asks_on = async |query| {
        let page = operator.get(format!("/v1/chat/chat{query}")).await.ok();
        page.to_string().matches("approval-requested").count()
    };
    assert_eq!([asks_on("").await, asks_on("?author=carol").await, asks_on("?author=dave").await], [1, 1, 0]);
}

#[tokio::test]
async fn one_guest_neither_stops_nor_takes_back_the_late_call_of_another() {
    let world = World::new().await;
    let (operator, daves) = (&world.operator, json!({ "author": "dave" }));
    let _page = Page::send(operator, holding(&["deploy"], json!({ "author": "carol" }))).await;
    let approval = operator.first_approval().await["id"].clone();
    let mut slow = Page::send(operator, holding(&["deploy", "slow"], daves.clone())).await;
    slow.until("text-delta").await;
    operator.post("/v1/chat/chat/stop?author=dave", json!({})).await.ok();
    slow.until("abort").await;
    assert_eq!(operator.first_approval().await["id"], approval);

    let go_back = async || operator.post("/v1/chat", holding(&["deploy", "slow"], again(daves.clone()))).await;
    go_back().await.refused(409, "changed");
    operator.post(format!("/v1/approvals/{}", text(&approval)), json!({ "allow": true })).await.ok();
    until(async || operator.get("/v1/chat/chat").await.ok().to_string().contains("deployed").then_some(())).await;
    go_back().await.refused(409, "changed");
}

#[tokio::test]
async fn going_back_resets_no_spending_and_no_guest_undoes_a_reset() {
    let world = World::new().await;
    let (operator, chat) = (&world.operator, "/v1/conversations/chat");
    let spent = async || world.harness.usage().await.unwrap();
    for body in [json!({}), again(json!({}))] {
        Page::send(operator, holding(&["one"], body)).await.answer().await;
    }
    assert_eq!(operator.get(format!("{chat}/usage")).await.ok()["tree"], json!(spent().await));
    let total = spent().await.total();
    operator
        .patch(format!("{chat}/settings"), json!({ "budget": { "tokens": total.input + total.output } }))
        .await
        .ok();
    assert!(Page::send(operator, holding(&["one"], again(json!({})))).await.answer().await.contains("budget"));

    operator.patch(format!("{chat}/settings"), json!({ "budget": null })).await.ok();
    let carols = json!({ "author": "carol" });
    assert_eq!(Page::send(operator, holding(&["one", "two"], carols.clone())).await.answer().await, "re: two");
    operator.post(format!("{chat}/reset"), json!({})).await.ok();
    operator.post("/v1/chat", holding(&["one", "two"], again(carols))).await.refused(409, "changed");
}

#[tokio::test]
async fn whoever_is_let_in_later_does_not_see_what_was_edited_out() {
    let world = World::new().await;
    let (operator, bob) = (&world.operator, world.member("bob").await);
    Page::send(operator, saying("m1", "hunter2", json!({}))).await.answer().await;
    let original = text(&operator.get("/v1/chat/chat").await.ok()["conversation"]);
    Page::send(operator, saying("m1", "edited", json!({ "messageId": "m1" }))).await.answer().await;
    operator.put("/v1/tokens/bob/conversations/chat").await.ok();
    bob.get(format!("/v1/conversations/{original}/entries")).await.refused(404, "not_found");
    assert!(!bob.get("/v1/conversations/chat/entries").await.ok().to_string().contains("hunter2"));
    bob.patch("/v1/conversations/chat", json!({ "name": "mine" })).await.refused(403, "forbidden");
    assert_eq!(operator.get("/v1/conversations?archived=true").await.ok()["items"][0]["name"], Value::Null);
    assert_eq!(bob.get("/v1/search?q=hunter2").await.ok()["items"], json!([]));

    // His page also outlasts a new name and another's edit, and he cannot write in what is left.
    Page::send(&bob, holding(&["two"], json!({}))).await.answer().await;
    let left = text(&bob.get("/v1/chat/chat").await.ok()["conversation"]);
    operator.patch("/v1/conversations/chat", json!({ "name": "other" })).await.ok();
    for body in [json!({}), again(json!({}))] {
        Page::send(operator, holding(&["three"], body)).await.answer().await;
    }
    assert_eq!(inputs_on_page(&bob).await.len(), 3);
    bob.post(format!("/v1/conversations/{left}/submissions"), json!({ "text": "hi" })).await.refused(409, "changed");
}

#[tokio::test]
async fn a_chat_has_one_budget_whichever_version_it_is_set_on() {
    let world = World::new().await;
    let answer = async |body| Page::send(&world.operator, holding(&["one"], body)).await.answer().await;
    answer(json!({})).await;
    answer(again(json!({}))).await;
    let original = world.harness.named("chat").await.unwrap().unwrap();
    let latest = original.latest_version().await.unwrap().unwrap();
    latest.configure(|settings| settings.budget.tokens = Some(1)).await.unwrap();
    assert!(answer(again(json!({}))).await.contains("budget"));

    original.configure(|settings| settings.budget.tokens = Some(1_000_000)).await.unwrap();
    assert_eq!(answer(again(json!({}))).await, "re: one");
    assert_eq!(Page::send(&world.operator, holding(&["two"], json!({}))).await.answer().await, "re: two");
}
