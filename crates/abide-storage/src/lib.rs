//! SQLite and JSONL storage for Abide.
