//! The outbox of Abide, and its iMessage and Slack channels.
