PRAGMA application_id=1096968548;
PRAGMA user_version=1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE processes (
    id INTEGER PRIMARY KEY,
    batch INTEGER NOT NULL,
    verdicts TEXT NOT NULL
) STRICT;
INSERT INTO processes VALUES(6973245090534990652,3,'["stored"]');
CREATE TABLE trees (
    id INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    next_number INTEGER NOT NULL,
    holder INTEGER,
    due INTEGER
) STRICT;
INSERT INTO trees VALUES(10,2,41,6973245090534990652,0);
INSERT INTO trees VALUES(20,1,3,NULL,NULL);
CREATE TABLE conversations (
    tree INTEGER NOT NULL,
    number INTEGER NOT NULL,
    name TEXT,
    created_at INTEGER NOT NULL,
    nonce INTEGER NOT NULL,
    owner TEXT,
    fork TEXT,
    PRIMARY KEY (tree, number)
) STRICT, WITHOUT ROWID;
INSERT INTO conversations VALUES(10,0,'chat',1000,-1,NULL,NULL);
INSERT INTO conversations VALUES(10,40,NULL,1000,2,'{"task":"t_a-17","ancestors":["t_a-16"],"conversation":"c_a-0","background":false}',NULL);
INSERT INTO conversations VALUES(20,0,NULL,1002,3,NULL,'{"parent":"c_a-0","at":"e_a-2","source":"c_a-0","head":{"entry":"e_a-2","start":"e_a-1"}}');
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
    row INTEGER PRIMARY KEY
) STRICT;
INSERT INTO entries VALUES(10,0,1,1,1000,'note','ann',NULL,'{"text":"é"}',1);
INSERT INTO entries VALUES(10,0,2,1,1001,'note',NULL,'"e_a-1"','"two"',2);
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
INSERT INTO live_tasks VALUES(10,10,0,'app.work',1,NULL,'"pending"','[]','{"background":true,"checkpoint":[{"step":1}],"wake":"deadline"}');
INSERT INTO live_tasks VALUES(10,11,0,'app.work',1,10,'"running"','[["first",1000,5,0],["second",5,null,2]]','{"checkpoint":[null],"aborting":true,"attempts":3,"crashes":1,"wake":{"signal":{"key":"go","value":7}},"memos":{"m":1},"has_documents":true}');
INSERT INTO live_tasks VALUES(10,12,0,'app.work',1,NULL,'{"waiting":{"policy":"all_settled","tasks":["t_a-10"]}}','[]','{"checkpoint":[{"step":1}],"wake":{"tasks":["t_a-20"]}}');
INSERT INTO live_tasks VALUES(10,13,0,'app.work',1,NULL,'{"sleeping":{"until":9000000000000,"signals":["go"]}}','[]','{"checkpoint":[{"step":1}],"signals":{"early":{"delivered":1},"late":"expired","old":"used"}}');
INSERT INTO live_tasks VALUES(10,14,0,'app.work',1,NULL,'{"waiting":{"policy":"fail_fast","tasks":["t_a-15"]}}','[]','{"checkpoint":[{"step":1}]}');
INSERT INTO live_tasks VALUES(10,15,0,'app.work',1,14,'{"waiting":{"policy":"any","tasks":["t_a-10"]}}','[]','{"checkpoint":[{"step":1}]}');
INSERT INTO live_tasks VALUES(10,16,0,'app.work',1,NULL,'{"completing":{"completed":"done"}}','[]',NULL);
INSERT INTO live_tasks VALUES(10,17,0,'app.work',1,16,'"pending"','[]','{"checkpoint":[{"step":1}]}');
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
INSERT INTO tasks VALUES(10,20,0,'app.work',1,NULL,'{"terminal":{"completed":null}}','[]',NULL,1);
INSERT INTO tasks VALUES(10,21,0,'app.work',1,NULL,'{"terminal":{"failed":{"code":"model_error","message":"it failed"}}}','[]',NULL,2);
INSERT INTO tasks VALUES(10,22,0,'app.work',1,NULL,'{"terminal":"aborted"}','[]',NULL,3);
INSERT INTO tasks VALUES(10,23,0,'app.work',1,NULL,'{"terminal":{"faulted":{"code":"model_error","message":"it failed"}}}','[]',NULL,4);
INSERT INTO tasks VALUES(10,24,0,'app.work',1,NULL,'{"terminal":"orphaned"}','[]',NULL,5);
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
INSERT INTO open_submissions VALUES(10,30,0,1000,'r','d','ann',1,'{"task":"t_a-13","key":"settled"}','{"queued":{"item":{"text":"hi"}}}');
INSERT INTO open_submissions VALUES(10,31,0,1000,NULL,NULL,NULL,0,NULL,'{"placed":{"entry":"e_a-1"}}');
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
INSERT INTO submissions VALUES(10,32,0,1000,NULL,NULL,NULL,0,NULL,'{"done":{"entry":"e_a-1","answer":"e_a-2"}}',1);
INSERT INTO submissions VALUES(10,33,0,1000,NULL,NULL,NULL,0,NULL,'{"unanswered":{"entry":"e_a-1","reason":{"code":"model_error","message":"it failed"}}}',2);
CREATE TABLE recent_places (
    tree INTEGER NOT NULL,
    list INTEGER NOT NULL, -- A conversation for its entries, -1 for tasks, -2 for submissions.
    number INTEGER NOT NULL,
    row INTEGER NOT NULL,
    PRIMARY KEY (tree, list, number)
) STRICT, WITHOUT ROWID;
INSERT INTO recent_places VALUES(10,-2,32,1);
INSERT INTO recent_places VALUES(10,-2,33,2);
INSERT INTO recent_places VALUES(10,-1,20,1);
INSERT INTO recent_places VALUES(10,-1,21,2);
INSERT INTO recent_places VALUES(10,-1,22,3);
INSERT INTO recent_places VALUES(10,-1,23,4);
INSERT INTO recent_places VALUES(10,-1,24,5);
INSERT INTO recent_places VALUES(10,0,1,1);
INSERT INTO recent_places VALUES(10,0,2,2);
CREATE TABLE filed_places (
    tree INTEGER NOT NULL,
    list INTEGER NOT NULL,
    number INTEGER NOT NULL,
    row INTEGER NOT NULL,
    PRIMARY KEY (tree, list, number)
) STRICT, WITHOUT ROWID;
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
    body TEXT -- NULL once the document is retired.
) STRICT;
INSERT INTO documents VALUES(10,1,0,'app.notes','',1,1,1,'as_of',0,'{"a":1,"b":1,"c":[1]}');
INSERT INTO documents VALUES(10,1,0,'app.notes','gone',1,1,1,'as_of',0,'{}');
INSERT INTO documents VALUES(0,0,0,'app.notes','',1,1,0,'current',0,'{}');
INSERT INTO documents VALUES(10,2,11,'app.notes','',1,1,0,'fresh',0,'{}');
INSERT INTO documents VALUES(10,1,0,'app.notes','',2,1,1,'as_of',1,'[{"op":"set","path":["a"],"value":2},{"op":"remove","path":["b"]},{"op":"splice","path":["c"],"at":0,"remove":1,"insert":["word"]},{"op":"text","path":["c",0],"at":1,"remove":1,"insert":"é"}]');
INSERT INTO documents VALUES(10,1,0,'app.notes','gone',2,1,1,'as_of',0,NULL);
CREATE TABLE progress (
    tree INTEGER NOT NULL,
    task INTEGER NOT NULL,
    lane TEXT NOT NULL,
    start INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;
INSERT INTO progress VALUES(10,11,'out',3,'so far');
CREATE TABLE blobs (
    id BLOB NOT NULL UNIQUE,
    bytes BLOB NOT NULL
) STRICT;
INSERT INTO blobs VALUES(X'2cea274d0bedc39ec4ab6ba9e59ec889e3ed6fb56a1cf088a64d9b383378dc97',X'70696374757265');
CREATE TABLE blob_uses (
    blob BLOB NOT NULL,
    tree INTEGER NOT NULL,
    PRIMARY KEY (blob, tree)
) STRICT, WITHOUT ROWID;
INSERT INTO blob_uses VALUES(X'2cea274d0bedc39ec4ab6ba9e59ec889e3ed6fb56a1cf088a64d9b383378dc97',10);
CREATE TABLE mail (
    place INTEGER PRIMARY KEY,
    tree INTEGER NOT NULL,
    id INTEGER NOT NULL,
    awaited_by INTEGER,
    verdict TEXT,
    body TEXT,
    UNIQUE (tree, id)
) STRICT;
INSERT INTO mail VALUES(1,10,1,NULL,NULL,'{"kind":"abide.signal","conversation":"c_a-0","request":{"task":"t_a-13","key":"mailed","value":"by mail"}}');
CREATE INDEX trees_by_due ON trees (due) WHERE due IS NOT NULL;
CREATE UNIQUE INDEX conversations_by_name ON conversations (name) WHERE name IS NOT NULL;
CREATE INDEX entries_with_heads ON entries (tree, conversation, number) WHERE head IS NOT NULL;
CREATE UNIQUE INDEX live_tasks_in_order ON live_tasks (tree, number);
CREATE UNIQUE INDEX open_submissions_in_order ON open_submissions (tree, number);
CREATE INDEX open_submissions_by_request ON open_submissions (tree, conversation, request_id)
    WHERE request_id IS NOT NULL;
CREATE INDEX submissions_by_request ON submissions (tree, conversation, request_id) WHERE request_id IS NOT NULL;
CREATE VIEW places AS SELECT * FROM filed_places UNION ALL SELECT * FROM recent_places;
CREATE UNIQUE INDEX documents_in_order ON documents (tree, scope, owner, kind, key, number);
CREATE UNIQUE INDEX progress_in_order ON progress (tree, task, lane, start);
CREATE INDEX pending_mail ON mail (tree) WHERE verdict IS NULL;
CREATE INDEX awaited_mail ON mail (awaited_by) WHERE awaited_by IS NOT NULL;
COMMIT;
