//! Abide's agent: inbox, context, generation, tools, compaction, extensions and views.

pub mod environment;
mod message;
mod model;
mod tool;
mod usage;

pub use abide_core::{BlobId, ConversationId, Error, Result, TreeId};

pub use self::{
    message::{
        Block, CallError, Content, ImageRef, Message, Prompt, PromptChange, PromptSection, Reply, Stop, ToolCall,
        ToolResult, ToolSpec,
    },
    model::{Model, ModelError, ModelErrorKind, ModelId, ModelLimits, ModelRequest, Models, Piece, Thinking},
    tool::{Image, ToolOutput},
    usage::Usage,
};
