-- What a batch does to the tables, in one statement that commits by itself: a process that freezes holds no lock.
--
-- All writers lock in one order, so they do not deadlock: their own process, store-wide documents, trees, names, blobs
-- and mail. Rows are inserted in sets, but found one by one, since a join's cached plan suits only the sizes that the
-- tables had when it was made.

CREATE TYPE document_lock AS (bucket integer, is_exclusive boolean);
CREATE TYPE document_read AS (tree bigint, scope smallint, owner bigint, digest bytea, number bigint);
CREATE TYPE document_write AS (revision documents, replaces boolean);
CREATE TYPE task_key AS (tree bigint, number bigint);
CREATE TYPE chunk_write AS (chunk progress, keep_from bigint);
CREATE TYPE blob_write AS (tree bigint, id bytea, bytes bytea);
CREATE TYPE mail_post AS (sender bigint, tree bigint, id bigint, awaited boolean, body text);
-- Without a verdict, it collects the mail.
CREATE TYPE mail_change AS (tree bigint, id bigint, verdict text);
CREATE TYPE tree_write AS (
    tree bigint,
    follows bigint,
    version bigint,
    next_number bigint,
    held boolean,
    due bigint,
    active bigint,
    decided_mail bigint[],
    names bytea[],
    reads document_read[],
    store_documents document_write[]
);

-- The verdict on a write that rests on more than its tree's version: (s)tored, (r)efused or (c)onflict. Of two
-- processes that take one name at once, the second fails on the index, and tries its batch again.
CREATE FUNCTION judge(w tree_write, names_taken bytea[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    stored bigint;
    letter bigint;
    wanted bytea;
    seen document_read;
BEGIN
    SELECT version INTO stored FROM trees WHERE id = w.tree FOR NO KEY UPDATE;
    IF coalesce(stored, 0) <> w.follows THEN
        RETURN 'r';
    END IF;
    FOREACH letter IN ARRAY w.decided_mail LOOP
        IF (SELECT verdict IS NULL FROM mail WHERE (tree, id) = (w.tree, letter)) IS NOT TRUE THEN
            RETURN 'r';
        END IF;
    END LOOP;
    FOREACH wanted IN ARRAY w.names LOOP
        IF wanted = ANY (names_taken)
            OR EXISTS (SELECT FROM conversations WHERE sha256(name) = sha256(wanted) AND name IS NOT NULL)
        THEN
            RETURN 'c';
        END IF;
        names_taken := names_taken || wanted;
    END LOOP;
    FOREACH seen IN ARRAY w.reads LOOP
        SELECT max(number) INTO stored FROM documents
        WHERE (tree, scope, owner, digest) = (seen.tree, seen.scope, seen.owner, seen.digest);
        IF coalesce(stored, 0) <> seen.number THEN
            RETURN 'c';
        END IF;
    END LOOP;
    RETURN 's';
END $$;

CREATE FUNCTION put_documents(changes document_write[], rejected bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    change document_write;
    new documents;
BEGIN
    INSERT INTO documents SELECT (revision).* FROM unnest(changes) WHERE (revision).tree <> ALL (rejected);
    FOREACH change IN ARRAY changes LOOP
        new := change.revision;
        CONTINUE WHEN NOT change.replaces OR new.tree = ANY (rejected);
        DELETE FROM documents
        WHERE (tree, scope, owner, digest) = (new.tree, new.scope, new.owner, new.digest) AND number < new.number;
    END LOOP;
END $$;

CREATE FUNCTION put_work(
    live live_tasks[], finished tasks[], unsettled open_submissions[], settled submissions[], rejected bigint[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ended task_key;
BEGIN
    IF cardinality(live) > 0 THEN
        INSERT INTO live_tasks SELECT * FROM unnest(live) WHERE tree <> ALL (rejected)
        ON CONFLICT (tree, number) DO UPDATE SET record = excluded.record;
    END IF;
    IF cardinality(finished) > 0 THEN
        FOR ended IN
            INSERT INTO tasks SELECT * FROM unnest(finished) WHERE tree <> ALL (rejected) RETURNING tree, number
        LOOP
            DELETE FROM live_tasks WHERE (tree, number) = (ended.tree, ended.number);
        END LOOP;
    END IF;
    IF cardinality(unsettled) > 0 THEN
        INSERT INTO open_submissions SELECT * FROM unnest(unsettled) WHERE tree <> ALL (rejected)
        ON CONFLICT (tree, number) DO UPDATE SET record = excluded.record;
    END IF;
    IF cardinality(settled) > 0 THEN
        FOR ended IN
            INSERT INTO submissions SELECT * FROM unnest(settled) WHERE tree <> ALL (rejected) RETURNING tree, number
        LOOP
            DELETE FROM open_submissions WHERE (tree, number) = (ended.tree, ended.number);
        END LOOP;
    END IF;
END $$;

CREATE FUNCTION put_progress(cleared task_key[], appended chunk_write[], rejected bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    owner task_key;
    change chunk_write;
    new progress;
BEGIN
    FOREACH owner IN ARRAY cleared LOOP
        DELETE FROM progress WHERE (tree, task) = (owner.tree, owner.number) AND owner.tree <> ALL (rejected);
    END LOOP;
    FOREACH change IN ARRAY appended LOOP
        new := change.chunk;
        CONTINUE WHEN new.tree = ANY (rejected);
        INSERT INTO progress SELECT (new).*;
        CONTINUE WHEN change.keep_from = 0;
        DELETE FROM progress WHERE (tree, task, lane) = (new.tree, new.task, new.lane) AND ends <= change.keep_from;
    END LOOP;
END $$;

CREATE FUNCTION put_mail(me bigint, posts mail_post[], changes mail_change[], rejected bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    post mail_post;
    change mail_change;
BEGIN
    FOREACH post IN ARRAY posts LOOP
        CONTINUE WHEN post.sender = ANY (rejected);
        -- This lock keeps the tree from being deleted, but neither waits for its holder's writes nor holds them up.
        INSERT INTO mail (tree, id, awaited_by, body)
        SELECT id, post.id, CASE WHEN post.awaited THEN me END, post.body FROM trees WHERE id = post.tree FOR KEY SHARE
        ON CONFLICT DO NOTHING;
    END LOOP;
    FOREACH change IN ARRAY changes LOOP
        IF change.verdict IS NULL THEN
            UPDATE mail SET awaited_by = NULL WHERE (tree, id) = (change.tree, change.id);
        ELSIF change.tree <> ALL (rejected) THEN
            UPDATE mail SET verdict = change.verdict, body = NULL WHERE (tree, id) = (change.tree, change.id);
        END IF;
        DELETE FROM mail WHERE (tree, id) = (change.tree, change.id) AND verdict IS NOT NULL AND awaited_by IS NULL;
    END LOOP;
END $$;

-- `outcome` is 'judged', 'expired' (the lease, so all are refused), 'reaped' (the process) or 'upgraded' (the store).
CREATE PROCEDURE write_batch(
    format integer,
    me bigint,
    lease bigint,
    batch_number bigint,
    locks document_lock[],
    writes tree_write[],
    new_conversations conversations[],
    new_entries entries[],
    live live_tasks[],
    finished tasks[],
    unsettled open_submissions[],
    settled submissions[],
    revised document_write[],
    retired task_key[],
    cleared task_key[],
    appended chunk_write[],
    new_blobs blob_write[],
    posts mail_post[],
    mail_changes mail_change[],
    erasures erasure[],
    OUT outcome text,
    OUT answer text
) LANGUAGE plpgsql AS $$
DECLARE
    latest processes;
    is_leased boolean;
    taken document_lock;
    w tree_write;
    verdict text;
    names_taken bytea[] := '{}';
    rejected bigint[] := '{}';
    ended task_key;
    erased erasure;
BEGIN
    outcome := 'judged';
    answer := '';
    -- An earlier attempt that is still running has this lock, and one that arrives late finds its number used.
    SELECT * INTO latest FROM processes WHERE id = me FOR NO KEY UPDATE;
    IF NOT FOUND OR latest.batch >= batch_number THEN
        outcome := CASE WHEN FOUND THEN 'judged' ELSE 'reaped' END;
        answer := coalesce(latest.verdicts, '');
        COMMIT;
        RETURN;
    END IF;
    IF (SELECT version FROM abide_format) <> format THEN
        outcome := 'upgraded';
        COMMIT;
        RETURN;
    END IF;
    is_leased := EXISTS (SELECT FROM leases WHERE id = lease AND expires > clock_timestamp());
    IF NOT is_leased THEN
        outcome := 'expired';
    END IF;

    -- Rows cannot be locked for documents that do not exist yet.
    FOREACH taken IN ARRAY locks LOOP
        IF taken.is_exclusive THEN
            PERFORM pg_advisory_xact_lock('documents'::regclass::integer, taken.bucket);
        ELSE
            PERFORM pg_advisory_xact_lock_shared('documents'::regclass::integer, taken.bucket);
        END IF;
    END LOOP;

    FOREACH w IN ARRAY writes LOOP
        verdict := CASE
            WHEN NOT is_leased THEN 'r'
            WHEN cardinality(w.decided_mail) + cardinality(w.names) + cardinality(w.reads) = 0 THEN 's'
        END;
        IF verdict IS NULL THEN
            verdict := judge(w, names_taken);
        END IF;
        IF verdict = 's' THEN
            IF w.follows = 0 THEN
                INSERT INTO trees
                VALUES (w.tree, w.version, w.next_number, CASE WHEN w.held THEN lease END, w.due, w.active)
                ON CONFLICT DO NOTHING;
            ELSE
                UPDATE trees
                SET version = w.version, next_number = w.next_number, holder = CASE WHEN w.held THEN lease END,
                    due = w.due, active = greatest(active, w.active)
                WHERE id = w.tree AND version = w.follows;
            END IF;
            verdict := CASE WHEN FOUND THEN 's' ELSE 'r' END;
        END IF;
        answer := answer || verdict;
        IF verdict <> 's' THEN
            rejected := rejected || w.tree;
        ELSIF cardinality(w.names) + cardinality(w.store_documents) > 0 THEN
            -- The later writes of the batch are judged by these.
            names_taken := names_taken || w.names;
            IF cardinality(w.store_documents) > 0 THEN
                PERFORM put_documents(w.store_documents, '{}');
            END IF;
        END IF;
    END LOOP;

    IF cardinality(new_conversations) > 0 THEN
        INSERT INTO conversations SELECT * FROM unnest(new_conversations) WHERE tree <> ALL (rejected) ORDER BY name;
    END IF;
    IF cardinality(new_entries) > 0 THEN
        WITH added AS (
            INSERT INTO entries SELECT * FROM unnest(new_entries) WHERE tree <> ALL (rejected)
            RETURNING tree, conversation, number
        )
        INSERT INTO unindexed (tree, conversation, number) SELECT * FROM added;
    END IF;
    PERFORM put_work(live, finished, unsettled, settled, rejected);
    IF cardinality(revised) > 0 THEN
        PERFORM put_documents(revised, rejected);
    END IF;
    FOREACH ended IN ARRAY retired LOOP
        CONTINUE WHEN ended.tree = ANY (rejected);
        DELETE FROM documents WHERE (tree, scope, owner) = (ended.tree, 2, ended.number);
    END LOOP;
    IF cardinality(cleared) + cardinality(appended) > 0 THEN
        PERFORM put_progress(cleared, appended, rejected);
    END IF;
    IF cardinality(new_blobs) > 0 THEN
        -- The update changes nothing, but locks a blob that is there against an erasure.
        INSERT INTO blobs SELECT DISTINCT ON (id) id, bytes FROM unnest(new_blobs) WHERE tree <> ALL (rejected)
        ORDER BY id ON CONFLICT (id) DO UPDATE SET bytes = blobs.bytes WHERE false;
        INSERT INTO blob_uses SELECT id, tree FROM unnest(new_blobs) WHERE tree <> ALL (rejected)
        ON CONFLICT DO NOTHING;
    END IF;
    FOREACH erased IN ARRAY erasures LOOP
        CONTINUE WHEN erased.tree = ANY (rejected);
        PERFORM erase(erased);
    END LOOP;
    IF cardinality(posts) + cardinality(mail_changes) > 0 THEN
        PERFORM put_mail(me, posts, mail_changes, rejected);
    END IF;
    UPDATE processes SET batch = batch_number, verdicts = answer WHERE id = me;
    COMMIT;
END $$;
