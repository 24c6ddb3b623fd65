//! The outbox and the channels, through their public interfaces.

mod chats;
mod markdown;
mod outbox;
mod readers;
mod stage;
mod webhook;
