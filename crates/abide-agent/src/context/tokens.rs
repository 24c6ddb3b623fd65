//! Estimating tokens. Counting bytes of UTF-8, not characters, keeps Chinese from being undercounted.

use crate::{Block, Content, Message, PromptChange, PromptSection, ToolSpec};

pub(crate) const PER_IMAGE: u64 = 1400;

/// A token for every 3.5 bytes.
pub(crate) fn in_bytes(bytes: usize) -> u64 {
    (bytes as u64).saturating_mul(2).div_ceil(7)
}

pub(crate) fn to_bytes(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(7) / 2).unwrap_or(usize::MAX)
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) bytes: usize,
    images: u64,
}

impl Size {
    pub(crate) fn tokens(self) -> u64 {
        in_bytes(self.bytes) + self.images * PER_IMAGE
    }
}

pub(crate) fn size(message: &Message) -> Size {
    match message {
        Message::User(content) => of_content(content),
        Message::ToolResult(result) => of_content(&result.content),
        Message::System(change) => of_change(change),
        Message::Assistant(reply) => of_blocks(&reply.blocks),
    }
}

pub(crate) fn of_blocks(blocks: &[Block]) -> Size {
    let bytes = blocks.iter().map(|block| match block {
        Block::Text(text) | Block::Thinking { text, .. } => text.len(),
        Block::Call(call) => call.name.len() + call.arguments.len(),
    });
    Size { bytes: bytes.sum(), images: 0 }
}

pub(crate) fn of_change(change: &PromptChange) -> Size {
    of_prompt(&change.sections, &change.tools)
}

pub(crate) fn of_prompt(sections: &[PromptSection], tools: &[ToolSpec]) -> Size {
    let sections = sections.iter().map(|section| section.text.len());
    let tools = tools.iter().map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
    Size { bytes: sections.chain(tools).sum(), images: 0 }
}

fn of_content(content: &[Content]) -> Size {
    let mut size = Size::default();
    for part in content {
        match part {
            Content::Text(text) => size.bytes += text.len(),
            Content::Image(_) => size.images += 1,
        }
    }
    size
}

/// Of the messages of a request, among which is its prompt.
pub(crate) fn of_request(request: &crate::ModelRequest) -> u64 {
    request.messages.iter().map(|message| size(message).tokens()).sum()
}
