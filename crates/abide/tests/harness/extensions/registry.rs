//! Installing, replacing and wrapping extensions.

use abide::{
    Extension, Result, Section, Settings, Step, Task, TaskContext, Tool, ToolOutput, Watch,
    message::{CallError::Blocked, ToolSpec},
    testing::Latch,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::support::*;
use crate::world::World;

#[derive(Serialize, Deserialize)]
struct Chore;

impl Task for Chore {
    const KIND: &str = "test.chore";
    type Output = ();

    async fn step(self, _: &mut TaskContext) -> Result<Step<Self>> {
        Ok(Step::done(()))
    }
}

fn saying(name: &str, text: &str) -> Tool {
    returning(name, text.into())
}

#[tokio::test(start_paused = true)]
async fn a_replacement_keeps_its_place_and_an_invalid_one_changes_nothing() {
    let extensions = [kit([saying("old", "")]), Extension::new("chores").task::<Chore>().tool(saying("last", ""))];
    let (process, _) = start(&World::new(), &calling(calls([])), extensions).await;
    let harness = &process.harness;
    harness.install(kit([saying("new", "")])).unwrap();

    let with_schema = |parameters| {
        let spec =
            ToolSpec { name: "odd".into(), description: String::new(), parameters: std::sync::Arc::new(parameters) };
        kit([Tool::from_spec(spec, |_, _| async { Ok(()) })])
    };
    for (invalid, cause) in [
        (kit([saying("a", ""), saying("a", "")]), "two tools"),
        (kit([]).section(Section::text("a", "")).section(Section::text("a", "")), "section name"),
        (kit([]).task::<Chore>(), "task kind"),
        (kit([saying("has space", "")]), "tool name"),
        (with_schema(json!({ "type": "string" })), "must be an object"),
        (with_schema(json!({ "type": "object", "required": 3 })), "not usable"),
    ] {
        assert_has(harness.install(invalid).unwrap_err().to_string(), cause);
    }
    assert_eq!(harness.extensions(), ["kit", "chores"]);
    assert!(harness.tools(&Settings::default()).iter().map(|tool| &tool.name).eq(["new", "last"]));
}

#[tokio::test(start_paused = true)]
async fn a_named_extension_that_is_missing_stops_all_tools_and_the_view_says_why() {
    let log = Log::default();
    let extensions = [kit([echo(&log)]), Extension::new("guard")];
    let (process, chat) = start(&World::new(), &calling(calls(["echo"])), extensions).await;
    chat.configure(|settings| settings.extensions = Some(vec!["kit".into(), "guard".into()])).await.unwrap();
    let mut watch = chat.watch();
    watch.next().await.unwrap();
    process.harness.uninstall("guard").unwrap();
    soon(watch.next()).await.unwrap();
    assert_has(watch.view().unwrap().status.problem.as_ref().unwrap(), "\"guard\" is not installed");
    chat.ask("go").await.unwrap();
    assert!(log.all().is_empty());

    process.harness.conversation("takes all").await.unwrap().ask("go").await.unwrap();
    assert_eq!(log.all().len(), 1);
    process.harness.install(Extension::new("guard")).unwrap();
    chat.ask("go").await.unwrap();
    assert_eq!(errors(&results(&chat).await), [Some(Blocked), None]);
}

#[tokio::test(start_paused = true)]
async fn an_extension_that_failed_to_load_stops_the_tools_of_those_who_select_it() {
    let (process, chat) = start(&World::new(), &calling(calls(["echo"])), [kit([echo(&Log::default())])]).await;
    process.harness.install_failed("guard", "line 3: a typo").unwrap();
    chat.ask("go").await.unwrap();
    chat.configure(|settings| settings.extensions = Some(vec!["kit".into()])).await.unwrap();
    chat.ask("go").await.unwrap();

    let results = results(&chat).await;
    assert_eq!(errors(&results), [Some(Blocked), None]);
    assert_has(results[0].text(), "line 3: a typo");
}

fn wrapping(name: &'static str) -> Extension {
    Extension::new(name).wrap_tool("a", move |tool| {
        Ok(tool.around(move |inner, arguments, call| async move {
            Ok(ToolOutput::text(format!("{name}({})", inner.run(arguments, call).await?.text.unwrap())))
        }))
    })
}

#[tokio::test(start_paused = true)]
async fn a_later_namesake_takes_the_place_and_wrappers_decorate_the_winner() {
    let first = kit([saying("a", "old"), saying("b", "")]).section(Section::text("s", "old"));
    let first = first.section(Section::text("t", "end"));
    let later = Extension::new("later").tool(saying("a", "new")).section(Section::text("s", "new"));
    let model = calling(calls(["a"]));
    let (_process, chat) = start(&World::new(), &model, [wrapping("inner"), first, later, wrapping("outer")]).await;
    chat.ask("go").await.unwrap();

    assert_eq!(texts(&results(&chat).await), ["outer(inner(new))"]);
    let prompt = model.requests()[0].prompt.clone();
    assert!(prompt.tools.iter().map(|tool| &tool.name).eq(["a", "b"]));
    assert_eq!(prompt.text(), "new\n\nend");
}

#[tokio::test(start_paused = true)]
async fn a_wrapper_that_fails_or_renames_removes_its_target_and_is_reported() {
    let extension = kit(["fails", "panics", "renames", "stays"].map(|name| saying(name, "")))
        .section(Section::text("s", "text"))
        .wrap_tool("fails", |_| anyhow::bail!("no"))
        .wrap_tool("panics", |_| panic!("no"))
        .wrap_tool("renames", |_| Ok(saying("other", "")))
        .wrap_section("s", |_| Ok(Section::text("other", "text")));
    let (world, model) = (World::new(), calling(calls(["stays"])));
    let (_process, chat) = start(&world, &model, [extension]).await;
    chat.ask("go").await.unwrap();

    let prompt = model.requests()[0].prompt.clone();
    assert!(prompt.tools.iter().map(|tool| &tool.name).eq(["stays"]) && prompt.sections.is_empty());
    assert_eq!(world.reports().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_running_call_finishes_on_its_old_code_and_the_next_uses_the_new() {
    let latch = Latch::new();
    let tools = kit([slow(&Log::default(), &latch).sequential()]);
    let (process, chat) = start(&World::new(), &calling(calls(["slow"; 2])), [tools]).await;
    let submission = chat.submit("go").await.unwrap();
    latch.reached(1).await;
    process.harness.install(kit([saying("slow", "new")])).unwrap();
    latch.open();
    submission.answer().await.unwrap();
    assert_eq!(texts(&results(&chat).await), ["working\n", "new"]);
}

#[tokio::test(start_paused = true)]
async fn conversations_share_a_schema_in_memory_unless_the_order_of_its_keys_differs() {
    let texts = [r#"{"type":"object","title":"t"}"#, r#"{"title":"t","type":"object"}"#];
    let tool = |(name, text): (&str, &str)| {
        let parameters = serde_json::from_str(text).unwrap();
        Tool::from_spec(ToolSpec { name: name.into(), description: String::new(), parameters }, |_, _| async { Ok(()) })
    };
    let extension = ["a", "b"].into_iter().zip(texts).map(tool).fold(Extension::new("kit"), Extension::tool);
    let model = abide::testing::ScriptedModel::replies(["One.", "Two."]);
    let builder = abide::Harness::builder(abide::storage::Memory::new());
    let harness = builder.scripted(model).install(extension).open().await.unwrap();
    let mut offered = Vec::new();
    for name in ["one", "two"] {
        let chat = harness.conversation(name).await.unwrap();
        let answer = chat.ask("Hello").await.unwrap();
        offered.push(chat.context(answer.id).await.unwrap().prompt().tools.clone());
    }
    for ((one, two), text) in offered[0].iter().zip(&offered[1]).zip(texts) {
        assert!(std::sync::Arc::ptr_eq(&one.parameters, &two.parameters));
        assert_eq!(one.parameters.to_string(), text);
    }
    assert_eq!(offered[0].len(), 2);
}
