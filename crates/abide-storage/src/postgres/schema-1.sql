-- A record is JSON in a `text` column, which keeps it byte for byte where `jsonb` would not. The columns beside it are
-- only what it is found by. Names and keys are `bytea`, so that they may hold NUL and sort by their bytes, and are
-- indexed by their hash, so that they may be of any length.
--
-- A column that names a conversation or a task holds its number in the row's own tree.

CREATE TABLE abide_format (version integer NOT NULL);
INSERT INTO abide_format VALUES (0);

-- Processes that may write, each with its latest batch, from which a retry is answered. Every write locks its row.
CREATE TABLE processes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    batch bigint NOT NULL DEFAULT 0,
    verdicts text NOT NULL DEFAULT '',
    last_leased timestamptz NOT NULL DEFAULT now()
);

-- An expired lease is never renewed. Its row stays while it holds trees, which is how they are found.
CREATE TABLE leases (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    process bigint NOT NULL,
    expires timestamptz NOT NULL,
    takes_work boolean NOT NULL DEFAULT false,
    was_cut_off boolean NOT NULL DEFAULT false -- The database has been out of reach since its last renewal.
);

CREATE TABLE trees (
    id bigint PRIMARY KEY,
    version bigint NOT NULL,
    next_number bigint NOT NULL,
    holder bigint, -- A lease.
    due bigint,
    active bigint
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
-- Running trees are due at 0. They are left out, so that polling does not walk past them.
CREATE INDEX trees_by_due ON trees (due, id) WHERE due IS NOT NULL AND (holder IS NULL OR due > 0);
CREATE INDEX trees_by_holder ON trees (holder, due, id) WHERE holder IS NOT NULL;
CREATE INDEX trees_by_activity ON trees (active, id) WHERE active IS NOT NULL;

CREATE TABLE conversations (
    tree bigint,
    number bigint,
    name bytea,
    record text NOT NULL,
    PRIMARY KEY (tree, number)
);
CREATE UNIQUE INDEX conversations_by_name ON conversations (sha256(name)) WHERE name IS NOT NULL;

CREATE TABLE entries (
    tree bigint,
    conversation bigint,
    number bigint,
    head text,
    record text NOT NULL,
    PRIMARY KEY (tree, conversation, number)
);
CREATE INDEX entries_with_heads ON entries (tree, conversation, number) WHERE head IS NOT NULL;

-- A task is in `live_tasks` while it changes, and moves to `tasks` when it ends. History is thus written once, and
-- only a small table needs vacuuming.
CREATE TABLE tasks (
    tree bigint,
    number bigint,
    record text NOT NULL,
    PRIMARY KEY (tree, number)
);
CREATE TABLE live_tasks (LIKE tasks INCLUDING INDEXES) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
CREATE VIEW all_tasks AS SELECT * FROM live_tasks UNION ALL SELECT * FROM tasks;

-- Likewise, a submission moves from `open_submissions` to `submissions` when it is settled.
CREATE TABLE submissions (
    tree bigint,
    number bigint,
    request bytea, -- The hash of its conversation and request id.
    record text NOT NULL,
    PRIMARY KEY (tree, number)
);
CREATE INDEX submissions_by_request ON submissions (request) WHERE request IS NOT NULL;
CREATE TABLE open_submissions (LIKE submissions INCLUDING INDEXES);
CREATE VIEW all_submissions AS SELECT * FROM open_submissions UNION ALL SELECT * FROM submissions;

-- One row for each revision.
CREATE TABLE documents (
    tree bigint,
    scope smallint, -- 0 the store, 1 a conversation, 2 a task
    owner bigint,
    digest bytea, -- The hash of its kind and key.
    number bigint,
    kind bytea NOT NULL,
    key bytea NOT NULL,
    is_patch boolean NOT NULL,
    listed boolean NOT NULL,
    record text NOT NULL,
    PRIMARY KEY (tree, scope, owner, digest, number)
);
CREATE INDEX listed_documents ON documents (sha256(kind), tree, scope, owner, substr(key, 1, 256)) WHERE listed;

CREATE TABLE progress (
    tree bigint NOT NULL,
    task bigint NOT NULL,
    lane bytea NOT NULL,
    ends bigint NOT NULL,
    record text NOT NULL
);
CREATE INDEX progress_by_task ON progress (tree, task, ends);

CREATE TABLE blobs (
    id bytea PRIMARY KEY,
    bytes bytea NOT NULL
);

-- Tells an erasure whether another tree still needs a blob.
CREATE TABLE blob_uses (
    blob bytea,
    tree bigint,
    PRIMARY KEY (blob, tree)
);

-- Pending mail has a body. Decided mail has a verdict instead.
CREATE TABLE mail (
    tree bigint,
    id bigint,
    place bigint GENERATED ALWAYS AS IDENTITY,
    awaited_by bigint, -- A process.
    verdict text,
    body text,
    PRIMARY KEY (tree, id)
);
CREATE INDEX pending_mail ON mail (tree, place) WHERE verdict IS NULL;
CREATE INDEX awaited_mail ON mail (awaited_by) WHERE awaited_by IS NOT NULL;

-- By `now()`, which precedes the snapshot: a renewal that this misses came too late for its own process as well.
CREATE FUNCTION is_alive(lease bigint) RETURNS boolean LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN EXISTS (SELECT FROM leases WHERE id = lease AND expires > now());
END $$;

-- The revisions that make up a document's value, as a JSON array.
CREATE FUNCTION revisions(of_tree bigint, of_scope smallint, of_owner bigint, of_digest bytea, through bigint)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    base bigint;
BEGIN
    SELECT number INTO base FROM documents
    WHERE (tree, scope, owner, digest) = (of_tree, of_scope, of_owner, of_digest) AND number <= through AND NOT is_patch
    ORDER BY number DESC LIMIT 1;
    RETURN (
        SELECT '[' || string_agg(record, ',' ORDER BY number) || ']' FROM documents
        WHERE (tree, scope, owner, digest) = (of_tree, of_scope, of_owner, of_digest)
            AND number BETWEEN base AND through
    );
END $$;

CREATE TYPE record_key AS (what text, tree bigint, scope smallint, number bigint, digest bytea);

-- The JSON of the record that a key names. Being stable, it reads with its caller's snapshot.
CREATE FUNCTION find(wanted record_key) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    CASE wanted.what
    WHEN 'conversation' THEN
        RETURN (
            SELECT format('[%s,%s,%s]', record, coalesce((
                SELECT max(number)::text FROM entries WHERE (tree, conversation) = (wanted.tree, wanted.number)
            ), 'null'), coalesce((
                SELECT head FROM entries WHERE (tree, conversation) = (wanted.tree, wanted.number) AND head IS NOT NULL
                ORDER BY number DESC LIMIT 1
            ), 'null'))
            FROM conversations WHERE (tree, number) = (wanted.tree, wanted.number)
        );
    WHEN 'task' THEN
        RETURN (SELECT record FROM all_tasks WHERE (tree, number) = (wanted.tree, wanted.number));
    WHEN 'submission' THEN
        RETURN (SELECT record FROM all_submissions WHERE (tree, number) = (wanted.tree, wanted.number));
    WHEN 'request' THEN
        RETURN (SELECT record FROM all_submissions WHERE request = wanted.digest LIMIT 1);
    WHEN 'document' THEN
        RETURN revisions(wanted.tree, wanted.scope, wanted.number, wanted.digest, 9223372036854775807);
    END CASE;
END $$;

-- Clears away expired leases that hold nothing, and processes that have closed or have had no lease for a week.
CREATE FUNCTION reap() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    dead leases;
    gone bigint[];
BEGIN
    -- With the process's row locked, no write can be giving its lease one more tree.
    FOR dead IN
        SELECT leases.* FROM leases JOIN processes ON processes.id = process WHERE expires <= now()
        ORDER BY leases.id FOR UPDATE OF processes SKIP LOCKED
    LOOP
        IF NOT EXISTS (SELECT FROM trees WHERE holder = dead.id) THEN
            DELETE FROM leases WHERE id = dead.id;
            UPDATE processes SET last_leased = dead.expires WHERE id = dead.process;
        END IF;
    END LOOP;

    gone := ARRAY(
        SELECT id FROM processes
        WHERE last_leased < now() - interval '7 days' AND NOT EXISTS (SELECT FROM leases WHERE process = processes.id)
        FOR UPDATE SKIP LOCKED
    );
    PERFORM FROM mail WHERE awaited_by = ANY (gone) ORDER BY tree, id FOR UPDATE;
    DELETE FROM mail WHERE awaited_by = ANY (gone) AND verdict IS NOT NULL;
    UPDATE mail SET awaited_by = NULL WHERE awaited_by = ANY (gone);
    DELETE FROM processes WHERE id = ANY (gone);
END $$;

-- Gives a process a new lease, or NULL if it has been reaped.
CREATE FUNCTION take_lease(me bigint, seconds double precision) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    taken bigint;
BEGIN
    PERFORM FROM processes WHERE id = me FOR UPDATE;
    IF FOUND THEN
        INSERT INTO leases (process, expires) VALUES (me, clock_timestamp() + make_interval(secs => seconds))
        RETURNING id INTO taken;
        PERFORM reap();
    END IF;
    RETURN taken;
END $$;

CREATE FUNCTION leave(me bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE processes SET last_leased = '-infinity' WHERE id = me;
    UPDATE leases SET expires = '-infinity' WHERE process = me;
    PERFORM reap();
END $$;
