//! Inputs and results that are too large for the window.

use abide::{
    EntryRange, Input, NewConversation, Write, kind,
    message::Message,
    testing::{Script, ScriptedModel},
};
use serde_json::json;

use super::{strict::*, support::*};

#[tokio::test(start_paused = true)]
async fn a_paste_larger_than_the_window_is_stored_whole_and_shown_by_its_ends() {
    let strict = Strict::new(SMALL_WINDOW, SMALL_WINDOW);
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    let paste = format!("fact-start {} fact-middle {} fact-end", prose(500_000), prose(500_000));
    assert_eq!(ask(&chat, &paste).await, "known: fact-early fact-end fact-start");
    assert_eq!(ask(&chat, "hello").await, "known: fact-early fact-end fact-start");
    assert!(history(&chat).await.contains(&paste));
    assert_eq!(repairs(&chat).await[0].data["reason"], "clipped");

    let [_, clipped, next] = &strict.stage.model.requests()[..] else { panic!("there were further requests") };
    assert!(next.messages.starts_with(&clipped.messages));
    let fork = chat.fork(newest(&chat).await, NewConversation::new()).await.unwrap();
    assert!(fork.context(newest(&fork).await).await.unwrap().messages().starts_with(&next.messages));
}

#[tokio::test(start_paused = true)]
async fn the_rest_can_be_read_to_the_byte_with_no_extension_selected_and_through_compactions() {
    for (believed, window) in [(SMALL_WINDOW, SMALL_WINDOW), (128_000, 2048)] {
        let strict = Strict::new(believed, window);
        let (_process, chat) = strict.start().await;
        chat.configure(|settings| (settings.extensions, settings.tools) = (Some(vec![]), Some(vec![]))).await.unwrap();
        let paste: String = (b'a'..=b'z').map(|mark| format!("{} {}", char::from(mark), prose(3000))).collect();
        assert_eq!(ask(&chat, &paste).await, "known:");
        let (shown, repaired) = (strict.stage.last_request().last_text(), repairs(&chat).await.len());
        assert_eq!(ask(&chat, "read on").await, "known:");

        let entries = chat.entries(EntryRange::ALL).await.unwrap();
        let pages = entries.iter().filter_map(|entry| Some(entry.result()?.text())).collect::<Vec<_>>().join("\n");
        let unmarked = |text: &str| text.lines().filter(|line| !line.contains("read_rest")).collect::<String>();
        let start = shown.split_once("\n[").unwrap().0;
        assert!(unmarked(&format!("{start}{pages}")) == unmarked(&paste), "in a window of {window}");
        assert_eq!(repairs(&chat).await.len(), repaired, "a page was clipped");
        assert!(kinds(&chat).await.contains(&kind::COMPACTION.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_reader_gives_only_what_was_clipped_and_not_what_an_application_has_hidden() {
    let target = std::sync::Arc::new(parking_lot::Mutex::new(String::new()));
    let named = target.clone();
    let stage = Stage::with(ScriptedModel::new(move |request| match request.follows_tools() {
        false => Script::call("read_rest", json!({ "entry": *named.lock(), "limit": 6 })),
        true => Script::text(request.last_text()),
    }));
    let (_process, chat) = stage.start().await;
    let omitted = put(&chat, Write::note("secret")).await;
    let redacted = put(&chat, Write::note(format!("secret {}", prose(30_000)))).await;
    let public = vec![Message::user(format!("public {}", prose(30_000)))];
    put(&chat, Write::new("redaction").omit(omitted).replace(redacted, public)).await;
    for (entry, start) in [(redacted.to_string(), "public"), (omitted.to_string(), "Nothing"), ("?".into(), "Nothing")]
    {
        *target.lock() = entry;
        assert!(ask(&chat, "read").await.starts_with(start));
    }
}

#[tokio::test(start_paused = true)]
async fn the_results_of_a_round_are_bounded_together() {
    let strict = Strict::new(128_000, 128_000);
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    assert_eq!(ask(&chat, "dump 16 50000").await, "known: fact-early");
    assert_eq!(ask(&chat, "hello").await, "known: fact-early");
    assert_eq!((strict.requests(), strict.overflows(), repairs(&chat).await[0].edits.len()), (4, 0, 16));
    let entries = chat.entries(EntryRange::ALL).await.unwrap();
    assert!(entries.iter().filter_map(|entry| entry.result()).all(|result| result.text() == prose(50_000)));
}

#[tokio::test(start_paused = true)]
async fn small_results_beside_a_large_one_stay_whole() {
    let round =
        [100, 50_000, 100].into_iter().fold(Script::default(), |all, n| all.and_call("dump", json!({ "bytes": n })));
    let stage = Stage::replying([round, "ok".into()]);
    let (_process, chat) = stage.start_with(|builder| builder.install(dump())).await;
    ask(&chat, "a").await;
    let sent = stage.last_sent();
    assert_eq!([&sent[2], &sent[4]], [&prose(100); 2]);
    assert!((18_000..20_000).contains(&sent[3].len()) && pointer_in(&sent[3]).is_some());
}

#[tokio::test(start_paused = true)]
async fn images_beyond_a_share_are_left_out_and_can_be_seen_one_by_one() {
    let stage = Stage::with(ScriptedModel::new(|request| match pointer_in(&request.last_text()) {
        Some(pointer) => Script::call("read_rest", json!({ "entry": pointer["entry"], "image": 20 })),
        None => "seen".into(),
    }));
    let (_process, chat) = stage.start().await;
    chat.ask((1..=20).fold(Input::text("look"), |input, shade| input.image(png(2, 2, shade)))).await.unwrap();
    let [first, second] = &stage.model.requests()[..] else { panic!("there were not two requests") };
    assert_eq!((first.images.len(), second.images.len()), (3, 4));
    assert!(second.images.values().any(|bytes| *bytes == png(2, 2, 20).bytes));
}

#[tokio::test(start_paused = true)]
async fn a_conversation_moves_to_a_model_with_a_far_smaller_window() {
    let large = Strict::new(1_000_000, 1_000_000);
    let (process, chat) = large.start().await;
    ask(&chat, &format!("{} fact-early {}", prose(20_000), prose(20_000))).await;
    ask(&chat, "dump 4 50000").await;
    put(&chat, Write::note("fact-late")).await;
    process.kill().await;

    let mut small = Strict::new(4096, 4096);
    small.stage.world = large.stage.world;
    let (_process, chat) = small.start().await;
    assert_eq!(ask(&chat, "hello").await, "known: fact-early fact-late");
    assert_eq!(small.overflows(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_last_round_that_no_compaction_can_cut_is_clipped_with_its_reply() {
    let writes = Script::call("dump", json!({ "bytes": 20_000, "unused": prose(30_000) }));
    let mut before = Stage::replying([writes]);
    before.model = before.model.context_window(128_000);
    let (process, chat) = before.start_with(|builder| builder.install(dump())).await;
    assert!(ask(&chat, "fact-early").await.starts_with("model_error"));
    process.kill().await;

    let mut small = Strict::new(4096, 4096);
    small.stage.world = before.world;
    let (_process, chat) = small.start().await;
    assert_eq!(end(&chat.continue_run().await.unwrap()).await, "known: fact-early");
    assert_eq!(small.overflows(), 0);
}
