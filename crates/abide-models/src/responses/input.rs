//! The transcript as input items.

use std::borrow::Cow;

use abide_vocabulary::ToolSpec;
use serde::Serialize;
use serde_json::Value;

use crate::{
    portable,
    reply::{items, text},
    schema_texts::{self, SchemaText},
    transcript::{Change, Image, Outcome, Said, Shown, Text, Transcript, Turn},
};

const DEVELOPER: &str = "developer";

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
        #[serde(flatten)]
        labels: Labels<'a>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
        #[serde(flatten)]
        labels: Labels<'a>,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Content<'a>,
    },
    AdditionalTools {
        role: &'static str,
        tools: Vec<Tool<'a>>,
    },
    /// A reasoning item, as it came.
    #[serde(untagged)]
    Stored(&'a Value),
}

/// What the server attached to an item of its own.
#[derive(Default, Serialize)]
pub(super) struct Labels<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Content<'a> {
    Text(Text<'a>),
    Composed(String),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    InputText { text: Text<'a> },
    InputImage { image_url: Image<'a>, detail: &'static str },
    OutputText { text: Text<'a>, annotations: [(); 0] },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters: SchemaText,
    /// Unless this is stated, the server may make every optional argument mandatory.
    strict: bool,
}

impl<'a> Tool<'a> {
    pub(super) fn new(spec: &'a ToolSpec) -> Self {
        Self {
            name: portable::tool_name(&spec.name),
            description: &spec.description,
            parameters: schema_texts::portable(&spec.parameters),
            strict: false,
        }
    }
}

pub(super) fn convert<'a>(transcript: &'a Transcript<'_>, declared: Vec<Tool<'a>>) -> Vec<Item<'a>> {
    let instructions = transcript.instructions.clone().map(|text| message(DEVELOPER, Content::Text(text)));
    let mut input: Vec<_> = declare(declared).into_iter().chain(instructions).collect();
    for turn in &transcript.turns {
        match turn {
            Turn::Input(parts) => input.push(message("user", Content::Parts(parts.iter().map(part).collect()))),
            Turn::Reply(said) => input.extend(reply(said)),
            Turn::Results(outcomes) => input.extend(outcomes.iter().map(output)),
            Turn::Change(change) => {
                input.extend(declare(change.added_tools.iter().copied().map(Tool::new).collect()));
                input.push(message(DEVELOPER, Content::Composed(announce(change))));
            }
        }
    }
    input
}

fn message<'a>(role: &'static str, content: Content<'a>) -> Item<'a> {
    Item::Message { role, content, labels: Labels::default() }
}

fn declare(tools: Vec<Tool<'_>>) -> Option<Item<'_>> {
    (!tools.is_empty()).then_some(Item::AdditionalTools { role: DEVELOPER, tools })
}

/// The format cannot withdraw a tool, so the model is told in words, and told again if the tool comes back.
fn announce(change: &Change<'_>) -> String {
    let list = |lead: &str, tools: &[&ToolSpec]| {
        let names: Vec<_> = tools.iter().map(|tool| portable::tool_name(&tool.name)).collect();
        (!names.is_empty()).then(|| format!("{lead}: {}.", names.join(", ")))
    };
    let paragraphs = [
        change.instructions.clone(),
        list("These tools are no longer available, so do not call them", &change.removed_tools),
        list("These tools are available from now on, as last defined", &change.added_tools),
    ];
    paragraphs.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn part<'a>(shown: &Shown<'a>) -> Part<'a> {
    match *shown {
        Shown::Text(text) => Part::InputText { text: text.into() },
        Shown::Image(image_url) => Part::InputImage { image_url, detail: "auto" },
    }
}

fn output<'a>(outcome: &'a Outcome<'_>) -> Item<'a> {
    let text = outcome.marked_text();
    let images: Vec<_> = outcome.images().map(|image| part(&Shown::Image(image))).collect();
    let output = match images.is_empty() {
        true => Content::Text(text),
        false => Content::Parts([Part::InputText { text }].into_iter().chain(images).collect()),
    };
    Item::FunctionCallOutput { call_id: &outcome.id, output }
}

/// The server pairs reasoning with the items after it by their ids, so a reply has both or neither.
fn reply<'a>(said: &'a [Said<'_>]) -> impl Iterator<Item = Item<'a>> {
    let said = Said::without_dangling_thinking(said);
    let is_paired = said.iter().all(|part| match part {
        // Nothing is stored on the server, so an item must hold its own content.
        Said::Thinking { opaque, .. } => {
            !text(&opaque["item"]["encrypted_content"]).is_empty() || !items(&opaque["item"]["content"]).is_empty()
        }
        Said::Text { label, .. } | Said::Call { label, .. } => !label.is_null(),
    });
    let labels = move |label: &'a Value| Labels {
        id: label["id"].as_str().filter(|_| is_paired),
        status: label["status"].as_str(),
        phase: label["phase"].as_str(),
        namespace: label["namespace"].as_str(),
    };
    said.iter().filter_map(move |part| match part {
        Said::Thinking { opaque, .. } => is_paired.then(|| Item::Stored(&opaque["item"])),
        Said::Text { text, label } => {
            let text = if is_paired { text.clone() } else { text.clone().unless_blank()? };
            let content = Content::Parts(vec![Part::OutputText { text, annotations: [] }]);
            Some(Item::Message { role: "assistant", content, labels: labels(label) })
        }
        Said::Call { call, label } => Some(Item::FunctionCall {
            call_id: &call.id,
            name: &call.name,
            arguments: call.arguments.get(),
            labels: labels(label),
        }),
    })
}
