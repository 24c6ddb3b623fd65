//! What a member can and cannot do to a conversation that others use too.

use abide_storage::Memory;
use serde_json::json;

use crate::world::{World, each, path_of, text};

#[tokio::test]
async fn a_tool_that_runs_for_the_operator_waits_for_approval_once_it_is_shared() {
    let world = World::new().await;
    let (operator, member) = (&world.operator, world.person("mel", "member").await);
    let chat = operator.create("ops").await;
    assert_eq!(operator.ask(&chat, "deploy").await["answer"]["text"], "re: deployed");

    world.share(&chat).await;
    let receipt = member.say(&chat, "delegate").await;
    let approval = member.first_approval().await;
    assert_eq!(approval["tool"], "deploy");
    assert_eq!(approval["conversation"], operator.get(&chat).await.ok()["subagents"][0]["id"]);
    let decide = format!("/v1/approvals/{}", text(&approval["id"]));
    member.post(&decide, json!({ "allow": true })).await.refused(403, "forbidden");
    operator.post(&decide, json!({ "allow": false, "note": "not today" })).await.ok();
    assert!(text(&member.settled(&receipt).await["answer"]["text"]).contains("denied by operator: not today"));
    assert_eq!(member.get(format!("/v1/tasks/{}", text(&approval["id"]))).await.ok()["call_error"], "blocked");
    operator.post(&decide, json!({ "allow": true })).await.refused(404, "not_found");
}

#[tokio::test]
async fn a_members_conversations_and_forks_are_shared() {
    let world = World::new().await;
    let member = world.person("mel", "member").await;
    assert_eq!(member.post("/v1/conversations", json!({})).await.ok()["shared"], true);

    let chat = world.operator.create("private").await;
    let at = world.operator.ask(&chat, "hello").await["answer"]["id"].clone();
    world.share(&chat).await;
    let fork = member.post(format!("{chat}/forks"), json!({ "at": at })).await.ok();
    assert_eq!(fork["shared"], true);
    member.say(&path_of(&fork), "deploy").await;
    assert_eq!(member.first_approval().await["conversation"], fork["id"]);
}

#[tokio::test]
async fn a_member_changes_the_model_and_thinking_and_nothing_else() {
    let world = World::on(Memory::new(), |server| server.models(["scripted/other".parse().unwrap()])).await;
    let (member, chat) = (world.person("mel", "member").await, world.operator.create("a").await);
    world.share(&chat).await;
    let settings = format!("{chat}/settings");
    let document = abide_server::openapi();
    let fields = document["components"]["schemas"]["Settings"]["properties"].as_object().unwrap();
    for field in fields.keys().filter(|field| !["model", "thinking"].contains(&field.as_str())) {
        member.patch(&settings, json!({ "thinking": "low", field: null })).await.refused(403, "forbidden");
    }
    member.patch(&settings, json!({ "model": "elsewhere/big" })).await.refused(400, "invalid");
    member.patch(&settings, json!({ "model": "scripted/not-on-offer" })).await.refused(403, "forbidden");
    member.post(format!("{chat}/submissions"), json!({ "text": " " })).await.refused(400, "invalid");

    let change = json!({ "model": "scripted/other", "thinking": "low" });
    assert_eq!(member.patch(&settings, change.clone()).await.ok(), change);
}

#[tokio::test]
async fn a_member_withdraws_and_aborts_only_their_own_inputs() {
    let world = World::new().await;
    let (ann, bob) = (world.person("ann", "member").await, world.person("bob", "member").await);
    let chat = ann.create("a").await;
    let running = ann.say(&chat, "hang").await;
    let (first, second, bobs) = (ann.say(&chat, "1").await, ann.say(&chat, "2").await, bob.say(&chat, "3").await);
    bob.delete(&first).await.refused(403, "forbidden");
    ann.delete(&running).await.refused(409, "already_placed");
    assert_eq!(ann.delete(&first).await.ok()["status"], "unanswered");

    ann.post(format!("{chat}/abort"), json!({})).await.ok();
    assert_eq!(ann.settled(&second).await["reason"], "aborted");
    assert_eq!(bob.settled(&bobs).await["answer"]["text"], "re: 3");
}

#[tokio::test]
async fn an_abort_can_leave_the_queued_inputs_to_run() {
    let world = World::new().await;
    let chat = world.operator.create("a").await;
    let (running, queued) = (world.operator.say(&chat, "hang").await, world.operator.say(&chat, "next").await);
    world.operator.post(format!("{chat}/abort"), json!({ "keep_queued": true })).await.ok();
    assert_eq!(world.operator.settled(&running).await["reason"], "aborted");
    assert_eq!(world.operator.settled(&queued).await["answer"]["text"], "re: next");
}

#[tokio::test]
async fn authors_come_from_tokens_and_request_ids_are_each_persons_own() {
    let world = World::new().await;
    let (ann, bob) = (world.person("ann", "member").await, world.person("波波", "member").await);
    let chat = ann.create("a").await;
    let submissions = format!("{chat}/submissions");
    ann.post(&submissions, json!({ "text": "hi", "author": "operator" })).await.refused(403, "forbidden");
    for (client, words) in [(&ann, "same"), (&bob, "same"), (&world.operator, "other")] {
        client.settled(&client.submit(&chat, json!({ "text": words, "request_id": "1" })).await).await;
    }
    let seen = bob.get(&submissions).await.ok();
    assert_eq!(each(&seen, "author"), json!(["ann", "波波", "operator"]));
    assert_eq!(each(&seen, "request_id"), json!([null, "1", null]));
    let conflict = ann.post(&submissions, json!({ "text": "changed", "request_id": "1" })).await;
    assert!(conflict.refused(409, "request_conflict").contains("id \"1\""));
}

#[tokio::test]
async fn a_member_cannot_take_the_name_of_a_chat_or_shadow_an_id() {
    let world = World::new().await;
    let member = world.person("mel", "member").await;
    let chat = format!("/v1/conversations/{}", world.harness.conversation("slack:C1").await.unwrap().id());
    let at = world.operator.ask(&chat, "hello").await["entry"].clone();
    world.share(&chat).await;
    for name in ["imessage:+15555550101", "request:nightly"] {
        member.post("/v1/conversations", json!({ "name": name })).await.refused(403, "forbidden");
        member.post(format!("{chat}/forks"), json!({ "at": at, "name": name })).await.refused(403, "forbidden");
    }
    let id = chat.rsplit('/').next().unwrap();
    member.post(format!("{chat}/forks"), json!({ "at": at, "name": id })).await.refused(400, "invalid");
    assert_eq!(member.create("slack:C1").await, chat);
}

#[tokio::test]
async fn a_members_fork_regains_no_tool_approval_or_budget() {
    let world = World::new().await;
    let (operator, member) = (&world.operator, world.person("mel", "member").await);
    let chat = operator.create("a").await;
    let subagent = {
        operator.ask(&chat, "delegate").await;
        path_of(&operator.get(&chat).await.ok()["subagents"][0])
    };
    let terms = json!({ "tools": ["subagent"], "needs_approval": ["subagent"], "budget": { "tokens": 1 } });
    operator.patch(format!("{chat}/settings"), terms).await.ok();
    world.share(&chat).await;

    let rulings = async |path: &str| {
        let tools = operator.get(format!("{path}/permissions")).await.ok()["tools"].take();
        Vec::from_iter(tools.as_array().unwrap().iter().map(|ruling| ruling["rule"].as_str().unwrap().to_owned()))
    };
    let mut forks = Vec::new();
    for parent in [&chat, &subagent] {
        let at = json!({ "at": operator.get(format!("{parent}/entries")).await.ok()["items"][0]["id"] });
        let theirs = path_of(&member.post(format!("{parent}/forks"), at.clone()).await.ok());
        let own = path_of(&operator.post(format!("{parent}/forks"), at).await.ok());
        assert_eq!([rulings(&theirs).await, rulings(&own).await], [["deny", "deny", "ask"]; 2]);
        let receipt = member.ask(&theirs, "hello").await;
        assert_eq!((&receipt["reason"], &receipt["details"]["budget"]), (&json!("budget"), &json!("conversation")));
        assert!(chat.ends_with(&text(&receipt["details"]["conversation"])));
        assert_eq!(operator.ask(&own, "hello").await["status"], "done");
        forks.push((theirs, own));
    }

    // A member's fork goes on following, and the operator's is its own.
    operator.patch(format!("{chat}/settings"), json!({ "needs_approval": null, "budget": null })).await.ok();
    for (theirs, own) in forks {
        assert_eq!([rulings(&theirs).await, rulings(&own).await], [["deny", "deny", "allow"], ["deny", "deny", "ask"]]);
        assert_eq!(member.ask(&theirs, "hello again").await["status"], "done");
    }
}

#[tokio::test]
async fn a_ruling_says_what_the_conversations_own_settings_cannot_lift() {
    let world = World::new().await;
    let (operator, member) = (&world.operator, world.person("mel", "member").await);
    let chat = operator.create("a").await;
    let at = operator.ask(&chat, "hello").await["answer"]["id"].clone();
    operator.patch(format!("{chat}/settings"), json!({ "tools": [], "budget": { "tokens": 1 } })).await.ok();
    world.share(&chat).await;
    let fork = path_of(&member.post(format!("{chat}/forks"), json!({ "at": at })).await.ok());

    for (path, floor, because) in [(&chat, "ask", "sharing"), (&fork, "deny", "operator")] {
        let ruling = json!({
            "tool": "deploy", "rule": "deny", "because": ["operator"], "floor": floor, "floor_because": [because],
        });
        assert_eq!(operator.get(format!("{path}/permissions")).await.ok()["tools"][1], ruling);
    }

    member.ask(&fork, "hello").await;
    let source = operator.get(&chat).await.ok()["id"].take();
    let failure = operator.get("/v1/attention").await.ok()["items"][0]["failure"].take();
    assert!(failure["message"].as_str().unwrap().contains(&format!("in conversation {}", source.as_str().unwrap())));
}

#[tokio::test]
async fn an_earlier_subagent_has_lost_a_tool_that_was_taken_from_its_tree() {
    let world = World::new().await;
    let (operator, member) = (&world.operator, world.person("mel", "member").await);
    let chat = operator.create("a").await;
    operator.ask(&chat, "delegate").await;
    let subagent = path_of(&operator.get(&chat).await.ok()["subagents"][0]);
    operator.patch(format!("{chat}/settings"), json!({ "tools": [] })).await.ok();
    world.share(&chat).await;

    let answer = member.ask(&subagent, "delegate").await;
    assert!(answer["answer"]["text"].as_str().unwrap().contains("is not available"), "{answer}");
}

#[tokio::test]
async fn what_a_member_sets_off_is_booked_to_them_and_they_see_only_their_own_conversations_figures() {
    let world = World::new().await;
    let operator = &world.operator;
    let ann = world.member("ann").await;
    operator.ask(&operator.create("private").await, "hello").await;
    ann.ask(&ann.create("hers").await, "hello").await;

    let people = |usage: serde_json::Value| {
        Vec::from_iter(usage["rows"].as_array().unwrap().iter().map(|row| row["person"].clone()))
    };
    assert_eq!(people(operator.get("/v1/usage?by=person&since=1d").await.ok()), ["ann", "operator"]);
    assert_eq!(people(ann.get("/v1/usage?by=day,person").await.ok()), ["ann"]);
    assert_eq!(operator.get("/v1/usage?by=day&until=2020-01-01").await.ok(), json!({}));
    for query in ["snice=1d", "since=yesterday", "by=colour"] {
        operator.get(format!("/v1/usage?{query}")).await.refused(400, "invalid");
    }
}

#[tokio::test]
async fn an_id_opens_its_own_conversation_and_not_one_that_has_it_for_a_name() {
    let world = World::new().await;
    let public = world.harness.conversation("public").await.unwrap();
    let namesake = world.harness.conversation(&public.id().to_string()).await.unwrap();
    world.member("ann").await;

    let token = abide_server::Tokens::new(&world.harness).open("ann", &public.id().to_string()).await.unwrap();
    assert_eq!(token.conversations, Some(vec![public.id()]));
    assert_eq!(namesake.sharing().await.unwrap(), None);
}
