//! A model that enforces a window and refuses things, and whose answers show what it can still see.

use std::{collections::BTreeSet, io::Cursor, ops::Range, sync::Arc};

use abide::{
    Conversation, Entry, EntryRange, Extension, HarnessBuilder, Tool, kind,
    message::{Block, Image, Message},
    models::{ModelError, ModelErrorKind, ModelRequest, OverflowSize},
    testing::{Script, ScriptedModel},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::support::*;
use crate::world::Process;

/// It refuses any request that holds this.
pub(super) const POISON: &str = "POISON";

pub(super) struct Rules {
    /// Its real window, whatever the harness believes.
    pub(super) window: u64,
    pub(super) states_window: bool,
    /// Reasoning that was signed in another epoch is refused.
    pub(super) epoch: u64,
    /// A further reason to refuse a request as invalid.
    pub(super) objects: fn(&ModelRequest) -> bool,
    /// The requests, by their number, that are refused as invalid whatever they hold.
    pub(super) spell: Range<usize>,
    /// Whether every summary runs into the output limit.
    pub(super) rambles: bool,
}

/// Its answers and summaries list the words that start with `fact-`. `dump N BYTES` makes it call the tool `dump`
/// that often, and after `read on` it follows each note on how to read the rest.
pub(super) struct Strict {
    pub(super) stage: Stage,
    pub(super) rules: Arc<Mutex<Rules>>,
}

impl Strict {
    pub(super) fn new(believed: u64, window: u64) -> Self {
        let rules = Rules { window, states_window: true, epoch: 0, objects: |_| false, spell: 0..0, rambles: false };
        let rules = Arc::new(Mutex::new(rules));
        let (shared, numbers) = (rules.clone(), Mutex::new(0..));
        let model = ScriptedModel::new(move |request| match (shared.lock(), numbers.lock().next().unwrap()) {
            (rules, number) if rules.spell.contains(&number) => Script::error(ModelErrorKind::Invalid, "not now"),
            (rules, _) => respond(&rules, request),
        });
        Self { stage: Stage { model: model.context_window(believed), ..Stage::new() }, rules }
    }

    pub(super) async fn start(&self) -> (Process, Conversation) {
        self.start_with(|builder| builder).await
    }

    pub(super) async fn start_with(
        &self,
        configure: impl FnOnce(HarnessBuilder) -> HarnessBuilder,
    ) -> (Process, Conversation) {
        self.stage.start_with(|builder| configure(builder.install(dump()))).await
    }

    pub(super) fn requests(&self) -> usize {
        self.stage.model.requests().len()
    }

    /// How many requests were too long.
    pub(super) fn overflows(&self) -> usize {
        let window = self.rules.lock().window;
        self.stage.model.requests().iter().filter(|request| count(request) > window).count()
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Dump {
    bytes: usize,
    #[serde(default)]
    poisoned: bool,
}

pub(super) fn dump() -> Extension {
    let run = |args: Dump, _| async move { Ok(if args.poisoned { POISON.into() } else { prose(args.bytes) }) };
    Extension::new("dump").tool(Tool::new("dump", "Dumps", run).replay_safe())
}

/// About so many bytes, with characters of every length.
pub(super) fn prose(bytes: usize) -> String {
    const LINE: &str = "some plain words, a café, 字 and 🦀 make up one line of this text\n";
    LINE.repeat(bytes.div_ceil(LINE.len()))
}

pub(crate) fn png(width: u32, height: u32, shade: u8) -> Image {
    let mut bytes = Vec::new();
    let picture = image::GrayImage::from_pixel(width, height, image::Luma([shade]));
    picture.write_to(&mut Cursor::new(&mut bytes), image::ImageFormat::Png).unwrap();
    Image { media_type: "image/png".into(), bytes: bytes.into() }
}

pub(super) async fn repairs(chat: &Conversation) -> Vec<Entry> {
    chat.entries(EntryRange::ALL).await.unwrap().into_iter().filter(|entry| entry.kind == kind::REPAIR).collect()
}

/// The arguments of the last note in a text that says how to read on.
pub(super) fn pointer_in(text: &str) -> Option<Value> {
    let (_, rest) = text.rsplit_once("call read_rest with ")?;
    serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
}

fn all_text(request: &ModelRequest) -> String {
    let tools = request.prompt.tools.iter().map(|tool| format!("{} {}", tool.description, tool.parameters));
    let said = request.messages.iter().map(|message| match message {
        Message::System(_) => String::new(),
        Message::Assistant(reply) => reply.calls().fold(reply.text(), |text, call| text + " " + &call.arguments),
        message => message.text(),
    });
    tools.chain([request.prompt.text()]).chain(said).collect::<Vec<_>>().join("\n")
}

/// As with real tokenizers, each digit is a token, which no estimate from bytes foresees.
fn count(request: &ModelRequest) -> u64 {
    let text = all_text(request);
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    (digits + (text.len() - digits) / 4 + 1400 * request.images.len()) as u64 + request.max_output.unwrap_or(0)
}

fn respond(rules: &Rules, request: &ModelRequest) -> Script {
    assert_paired(&request.messages);
    let (text, tokens) = (all_text(request), count(request));
    if tokens > rules.window {
        let size = OverflowSize { context_window: rules.window, request_tokens: Some(tokens) };
        let overflow = rules.states_window.then_some(size);
        return Script::default()
            .and_fail(ModelError { overflow, ..ModelError::new(ModelErrorKind::Overflow, "too long") });
    }
    let is_stale = |block: &Block| matches!(block, Block::Thinking { opaque, .. } if *opaque != rules.epoch);
    let has_stale =
        |message: &Message| matches!(message, Message::Assistant(reply) if reply.blocks.iter().any(is_stale));
    let is_bad = |bytes: &Arc<[u8]>| image::load_from_memory(bytes).ok().is_none_or(|image| image.width() > 2000);
    if text.contains(POISON)
        || request.messages.iter().any(has_stale)
        || request.images.values().any(is_bad)
        || (rules.objects)(request)
    {
        return Script::error(ModelErrorKind::Invalid, "not allowed");
    }

    let facts: BTreeSet<_> = text.split_whitespace().filter(|word| word.starts_with("fact-")).collect();
    let facts = Vec::from_iter(["known:"].into_iter().chain(facts)).join(" ");
    let thought = Script::default().and_block(Block::Thinking { text: "hm".into(), opaque: rules.epoch.into() });
    let last = request.last_text();
    let script = match last.split(' ').collect::<Vec<_>>()[..] {
        _ if asks_for_summary(request) && rules.rambles => Script::text("and so on, and so").cut(),
        _ if asks_for_summary(request) => Script::text(facts),
        ["dump", "poison"] => [false, true, false]
            .into_iter()
            .fold(thought, |script, poisoned| script.and_call("dump", json!({ "bytes": 1, "poisoned": poisoned }))),
        ["dump", calls, bytes] => (0..calls.parse().unwrap())
            .fold(thought, |script, _| script.and_call("dump", json!({ "bytes": bytes.parse::<u64>().unwrap() }))),
        _ => match pointer_in(if last == "read on" { &text } else { &last }) {
            Some(pointer) if last == "read on" || is_reading(request) => thought.and_call("read_rest", pointer),
            _ => thought.and_text(facts),
        },
    };
    script.usage(usage(tokens, 1))
}

fn is_reading(request: &ModelRequest) -> bool {
    matches!(request.last_message(), Some(Message::ToolResult(result)) if result.tool == "read_rest")
}
