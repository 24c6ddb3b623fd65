//! Two harnesses on one SQLite file, with real threads and real time.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use abide::{
    Call, Document, DocumentScope, EntryRange, Error, Extension, Harness, Input, Tool,
    storage::Sqlite,
    testing::{Script, ScriptedModel},
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinSet;

const CHATS: usize = 6;
const CLIENTS: usize = 12;
const INPUTS_EACH: usize = 25;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Total {
    calls: usize,
}

impl Document for Total {
    const KIND: &str = "test.total";
    const SCOPE: DocumentScope = DocumentScope::Store;
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    text: String,
}

/// What has happened outside the store.
#[derive(Default)]
struct Outside {
    /// How often the tool has run for each input.
    effects: Mutex<BTreeMap<String, usize>>,
    reports: Mutex<Vec<String>>,
}

/// A harness that answers each input with its own text, after one call of a tool that is not safe to repeat.
async fn open(path: &Path, outside: &Arc<Outside>, memory_cap: usize) -> Harness {
    let (effects, reports) = (outside.clone(), outside.clone());
    let tool = Tool::new("ship", "", |Order { text }, call: Call| async move {
        *effects.effects.lock().entry(text.clone()).or_default() += 1;
        call.write(&text);
        call.once("count", |tx| tx.edit(Total::doc(), |total| total.calls += 1)).await?;
        Ok(())
    });
    let model = ScriptedModel::new(|request| match request.follows_tools() {
        false => Script::call("ship", json!({ "text": request.last_text() })),
        true => Script::text(request.last_text()),
    });
    let builder = Harness::builder(Sqlite::open(path).await.unwrap())
        .scripted(model)
        .install(Extension::new("shop").tool(tool))
        .memory_cap(memory_cap)
        .poll_interval(Duration::from_millis(5))
        .on_report(move |report| reports.reports.lock().push(report.to_string()));
    let harness = builder.open().await.unwrap();
    harness.resume();
    harness
}

/// Sends each input through both harnesses at once, after an attempt that it gives up on at a random moment.
async fn client(number: usize, harnesses: [Harness; 2]) -> Result<(), Error> {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    for turn in 0..INPUTS_EACH {
        let (name, text) = (format!("chat {}", (number + turn) % CHATS), format!("order {number}.{turn}"));
        let ask = async |side: usize| {
            harnesses[side].conversation(&name).await?.ask(Input::text(&text).request_id(&text)).await
        };
        let _ = tokio::time::timeout(Duration::from_millis(rng.u64(..8)), ask(rng.usize(..2))).await;
        let answers = tokio::try_join!(ask(0), ask(1))?;
        assert_eq!([&answers.0.text, &answers.1.text], [&text; 2]);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn two_harnesses_on_one_file_answer_each_input_once() {
    let (home, outside) = (tempfile::tempdir().unwrap(), Arc::default());
    let path = home.path().join("store.db");
    // One of them evicts every tree that it can.
    let harnesses = [open(&path, &outside, 0).await, open(&path, &outside, usize::MAX).await];
    let clients: JoinSet<_> = (0..CLIENTS).map(|number| client(number, harnesses.clone())).collect();
    let ended = tokio::time::timeout(Duration::from_secs(300), clients.join_all()).await.expect("it hangs");
    assert_eq!(ended, vec![Ok(()); CLIENTS]);
    tokio::try_join!(harnesses[0].close(), harnesses[1].close()).unwrap();

    let inputs = CLIENTS * INPUTS_EACH;
    assert_eq!(*outside.reports.lock(), [""; 0]);
    assert_eq!(Vec::from_iter(outside.effects.lock().values().copied()), vec![1; inputs]);
    let reopened = Harness::builder(Sqlite::open_read_only(&path).await.unwrap()).open().await.unwrap();
    assert_eq!(reopened.document(Total::doc()).await.unwrap().unwrap().calls, inputs);
    for chat in 0..CHATS {
        let chat = reopened.find(&format!("chat {chat}")).await.unwrap();
        let entries = chat.entries(EntryRange::ALL).await.unwrap();
        let kinds: Vec<_> = entries.iter().map(|entry| &*entry.kind).filter(|kind| *kind != "system").collect();
        assert_eq!(kinds, ["user", "assistant", "tool_result", "assistant"].repeat(inputs / CHATS));
        assert!(!chat.is_busy().await.unwrap());
    }
}
