//! Abide's outbox, and the channels that put an agent in a chat service.
//!
//! [`install`] the code in every process that opens the store. Then [`Outbox::attach`] a [`Destination`], such as a
//! [`Webhook`], or [`Channels::start`] a [`Channel`], in the processes that are to run them.

mod chat;
mod http;
#[cfg(feature = "imessage")]
pub mod imessage;
pub mod markdown;
mod outbox;
mod registry;
#[cfg(feature = "slack")]
pub mod slack;
mod webhook;

use abide_harness::HarnessBuilder;

pub use self::{
    chat::{
        Channel, ChannelHealth, Channels, Chat, ChatKind, ChatOptions, ChatSummary, Incoming, Options, Past, Problem,
        Quote, READER_TASK, Reception, Respond, Root, Rules, Ruling, SEND_FILE_TOOL, Sender, SignOfWork, Thread,
    },
    outbox::{
        Check, Destination, ERASURE_TASKS, File, MAX_FILE_BYTES, Outbox, OutboxMessage, OutboxTx, Outgoing, Parcel,
        Policy, Prepared, SendError, State, diagnose,
    },
    registry::Running,
    webhook::{Events, Webhook},
};

/// Adds the tasks and requests of the outbox and of channels to a harness. This alone sends and reads nothing, and
/// changes nothing for other conversations.
pub fn install(builder: HarnessBuilder) -> HarnessBuilder {
    let builder = chat::install(outbox::install(builder));
    #[cfg(feature = "imessage")]
    let builder = imessage::install(builder);
    builder
}
