//! Abide's agent: what happens between an input and its answer. It knows ids and the engine, and no handles.
//!
//! Each module uses only those that are declared before it. Applications depend on `abide`, which re-exports what they
//! need from here.

// What the other layers keep and count.
pub mod configure;
mod digest;
pub mod meters;
pub mod notes;
pub mod notices;
pub mod providers;
pub mod task_kind;
pub mod trace;
pub mod troubles;

pub mod last_failure;
pub mod news;

// What a model is shown.
pub mod context;

mod fit;

// What may run, for whom, and at what cost.
pub mod policy;

pub mod cause;

pub mod ledger;

pub mod budget;

// What waits for a boundary.
pub mod hook_tasks;

pub mod inbox;

// The application's code, and the models.
pub mod scene;

pub mod ask;

// The three tasks.
pub mod compaction;
pub mod tool;

pub mod generation;

// What the handles ask of it all.
pub mod requests;
pub mod stale;
pub mod status;

mod install;

pub use self::install::install;
