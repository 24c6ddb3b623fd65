//! Conversations, context, the inbox, generation, compaction and usage.
