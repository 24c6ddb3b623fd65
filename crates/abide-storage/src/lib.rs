//! Abide's storage: `Sqlite`, which the processes of one machine can share, `Postgres`, which several machines can, and
//! `Jsonl`, a log that people can read.
//!
//! Each is behind the feature of its name, and implements [`abide_core::storage::Storage`].

#[cfg(any(feature = "jsonl", feature = "sqlite"))]
mod anchor;
#[cfg(any(feature = "jsonl", feature = "sqlite"))]
mod fault;
#[cfg(any(feature = "jsonl", feature = "sqlite"))]
mod files;
#[cfg(feature = "jsonl")]
mod jsonl;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(any(feature = "jsonl", feature = "sqlite"))]
mod worker;

#[cfg(feature = "jsonl")]
pub use self::jsonl::Jsonl;
#[cfg(feature = "postgres")]
pub use self::postgres::{Postgres, PostgresUrl};
#[cfg(feature = "sqlite")]
pub use self::sqlite::Sqlite;
