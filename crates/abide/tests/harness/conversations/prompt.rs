//! How the system prompt and the tools are recorded and sent.

use abide::{
    Conversation, EntryRange, Extension, Section, Tool, Write, kind,
    message::{Message, Prompt, PromptChange},
    models::ModelRequest,
};

use super::support::*;

fn sections(pairs: &[(&str, &str)]) -> Extension {
    pairs.iter().fold(Extension::new("prompt"), |all, (name, text)| all.section(Section::text(*name, *text)))
}

fn tools(pairs: &[(&str, &str)]) -> Extension {
    let tool = |name: &str, description: &str| Tool::new(name, description, |_: NoArguments, _| async { Ok("") });
    pairs.iter().fold(Extension::new("tools"), |all, (name, description)| all.tool(tool(name, description)))
}

fn broken_section() -> Extension {
    Extension::new("prompt").section(Section::new("a", |_| async { anyhow::bail!("no disk") }))
}

fn changes_in<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<PromptChange> {
    let change = |message: &Message| if let Message::System(change) = message { Some(change.clone()) } else { None };
    messages.into_iter().filter_map(change).collect()
}

async fn stored_changes(chat: &Conversation) -> Vec<PromptChange> {
    changes_in(chat.entries(EntryRange::ALL).await.unwrap().iter().flat_map(|entry| &entry.messages))
}

/// The prompt that a provider arrives at by following the request's messages.
pub(super) fn replayed(request: &ModelRequest) -> Prompt {
    let mut prompt = Prompt::default();
    changes_in(request.messages.iter()).iter().for_each(|change| prompt.apply(change));
    prompt
}

#[tokio::test(start_paused = true)]
async fn the_baseline_leads_and_later_changes_stay_where_they_happened() {
    let stage = Stage::new();
    let extensions = [sections(&[("a", "A")]), Extension::new("later").section(Section::text("b", "B"))];
    let (process, chat) = stage.start_with(|builder| extensions.into_iter().fold(builder, |b, e| b.install(e))).await;
    chat.configure(|settings| settings.instructions = Some("Mine".into())).await.unwrap();
    ask(&chat, "one").await;
    ask(&chat, "two").await;
    assert_eq!(kinds(&chat).await, ["user", "system", "assistant", "user", "assistant"]);

    process.harness.install(sections(&[("a", "A2")])).unwrap();
    ask(&chat, "three").await;
    let request = stage.last_request();
    let texts: Vec<_> = request.messages.iter().map(Message::text).collect();
    assert_eq!(texts, ["A\n\nB\n\nMine", "one", "re one", "two", "re two", "three", "A2"]);
    assert_eq!(request.prompt.text(), "A2\n\nB\n\nMine");
}

#[tokio::test(start_paused = true)]
async fn a_changed_tool_is_removed_and_added_and_a_reordering_restates_all() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    for set in [[("a", "1"), ("b", "1")], [("a", "1"), ("b", "2")], [("b", "2"), ("a", "1")]] {
        process.harness.install(tools(&set)).unwrap();
        ask(&chat, "go").await;
    }
    let show = |change: &PromptChange| {
        let added: Vec<_> = change.tools.iter().map(|tool| tool.name.as_str()).collect();
        format!("-{} +{}", change.removed_tools.concat(), added.concat())
    };
    assert_eq!(stored_changes(&chat).await.iter().map(show).collect::<Vec<_>>(), ["- +ab", "-b +b", "-ab +ba"]);
}

#[tokio::test(start_paused = true)]
async fn replaying_the_changes_gives_any_sections_and_tools_in_their_order() {
    let (stage, mut random) = (Stage::new(), fastrand::Rng::with_seed(7));
    let (process, chat) = stage.start().await;
    for _ in 0..100 {
        let mut names = ["a", "b", "c", "d"];
        if random.bool() {
            random.shuffle(&mut names);
        }
        let pairs = names.map(|name| (random.u8(..4) > 0).then(|| (name, if random.u8(..4) > 0 { "x" } else { "y" })));
        let pairs: Vec<_> = pairs.into_iter().flatten().collect();
        process.harness.install(sections(&pairs)).unwrap();
        process.harness.install(tools(&pairs)).unwrap();
        ask(&chat, "go").await;

        let prompt = replayed(&stage.last_request());
        assert_eq!(prompt, *stage.last_request().prompt);
        assert!(prompt.sections.iter().map(|section| (&*section.name, &*section.text)).eq(pairs.iter().copied()));
        assert!(prompt.tools.iter().map(|tool| (&*tool.name, &*tool.description)).eq(pairs.iter().copied()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_or_a_summary_is_followed_by_a_whole_new_baseline() {
    for resets in [true, false] {
        let stage = Stage::new();
        let (process, chat) = stage.start_with(|builder| builder.install(sections(&[("a", "A")]))).await;
        let kept = fill(&chat, 2).await[1];
        ask(&chat, "one").await;
        process.harness.install(sections(&[("a", "A2")])).unwrap();
        ask(&chat, "two").await;
        let before = stage.last_request().prompt;
        put(&chat, if resets { Write::reset() } else { Write::summary("gist", kept) }).await;
        ask(&chat, "three").await;

        let request = stage.last_request();
        assert_eq!(changes_in(request.messages.iter()).len(), 1);
        assert!(matches!(&request.messages[0], Message::System(change) if change.baseline));
        assert_eq!(replayed(&request), *before);
    }
}

#[tokio::test(start_paused = true)]
async fn omitting_the_baseline_does_not_let_old_changes_override_the_new_one() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    for text in ["first", "second"] {
        process.harness.install(sections(&[("a", text)])).unwrap();
        ask(&chat, "go").await;
    }
    let entries = chat.entries(EntryRange::ALL).await.unwrap();
    put(&chat, Write::new("edit").omit(entries.iter().find(|entry| entry.kind == kind::SYSTEM).unwrap().id)).await;
    process.harness.install(sections(&[("a", "third")])).unwrap();
    ask(&chat, "go").await;
    assert_eq!(replayed(&stage.last_request()).text(), "third");
}

#[tokio::test(start_paused = true)]
async fn a_section_that_fails_keeps_its_text_and_one_that_gives_nothing_goes() {
    let stage = Stage::new();
    let (process, chat) = stage.start_with(|builder| builder.install(sections(&[("a", "A")]))).await;
    ask(&chat, "one").await;
    process.harness.install(broken_section()).unwrap();
    ask(&chat, "two").await;
    assert_eq!(stage.last_request().prompt.text(), "A");
    assert!(matches!(&stage.world.reports()[..], [report] if report.contains("no disk")));

    process.harness.install(Extension::new("prompt").section(Section::new("a", |_| async { Ok(None) }))).unwrap();
    ask(&chat, "three").await;
    assert_eq!(stage.last_request().prompt.text(), "");
}

#[tokio::test(start_paused = true)]
async fn a_section_that_fails_keeps_its_text_through_resets_and_a_restart() {
    let stage = Stage::new();
    let (process, chat) = stage.start_with(|builder| builder.install(sections(&[("a", "A")]))).await;
    ask(&chat, "one").await;
    put(&chat, Write::reset()).await;
    put(&chat, Write::reset()).await;
    process.kill().await;

    let (_process, chat) = stage.start_with(|builder| builder.install(broken_section())).await;
    ask(&chat, "two").await;
    assert_eq!(stage.last_request().prompt.text(), "A");
}
