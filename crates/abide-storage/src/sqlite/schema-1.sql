-- Rows go to the end of rowid tables, where the trees of a batch share pages. Indexes that are ordered by tree cost a
-- page for each tree in a flush, so there are few of them.
--
-- A column that names a conversation or a task holds its number in the row's own tree.

-- Processes that have written and may be alive, each with its latest batch, from which a retry is answered.
CREATE TABLE processes (
    id INTEGER PRIMARY KEY,
    batch INTEGER NOT NULL,
    verdicts TEXT NOT NULL
) STRICT;

CREATE TABLE trees (
    id INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    next_number INTEGER NOT NULL,
    holder INTEGER,
    due INTEGER,
    active INTEGER -- The minute of its newest entry or conversation.
) STRICT;
CREATE INDEX trees_by_due ON trees (due) WHERE due IS NOT NULL;
CREATE INDEX trees_by_activity ON trees (active) WHERE active IS NOT NULL;

CREATE TABLE conversations (
    tree INTEGER NOT NULL,
    number INTEGER NOT NULL,
    name TEXT,
    created_at INTEGER NOT NULL,
    nonce INTEGER NOT NULL,
    owner TEXT,
    fork TEXT,
    erased INTEGER NOT NULL,
    PRIMARY KEY (tree, number)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX conversations_by_name ON conversations (name) WHERE name IS NOT NULL;

CREATE TABLE entries (
    tree INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    number INTEGER NOT NULL,
    version INTEGER NOT NULL,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    author TEXT,
    head TEXT, -- A whole id, since a fork's context may start in another tree.
    content TEXT NOT NULL,
    row INTEGER PRIMARY KEY,
    task INTEGER -- The one that wrote it.
) STRICT;
CREATE INDEX entries_with_heads ON entries (tree, conversation, number) WHERE head IS NOT NULL;

-- A task is in `live_tasks` while it changes, and moves to `tasks` when it ends. History is thus written once and
-- densely, and the working set is read without touching it.
CREATE TABLE live_tasks (
    tree INTEGER NOT NULL,
    number INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    owner INTEGER,
    state TEXT NOT NULL,
    trail TEXT NOT NULL, -- [[name, milliseconds since the previous start, duration, repeats], ...]
    details TEXT
) STRICT;
CREATE UNIQUE INDEX live_tasks_in_order ON live_tasks (tree, number);

CREATE TABLE tasks (
    tree INTEGER NOT NULL,
    number INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    owner INTEGER,
    state TEXT NOT NULL,
    trail TEXT NOT NULL,
    details TEXT,
    row INTEGER PRIMARY KEY
) STRICT;

-- Likewise, a submission moves from `open_submissions` to `submissions` when it is settled.
CREATE TABLE open_submissions (
    tree INTEGER NOT NULL,
    number INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    at INTEGER NOT NULL,
    request_id TEXT,
    digest TEXT,
    author TEXT,
    survives_abort INTEGER NOT NULL,
    notify TEXT,
    state TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX open_submissions_in_order ON open_submissions (tree, number);
CREATE INDEX open_submissions_by_request ON open_submissions (tree, conversation, request_id)
    WHERE request_id IS NOT NULL;

CREATE TABLE submissions (
    tree INTEGER NOT NULL,
    number INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    at INTEGER NOT NULL,
    request_id TEXT,
    digest TEXT,
    author TEXT,
    survives_abort INTEGER NOT NULL,
    notify TEXT,
    state TEXT NOT NULL,
    row INTEGER PRIMARY KEY
) STRICT;
CREATE INDEX submissions_by_request ON submissions (tree, conversation, request_id) WHERE request_id IS NOT NULL;

-- Finds the rows of `entries`, `tasks` and `submissions` by number. `places.rs` says why it has two parts.
CREATE TABLE recent_places (
    tree INTEGER NOT NULL,
    list INTEGER NOT NULL, -- A conversation for its entries, -1 for tasks, -2 for submissions.
    number INTEGER NOT NULL,
    row INTEGER NOT NULL,
    PRIMARY KEY (tree, list, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE filed_places (
    tree INTEGER NOT NULL,
    list INTEGER NOT NULL,
    number INTEGER NOT NULL,
    row INTEGER NOT NULL,
    PRIMARY KEY (tree, list, number)
) STRICT, WITHOUT ROWID;

CREATE VIEW places AS SELECT * FROM filed_places UNION ALL SELECT * FROM recent_places;

-- One row for each revision.
CREATE TABLE documents (
    tree INTEGER NOT NULL,
    scope INTEGER NOT NULL, -- 0 the store, 1 a conversation, 2 a task
    owner INTEGER NOT NULL,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    version INTEGER NOT NULL,
    history INTEGER NOT NULL,
    fork TEXT NOT NULL,
    is_patch INTEGER NOT NULL,
    body TEXT, -- NULL once the document is retired.
    listed INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX documents_in_order ON documents (tree, scope, owner, kind, key, number);
CREATE INDEX listed_documents ON documents (kind, tree, scope, owner, key) WHERE listed AND body IS NOT NULL;

CREATE TABLE progress (
    tree INTEGER NOT NULL,
    task INTEGER NOT NULL,
    lane TEXT NOT NULL,
    start INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX progress_in_order ON progress (tree, task, lane, start);

CREATE TABLE blobs (
    id BLOB NOT NULL UNIQUE,
    bytes BLOB NOT NULL
) STRICT;

-- Tells an erasure whether another tree still needs a blob.
CREATE TABLE blob_uses (
    blob BLOB NOT NULL,
    tree INTEGER NOT NULL,
    PRIMARY KEY (blob, tree)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_uses_by_tree ON blob_uses (tree);

-- Pending mail has a body. Decided mail has a verdict instead.
CREATE TABLE mail (
    place INTEGER PRIMARY KEY,
    tree INTEGER NOT NULL,
    id INTEGER NOT NULL,
    awaited_by INTEGER,
    verdict TEXT,
    body TEXT,
    UNIQUE (tree, id)
) STRICT;
CREATE INDEX pending_mail ON mail (tree) WHERE verdict IS NULL;
CREATE INDEX awaited_mail ON mail (awaited_by) WHERE awaited_by IS NOT NULL;

-- The search index: hashes of words, by the entry's row. It covers the rows up to `through`.
CREATE VIRTUAL TABLE words USING fts5 (hashes, content = '', contentless_delete = 1, detail = none, tokenize = ascii);
CREATE TABLE indexed_rows (through INTEGER NOT NULL) STRICT;
INSERT INTO indexed_rows VALUES (0);
