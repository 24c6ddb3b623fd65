//! A conversation's entries as a page's messages.

use std::collections::BTreeMap;

use abide_app::is_automatic;
use abide_harness::{Approval, Content, Entry, EntryRange, Message, Queued, Reader, Reply, kind};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Chat, Terms,
    chunks::{outcome_of, reasoning_of},
    message::{answer_id, late_part_id, message_id, own_message_id, starts_run},
};
use crate::{http::Result, wire::ChatMessage};

const MOST_ENTRIES: usize = 1000;

/// How many bytes of images are sent, the newest first.
const MOST_IMAGE_BYTES: usize = 8 << 20;

/// They end with the page's latest input if that has no answer yet, since resuming sends the answer from its start.
pub(crate) async fn history(chat: &Chat) -> Result<Vec<ChatMessage>> {
    let waiting = |reader: &Reader<'_>| Ok(Vec::from_iter(reader.open_submissions().cloned()));
    // An input that is placed between the two reads is then in both, and not in neither.
    let mut waiting = chat.conversation.read(waiting).await?;
    let under_way = chat.latest_input().await?.filter(|input| !input.state.is_settled());
    let placed = under_way.as_ref().and_then(|input| input.state.entry());
    let range = placed.into_iter().fold(EntryRange::ALL, EntryRange::through);
    let entries = chat.conversation.entries(range.last(MOST_ENTRIES)).await?;
    waiting.retain(|input| under_way.as_ref().is_none_or(|latest| input.id <= latest.id));

    let mut image_room = MOST_IMAGE_BYTES;
    let mut messages = messages_of(chat, &entries, &mut image_room).await?;
    for input in waiting.iter().filter(|input| !input.author.as_deref().is_some_and(is_automatic)) {
        let Some(queued) = Queued::of(input)?.filter(|queued| queued.kind == kind::USER) else { continue };
        let own = input.request_id.as_deref().and_then(|id| chat.caller.own_request_id(id));
        let id = own.map_or_else(|| input.id.to_string(), Into::into);
        if !messages.iter().any(|message| message.id == id) {
            let parts = parts_of(chat, &queued.messages, &mut image_room).await?;
            messages.push(ChatMessage { id, role: "user".into(), parts });
        }
    }
    // A page sends its decisions only if they are at the end of its last message.
    if under_way.is_none()
        && let Some(asking) = step_that_asks(chat, &entries, &chat.conversation.approvals().await?)
    {
        if let Some(last) = messages.last().filter(|last| last.role == "user") {
            messages.push(ChatMessage { id: answer_id(&last.id), role: "assistant".into(), parts: Vec::new() });
        }
        messages.last_mut().into_iter().for_each(|last| last.parts.extend_from_slice(&asking));
    }
    Ok(messages)
}

async fn messages_of(chat: &Chat, entries: &[Entry], image_room: &mut usize) -> Result<Vec<ChatMessage>> {
    // From the newest back, so that a call meets its result, and the newest images are those that fit.
    let mut messages = Vec::new();
    let mut steps = Vec::new();
    let mut results = BTreeMap::new();
    let mut late_results = BTreeMap::new();
    for entry in entries.iter().rev() {
        let id = message_id(&chat.caller, entry);
        if let Some(reply) = entry.reply().filter(|reply| reply.is_sent() || steps.is_empty()) {
            steps.push(step_of(reply, &std::mem::take(&mut results), chat.is_shared));
        } else if let Some(result) = entry.result() {
            results.insert(result.call.as_str(), *late_results.get(&entry.late_call()).unwrap_or(&entry));
        } else if entry.late_result().is_some() {
            late_results.extend(entry.late_call().map(|task| (Some(task), entry)));
        } else if id.is_some() || (entry.kind == kind::USER && starts_run(entry)) {
            let parts = Vec::from_iter(steps.drain(..).rev().flatten());
            let answer = answer_id(&id.clone().unwrap_or_else(|| entry.id.to_string()));
            messages.extend((!parts.is_empty()).then(|| ChatMessage { id: answer, role: "assistant".into(), parts }));
        }
        if let Some(id) = id {
            messages.push(ChatMessage {
                id,
                role: "user".into(),
                parts: parts_of(chat, &entry.messages, image_room).await?,
            });
        }
    }
    messages.reverse();
    Ok(messages)
}

/// Offers the page the approvals that it may decide, of the oldest message whose run has left any.
fn step_that_asks(chat: &Chat, entries: &[Entry], approvals: &[Approval]) -> Option<Vec<Value>> {
    let with_its_message = |approval: &Approval| {
        let input = entries.iter().rfind(|entry| starts_run(entry) && entry.id.number < approval.id.number)?;
        let is_offered = chat.is_for(input.author.as_deref()) && Terms::of(input)?.lets_decide(&chat.caller, approval);
        Some((approval.clone(), own_message_id(&chat.caller, input).filter(|_| is_offered)?))
    };
    let offered = Vec::from_iter(approvals.iter().filter_map(with_its_message));
    let (_, oldest) = offered.first()?;
    let asks = offered.iter().filter(|(_, message)| message == oldest).map(|(approval, message)| {
        json!({
            "type": format!("tool-{}", approval.tool),
            "toolCallId": late_part_id(approval, message),
            "state": "approval-requested",
            "input": approval.arguments,
            "providerExecuted": true,
            "approval": { "id": approval.id },
        })
    });
    Some([json!({ "type": "step-start" })].into_iter().chain(asks).collect())
}

fn step_of(reply: &Reply, results: &BTreeMap<&str, &Entry>, is_for_guests: bool) -> Vec<Value> {
    let mut parts = Vec::new();
    for (sort, text) in [("reasoning", reasoning_of(reply)), ("text", reply.text())] {
        parts.extend((!text.is_empty()).then(|| json!({ "type": sort, "text": text, "state": "done" })));
    }
    for call in reply.calls() {
        let mut part = json!({
            "type": format!("tool-{}", call.name),
            "toolCallId": call.id,
            "state": "input-available",
            "input": call.tool_use().arguments,
            "providerExecuted": true,
        });
        match results.get(&*call.id).map(|result| outcome_of(result, is_for_guests)) {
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

async fn parts_of(chat: &Chat, input: &[Message], image_room: &mut usize) -> Result<Vec<Value>> {
    let mut parts = Vec::new();
    for part in input.iter().flat_map(Message::content) {
        match part {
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
