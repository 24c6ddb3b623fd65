// Generated from openapi.json by `npm run types`.

export type EntryId = string;
export type TaskId = string;
export type ConversationId = string;
export type Timestamp = number;
export type AttentionItem = {
  task: TaskId;
  conversation: ConversationId;
  at: Timestamp;
  conversation_title: string;
} & AttentionItem1;
export type AttentionItem1 =
  | {
      kind: "approval";
      tool: string;
      arguments: unknown;
      reason: string;
      expires_at: Timestamp;
    }
  | {
      kind: "unknown_effect";
      tool: string;
      arguments: unknown;
    }
  | {
      kind: "failed_run";
      failure: Failure;
    }
  | {
      kind: "blocked_task";
      task_kind: string;
      reason: string;
    };
export type BlobId = string;
export type Block =
  | {
      text: string;
    }
  | {
      thinking: {
        text: string;
        opaque?: unknown;
      };
    }
  | {
      call: ToolCall;
    };
export type CallError =
  | "tool_error"
  | "tool_unavailable"
  | "invalid_arguments"
  | "blocked"
  | "interrupted"
  | "aborted"
  | "invalid_park"
  | "missing";
export type CallState = "checking" | "awaiting_approval" | "running" | "parked";
export type Change =
  | {
      entry: Entry;
    }
  | {
      shrink: EntryId;
    }
  | {
      stream: {
        stream: Stream;
        trim: number;
        append: string;
      };
    }
  | {
      status: Operation[];
    };
export type Message =
  | {
      system: PromptChange;
    }
  | {
      user: Content[];
    }
  | {
      assistant: Reply;
    }
  | {
      tool_result: ToolResult;
    };
export type Content =
  | {
      text: string;
    }
  | {
      image: ImageRef;
    };
export type ModelId = string;
export type Stop =
  | "end"
  | "tool_use"
  | "length"
  | {
      error: string;
    }
  | "aborted";
export type Stream =
  | "answer"
  | "thinking"
  | {
      output: TaskId;
    };
export type Operation =
  | {
      op: "set";
      path: Segment[];
      value: unknown;
    }
  | {
      op: "remove";
      path: Segment[];
    }
  | {
      op: "splice";
      path: Segment[];
      at: number;
      remove: number;
      insert: unknown[];
    }
  | {
      op: "text";
      path: Segment[];
      at: number;
      remove: number;
      insert: string;
    };
export type Segment = number | string;
export type Compacted = "summarized" | "queued" | "stale" | "nothing" | "declined";
export type Trigger = "background" | "threshold" | "overflow" | "manual";
export type Delivery =
  | "delivered"
  | "duplicate"
  | {
      invalid: string;
    }
  | "closed"
  | "not_found";
export type SubmissionId = string;
export type InboxRole = "follow_up" | "steer" | "write";
export type Role = "viewer" | "member" | "operator";
export type RunPhase = "preparing" | "compacting" | "requesting" | "calling" | "answering" | "aborting";
export type Thinking = "off" | "low" | "medium" | "high";
export type Take = "one" | "all";
export type SubmissionStatus = "queued" | "placed" | "done" | "unanswered";

export interface Schemas {
  Answer?: Answer;
  Approval?: Approval;
  ApprovalList?: ApprovalList;
  AttentionItem?: AttentionItem;
  AttentionItemList?: AttentionItemList;
  BlobId?: BlobId;
  Block?: Block;
  Budget?: Budget;
  CallError?: CallError;
  CallState?: CallState;
  CallView?: CallView;
  Change?: Change;
  Compacted?: Compacted;
  Compaction?: Compaction;
  CompactionView?: CompactionView;
  Content?: Content;
  ContextSize?: ContextSize;
  ConversationId?: ConversationId;
  Delivery?: Delivery;
  Details?: Details;
  DocumentHistory?: DocumentHistory;
  DocumentItem?: DocumentItem;
  DocumentItemList?: DocumentItemList;
  DocumentRevision?: DocumentRevision;
  Done?: Done;
  Edit?: Edit;
  Entry?: Entry;
  EntryId?: EntryId;
  EntryItem?: EntryItem;
  EntryItemList?: EntryItemList;
  ErrorReply?: ErrorReply;
  Failure?: Failure;
  ForkedFrom?: ForkedFrom;
  ImageRef?: ImageRef;
  InboxItem?: InboxItem;
  InboxRole?: InboxRole;
  IssuedToken?: IssuedToken;
  Message?: Message;
  ModelChoice?: ModelChoice;
  ModelContext?: ModelContext;
  ModelId?: ModelId;
  Operation?: Operation;
  OwnedBy?: OwnedBy;
  Phase?: Phase;
  PromptChange?: PromptChange;
  PromptSection?: PromptSection;
  Reply?: Reply;
  Retry?: Retry;
  Role?: Role;
  RunPhase?: RunPhase;
  RunView?: RunView;
  Segment?: Segment;
  Session?: Session;
  Settings?: Settings;
  Sharing?: Sharing;
  Signalled?: Signalled;
  Spending?: Spending;
  Status?: Status;
  Stop?: Stop;
  Stream?: Stream;
  Submission?: Submission;
  SubmissionId?: SubmissionId;
  SubmissionList?: SubmissionList;
  SubmissionStatus?: SubmissionStatus;
  Summary?: Summary;
  SummaryList?: SummaryList;
  Take?: Take;
  Task?: Task;
  TaskId?: TaskId;
  TaskList?: TaskList;
  TaskOutcome?: TaskOutcome;
  Thinking?: Thinking;
  Timestamp?: Timestamp;
  Token?: Token;
  TokenList?: TokenList;
  ToolCall?: ToolCall;
  ToolResult?: ToolResult;
  ToolSpec?: ToolSpec;
  ToolUse?: ToolUse;
  TreeVersion?: TreeVersion;
  Trigger?: Trigger;
  Usage?: Usage;
  UsageReport?: UsageReport;
  View?: View;
}
export interface Answer {
  id: EntryId;
  text: string;
  cut: boolean;
}
export interface Approval {
  id: TaskId;
  conversation: ConversationId;
  tool: string;
  arguments: unknown;
  reason: string;
  expires_at: Timestamp;
}
export interface ApprovalList {
  items: Approval[];
  next: string | null;
}
export interface Failure {
  code: string;
  message: string;
}
export interface AttentionItemList {
  items: AttentionItem[];
  next: string | null;
}
export interface ToolCall {
  id: string;
  name: string;
  arguments: string;
}
export interface Budget {
  tokens?: number | null;
  dollars?: number | null;
}
export interface CallView {
  task: TaskId;
  call: ToolUse;
  state: CallState;
}
export interface ToolUse {
  id: string;
  tool: string;
  arguments: unknown;
}
export interface Entry {
  id: EntryId;
  conversation: ConversationId;
  kind: string;
  at: Timestamp;
  author?: string | null;
  head?: EntryId | null;
  task?: TaskId | null;
  messages?: Message[];
  data?: unknown;
  edits?: Edit[];
}
export interface PromptChange {
  baseline?: boolean;
  removed_sections?: string[];
  removed_tools?: string[];
  sections?: PromptSection[];
  tools?: ToolSpec[];
}
export interface PromptSection {
  name: string;
  text: string;
}
export interface ToolSpec {
  name: string;
  description: string;
  parameters: unknown;
}
export interface ImageRef {
  media_type: string;
  blob: BlobId;
}
export interface Reply {
  model: ModelId;
  api?: string;
  blocks: Block[];
  stop: Stop;
  usage?: Usage;
}
export interface Usage {
  input?: number;
  output?: number;
  cache_read?: number;
  cache_write?: number;
  cost?: number;
}
export interface ToolResult {
  call: string;
  tool: string;
  content: Content[];
  error?: CallError | null;
  details?: unknown;
}
export interface Edit {
  target: EntryId;
  messages: Message[];
}
export interface Compaction {
  outcome: Compacted;
}
export interface CompactionView {
  task: TaskId;
  trigger: Trigger;
  retry: Retry | null;
}
export interface Retry {
  failures: number;
  error: string;
  unreachable?: boolean;
  at: Timestamp;
  switches_to?: ModelId | null;
  spent_ms: number;
}
export interface ContextSize {
  tokens: number;
  window: number | null;
}
export interface Details {
  id: ConversationId;
  name: string | null;
  title: string;
  created_at: Timestamp;
  active_at: Timestamp;
  busy: boolean;
  shared: boolean;
  fork: ForkedFrom | null;
  owner: OwnedBy | null;
  subagents: Summary[];
}
export interface ForkedFrom {
  parent: ConversationId;
  at: EntryId;
}
export interface OwnedBy {
  conversation: ConversationId;
  task: TaskId;
}
export interface Summary {
  id: ConversationId;
  name: string | null;
  title: string;
  created_at: Timestamp;
  active_at: Timestamp;
  busy: boolean;
  shared: boolean;
  fork: ForkedFrom | null;
  owner: OwnedBy | null;
}
export interface DocumentHistory {
  kind: string;
  key: string;
  value: unknown;
  revisions: DocumentRevision[];
}
export interface DocumentRevision {
  number: number;
  value: unknown;
}
export interface DocumentItem {
  kind: string;
  key: string;
  value: unknown;
}
export interface DocumentItemList {
  items: DocumentItem[];
  next: string | null;
}
export interface Done {}
export interface EntryItem {
  id: EntryId;
  conversation: ConversationId;
  kind: string;
  at: Timestamp;
  author?: string | null;
  head?: EntryId | null;
  task?: TaskId | null;
  messages?: Message[];
  data?: unknown;
  edits?: Edit[];
  text: string;
}
export interface EntryItemList {
  items: EntryItem[];
  next: string | null;
}
export interface ErrorReply {
  error: Failure;
}
export interface InboxItem {
  id: SubmissionId;
  role: InboxRole;
  kind: string;
  text: string;
  author: string | null;
}
export interface IssuedToken {
  name: string;
  role: Role;
  conversations: ConversationId[] | null;
  created_at: Timestamp;
  token: string;
}
export interface ModelChoice {
  id: ModelId;
  context_window: number;
}
export interface ModelContext {
  sections: PromptSection[];
  tools: ToolSpec[];
  messages: Message[];
  tokens: number;
}
export interface Phase {
  name: string;
  at: Timestamp;
  ms?: number | null;
  repeats?: number;
}
export interface RunView {
  task: TaskId;
  phase: RunPhase;
  rounds: number;
  inputs: SubmissionId[];
  retry: Retry | null;
}
export interface Session {
  name: string;
  role: Role;
  conversations: ConversationId[] | null;
  version: string;
  default_model: ModelId | null;
  models: ModelChoice[];
  tools: string[];
  notice: string | null;
  start: ConversationId | null;
  demo_available: boolean;
}
export interface Settings {
  model?: ModelId | null;
  fallback_models?: ModelId[] | null;
  thinking?: Thinking | null;
  extensions?: string[] | null;
  tools?: string[] | null;
  needs_approval?: string[] | null;
  instructions?: string | null;
  cwd?: string | null;
  environment?: string | null;
  sequential_tools?: boolean;
  steers?: Take;
  follow_ups?: Take;
  max_rounds?: number | null;
  manual_compaction?: boolean;
  budget?: Budget;
}
export interface Sharing {
  cwd: string | null;
}
export interface Signalled {
  delivery: Delivery;
}
export interface Spending {
  models?: {
    [k: string]: Usage;
  };
  tools?: {
    [k: string]: Usage;
  };
}
export interface Status {
  name: string | null;
  run: RunView | null;
  calls: CallView[];
  approvals: Approval[];
  compactions: CompactionView[];
  inbox: InboxItem[];
  settings: Settings;
  sharing: Sharing | null;
  usage: Spending;
  failure: Failure | null;
  failed_turn: TaskId | null;
  problem: string | null;
}
export interface Submission {
  id: SubmissionId;
  status: SubmissionStatus;
  at: Timestamp;
  author: string | null;
  request_id: string | null;
  text: string;
  entry?: EntryId | null;
  answer?: Answer | null;
  reason?: string | null;
  message?: string | null;
}
export interface SubmissionList {
  items: Submission[];
  next: string | null;
}
export interface SummaryList {
  items: Summary[];
  next: string | null;
}
export interface Task {
  call_error?: CallError | null;
  id: TaskId;
  kind: string;
  label: string | null;
  conversation: ConversationId;
  owner: TaskId | null;
  background: boolean;
  state: string;
  outcome: TaskOutcome | null;
  trail: Phase[];
  wakes_at: Timestamp | null;
  blocked: string | null;
  entries: EntryId[];
}
export interface TaskOutcome {
  status: string;
  code?: string | null;
  message?: string | null;
}
export interface TaskList {
  items: Task[];
  next: string | null;
}
export interface Token {
  name: string;
  role: Role;
  conversations: ConversationId[] | null;
  created_at: Timestamp;
}
export interface TokenList {
  items: Token[];
  next: string | null;
}
export interface TreeVersion {
  version: number;
}
export interface UsageReport {
  own: Spending;
  tree: Spending;
  context: ContextSize;
}
export interface View {
  id: ConversationId;
  entries: Entry[];
  earlier: EntryId | null;
  answer: string;
  thinking: string;
  outputs: {
    [k: string]: string;
  };
  status: Status;
}
export type * from "./later";
