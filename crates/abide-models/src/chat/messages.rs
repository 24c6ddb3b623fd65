//! The transcript as Chat Completions messages.

use std::{borrow::Cow, fmt, mem};

use abide_agent::{Block, Content, ImageRef, Message, ModelRequest, Reply, ToolCall, ToolResult};
use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use serde::{Serialize, Serializer};

use super::{ChatDialect, OpenAiChat, chunk::ReasoningField};
use crate::portable;

const EMPTY_INPUT: &str = "(empty message)";
const EMPTY_RESULT: &str = "(no output)";
const ERROR_PREFIX: &str = "Error: ";
const IMAGE_FOLLOWS: &str = "(image: see the next user message)";
const IMAGE_MISSING: &str = "(image omitted: it is no longer available)";
const IMAGE_UNSUPPORTED: &str = "(image omitted: this model cannot see images)";

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub(super) enum WireMessage<'a> {
    System {
        content: Text<'a>,
    },
    Developer {
        content: Text<'a>,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        content: Option<Text<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<Text<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning: Option<Text<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Text<'a>,
    },
}

/// A plain string unless there are images, since some servers take nothing else.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum UserContent<'a> {
    Text(Text<'a>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: ImageUrl<'a> },
}

#[derive(Serialize)]
pub(super) struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

pub(super) fn convert<'a>(provider: &OpenAiChat, request: &'a ModelRequest) -> Vec<WireMessage<'a>> {
    let mut converter = Converter { request, text_only: provider.text_only, result_images: Vec::new() };
    let mut messages = Vec::with_capacity(request.messages.len() + 1);

    // Chat templates may refuse a system message anywhere else, so the first one carries every change.
    let sections = request.prompt.sections.iter().map(|section| section.text.as_str());
    messages.extend(Text::join(sections.filter(|text| !is_blank(text)), "\n\n").map(
        |content| match provider.dialect {
            ChatDialect::Common => WireMessage::System { content },
            ChatDialect::OpenAi => WireMessage::Developer { content },
        },
    ));

    for message in request.messages.iter() {
        match message {
            Message::System(_) => {}
            Message::ToolResult(result) => messages.push(converter.result(result)),
            Message::User(content) => {
                messages.extend(converter.take_images().into_iter().chain([converter.user(content)]))
            }
            Message::Assistant(reply) => {
                messages.extend(converter.take_images().into_iter().chain(converter.assistant(reply)))
            }
        }
    }
    messages.extend(converter.take_images());
    messages
}

struct Converter<'a> {
    request: &'a ModelRequest,
    text_only: bool,
    /// Results hold only text, and nothing may come between them, so their images wait here for the last one.
    result_images: Vec<Part<'a>>,
}

impl<'a> Converter<'a> {
    fn user(&self, content: &'a [Content]) -> WireMessage<'a> {
        let parts: Vec<_> = self.parts(content).collect();
        let content = if parts.iter().any(|part| matches!(part, Shown::Image(_))) {
            UserContent::Parts(parts.into_iter().map(Part::from).collect())
        } else {
            // Leaving a blank input out would end the request on a reply, which some servers then continue.
            let text = Text::join(parts.iter().map(Shown::text), "\n");
            UserContent::Text(text.unwrap_or_else(|| Text(vec![EMPTY_INPUT])))
        };
        WireMessage::User { content }
    }

    /// `None` for a reply with nothing to show, which servers would refuse.
    fn assistant(&self, reply: &'a Reply) -> Option<WireMessage<'a>> {
        let texts = reply.blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let is_ours = reply.model == self.request.model && reply.api == OpenAiChat::API;
        let reasoning = |field| {
            let texts = reply.blocks.iter().filter_map(|block| match block {
                Block::Thinking { text, opaque } if is_ours && ReasoningField::of(opaque) == field => {
                    Some(text.as_str())
                }
                _ => None,
            });
            Text::join(texts, "")
        };
        let content = Text::join(texts, "");
        let tool_calls: Vec<_> = reply.calls().map(Call::new).collect();
        (content.is_some() || !tool_calls.is_empty()).then(|| WireMessage::Assistant {
            content,
            reasoning_content: reasoning(ReasoningField::ReasoningContent),
            reasoning: reasoning(ReasoningField::Reasoning),
            tool_calls,
        })
    }

    fn result(&mut self, result: &'a ToolResult) -> WireMessage<'a> {
        let tool_call_id = portable::call_id(&result.call);
        let parts: Vec<_> = self.parts(&result.content).collect();
        let mut content = Text::join(parts.iter().map(Shown::text), "\n").unwrap_or_else(|| Text(vec![EMPTY_RESULT]));
        if result.error.is_some() {
            // The format has no flag for it.
            content.0.insert(0, ERROR_PREFIX);
        }
        for image in parts.into_iter().filter(|part| matches!(part, Shown::Image(_))) {
            let caption = Part::Text { text: format!("Image from tool call {tool_call_id}:").into() };
            self.result_images.extend([caption, image.into()]);
        }
        WireMessage::Tool { tool_call_id, content }
    }

    fn take_images(&mut self) -> Option<WireMessage<'a>> {
        let images = mem::take(&mut self.result_images);
        (!images.is_empty()).then_some(WireMessage::User { content: UserContent::Parts(images) })
    }

    fn parts(&self, content: &'a [Content]) -> impl Iterator<Item = Shown<'a>> {
        content.iter().filter_map(|part| match part {
            Content::Text(text) => (!is_blank(text)).then_some(Shown::Text(text)),
            Content::Image(image) => Some(self.image(image)),
        })
    }

    fn image(&self, image: &'a ImageRef) -> Shown<'a> {
        match self.request.images.get(&image.blob) {
            _ if self.text_only => Shown::Text(IMAGE_UNSUPPORTED),
            Some(bytes) => Shown::Image(DataUrl { media_type: &image.media_type, bytes }),
            None => Shown::Text(IMAGE_MISSING),
        }
    }
}

/// What the model gets to see of one piece of content.
enum Shown<'a> {
    Text(&'a str),
    Image(DataUrl<'a>),
}

impl<'a> Shown<'a> {
    fn text(&self) -> &'a str {
        match self {
            Self::Text(text) => text,
            Self::Image(_) => IMAGE_FOLLOWS,
        }
    }
}

impl<'a> From<Shown<'a>> for Part<'a> {
    fn from(shown: Shown<'a>) -> Self {
        match shown {
            Shown::Text(text) => Self::Text { text: text.into() },
            Shown::Image(url) => Self::ImageUrl { image_url: ImageUrl { url } },
        }
    }
}

impl<'a> Call<'a> {
    fn new(call: &'a ToolCall) -> Self {
        let function =
            Function { name: portable::tool_name(&call.name), arguments: portable::arguments(&call.arguments) };
        Self { id: portable::call_id(&call.id), function }
    }
}

/// Borrowed pieces that are written as one string.
pub(super) struct Text<'a>(Vec<&'a str>);

impl<'a> Text<'a> {
    /// `None` if the pieces are all blank.
    fn join(pieces: impl Iterator<Item = &'a str>, separator: &'a str) -> Option<Self> {
        let pieces: Vec<_> = pieces.flat_map(|piece| [separator, piece]).skip(1).collect();
        pieces.iter().any(|piece| !is_blank(piece)).then_some(Self(pieces))
    }
}

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&fmt::from_fn(|f| self.0.iter().try_for_each(|piece| f.write_str(piece))))
    }
}

/// An image that is encoded as it is written.
struct DataUrl<'a> {
    media_type: &'a str,
    bytes: &'a [u8],
}

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let base64 = Base64Display::new(self.bytes, &BASE64_STANDARD);
        serializer.collect_str(&format_args!("data:{};base64,{base64}", self.media_type))
    }
}

fn is_blank(text: &str) -> bool {
    text.chars().all(char::is_whitespace)
}
