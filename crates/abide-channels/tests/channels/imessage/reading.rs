//! What the agent makes of each kind of row, and whom it answers.

use abide_channels::{Channels, ChatOptions, Options, Respond};
use plist::{Dictionary, Value};

use super::{
    mac::{OWN, SCHEMA, archive, date},
    rig::{ANN, BOB, FAMILY, MINUTE, Rig, SECOND},
};

const LINK_PREVIEW: &str = "com.apple.messages.URLBalloonProvider";

async fn text_is_read_whole_from_either_column(rig: &mut Rig) {
    rig.start().await;
    let texts = ["a".repeat(127), "b".repeat(128), "c".repeat(256), "d".repeat(32_768), "冄去年夏天的海滩".repeat(20)];
    let texts = texts.map(|text| format!("«{text}»"));
    for text in &texts {
        rig.mac.says(ANN, text).text("text", "").arrives();
    }
    rig.mac.says(ANN, "").text("text", "in the column").with("attributedBody", None::<i64>).arrives();
    rig.mac.says(ANN, "").with("attributedBody", b"\x04\x0bstreamtyped rubbish".to_vec()).arrives();
    rig.mac.says(ANN, "").with("text", b"not \xff UTF-8".to_vec()).arrives();
    rig.has_heard(ANN, &texts.each_ref().map(|text| (&**text, 1))).await;
    rig.has_heard(ANN, &[("in the column", 1), ("its text could not be read", 1), ("UTF-8", 1)]).await;
}

async fn only_allowed_chats_are_answered_however_they_are_spelled(rig: &mut Rig) {
    rig.rules.allow =
        ["iMessage;-;+15555550111", "Bob@Example.org", "+1 (555) 555-0122", "chat700"].map(Into::into).into();
    rig.start().await;
    let (stranger, other_group) = ("any;-;+15555550199", "any;+;chat800");
    for chat in [ANN, BOB, "iMessage;-;+15555550122", FAMILY, stranger, other_group] {
        rig.mac.says(chat, "Abide?").by("+15555550111").arrives();
        rig.rest().await;
    }
    let answered: Vec<_> = rig.mac.calls().into_iter().map(|call| call.name).collect();
    assert_eq!(answered, [ANN, BOB, "iMessage;-;+15555550122", FAMILY]);

    Channels::new(rig.harness()).allow("imessage", "-;+15555550199", true).await.unwrap();
    rig.mac.says(stranger, "and now").arrives();
    rig.has_heard(stranger, &[("Abide?", 0), ("and now", 1)]).await;
}

async fn a_chat_keeps_its_conversation_when_macos_renames_it(rig: &mut Rig) {
    rig.start().await;
    rig.mac.says(BOB, "before").arrives();
    rig.rest().await;
    rig.mac.sql("UPDATE chat SET guid = 'any;-;bob@example.org'");
    rig.mac.says("any;-;bob@example.org", "after").arrives();
    rig.has_heard(BOB, &[("before", 1), ("after", 1)]).await;
    assert_eq!(rig.mac.calls().iter().map(|call| &call.name).collect::<Vec<_>>(), [BOB, "any;-;bob@example.org"]);
}

async fn sms_is_allowed_separately_and_is_a_conversation_apart(rig: &mut Rig) {
    const BY_SMS: &str = "SMS;-;+15555550111";
    let limited = Options { instructions: Some("Speak French.".into()), ..Options::default() };
    rig.rules.chats.insert("+15555550111".into(), ChatOptions { options: limited, ..ChatOptions::default() });
    rig.start().await;
    rig.mac.says(ANN, "forged").text("service", "SMS").arrives();
    rig.mac.says(ANN, "odd").text("service", "Pigeon").arrives();
    assert_eq!(rig.turns().await, 0);

    rig.rules.allow.push(BY_SMS.into());
    rig.start().await;
    rig.mac.says(ANN, "by SMS").text("service", "SMS").arrives();
    rig.rest().await;
    rig.mac.says(ANN, "Liked “pong”").text("service", "SMS").arrives();
    rig.has_heard(BY_SMS, &[("forged", 0), ("by SMS", 1), ("Liked", 1)]).await;
    assert_eq!((rig.turns().await, rig.heard(ANN).await), (1, String::new()));
    let settings = rig.harness().find(&format!("imessage:{BY_SMS}")).await.unwrap().settings().await.unwrap();
    assert_eq!(settings.instructions.as_deref(), Some("Speak French."));
}

async fn a_group_is_answered_when_the_agent_is_named_mentioned_or_replied_to(rig: &mut Rig) {
    rig.start().await;
    let says = |text| rig.mac.says(FAMILY, text).by("+15555550133");
    let mention = |address| archive("Robot", &[("__kIMMentionConfirmedMention", address)]);
    let chatter = says("the law abides").arrives();
    says("__kIMMentionConfirmedMention \u{f}mac@example.org").arrives();
    says("").with("attributedBody", mention("bob@example.org")).arrives();
    says("agreed").text("thread_originator_guid", &chatter).arrives();
    assert_eq!(rig.turns().await, 0);

    says("hey ABIDE!").arrives();
    assert_eq!(rig.turns().await, 1);
    says("请问abide在吗").arrives();
    assert_eq!(rig.turns().await, 2);
    says("").with("attributedBody", mention(OWN)).arrives();
    assert_eq!(rig.turns().await, 3);
    let ours: String =
        rig.mac.db().query_row("SELECT guid FROM message WHERE is_from_me", [], |row| row.get(0)).unwrap();
    says("just the next one").text("reply_to_guid", &ours).arrives();
    assert_eq!(rig.turns().await, 3);
    says("really?").text("thread_originator_guid", &ours).arrives();
    assert_eq!(rig.turns().await, 4);
    rig.has_heard(FAMILY, &[("the law abides", 2), ("pong", 1)]).await;
    assert!(rig.entries(FAMILY).await.iter().all(|entry| entry.text().contains("+15555550133")));
}

async fn a_quote_never_comes_from_another_chat(rig: &mut Rig) {
    rig.start().await;
    let private = rig.mac.says(BOB, "my secret").arrives();
    rig.mac.says(ANN, "what was that").text("thread_originator_guid", &private).arrives();
    rig.has_heard(ANN, &[("what was that", 1), ("my secret", 0)]).await;
}

async fn tapbacks_and_changes_to_a_group_start_no_turn(rig: &mut Rig) {
    rig.rules.options.respond = Some(Respond::Always);
    rig.start().await;
    let says = |text| rig.mac.says(FAMILY, text).by("bob@example.org");
    let target = says("dinner at six").arrives();
    assert_eq!(rig.turns().await, 1);
    for (kind, prefix) in [(2000, "p:0/"), (2006, "bp:"), (3000, ""), (1000, "p:1/"), (4000, "")] {
        let tapback = says("Loved “Abide”").with("associated_message_type", kind);
        tapback
            .text("associated_message_emoji", "🦀")
            .text("associated_message_guid", &format!("{prefix}{target}"))
            .arrives();
    }
    says("joined").with("item_type", 1).arrives();
    says("").with("item_type", 2).text("group_title", "Beach people").arrives();
    says("\u{fffd}").text("balloon_bundle_id", "com.example.game").with("associated_message_type", 2).arrives();
    says("from the Mac").outgoing().arrives();
    let counts = [("reacted with a heart", 1), ("took back", 1), ("dinner at six", 6), ("Loved", 0), ("joined", 0)];
    rig.has_heard(FAMILY, &counts).await;
    rig.has_heard(FAMILY, &[("Beach people", 1), ("iMessage app", 1), ("from the Mac", 0)]).await;
    assert_eq!(rig.turns().await, 1);
}

/// Changes a row as Messages does. Without versions, it is unsent.
fn revise(rig: &Rig, guid: &str, versions: &[&str], has_date: bool) {
    let now = date(rig.mac.now());
    let version =
        |text: &&str| Dictionary::from_iter([("t", Value::Data(archive(text, &[]))), ("d", (now as f64 / 1e9).into())]);
    let history = Value::Array(versions.iter().map(version).map(Value::Dictionary).collect());
    let entry = match versions {
        [] => ("rp", Value::Array(vec![0.into()])),
        _ => ("ec", Dictionary::from_iter([("0", history)]).into()),
    };
    let mut summary = Vec::new();
    Value::Dictionary(Dictionary::from_iter([entry])).to_writer_binary(&mut summary).unwrap();
    let sql = "UPDATE message SET attributedBody = ?, message_summary_info = ?, date_edited = ? WHERE guid = ?";
    rig.mac
        .db()
        .execute(sql, (versions.last().map(|text| archive(text, &[])), summary, has_date.then_some(now), guid))
        .unwrap();
}

async fn edits_and_unsends_become_entries_once_and_start_no_turn(rig: &mut Rig) {
    let history = rig.mac.says(ANN, "history").arrives();
    rig.start().await;
    let [edited, unsent] = ["at six", "oops"].map(|text| rig.mac.says(ANN, text).arrives());
    let turns = rig.turns().await;
    rig.pass(MINUTE);
    revise(rig, &history, &["history", "rewritten"], true);
    revise(rig, &edited, &["at six", "at seven"], true);
    rig.has_heard(ANN, &[("edited", 1), ("at six", 2), ("at seven", 1), ("rewritten", 0)]).await;

    rig.stop().await;
    rig.pass(MINUTE);
    revise(rig, &edited, &["at six", "at seven", "at eight"], true);
    revise(rig, &unsent, &[], false);
    let [never_seen, only_edited] = ["regret", "tpyo"].map(|text| rig.mac.says(BOB, text).arrives());
    revise(rig, &never_seen, &[], true);
    revise(rig, &only_edited, &["tpyo", "typo"], true);
    rig.pass(MINUTE * 600);
    for _ in 0..2 {
        rig.start().await;
        rig.has_heard(ANN, &[("edited", 2), ("at eight", 1), ("unsent", 1)]).await;
        rig.has_heard(BOB, &[("regret", 0), ("unsent", 0), ("edited", 0), ("typo", 1)]).await;
    }
    assert_eq!(rig.turns().await, turns + 1);
}

async fn a_text_and_its_link_get_one_answer(rig: &mut Rig) {
    rig.tune = |channel| channel.burst_window(SECOND * 2);
    rig.start().await;
    let preview = |url| rig.mac.says(ANN, url).text("balloon_bundle_id", LINK_PREVIEW);
    rig.mac.says(ANN, "summarise").arrives();
    rig.poll().await;
    rig.pass(SECOND);
    preview("https://example.org/a").attach(Some("~/a.pluginPayloadAttachment"), "", 0).arrives();
    assert_eq!(rig.turns().await, 0);
    rig.pass(SECOND * 2);
    assert_eq!(rig.turns().await, 1);
    rig.has_heard(ANN, &[("summarise", 1), ("https://example.org/a", 1), ("attachment", 0)]).await;

    // A preview that comes late is kept if it has the only copy of its link.
    rig.mac.says(ANN, "and https://example.org/b").arrives();
    for url in ["https://example.org/b", "https://example.org/c"] {
        rig.poll().await;
        rig.pass(SECOND * 3);
        rig.rest().await;
        preview(url).arrives();
    }
    rig.poll().await;
    rig.pass(SECOND * 3);
    rig.has_heard(ANN, &[("example.org/b", 1), ("example.org/c", 1)]).await;
    assert_eq!(rig.turns().await, 3);
}

async fn a_chat_that_is_never_quiet_is_still_answered(rig: &mut Rig) {
    rig.tune = |channel| channel.burst_window(SECOND * 2);
    rig.start().await;
    for _ in 0..=8 {
        assert_eq!(rig.turns().await, 0);
        rig.pass(SECOND);
        rig.mac.says(ANN, "more").arrives();
    }
    assert!(rig.turns().await > 0);
}

#[tokio::test]
async fn a_database_from_before_tapbacks_replies_and_edits_is_read() {
    let is_new = |line: &&str| {
        ["associated_", "thread_", "date_edited", "date_retracted", "balloon"].iter().any(|word| line.contains(word))
    };
    let schema: Vec<_> = SCHEMA.lines().filter(|line| !is_new(line)).collect();
    let mut rig = Rig::new(&schema.join("\n").replace("message_summary_info", "unused")).await;
    rig.start().await;
    rig.mac.says(BOB, "hello").arrives();
    rig.has_heard(BOB, &[("hello", 1)]).await;
    assert_eq!(rig.mac.bodies(), ["pong"]);
}

async fn an_auto_responder_is_told_once_and_then_only_heard(rig: &mut Rig) {
    rig.start().await;
    for _ in 0..20 {
        rig.mac.says(ANN, "I am driving.").arrives();
        rig.rest().await;
        rig.pass(std::time::Duration::from_secs(5));
    }
    let bodies = rig.mac.bodies();
    assert!(bodies.len() < 20 && bodies.last().unwrap().contains("automatic replies"), "{bodies:?}");
    rig.has_heard(ANN, &[("I am driving.", 20), ("automatic replies", 1)]).await;
    rig.mac.says(ANN, "I have parked.").arrives();
    rig.rest().await;
    assert_eq!(rig.mac.bodies().len(), bodies.len() + 1);
}

cases! {
    an_auto_responder_is_told_once_and_then_only_heard,
    text_is_read_whole_from_either_column,
    only_allowed_chats_are_answered_however_they_are_spelled,
    a_chat_keeps_its_conversation_when_macos_renames_it,
    sms_is_allowed_separately_and_is_a_conversation_apart,
    a_group_is_answered_when_the_agent_is_named_mentioned_or_replied_to,
    a_quote_never_comes_from_another_chat,
    tapbacks_and_changes_to_a_group_start_no_turn,
    edits_and_unsends_become_entries_once_and_start_no_turn,
    a_text_and_its_link_get_one_answer,
    a_chat_that_is_never_quiet_is_still_answered,
}
