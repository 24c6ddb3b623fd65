//! Which messages a model sees, and in what order.

use abide::{
    AgentTx, EntryId, Error, Write,
    core::NewEntry,
    message::{Message, Stop},
};
use serde_json::json;

use super::support::*;
use crate::world::transcript;

#[tokio::test(start_paused = true)]
async fn the_newest_summary_precedes_what_it_keeps_and_hides_older_ones() {
    let (_process, chat) = Stage::new().start().await;
    let notes = fill(&chat, 4).await;
    let first = put(&chat, Write::summary("first", notes[1])).await;
    put(&chat, Write::note("later")).await;
    put(&chat, Write::summary("second", notes[2])).await;
    assert_eq!(seen(&chat).await, ["second", "n2", "n3", "later"]);
    assert_eq!(spoken(chat.context(first).await.unwrap().messages()), ["first", "n1", "n2", "n3"]);
}

#[tokio::test(start_paused = true)]
async fn a_reset_leaves_only_its_note_and_erases_no_history() {
    let (_process, chat) = Stage::new().start().await;
    ask(&chat, "a").await;
    put(&chat, Write::reset().message(Message::user("note"))).await;
    assert_eq!(seen(&chat).await, ["note"]);
    assert_eq!(transcript(&chat).await, ["user: a", "system: ", "assistant: re a", "reset: note"]);
    assert_eq!(end(&chat.continue_run().await.unwrap()).await, "re note");
}

#[tokio::test(start_paused = true)]
async fn the_newest_edit_wins_and_changes_only_context() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let notes = fill(&chat, 2).await;
    ask(&chat, "a").await;
    put(&chat, Write::new("edit").omit(notes[0]).omit(notes[1])).await;
    put(&chat, Write::new("edit").replace(notes[1], vec![Message::user("new")])).await;
    ask(&chat, "b").await;
    assert_eq!(stage.last_sent(), ["new", "a", "re a", "b"]);
    assert_eq!(history(&chat).await[..2], ["n0", "n1"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_names_an_unknown_entry_is_refused() {
    let (_process, chat) = Stage::new().start().await;
    let unknown = EntryId { number: 999, ..put(&chat, Write::note("a")).await };
    for write in [Write::new("edit").omit(unknown), Write::summary("gist", unknown)] {
        assert!(matches!(chat.write(write).await, Err(Error::NotFound(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_cannot_reach_a_later_entry() {
    let (_process, chat) = Stage::new().start().await;
    let first = put(&chat, Write::note("a")).await;
    let later = (1..20).map(|ahead| EntryId { number: first.number + ahead, ..first });
    let edit = later.fold(Write::new("edit"), Write::omit);
    chat.commit(|tx| tx.write(edit.clone())).await.unwrap();
    put(&chat, Write::note("b")).await;
    assert_eq!(seen(&chat).await, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn application_data_is_kept_but_never_sent() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let written = put(&chat, Write::new("pin").data(json!({ "x": 1 }))).await;
    let appended = chat.commit(|tx| tx.append(NewEntry::new("score", &json!({ "points": 3 })))).await.unwrap();
    ask(&chat, "a").await;
    assert_eq!(stage.last_sent(), ["a"]);
    assert_eq!(chat.entry(written).await.unwrap().data, json!({ "x": 1 }));
    assert_eq!(chat.entry(appended).await.unwrap().data, json!({ "points": 3 }));
}

#[tokio::test(start_paused = true)]
async fn failed_and_aborted_replies_are_left_out_with_their_results_but_cut_ones_are_sent() {
    let (_process, chat) = Stage::new().start().await;
    for (id, stop) in [("a", Stop::Aborted), ("b", Stop::Error("boom".into())), ("c", Stop::Length)] {
        put(&chat, written_calls(&[id], stop)).await;
        put(&chat, written_result(id, id)).await;
    }
    assert_eq!(seen(&chat).await, ["(calls)", "c"]);
}

#[tokio::test(start_paused = true)]
async fn each_call_gets_exactly_one_result_right_behind_its_reply() {
    let (_process, chat) = Stage::new().start().await;
    for write in [
        written_calls(&["a", "b", "c"], Stop::ToolUse),
        written_result("b", "B"),
        Write::note("between"),
        written_result("a", "A"),
        written_result("a", "repeated"),
        written_result("z", "unmatched"),
        written_calls(&["d"], Stop::ToolUse),
        written_result("c", "too late"),
    ] {
        put(&chat, write).await;
    }
    assert_eq!(seen(&chat).await, ["(calls)", "A", "B", "(Missing)", "between", "(calls)", "(Missing)"]);
    assert!(!history(&chat).await.contains(&"(Missing)".into()));
}

#[tokio::test(start_paused = true)]
async fn omitting_either_half_of_a_round_leaves_a_valid_context() {
    let (_process, chat) = Stage::new().start().await;
    let reply = put(&chat, written_calls(&["a"], Stop::ToolUse)).await;
    put(&chat, written_result("a", "A")).await;
    put(&chat, written_calls(&["b"], Stop::ToolUse)).await;
    let result = put(&chat, written_result("b", "B")).await;
    put(&chat, Write::new("edit").omit(reply).omit(result)).await;
    assert_eq!(seen(&chat).await, ["(calls)", "(Missing)"]);
}

#[tokio::test(start_paused = true)]
async fn requests_only_grow_at_the_end_across_restarts_and_changes_of_prompt() {
    let stage = Stage::new();
    stage.tools.open();
    for turn in 0..6 {
        let (process, chat) = stage.start().await;
        chat.configure(|settings| settings.instructions = Some(format!("Rule {}.", turn / 2))).await.unwrap();
        ask(&chat, "call").await;
        ask(&chat, "talk").await;
        process.kill().await;
    }
    let requests = stage.model.requests();
    assert_eq!(requests.len(), 18);
    for pair in requests.windows(2) {
        assert!(pair[1].messages.starts_with(&pair[0].messages));
    }
}
