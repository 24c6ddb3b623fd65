//! Abide is a durable harness for AI agents. Conversations, model requests, tool calls and application state are
//! stored as they happen, so an agent survives `kill -9`, runs for months, forks, and is steered by many at once.
//!
//! Beside `abide`, an application depends on `tokio`, `serde` with `derive`, `serde_json` and `schemars` 1.
//!
//! ```
//! use abide::{
//!     Extension, Harness, Input, Tool,
//!     storage::Memory,
//!     testing::{Script, ScriptedModel},
//! };
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Search {
//!     /// Words to look for.
//!     query: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> abide::Result<()> {
//! let search = Tool::new("search_issues", "Search the tracker", |args: Search, _call| async move {
//!     Ok(format!("1 open issue about {}", args.query))
//! });
//! let model = ScriptedModel::new(|request| match request.follows_tools() {
//!     false => Script::call("search_issues", serde_json::json!({ "query": "login" })),
//!     true => Script::text(format!("Yes: {}.", request.last_text())),
//! });
//!
//! // For real work: `Sqlite::open("agent.db").await?`, `.models(abide::models::from_env())` and `.model(…)`.
//! let harness = Harness::builder(Memory::new())
//!     .scripted(model)
//!     .install(Extension::new("issues").tool(search.replay_safe()))
//!     .open()
//!     .await?;
//! // Carries on whatever an earlier process left unfinished.
//! harness.resume();
//!
//! let chat = harness.conversation("support").await?;
//! let answer = chat.ask(Input::text("Is the login bug known?").request_id("msg-17")).await?;
//! assert_eq!(answer.text, "Yes: 1 open issue about login.");
//! harness.close().await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Five nouns
//!
//! A [`Harness`] is an open store with its models and [extensions](Extension). It holds:
//!
//! | Noun | What it is | See also |
//! |---|---|---|
//! | [`Conversation`] | A line of entries with its own agent | [`Settings`], [`Sharing`], [`Watch`] |
//! | [`Entry`] | An immutable record in a conversation | [`Write`], [`message`] |
//! | [`Submission`] | The receipt for something handed to a conversation | [`Input`], [`Answer`] |
//! | [`Task`] | A state machine that stores a checkpoint at each step | [`Step`], [`Tool`], [`Approval`] |
//! | [`Document`] | Typed, mutable JSON, changed in the same commits as the rest | [`Tx`], [`AgentTx`] |
//!
//! Your tools, hooks and steps return [`Result<T>`], into which `?` converts any error. The harness's own calls, and
//! the bodies of commits, fail with [`Error`].
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `sqlite`, `jsonl` | yes | Backends in [`storage`] |
//! | `models` | yes | Provider adapters in [`models`] |
//! | `tools` | yes | Environments and built-in tools in [`tools`] |
//! | `postgres` | | The PostgreSQL backend |
//! | `mcp`, `scripts` | | MCP servers; JavaScript extensions and code mode, in [`tools`] |
//! | `pdf`, `web` | | PDFs for `read`; that, and `web_fetch` and `web_search`, in [`tools`] |
//! | `server` | | `server`: the HTTP API and the inspector |
//! | `channels`, `imessage`, `slack` | | `channels`: the outbox, and chats |
//! | `testing` | | Conformance suites, a storage that fails on demand, and loopback model servers |

#[doc(inline)]
pub use abide_app as app;
#[cfg(feature = "channels")]
#[doc(inline)]
pub use abide_channels as channels;
pub use abide_core::{
    Abort, ConversationId, Delivery, Doc, Document, DocumentScope, EntryId, EntryRange, Error, Failure, ForkPolicy,
    Outcome, Reader, Result, Sleep, Step, SubmissionId, Task, TaskContext, TaskId, TaskRef, Timestamp, Tx, Wait,
    storage::Page,
};
pub use abide_harness::{
    AgentTx, Answer, AnswerSchema, Approval, Budget, Call, Compacted, Conversation, Decision, Entry, Extension,
    Harness, HarnessBuilder, Input, Invocation, Limits, NewConversation, Person, Queued, Section, Settings,
    SettingsPatch, Sharing, Submission, Take, Tool, ToolOutput, Watch, WhenBusy, Withdrawal, Withdrawn, Write, copy,
    kind, spending_of,
};
#[cfg(feature = "server")]
#[doc(inline)]
pub use abide_server as server;
pub use abide_system::SystemClock;

/// The little of the engine that an application meets: a clock, a request or a kind of task of its own.
pub mod core {
    pub use abide_core::{
        Clock, Engine, Json, Lane, MAX_RECORD_BYTES, NewEntry, Observer, Progress, Request, TaskDefinition,
    };
}

/// Where tools run: the traits behind which a machine's files and shell stand.
pub mod environment {
    pub use abide_harness::CommonFiles;
    pub use abide_harness::environment::{
        Attachments, Environment, Environments, Exit, Finished, Found, Interrupted, LOCAL, Mask, Match, Metadata,
        Search, Secret, Site,
    };
    #[cfg(feature = "testing")]
    pub use abide_testing::environment as conformance;
}

/// What the hooks of an [`Extension`] are given, and what they can say.
pub mod hooks {
    pub use abide_harness::{
        AfterAnswer, AsyncCallback, BeforeCompaction, BeforeTool, Erasing, FinishedCall, FinishedRound, Handover,
        HookCall, News, Notice, PlannedCompaction, ProposedAnswer, ToolUse, Trigger, Verdict,
    };
}

/// What people, models and tools say to each other, in a form that no provider owns.
pub mod message {
    pub use abide_harness::{
        BlobId, Block, CallError, Content, Context, ContextSize, Edit, FittedImage, Image, ImageRef, Message, Prompt,
        PromptChange, PromptSection, Reply, Stop, ToolCall, ToolResult, ToolSpec, UnusableImage,
    };
}

/// The [`Model`](models::Model) trait, and an adapter for each wire format.
///
/// `from_env` sets up the well-known providers whose keys are at hand. [`Models::with`](models::Models::with) adds any
/// other, such as a local server through `OpenAiChat`.
pub mod models {
    pub use abide_harness::{
        Model, ModelError, ModelErrorKind, ModelId, ModelLimits, ModelRequest, Models, OverflowSize, Piece, Spending,
        Thinking, Usage, before_sending,
    };
    #[cfg(feature = "models")]
    pub use abide_models::*;
}

/// What an operator asks of a [`Harness`]: what needs a person, diagnosis, search, erasure, spending and counters.
pub mod operations {
    pub use abide_harness::{
        Attention, By, Cause, Day, Erased, Finding, Forks, Hit, Hits, Labelled, Need, Pruned, Report, Requests,
        Retention, Search, Staleness, Statistics, Tally, UsageQuery, UsageRow, UsageRows, words_of,
    };
}

/// What a conversation may do, and who says so. See [`Conversation::permissions`].
pub mod policy {
    pub use abide_harness::{
        Allowance, Cap, CommandPattern, Grant, Permissions, Place, Rule, Sandbox, Sandboxing, Source, ToolRuling,
    };
}

/// What a tool can [ask a person](Call::ask), and what they say.
pub mod question {
    pub use abide_harness::{Asked, Choice, Field, FieldKind, OpenQuestion, Question, Response};
}

/// Conversations, submissions and tasks as they are stored.
pub mod record {
    pub use abide_core::{
        Address, ConversationRecord, Phase, Scope, SubmissionRecord, SubmissionState, Suspension, TaskRecord,
        TaskState, TreeId, Wake,
    };
    pub use abide_harness::task_kind;
}

/// The backends, and what is asked of any.
pub mod storage {
    pub use abide_core::storage::{Holder, Order, Page, StorageError};
    #[cfg(feature = "jsonl")]
    pub use abide_storage::Jsonl;
    #[cfg(feature = "sqlite")]
    pub use abide_storage::Sqlite;
    pub use abide_storage::{Item, Memory, Storage, Survey};
    #[cfg(feature = "postgres")]
    pub use abide_storage::{Postgres, PostgresUrl};
    #[cfg(all(feature = "jsonl", feature = "postgres", feature = "sqlite"))]
    pub use abide_storage::{StoreAddress, absolute};
    #[cfg(feature = "testing")]
    pub use abide_testing::{Counts, Fate, Faults, Faulty, conformance_tests, storage as conformance};

    /// For writing a backend: the six traits that make a [`Storage`], and what they take and give.
    pub mod backend {
        pub use abide_core::{
            Change, Entry, Fork, Head, MailId, Owner, Revision, Shape, Signal, SignalTarget,
            storage::{
                Activity, Batch, Blob, Claims, DocumentWrite, Due, EntryQuery, Erasure, Found, History, Key, Lease,
                Load, Loaded, Mail, MailState, Mailboxes, ProgressChunk, ProgressWrite, Refresh, StoredConversation,
                TreeRow, TreeWrite, Trees, WorkingSet, WriteOutcome,
            },
        };
        pub use abide_storage::{Items, Upkeep, WordIndex, WordQuery, Words};
        pub use abide_system::flush_file;
    }
}

/// A model and a clock that do as a test tells them. These need no feature.
///
/// Open a harness on [`Memory::connect`](storage::Memory::connect), let it work until it is [quiet](Harness::quiet),
/// and open another on the same memory to test a restart.
pub mod testing {
    pub use abide_testing::{Latch, ManualClock, Script, ScriptedModel};
}

/// The built-in tools, the environments that they work in, and the finer controls of any [`Tool`].
///
/// `extensions` has the tools ready to install. Those that touch files need an environment: give
/// [`HarnessBuilder::environments`] a `Local` for this machine, or an `InMemory` for tests.
pub mod tools {
    pub use abide_harness::{
        Caller, FileChange, FileVersion, Interrupted, Keep, NestedCall, NestedOutline, NestedResult, NestedTx, NewFile,
        NotKept, OutlinedCall, OutputLimit, Park, Preview, ProposedFile, ToolView, Toolbox, Touches, nested_result,
    };
    #[cfg(feature = "tools")]
    pub use abide_tools::*;
}

/// Traces of runs. With the feature `traces`, `Otlp` sends them to an OpenTelemetry collector.
pub mod traces {
    pub use abide_harness::{Span, TraceParent, Tracer, Work};
    #[cfg(feature = "traces")]
    pub use abide_tools::traces::Otlp;
}

/// What a [`Watch`] yields: a snapshot, and then small deltas.
pub mod view {
    pub use abide_harness::{
        CallState, CallView, Change, CompactionView, ConversationWatch, DocumentWatch, Event, Events, InboxItem,
        InboxRole, Listening, Retry, RunPhase, RunView, Status, Stream, TaskView, TaskWatch, Update, ValueWatch, View,
        WatchEnd, patch,
    };
}

/// Makes doctests of the manual's Rust, so that it cannot drift from the API.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;

    #[doc = include_str!("../../../docs/library.md")]
    struct Library;

    #[doc = include_str!("../tests/released.md")]
    struct Released;
}
