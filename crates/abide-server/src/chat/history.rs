//! A conversation's entries as a page's messages.

use abide_harness::{Content, Entry, EntryRange, Reply, kind};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Chat,
    branch::is_fresh_start,
    chunks::{outcome_of, reasoning_of},
    message::{answer_id, message_id},
};
use crate::{http::Result, wire::ChatMessage};

const MOST_ENTRIES: usize = 1000;

/// How many bytes of images are sent, the newest first.
const MOST_IMAGE_BYTES: usize = 8 << 20;

pub(crate) async fn history(chat: &Chat) -> Result<Vec<ChatMessage>> {
    let under_way = chat.latest_input().await?.filter(|input| !input.state.is_settled());
    let range = under_way.and_then(|input| input.state.entry()).into_iter().fold(EntryRange::ALL, EntryRange::through);
    let entries = chat.conversation.entries(range.last(MOST_ENTRIES)).await?;
    let start = entries.iter().rposition(is_fresh_start).unwrap_or(0);

    // From the newest back, so that a call meets its result, and the newest images are those that fit.
    let mut messages = Vec::new();
    let mut steps = Vec::new();
    let mut results = Vec::new();
    let mut image_room = MOST_IMAGE_BYTES;
    for entry in entries[start..].iter().rev() {
        let id = message_id(&chat.caller, entry);
        if let Some(reply) = entry.reply().filter(|reply| reply.is_sent() || steps.is_empty()) {
            steps.push(step_of(reply, &std::mem::take(&mut results), chat.is_shared));
        } else if entry.result().is_some() {
            results.push(entry);
        } else if id.is_some() || (entry.kind == kind::USER && entry.author.as_deref() != Some("abide")) {
            let parts = Vec::from_iter(steps.drain(..).rev().flatten());
            let answer = answer_id(&id.clone().unwrap_or_else(|| entry.id.to_string()));
            messages.extend((!parts.is_empty()).then(|| ChatMessage { id: answer, role: "assistant".into(), parts }));
        }
        if let Some(id) = id {
            messages.push(ChatMessage {
                id,
                role: "user".into(),
                parts: parts_of(chat, entry, &mut image_room).await?,
            });
        }
    }
    messages.reverse();
    Ok(messages)
}

fn step_of(reply: &Reply, results: &[&Entry], is_for_guests: bool) -> Vec<Value> {
    let mut parts = Vec::new();
    for (sort, text) in [("reasoning", reasoning_of(reply)), ("text", reply.text())] {
        parts.extend((!text.is_empty()).then(|| json!({ "type": sort, "text": text, "state": "done" })));
    }
    let by_call =
        std::collections::BTreeMap::from_iter(results.iter().filter_map(|it| Some((&it.result()?.call, *it))));
    for call in reply.calls() {
        let mut part = json!({
            "type": format!("tool-{}", call.name),
            "toolCallId": call.id,
            "state": "input-available",
            "input": call.tool_use().arguments,
            "providerExecuted": true,
        });
        match by_call.get(&call.id).map(|result| outcome_of(result, is_for_guests)) {
            Some(Ok(output)) => (part["state"], part["output"]) = ("output-available".into(), output),
            Some(Err(why)) => (part["state"], part["errorText"]) = ("output-error".into(), why.into()),
            None => {}
        }
        parts.push(part);
    }
    if !parts.is_empty() {
        parts.insert(0, json!({ "type": "step-start" }));
    }
    parts
}

async fn parts_of(chat: &Chat, input: &Entry, image_room: &mut usize) -> Result<Vec<Value>> {
    let mut parts = Vec::new();
    for content in input.messages.iter().flat_map(|message| message.content()) {
        match content {
            Content::Text(text) => parts.push(json!({ "type": "text", "text": text })),
            Content::Image(image) if *image_room > 0 => {
                let Some(bytes) = chat.conversation.harness().blob(image.blob).await? else { continue };
                *image_room = image_room.saturating_sub(bytes.len());
                let url = format!("data:{};base64,{}", image.media_type, BASE64_STANDARD.encode(bytes));
                parts.push(json!({ "type": "file", "mediaType": image.media_type, "url": url }));
            }
            Content::Image(_) => {}
        }
    }
    Ok(parts)
}
