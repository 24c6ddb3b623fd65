//! Abide's storage on disk: `Sqlite`, which several processes can share, and `Jsonl`, a log that people can read.
//!
//! Each is behind the feature of its name. Both implement [`abide_core::storage::Storage`].

#![cfg(any(feature = "jsonl", feature = "sqlite"))]

mod fault;
mod files;
#[cfg(feature = "jsonl")]
mod jsonl;
#[cfg(feature = "sqlite")]
mod sqlite;
mod worker;

#[cfg(feature = "jsonl")]
pub use self::jsonl::Jsonl;
#[cfg(feature = "sqlite")]
pub use self::sqlite::Sqlite;
