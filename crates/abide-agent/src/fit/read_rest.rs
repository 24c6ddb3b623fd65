//! The tool that reads what was clipped. It belongs to no extension, and is on offer while context points to it.

use std::{fmt, sync::LazyLock};

use abide_core::{ConversationId, Engine, EntryId, EntryRange, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Call, Content, Entry, Image, Message, OutputLimit, Tool, ToolOutput, compaction::Window, context::tokens,
    inbox::RunNotes, kind,
};

pub(crate) const NAME: &str = "read_rest";
/// How every mention of the tool starts. Its arguments follow.
const LEAD: &str = "call read_rest with ";
const LEAST_PAGE: usize = 256;
const MOST_PAGE: usize = 48_000;

pub(crate) static TOOL: LazyLock<Tool> = LazyLock::new(|| {
    // It bounds its own output, and a further cut would make the offset that it names skip text.
    let limit = OutputLimit { lines: usize::MAX, ..OutputLimit::default() };
    Tool::new(NAME, "Read a part of a message that was left out.", run).replay_safe().harmless().output_limit(limit)
});

#[derive(Deserialize, JsonSchema)]
struct Args {
    entry: String,
    /// In bytes.
    offset: Option<usize>,
    limit: Option<usize>,
    image: Option<usize>,
}

/// A place in an entry's text. It displays as the call that reads from there.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Pointer {
    pub(crate) entry: EntryId,
    pub(super) offset: usize,
    pub(super) limit: usize,
}

impl Pointer {
    pub(crate) fn all_in(text: &str) -> impl Iterator<Item = Self> {
        let arguments = |rest| serde_json::Deserializer::from_str(rest).into_iter().next()?.ok();
        text.split(LEAD).skip(1).filter_map(arguments)
    }

    /// Whether a message points to the tool.
    pub(crate) fn is_in(message: &Message) -> bool {
        message.texts().any(|text| text.contains(LEAD))
    }

    /// Words a message's notes so that they need no tool.
    pub(super) fn remove_from(message: &mut Message) {
        for text in message.texts_mut() {
            let mut parts = text.split(LEAD);
            let start = parts.next().unwrap_or_default().to_owned();
            *text = parts.fold(start, |text, rest| {
                let mut arguments = serde_json::Deserializer::from_str(rest).into_iter::<Self>();
                let length = arguments.next().and_then(Result::ok).map_or(0, |_| arguments.byte_offset());
                text + "ask the user" + &rest[length..]
            });
        }
    }

    pub(super) fn ahead(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{LEAD}{}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// How much one call reads: half a share, so that its result is not clipped in turn.
pub(super) fn page_bytes(share: u64) -> usize {
    tokens::to_bytes(share / 2).clamp(LEAST_PAGE, MOST_PAGE)
}

/// A message's text, followed by its calls.
pub(super) fn text_of(message: &Message) -> String {
    let mut text = message.text();
    if let Message::Assistant(reply) = message {
        text.extend(reply.calls().flat_map(|call| ["\n", &call.name, " ", &call.arguments]));
    }
    text
}

/// An entry's messages without the harness's repairs, if it has had one. An application's edits count, since they
/// may be there to hide something.
pub(super) async fn whole(
    engine: &Engine,
    conversation: ConversationId,
    id: EntryId,
) -> Result<Option<Vec<Message>>, Error> {
    const PAGE: usize = 200;
    let (mut messages, mut repaired) = (None, false);
    let mut range = EntryRange::ALL.from(id);
    loop {
        let page = engine.entries(conversation, range.first(PAGE)).await?;
        for entry in &page {
            let entry = Entry::read(entry)?;
            if entry.id == id {
                messages = Some(entry.messages);
            }
            for edit in entry.edits.into_iter().filter(|edit| edit.target == id) {
                repaired = entry.kind == kind::REPAIR;
                if !repaired {
                    messages = Some(edit.messages);
                }
            }
        }
        match page.last() {
            Some(last) if page.len() == PAGE => range = range.after(last.id),
            _ => return Ok(messages.filter(|_| repaired)),
        }
    }
}

async fn run(args: Args, call: Call) -> Result<ToolOutput> {
    let found = match args.entry.parse() {
        Ok(id) => whole(call.engine(), call.conversation().id(), id).await?.map(|messages| (id, messages)),
        Err(_) => None,
    };
    let Some((entry, messages)) = found else {
        return Ok(ToolOutput::error(format!("Nothing of {:?} was left out. Copy the entry from a note.", args.entry)));
    };
    // Small models fill an optional number with zero.
    if let Some(number) = args.image.filter(|number| *number > 0) {
        return image(&call, &messages, number).await;
    }

    let text = messages.iter().map(text_of).collect::<Vec<_>>().join("\n");
    let start = text.floor_char_boundary(args.offset.unwrap_or(0));
    if start == text.len() {
        return Ok(ToolOutput::error(format!("The entry has only {} bytes.", text.len())));
    }
    let most = page_bytes(share(&call).await?);
    let limit = args.limit.filter(|limit| *limit > 0).map_or(most, |limit| limit.min(most));
    let end = text.ceil_char_boundary(start + limit);
    let output = ToolOutput::text(&text[start..end]);
    Ok(match text.len() - end {
        0 => output,
        left => {
            output.diagnostic(format!("[For the {left} bytes after this, {}]", Pointer { entry, offset: end, limit }))
        }
    })
}

async fn image(call: &Call, messages: &[Message], number: usize) -> Result<ToolOutput> {
    let mut images = messages.iter().flat_map(Message::content).filter_map(|part| match part {
        Content::Image(image) => Some(image),
        Content::Text(_) => None,
    });
    if let Some(image) = images.nth(number - 1)
        && let Some(bytes) = call.engine().blob(image.blob).await?
    {
        return Ok(
            ToolOutput::text(format!("Image {number}:")).image(Image { media_type: image.media_type.clone(), bytes })
        );
    }
    Ok(ToolOutput::error(format!("The entry has no image {number}.")))
}

/// A share of the window of the conversation's model. A note's `limit` covers whatever made a turn's share smaller.
async fn share(call: &Call) -> Result<u64> {
    let agent = &call.harness().agent;
    let notes = call.conversation().read(RunNotes::of).await?;
    let window = agent.model_for(call.settings()).and_then(|model| Window::of(agent, model, &notes, call.now()));
    let prompt = tokens::of_prompt(&[], &call.selection.specs).tokens();
    Ok(window.map_or(0, |window| window.room(prompt).share()))
}
