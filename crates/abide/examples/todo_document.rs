//! A to-do list is a document. A tool edits it, the prompt shows it, a watcher follows it, and its past can be read.

use abide::{
    Call, Document, Extension, ForkPolicy, Harness, Result, Section, Tool, Watch,
    storage::Memory,
    testing::{Script, ScriptedModel},
    view::Update,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Todo {
    items: Vec<String>,
}

impl Document for Todo {
    const KIND: &str = "app.todo";
    const FORK: ForkPolicy = ForkPolicy::AsOf;
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Add {
    item: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let add = Tool::new("add", "Add a to-do item", |add: Add, call: Call| async move {
        call.once("add", |tx| tx.edit(Todo::doc(), |todo| todo.items.push(add.item.clone()))).await?;
        Ok("Added.")
    });
    let list = Section::new("todo", |invocation| async move {
        Ok(invocation.document(Todo::doc()).await?.map(|todo| format!("To do: {}", todo.items.join(", "))))
    });
    let model = ScriptedModel::new(|request| match request.follows_tools() {
        false => Script::call("add", json!({ "item": request.last_text() })),
        true => Script::text(request.prompt.text()),
    });
    let todo = Extension::new("todo").tool(add.replay_safe()).section(list);
    let harness = Harness::builder(Memory::new()).scripted(model).install(todo).open().await?;
    let chat = harness.conversation("chat").await?;

    let first = chat.ask("milk").await?;
    let mut watch = chat.watch_document(Todo::doc());
    assert!(matches!(watch.next().await?, Update::Snapshot(Some(todo)) if todo.items == ["milk"]));

    assert_eq!(chat.ask("eggs").await?.text, "To do: milk, eggs");
    let delta = serde_json::to_value(watch.next().await?)?;
    println!("{delta}");
    assert_eq!(
        delta["delta"],
        json!([{ "op": "splice", "path": ["items"], "at": 1, "remove": 0, "insert": ["eggs"] }])
    );

    let earlier = chat.document_as_of(Todo::doc(), first.id).await?.unwrap_or_default();
    assert_eq!(earlier.items, ["milk"]);
    Ok(harness.close().await?)
}
