//! What applications hold of Abide: the handles, extensions and views, and above those the operations.
//!
//! Operations are methods of the handles, and so share their crate. Each module uses only those that are declared
//! before it. Applications depend on `abide`, which re-exports all this in modules.

mod registry;

mod handles;

mod extension;
mod view;

mod operations;

mod builder;

pub use abide_agent::{
    ask::Retry,
    cause::person_of,
    compaction::Compacted,
    context::{Context, Staleness},
    inbox::{Queued, Withdrawn, Write},
    ledger::spending_of,
    meters::{Requests, Tally, outcome_of},
    news::News,
    notices::Notice,
    policy::{Cap, Grant, Permissions, Rule, Source, ToolRuling},
    requests::{Input, WhenBusy, Withdrawal},
    scene::{NewFile, Preview},
    status::{CallState, CallView, CompactionView, InboxItem, InboxRole, RunPhase, RunView, Status},
    task_kind,
    tool::{Approval, Decision, call_of, nested::of as nested_call_of},
    trace::{Span, TraceParent, Tracer, Work},
};
pub use abide_core::{
    Abort, Address, BlobId, Clock, ConversationId, ConversationRecord, Delivery, Doc, Document, DocumentScope, Engine,
    EntryId, EntryRange, Error, Failure, ForkPoint, ForkPolicy, Json, NewEntry, Outcome, Phase, Reader, Report,
    Request, Result, Scope, Scratch, Sleep, Statistics, Step, SubmissionId, SubmissionRecord, SubmissionState, Task,
    TaskContext, TaskDefinition, TaskId, TaskRecord, TaskRef, TaskState, Timestamp, TreeId, Tx, Wait, Wake, patch,
    storage::{Order, Page},
};
pub use abide_storage::copy;
pub use abide_system::SystemClock;
pub use abide_vocabulary::{
    AfterAnswer, Allowance, AnswerSchema, BeforeCompaction, BeforeTool, Block, Budget, CallError, Caller,
    CommandPattern, Confinement, Content, Day, Edit, Entry, FinishedCall, FittedImage, Image, ImageRef, Interrupted,
    Keep, Limits, Message, Model, ModelError, ModelErrorKind, ModelId, ModelLimits, ModelRequest, Models, NestedCall,
    NestedOutline, NestedResult, OutlinedCall, OutputLimit, OverflowSize, Park, Person, Piece, Place,
    PlannedCompaction, Prompt, PromptChange, PromptSection, Reply, Rewrite, Sandbox, Sandboxing, Settings,
    SettingsPatch, Sharing, Spending, Stop, Take, Thinking, ToolCall, ToolOutput, ToolResult, ToolSpec, ToolUse,
    Touches, Trigger, UnusableImage, Usage, ValueSchema, Verdict, before_sending, check_depth, environment, kind,
};
pub use abide_vocabulary::{Choice, Field, FieldKind, OpenQuestion, Question, Response};

pub use self::{
    builder::HarnessBuilder,
    extension::{
        Asked, AsyncCallback, Call, CommonFiles, Extension, FileChange, FileVersion, FinishedRound, HookCall,
        Invocation, NestedTx, NotKept, ProposedAnswer, ProposedFile, Section, Tool, ToolView, Toolbox, nested_result,
    },
    handles::{AgentTx, Answer, Conversation, Harness, NewConversation, Submission},
    operations::{
        Attention, By, Cause, Erased, Erasing, Finding, Forks, Handover, Hit, Hits, Labelled, Need, Pruned, Retention,
        Search, UsageQuery, UsageRow, UsageRows, words_of,
    },
    view::{
        Change, ContextSize, ConversationWatch, DocumentWatch, Event, Events, Listening, Stream, TaskView, TaskWatch,
        Update, ValueWatch, View, Watch, WatchEnd,
    },
};
