//! What a person can do with a store, written once for every front end: finding and naming conversations, their titles
//! and lists, forks, changes to settings, diffs and undo, and who sees what.
//!
//! ```
//! use abide_app::{Application, Reach};
//! use abide_harness::{Harness, Person};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> abide_harness::Result<()> {
//! let harness = Harness::builder(abide_storage::Memory::new()).open().await?;
//! let application = Application::builder(&harness).build();
//!
//! let operator = application.operator();
//! let plans = harness.create(operator.new_conversation(Some("plans"))?).await?;
//! assert_eq!(operator.title(&plans).await?, "plans");
//!
//! let guest = application.user(Person::guest("ann"), Reach::Only([].into()));
//! assert!(guest.find("plans").await?.is_none());
//! # Ok(())
//! # }
//! ```
//!
//! Each module uses only those that are declared before it.

mod arguments;
mod chats;
mod refusal;

mod application;

mod user;

mod authors;
mod names;

mod titles;

mod files;
mod filing;
mod lists;
mod markdown;
mod settings;
mod starting;

pub use self::{
    application::{Application, ApplicationBuilder},
    arguments::{is_hidden, script_of, unambiguous},
    authors::{is_automatic, request_id_as_given, request_prefix},
    chats::{ChatFacts, Chats},
    files::{ChangedFile, FileChanges, FileState, FileTexts, UNDO_KIND},
    lists::{Cursor, Filter, Listing},
    names::label,
    refusal::Refusal,
    titles::{ConversationSummary, ForkPoint, Owner, start_of},
    user::{Reach, User},
};
