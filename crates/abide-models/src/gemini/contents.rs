//! The transcript as Gemini's contents.

use std::{mem, ops::Not};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::transcript::{Base64, Image, Outcome, Said, Shown, Text, Transcript, Turn};

/// What Google has calls carry that it did not sign itself.
pub(crate) const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
pub(super) struct Content<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip_serializing_if = "Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Data<'a> {
    Text(Text<'a>),
    #[serde(rename = "inlineData")]
    Image {
        mime_type: &'a str,
        data: Base64<'a>,
    },
    FunctionCall(FunctionCall<'a>),
    FunctionResponse(FunctionResponse<'a>),
}

#[derive(Serialize)]
struct FunctionCall<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: &'a str,
    args: &'a RawValue,
}

#[derive(Serialize)]
struct FunctionResponse<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: &'a str,
    response: Response<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Response<'a> {
    Output(Text<'a>),
    Error(Text<'a>),
}

impl<'a> Content<'a> {
    pub(super) fn instructions(text: Text<'a>) -> Self {
        Self { role: None, parts: vec![Data::Text(text).into()] }
    }
}

impl<'a> From<Data<'a>> for Part<'a> {
    fn from(data: Data<'a>) -> Self {
        Self { data, thought: false, thought_signature: None }
    }
}

impl<'a> From<Image<'a>> for Part<'a> {
    fn from(image: Image<'a>) -> Self {
        Data::Image { mime_type: image.media_type, data: image.data }.into()
    }
}

/// `is_early` is for models that know neither call ids nor images in results.
pub(super) fn convert<'a>(transcript: &'a Transcript<'_>, is_early: bool) -> Vec<Content<'a>> {
    let mut contents = Vec::new();
    let mut add = |role, parts: Vec<Part<'a>>| {
        contents.extend((!parts.is_empty()).then_some(Content { role: Some(role), parts }))
    };
    for turn in &transcript.turns {
        match turn {
            Turn::Input(parts) => add("user", parts.iter().map(shown).collect()),
            Turn::Reply(said) => add("model", reply(said, is_early)),
            Turn::Results(outcomes) => {
                add("user", outcomes.iter().map(|outcome| response(outcome, is_early)).collect());
                add("user", outcomes.iter().filter(|_| is_early).flat_map(captioned_images).collect());
            }
            // The format has no place for one, so the prompt is always rebuilt.
            Turn::Change(_) => {}
        }
    }
    contents
}

fn shown<'a>(part: &Shown<'a>) -> Part<'a> {
    match *part {
        Shown::Text(text) => Data::Text(text.into()).into(),
        Shown::Image(image) => image.into(),
    }
}

fn reply<'a>(said: &'a [Said<'_>], is_early: bool) -> Vec<Part<'a>> {
    // Of parallel calls, only the first is signed.
    let mut stand_in = (!is_early).then_some(NO_SIGNATURE);
    let part = |part: &'a Said<'_>| match part {
        Said::Thinking { text, opaque } => {
            Part { data: Data::Text((*text).into()), thought: true, thought_signature: opaque["signature"].as_str() }
        }
        Said::Text { text, label } => {
            Part { thought_signature: label["signature"].as_str(), ..Data::Text(text.clone()).into() }
        }
        Said::Call { call, label } => {
            let call = FunctionCall { id: (!is_early).then_some(&call.id), name: &call.name, args: call.arguments };
            let thought_signature = label["signature"].as_str().or(mem::take(&mut stand_in));
            Part { thought_signature, ..Data::FunctionCall(call).into() }
        }
    };
    said.iter().map(part).collect()
}

fn response<'a>(outcome: &'a Outcome<'_>, is_early: bool) -> Part<'a> {
    let response = FunctionResponse {
        id: (!is_early).then_some(&outcome.id),
        name: &outcome.tool,
        response: if outcome.failed { Response::Error(outcome.text()) } else { Response::Output(outcome.text()) },
        parts: outcome.images().filter(|_| !is_early).map(Part::from).collect(),
    };
    Data::FunctionResponse(response).into()
}

fn captioned_images<'a>(outcome: &'a Outcome<'_>) -> impl Iterator<Item = Part<'a>> {
    outcome.images().flat_map(|image| [Data::Text(outcome.caption()).into(), image.into()])
}
