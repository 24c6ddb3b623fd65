//! Awkward bytes, from a file and a shell to each backend and back.

use abide::{
    EntryRange, Harness,
    storage::{Jsonl, Memory, Sqlite, Storage},
    testing::{Script, ScriptedModel},
    tools::{Local, extensions},
};
use serde_json::json;

use super::support::*;

async fn survive<S: Storage>(open: impl AsyncFn() -> S) {
    let folder = tempfile::tempdir().unwrap();
    // The surrogate is encoded as some programs do it, which is not UTF-8.
    std::fs::write(folder.path().join("broken"), b"caf\xe9 \xed\xa0\x80 \xf0\x9f").unwrap();
    std::fs::write(folder.path().join("utf16"), b"h\0i\0").unwrap();
    let model = ScriptedModel::new(|request| match &*request.last_text() {
        "a\0b" => Script::call("read", json!({ "path": "broken" }))
            .and_call("bash", json!({ "command": "cat broken utf16" }))
            .and_call("bash", json!({ "command": "yes 🦀 | tr -d '\\n' | head -c 99999" })),
        _ => Script::text("c\0d"),
    });
    let start = async || {
        let builder = Harness::builder(open().await).scripted(model.clone().context_window(SMALL_WINDOW));
        builder
            .environments(Local::new())
            .install(extensions::files())
            .install(extensions::shell())
            .open()
            .await
            .unwrap()
    };

    let harness = start().await;
    let chat = harness.conversation("root").await.unwrap();
    chat.configure(|settings| settings.cwd = Some(folder.path().into())).await.unwrap();
    assert_eq!(ask(&chat, "a\0b").await, "c\0d");
    let stored = chat.entries(EntryRange::ALL).await.unwrap();
    harness.close().await.unwrap();
    drop((harness, chat));

    let chat = start().await.conversation("root").await.unwrap();
    assert_eq!(chat.entries(EntryRange::ALL).await.unwrap(), stored);
    assert_eq!(ask(&chat, "hello").await, "c\0d");
    let sent = spoken(&model.requests()[2].messages);
    assert!(sent[2..4].iter().all(|text| text.contains("caf\u{fffd} \u{fffd}")), "{:?}", &sent[2..4]);
    // Three cuts fell in this text. Only `head`'s was inside a character.
    assert!(sent[4].contains("left out here") && sent[4].matches('\u{fffd}').count() == 1);
}

#[tokio::test]
async fn any_bytes_are_stored_on_every_backend_and_no_cut_splits_a_character() {
    let (memory, folder) = (Memory::new(), tempfile::tempdir().unwrap());
    survive(async || memory.connect()).await;
    survive(async || Sqlite::open(folder.path().join("store.db")).await.unwrap()).await;
    survive(async || Jsonl::open(folder.path().join("log")).await.unwrap()).await;
}
