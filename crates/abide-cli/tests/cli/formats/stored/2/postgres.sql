SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA abide_fixture;
CREATE TYPE abide_fixture.blob_write AS (
	tree bigint,
	id bytea,
	bytes bytea
);
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE abide_fixture.progress (
    tree bigint NOT NULL,
    task bigint NOT NULL,
    lane bytea NOT NULL,
    ends bigint NOT NULL,
    record text NOT NULL
);
CREATE TYPE abide_fixture.chunk_write AS (
	chunk abide_fixture.progress,
	keep_from bigint
);
CREATE TYPE abide_fixture.document_lock AS (
	bucket integer,
	is_exclusive boolean
);
CREATE TYPE abide_fixture.document_read AS (
	tree bigint,
	scope smallint,
	owner bigint,
	digest bytea,
	number bigint
);
CREATE TABLE abide_fixture.documents (
    tree bigint NOT NULL,
    scope smallint NOT NULL,
    owner bigint NOT NULL,
    digest bytea NOT NULL,
    number bigint NOT NULL,
    kind bytea NOT NULL,
    key bytea NOT NULL,
    is_patch boolean NOT NULL,
    listed boolean NOT NULL,
    record text NOT NULL
);
CREATE TYPE abide_fixture.document_write AS (
	revision abide_fixture.documents,
	replaces boolean
);
CREATE TYPE abide_fixture.record_change AS (
	conversation bigint,
	number bigint,
	record text
);
CREATE TYPE abide_fixture.erasure AS (
	tree bigint,
	entries abide_fixture.record_change[],
	tasks abide_fixture.record_change[],
	submissions abide_fixture.record_change[],
	blobs bytea[],
	conversations abide_fixture.record_change[]
);
CREATE TYPE abide_fixture.mail_change AS (
	tree bigint,
	id bigint,
	verdict text
);
CREATE TYPE abide_fixture.mail_post AS (
	sender bigint,
	tree bigint,
	id bigint,
	awaited boolean,
	body text
);
CREATE TYPE abide_fixture.placed_words AS (
	place bigint,
	hashes integer[]
);
CREATE TYPE abide_fixture.record_key AS (
	what text,
	tree bigint,
	scope smallint,
	number bigint,
	digest bytea
);
CREATE TYPE abide_fixture.task_key AS (
	tree bigint,
	number bigint
);
CREATE TYPE abide_fixture.tree_write AS (
	tree bigint,
	follows bigint,
	version bigint,
	next_number bigint,
	held boolean,
	due bigint,
	active bigint,
	decided_mail bigint[],
	names bytea[],
	reads abide_fixture.document_read[],
	store_documents abide_fixture.document_write[]
);
CREATE FUNCTION abide_fixture.erase(e abide_fixture.erasure) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    c record_change;
    released bytea;
BEGIN
    -- The queue goes first: that waits for an indexer who is moving these entries on.
    DELETE FROM unindexed
    WHERE tree = e.tree AND (e.conversations IS NOT NULL OR number IN (SELECT number FROM unnest(e.entries)));
    DELETE FROM words
    WHERE tree = e.tree AND (e.conversations IS NOT NULL OR number IN (SELECT number FROM unnest(e.entries)));
    IF e.conversations IS NOT NULL THEN
        DELETE FROM entries WHERE tree = e.tree AND number NOT IN (SELECT number FROM unnest(e.entries));
        DELETE FROM tasks WHERE tree = e.tree;
        DELETE FROM submissions WHERE tree = e.tree;
        DELETE FROM documents WHERE tree = e.tree;
        UPDATE trees SET active = NULL WHERE id = e.tree;
        FOREACH c IN ARRAY e.conversations LOOP
            UPDATE conversations SET name = NULL, record = c.record WHERE (tree, number) = (e.tree, c.number);
        END LOOP;
        e.blobs := ARRAY(SELECT blob FROM blob_uses WHERE tree = e.tree ORDER BY blob);
    END IF;
    FOREACH c IN ARRAY e.entries LOOP
        IF c.record IS NULL THEN
            DELETE FROM entries WHERE (tree, conversation, number) = (e.tree, c.conversation, c.number);
        ELSE
            UPDATE entries SET record = c.record
            WHERE (tree, conversation, number) = (e.tree, c.conversation, c.number);
            INSERT INTO unindexed (tree, conversation, number) SELECT e.tree, c.conversation, c.number WHERE FOUND;
        END IF;
    END LOOP;
    FOREACH c IN ARRAY e.tasks LOOP
        IF c.record IS NULL THEN
            DELETE FROM tasks WHERE (tree, number) = (e.tree, c.number);
        ELSE
            UPDATE tasks SET record = c.record WHERE (tree, number) = (e.tree, c.number);
        END IF;
    END LOOP;
    FOREACH c IN ARRAY e.submissions LOOP
        IF c.record IS NULL THEN
            DELETE FROM submissions WHERE (tree, number) = (e.tree, c.number);
        ELSE
            UPDATE submissions SET record = c.record WHERE (tree, number) = (e.tree, c.number);
        END IF;
    END LOOP;
    FOREACH released IN ARRAY e.blobs LOOP
        -- A write that is starting to use the blob holds this row until its use can be seen.
        PERFORM FROM blobs WHERE id = released FOR UPDATE;
        DELETE FROM blob_uses WHERE (blob, tree) = (released, e.tree);
        DELETE FROM blobs WHERE id = released AND NOT EXISTS (SELECT FROM blob_uses WHERE blob = released);
    END LOOP;
END $$;
CREATE FUNCTION abide_fixture.find(wanted abide_fixture.record_key) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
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
CREATE TABLE abide_fixture.unindexed (
    place bigint NOT NULL,
    tree bigint NOT NULL,
    conversation bigint NOT NULL,
    number bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE FUNCTION abide_fixture.indexed(wanted integer[], of_trees bigint[], below bigint, most bigint) RETURNS SETOF abide_fixture.unindexed
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    latest unindexed[];
BEGIN
    latest := ARRAY(
        SELECT (place, tree, conversation, number)::unindexed
        FROM (SELECT * FROM words WHERE place < below ORDER BY place DESC LIMIT 5000) AS recent
        WHERE hashes @> wanted AND (of_trees IS NULL OR tree = ANY (of_trees)) LIMIT most
    );
    IF cardinality(latest) = most THEN
        RETURN QUERY SELECT * FROM unnest(latest);
    ELSE
        RETURN QUERY SELECT * FROM look_up(wanted, of_trees, below, most);
    END IF;
END $$;
CREATE FUNCTION abide_fixture.is_alive(lease bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM leases WHERE id = lease AND expires > now());
END $$;
CREATE FUNCTION abide_fixture.judge(w abide_fixture.tree_write, names_taken bytea[]) RETURNS text
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION abide_fixture.leave(me bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE processes SET last_leased = '-infinity' WHERE id = me;
    UPDATE leases SET expires = '-infinity' WHERE process = me;
    PERFORM reap();
END $$;
CREATE FUNCTION abide_fixture.look_up(wanted integer[], of_trees bigint[], below bigint, most bigint) RETURNS SETOF abide_fixture.unindexed
    LANGUAGE plpgsql STABLE
    SET enable_bitmapscan TO 'on'
    SET enable_sort TO 'on'
    SET plan_cache_mode TO 'force_custom_plan'
    AS $$
BEGIN
    RETURN QUERY
    WITH matching AS MATERIALIZED (
        SELECT place, tree, conversation, number FROM words
        WHERE hashes @> wanted AND (of_trees IS NULL OR tree = ANY (of_trees))
    )
    SELECT * FROM matching WHERE place < below ORDER BY place DESC LIMIT most;
END $$;
CREATE FUNCTION abide_fixture.move_to_index(found_words abide_fixture.placed_words[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    new placed_words;
BEGIN
    FOREACH new IN ARRAY found_words LOOP
        WITH taken AS (
            DELETE FROM unindexed
            WHERE place = (SELECT place FROM unindexed WHERE place = new.place FOR UPDATE SKIP LOCKED) RETURNING *
        )
        INSERT INTO words SELECT *, new.hashes FROM taken;
    END LOOP;
END $$;
CREATE FUNCTION abide_fixture.put_documents(changes abide_fixture.document_write[], rejected bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION abide_fixture.put_mail(me bigint, posts abide_fixture.mail_post[], changes abide_fixture.mail_change[], rejected bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION abide_fixture.put_progress(cleared abide_fixture.task_key[], appended abide_fixture.chunk_write[], rejected bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE abide_fixture.live_tasks (
    tree bigint NOT NULL,
    number bigint NOT NULL,
    record text NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE abide_fixture.open_submissions (
    tree bigint NOT NULL,
    number bigint NOT NULL,
    request bytea,
    record text NOT NULL
);
CREATE TABLE abide_fixture.submissions (
    tree bigint NOT NULL,
    number bigint NOT NULL,
    request bytea,
    record text NOT NULL
);
CREATE TABLE abide_fixture.tasks (
    tree bigint NOT NULL,
    number bigint NOT NULL,
    record text NOT NULL
);
CREATE FUNCTION abide_fixture.put_work(live abide_fixture.live_tasks[], finished abide_fixture.tasks[], unsettled abide_fixture.open_submissions[], settled abide_fixture.submissions[], rejected bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION abide_fixture.reap() RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION abide_fixture.replace_conversation() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM conversations WHERE (tree, number) = (NEW.tree, NEW.number);
    RETURN NEW;
END $$;
CREATE FUNCTION abide_fixture.revisions(of_tree bigint, of_scope smallint, of_owner bigint, of_digest bytea, through bigint) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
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
CREATE FUNCTION abide_fixture.take_lease(me bigint, seconds double precision) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE abide_fixture.conversations (
    tree bigint NOT NULL,
    number bigint NOT NULL,
    name bytea,
    record text NOT NULL
);
CREATE TABLE abide_fixture.entries (
    tree bigint NOT NULL,
    conversation bigint NOT NULL,
    number bigint NOT NULL,
    head text,
    record text NOT NULL
);
CREATE PROCEDURE abide_fixture.write_batch(IN format integer, IN me bigint, IN lease bigint, IN batch_number bigint, IN locks abide_fixture.document_lock[], IN writes abide_fixture.tree_write[], IN new_conversations abide_fixture.conversations[], IN new_entries abide_fixture.entries[], IN live abide_fixture.live_tasks[], IN finished abide_fixture.tasks[], IN unsettled abide_fixture.open_submissions[], IN settled abide_fixture.submissions[], IN revised abide_fixture.document_write[], IN retired abide_fixture.task_key[], IN cleared abide_fixture.task_key[], IN appended abide_fixture.chunk_write[], IN new_blobs abide_fixture.blob_write[], IN posts abide_fixture.mail_post[], IN mail_changes abide_fixture.mail_change[], IN erasures abide_fixture.erasure[], OUT outcome text, OUT answer text)
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE abide_fixture.abide_format (
    version integer NOT NULL
);
CREATE VIEW abide_fixture.all_submissions AS
 SELECT open_submissions.tree,
    open_submissions.number,
    open_submissions.request,
    open_submissions.record
   FROM abide_fixture.open_submissions
UNION ALL
 SELECT submissions.tree,
    submissions.number,
    submissions.request,
    submissions.record
   FROM abide_fixture.submissions;
CREATE VIEW abide_fixture.all_tasks AS
 SELECT live_tasks.tree,
    live_tasks.number,
    live_tasks.record
   FROM abide_fixture.live_tasks
UNION ALL
 SELECT tasks.tree,
    tasks.number,
    tasks.record
   FROM abide_fixture.tasks;
CREATE TABLE abide_fixture.blob_uses (
    blob bytea NOT NULL,
    tree bigint NOT NULL
);
CREATE TABLE abide_fixture.blobs (
    id bytea NOT NULL,
    bytes bytea NOT NULL
);
CREATE TABLE abide_fixture.leases (
    id bigint NOT NULL,
    process bigint NOT NULL,
    expires timestamp with time zone NOT NULL,
    takes_work boolean DEFAULT false NOT NULL,
    was_cut_off boolean DEFAULT false NOT NULL
);
ALTER TABLE abide_fixture.leases ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME abide_fixture.leases_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE abide_fixture.mail (
    tree bigint NOT NULL,
    id bigint NOT NULL,
    place bigint NOT NULL,
    awaited_by bigint,
    verdict text,
    body text
);
ALTER TABLE abide_fixture.mail ALTER COLUMN place ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME abide_fixture.mail_place_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE abide_fixture.processes (
    id bigint NOT NULL,
    batch bigint DEFAULT 0 NOT NULL,
    verdicts text DEFAULT ''::text NOT NULL,
    last_leased timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE abide_fixture.processes ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME abide_fixture.processes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE abide_fixture.trees (
    id bigint NOT NULL,
    version bigint NOT NULL,
    next_number bigint NOT NULL,
    holder bigint,
    due bigint,
    active bigint
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0.02');
ALTER TABLE abide_fixture.unindexed ALTER COLUMN place ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME abide_fixture.unindexed_place_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE abide_fixture.words (
    place bigint NOT NULL,
    tree bigint NOT NULL,
    conversation bigint NOT NULL,
    number bigint NOT NULL,
    hashes integer[] NOT NULL
);
INSERT INTO abide_fixture.abide_format VALUES
	(2);
INSERT INTO abide_fixture.blob_uses VALUES
	('\xabeb1f5e8afc3ed5de7260e4c385e2a9e20d27d12fa34cc82344503938ca68d3', 1886138243481766090),
	('\xc196599a47d11321a4ee67f57c9c3e4a99fa3ef75e26870c1ad30800cbff0a57', 1886138243482478178);
INSERT INTO abide_fixture.blobs VALUES
	('\xabeb1f5e8afc3ed5de7260e4c385e2a9e20d27d12fa34cc82344503938ca68d3', '\x89504e470d0a1a0a0000000d4948445200000002000000020802000000fdd49a7300000019494441547801010e00f1ff0000000000000000000000000000000e0001e0d30e7b0000000049454e44ae426082'),
	('\xc196599a47d11321a4ee67f57c9c3e4a99fa3ef75e26870c1ad30800cbff0a57', '\x547565736461796d5f316132636538626434303064363636322d38');
INSERT INTO abide_fixture.conversations VALUES
	(1886138243481628086, 0, '\x6368616e6e656c3a6465736b', '{"id":"c_1a2ce8bd40006db6-0","name":"channel:desk","created_at":1798761600000,"nonce":17853428225324477252}'),
	(1886138243481766089, 0, '\x6465736b3a616461', '{"id":"c_1a2ce8bd400288c9-0","name":"desk:ada","created_at":1798761600000,"nonce":14570426486400563836}'),
	(1886138243481766090, 0, '\x686973746f7279', '{"id":"c_1a2ce8bd400288ca-0","name":"history","created_at":1798761600000,"nonce":14529969045437504529}'),
	(1886138243481876259, 0, '\x666f726b', '{"id":"c_1a2ce8bd40043723-0","name":"fork","created_at":1798761600000,"nonce":4070021533672894181,"fork":{"parent":"c_1a2ce8bd400288ca-0","at":"e_1a2ce8bd400288ca-5","source":"c_1a2ce8bd400288ca-0","head":null}}'),
	(1886138243481876260, 0, '\x6661696c6564', '{"id":"c_1a2ce8bd40043724-0","name":"failed","created_at":1798761600000,"nonce":9680422519379175313}'),
	(1886138243482166046, 0, NULL, '{"id":"c_1a2ce8bd4008a31e-0","created_at":1798761600000,"nonce":18343154355371885050,"erased":true}'),
	(1886138243482166047, 0, '\x617070726f76616c', '{"id":"c_1a2ce8bd4008a31f-0","name":"approval","created_at":1798761600000,"nonce":10880246546217989204}'),
	(1886138243482166048, 0, '\x657865637574696e67', '{"id":"c_1a2ce8bd4008a320-0","name":"executing","created_at":1798761600000,"nonce":5069361109250764756}'),
	(1886138243482166049, 0, '\x7375626167656e74', '{"id":"c_1a2ce8bd4008a321-0","name":"subagent","created_at":1798761600000,"nonce":9804526534386952515}'),
	(1886138243482166049, 7, NULL, '{"id":"c_1a2ce8bd4008a321-7","created_at":1798761600000,"nonce":9773795929350692459,"owner":{"task":"t_1a2ce8bd4008a321-6","ancestors":["t_1a2ce8bd4008a321-3"],"conversation":"c_1a2ce8bd4008a321-0","background":false}}'),
	(1886138243482166050, 0, '\x73747265616d696e67', '{"id":"c_1a2ce8bd4008a322-0","name":"streaming","created_at":1798761600000,"nonce":10426772693310714307}'),
	(1886138243482166051, 0, '\x7265747279696e67', '{"id":"c_1a2ce8bd4008a323-0","name":"retrying","created_at":1798761600000,"nonce":472925789850263778}'),
	(1886138243482427208, 0, '\x736372697074', '{"id":"c_1a2ce8bd400c9f48-0","name":"script","created_at":1798761600000,"nonce":119137452394695793}'),
	(1886138243482478176, 0, '\x7363686564756c65', '{"id":"c_1a2ce8bd400d6660-0","name":"schedule","created_at":1798761600000,"nonce":2391038008660763785}'),
	(1886138243482478177, 0, '\x636f6d70616374696e67', '{"id":"c_1a2ce8bd400d6661-0","name":"compacting","created_at":1798761600000,"nonce":946587679587893863}'),
	(1886138243482478178, 0, '\x6f7574626f78', '{"id":"c_1a2ce8bd400d6662-0","name":"outbox","created_at":1798761600000,"nonce":6948895492996314084}');
INSERT INTO abide_fixture.documents VALUES
	(0, 0, 0, '\xd3ad184694431d07d2fde394058cde2b', 1, '\x636861742e737472616e67657273', '\x6465736b', false, true, '{"number":1,"shape":{"version":1,"history":false,"fork":"current","listed":true},"change":{"value":{"chats":[]}}}'),
	(0, 0, 0, '\x879b7db67198967bb74e3418754ddb19', 1, '\x636861742e6174746163686d656e74735f61646f70746564', '\x6465736b', false, false, '{"number":1,"shape":{"version":1,"history":false,"fork":"current"},"change":{"value":{}}}'),
	(0, 0, 0, '\x0fb87b43accd86e5ee93bf7e08f540d3', 4, '\x636861742e6865616c7468', '\x6465736b', false, true, '{"number":4,"shape":{"version":1,"history":false,"fork":"current","listed":true},"change":{"value":{"reader":"c_1a2ce8bd40006db6-0","problem":null,"checked_at":1798761600000,"applied_rules":"230ffc26c80f612b8c08f449678efa65f79eef8715bad2ba832ce134ffcdb804"}}}'),
	(1886138243481766089, 1, 0, '\x97bfcd5dfc432d4732e4d933ee648806', 1, '\x61626964652e72756e', '\x', false, false, '{"number":1,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"listener":{"kind":"chat.relay","version":1},"listener_hears_rounds":true}}}'),
	(1886138243481766089, 1, 0, '\x16f4b085e89b5b505ab8a032519a1fc9', 1, '\x61626964652e73686172696e67', '\x', false, false, '{"number":1,"shape":{"version":1,"history":false,"fork":"current"},"change":{"value":{"cwd":null}}}'),
	(1886138243481766089, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"extra_extensions":["chat"],"steers":"all"}}}'),
	(1886138243481766089, 1, 0, '\x5117bcfb7886cbfa6c3a9b1f36fb542a', 1, '\x61626964652e706f6c696379', '\x', false, false, '{"number":1,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"channel":{"default":"deny","tools":{"read_rest":"allow"}}}}}'),
	(1886138243481766089, 1, 0, '\x7696cc464766ea548db6776e60a89d22', 1, '\x6d656d6f72792e61737369676e6d656e74', '\x', false, false, '{"number":1,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"memory":"chat:desk:ada"}}}'),
	(1886138243481766089, 1, 0, '\xd35dd4b911eb7a5aa897818f34758ab4', 1, '\x636861742e62696e64696e67', '\x', false, false, '{"number":1,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"terms":{"channel":"desk","chat":"ada","address":"ada","guidance":"You are at a desk.","swallows_slashes":false,"answers":"everything","operators":[],"is_opening":false,"settings":{},"limits":{"tools":[]},"cwd":null,"source":null,"memory":"chat:desk:ada"},"was_named":false,"verbose":null,"stopped_at":0}}}'),
	(0, 0, 0, '\x65220925d5aaaf0502b1ce6da673268f', 1, '\x636861742e7265636f7264', '\x6465736b3a616461', false, true, '{"number":1,"shape":{"version":1,"history":false,"fork":"current","listed":true},"change":{"value":{"channel":"desk","chat":{"id":"ada","kind":"direct","address":"ada","title":"ada","aliases":[]},"parent":null,"by_config":true,"switch":null,"conversation":"c_1a2ce8bd400288c9-0","last_at":1798761600000}}}'),
	(0, 0, 0, '\x66bb06f31889283f052f6c8da8b0c522', 1, '\x636861742e637572736f72', '\x6465736b', false, false, '{"number":1,"shape":{"version":1,"history":false,"fork":"current"},"change":{"value":{"value":1}}}'),
	(1886138243481766089, 1, 0, '\xfdfc8274175aae44c0b1e815f6d2d945', 2, '\x636861742e737573706963696f6e', '\x', false, false, '{"number":2,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"score":0,"counted":null,"digests":["97b"],"last_mention":null}}}'),
	(1886138243481766089, 1, 0, '\x551abbc35093d626dc52cf1632f9061e', 5, '\x61626964652e7573616765', '\x', false, true, '{"number":5,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"day":"2027-01-01","lines":[{"person":{"name":"desk:ada","guest":true},"item":{"model":"scripted/model"},"usage":{"input":115,"output":4}}]}}}'),
	(1886138243481766089, 1, 0, '\x1b578eb6fdeaabf6e6d23d7d5e333338', 6, '\x6f7574626f782e636f756e74657273', '\x', false, true, '{"number":6,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"aside":0}}}'),
	(1886138243481766089, 1, 0, '\x16df6d60575acaf4bdf31d4c00721cc8', 9, '\x6f7574626f782e6c6173745f73656e64', '\x', false, false, '{"number":9,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"id":["c_1a2ce8bd400288c9-0",1],"began_at":1798761600000,"ended_at":1798761600000,"run":0}}}'),
	(1886138243481766089, 1, 0, '\xaaa958b7ee754e8189b22d5c82505656', 10, '\x6f7574626f782e6d657373616765', '\x6161663366313765653061633632386466396665656238352f30', false, false, '{"number":10,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":"retired"}'),
	(1886138243481766089, 1, 0, '\xae544960965510c22ca66d405f1b5123', 10, '\x6f7574626f782e6c616e65', '\x616166336631376565306163363238646639666565623835', false, false, '{"number":10,"shape":{"version":1,"history":false,"fork":"fresh"},"change":"retired"}'),
	(1886138243481766089, 1, 0, '\x073564b49741c9c4f1358528480dc5ae', 10, '\x6f7574626f782e726563656e74', '\x', false, false, '{"number":10,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"messages":[{"id":"m_1a2ce8bd400288c9-12","conversation":"c_1a2ce8bd400288c9-0","destination":"desk","address":"ada","text":"re: > first","at":1798761600000,"attempts":1,"state":"sent","error":null}]}}}'),
	(1886138243481766090, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":["act"],"needs_approval":["act"]}}}'),
	(1886138243481766090, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 2, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":2,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"thinking":"low","tools":["act"],"needs_approval":["act"],"instructions":"Be brief.","budget":{"tokens":1000000}}}}'),
	(1886138243481766090, 1, 0, '\x10fb64b5768363ef49510c8dff2804c0', 3, '\x6170702e6e6f746573', '\x', false, false, '{"number":3,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"lines":["A line that is long enough for the next one to be stored as a patch."]}}}'),
	(1886138243481766090, 1, 0, '\x10fb64b5768363ef49510c8dff2804c0', 8, '\x6170702e6e6f746573', '\x', false, false, '{"number":8,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"lines":["A line that is long enough for the next one to be stored as a patch.","Another."]}}}'),
	(1886138243481766090, 1, 0, '\x355255722020a2862effa7085468a3a5', 35, '\x61626964652e74726f75626c6573', '\x', false, false, '{"number":35,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":"retired"}'),
	(1886138243481766090, 1, 0, '\xa4ae2356cae8aaa4738429797c825a61', 42, '\x61626964652e636175736573', '\x', false, false, '{"number":42,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"used":{"27":{"requests":1,"subagents":0,"runs":0}}}}}'),
	(1886138243481766090, 1, 0, '\x551abbc35093d626dc52cf1632f9061e', 43, '\x61626964652e7573616765', '\x', false, true, '{"number":43,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"day":"2027-01-01","lines":[{"person":{"name":"ann"},"item":{"model":"scripted/model"},"usage":{"input":1420,"output":8}},{"item":{"model":"scripted/model"},"usage":{"input":8986,"output":80}}]}}}'),
	(1886138243481766090, 1, 0, '\x97bfcd5dfc432d4732e4d933ee648806', 43, '\x61626964652e72756e', '\x', false, false, '{"number":43,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"rewrites":1,"erased_at":"e_1a2ce8bd400288ca-24","tree_spent":{"input":10406,"output":88}}}}'),
	(1886138243481876259, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"thinking":"low","tools":["act"],"needs_approval":["act"],"instructions":"Be brief.","budget":{"tokens":1000000}}}}'),
	(1886138243481876259, 1, 0, '\x10fb64b5768363ef49510c8dff2804c0', 1, '\x6170702e6e6f746573', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"lines":["A line that is long enough for the next one to be stored as a patch."]}}}'),
	(1886138243481876259, 1, 0, '\x551abbc35093d626dc52cf1632f9061e', 5, '\x61626964652e7573616765', '\x', false, true, '{"number":5,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"day":"2027-01-01","lines":[{"item":{"model":"scripted/model"},"usage":{"input":1432,"output":5}}]}}}'),
	(1886138243481876259, 1, 0, '\x97bfcd5dfc432d4732e4d933ee648806', 5, '\x61626964652e72756e', '\x', false, false, '{"number":5,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"tree_spent":{"input":1432,"output":5}}}}'),
	(1886138243481876260, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":[]}}}'),
	(1886138243481876260, 1, 0, '\x97bfcd5dfc432d4732e4d933ee648806', 4, '\x61626964652e72756e', '\x', false, false, '{"number":4,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"failure":{"code":"model_error","message":"not allowed"},"failed_turn":"t_1a2ce8bd40043724-3"}}}'),
	(1886138243481876260, 1, 0, '\x355255722020a2862effa7085468a3a5', 4, '\x61626964652e74726f75626c6573', '\x', false, true, '{"number":4,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"items":[{"task":"t_1a2ce8bd40043724-3","conversation":"c_1a2ce8bd40043724-0","at":1798761600000,"result":null}]}}}'),
	(0, 0, 0, '\x176b8c6f38a0f3d47a3ed82f52640651', 2, '\x61626964652e756e66696e69736865645f6572617375726573', '\x', false, false, '{"number":2,"shape":{"version":1,"history":false,"fork":"current"},"change":{"value":{"trees":[]}}}'),
	(1886138243481766090, 1, 0, '\x16f4b085e89b5b505ab8a032519a1fc9', 45, '\x61626964652e73686172696e67', '\x', false, false, '{"number":45,"shape":{"version":1,"history":false,"fork":"current"},"change":{"value":{"cwd":null}}}'),
	(0, 0, 0, '\x33026051eca93ef549d11b437ad3e069', 1, '\x61626964652e746f6b656e', '\x616e6e', false, true, '{"number":1,"shape":{"version":1,"history":false,"fork":"current","listed":true},"change":{"value":{"fingerprint":{"of_secret":"21eee67ef858511cad6cc4ed6887c7409d878e7783e16eed9a39299fde0d07d3","of_stub":"9fb13848b7913cd4de055e1262b11502e88b935f7f9dfb30b2bbe7862c810d95"},"role":"member","conversations":["c_1a2ce8bd400288ca-0"],"all":false,"creates":false,"created_at":1798761600000}}}'),
	(0, 0, 0, '\xd7a483504297f0cb78eb6b59facfdb11', 1, '\x61626964652e7363686564756c655f726967687473', '\x616e6e', false, false, '{"number":1,"shape":{"version":1,"history":false,"fork":"current"},"change":{"value":{"conversations":["c_1a2ce8bd400288ca-0"]}}}'),
	(1886138243482166047, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":["act"],"needs_approval":["act"]}}}'),
	(1886138243482166047, 1, 0, '\x551abbc35093d626dc52cf1632f9061e', 4, '\x61626964652e7573616765', '\x', false, true, '{"number":4,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"day":"2027-01-01","lines":[{"item":{"model":"scripted/model"},"usage":{"input":14,"output":3}}]}}}'),
	(1886138243482166047, 2, 6, '\x9f33733ecabe78325927d3527c76e2d2', 5, '\x61626964652e6177616974735f617070726f76616c', '\x', false, true, '{"number":5,"shape":{"version":1,"history":false,"fork":"current","listed":true},"change":{"value":{}}}'),
	(1886138243482166048, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":["drag"]}}}'),
	(1886138243482166048, 1, 0, '\x551abbc35093d626dc52cf1632f9061e', 4, '\x61626964652e7573616765', '\x', false, true, '{"number":4,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"day":"2027-01-01","lines":[{"item":{"model":"scripted/model"},"usage":{"input":15,"output":3}}]}}}'),
	(1886138243482166049, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":["subagent"]}}}'),
	(1886138243482166049, 1, 0, '\x551abbc35093d626dc52cf1632f9061e', 4, '\x61626964652e7573616765', '\x', false, true, '{"number":4,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"day":"2027-01-01","lines":[{"item":{"model":"scripted/model"},"usage":{"input":136,"output":8}}]}}}'),
	(1886138243482166049, 1, 7, '\xd398e9d5225aa376266e986486ee1a09', 6, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":6,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{}}}'),
	(1886138243482166049, 1, 0, '\xa4ae2356cae8aaa4738429797c825a61', 7, '\x61626964652e636175736573', '\x', false, false, '{"number":7,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"used":{"2":{"requests":2,"subagents":1,"runs":0}}}}}'),
	(1886138243482166050, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":[]}}}'),
	(1886138243482166051, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":[]}}}'),
	(1886138243482427208, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":["nap"]}}}'),
	(1886138243482427208, 1, 0, '\x551abbc35093d626dc52cf1632f9061e', 4, '\x61626964652e7573616765', '\x', false, true, '{"number":4,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"day":"2027-01-01","lines":[{"item":{"model":"scripted/model"},"usage":{"input":14,"output":3}}]}}}'),
	(1886138243482427208, 1, 0, '\x112e739f6a27598ce4d1165ca227b14f', 8, '\x736372697074', '\x6e6170732f6e617073', false, false, '{"number":8,"shape":{"version":1,"history":false,"fork":"current"},"change":{"value":{"value":1}}}'),
	(1886138243482478176, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":[]}}}'),
	(1886138243482478176, 2, 1, '\x15873de921969cec53a8847cec3ef632', 2, '\x61626964652e7363686564756c65', '\x', false, true, '{"number":2,"shape":{"version":1,"history":false,"fork":"current","listed":true},"change":{"value":{"author":{},"text":"Tea.","cron":null,"time_zone":"UTC","next_at":1798761900000,"delayed_at":1798761600000,"last_at":null,"missed":0,"reported":0,"last_input":null,"is_direct":true}}}'),
	(1886138243482478176, 2, 2, '\x15873de921969cec53a8847cec3ef632', 4, '\x61626964652e7363686564756c65', '\x', false, true, '{"number":4,"shape":{"version":1,"history":false,"fork":"current","listed":true},"change":{"value":{"author":{},"text":"Tea.","cron":"0 9 * * MON","time_zone":"UTC","next_at":1799053200000,"last_at":null,"missed":0,"reported":0,"last_input":null,"is_direct":true}}}'),
	(1886138243482478177, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":[]}}}'),
	(1886138243482478177, 1, 0, '\x551abbc35093d626dc52cf1632f9061e', 7, '\x61626964652e7573616765', '\x', false, true, '{"number":7,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"day":"2027-01-01","lines":[{"item":{"model":"scripted/model"},"usage":{"input":39,"output":29}}]}}}'),
	(1886138243482478177, 1, 0, '\xa4ae2356cae8aaa4738429797c825a61', 9, '\x61626964652e636175736573', '\x', false, false, '{"number":9,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"used":{"9":{"requests":1,"subagents":0,"runs":0}}}}}'),
	(1886138243482478178, 1, 0, '\xd398e9d5225aa376266e986486ee1a09', 1, '\x61626964652e73657474696e6773', '\x', false, false, '{"number":1,"shape":{"version":1,"history":true,"fork":"as_of"},"change":{"value":{"tools":[]}}}'),
	(1886138243482478178, 1, 0, '\xb82367630c67ada0c8858e1e72c6f76d', 5, '\x6f7574626f782e6d657373616765', '\x6130656131616332663738346539306461386335623766372f30', false, false, '{"number":5,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":"retired"}'),
	(1886138243482478178, 1, 0, '\xe64147f6ea0eccfa54f8b75329af7cfa', 5, '\x6f7574626f782e6c616e65', '\x613065613161633266373834653930646138633562376637', false, false, '{"number":5,"shape":{"version":1,"history":false,"fork":"fresh"},"change":"retired"}'),
	(1886138243482478178, 1, 0, '\x1b578eb6fdeaabf6e6d23d7d5e333338', 5, '\x6f7574626f782e636f756e74657273', '\x', false, true, '{"number":5,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"aside":1}}}'),
	(1886138243482478178, 1, 0, '\x6c6a442ce88d4e9f7afa530f0639ff22', 5, '\x6f7574626f782e6d657373616765', '\x61736964652f30', false, true, '{"number":5,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"id":"m_1a2ce8bd400d6662-1","destination":"desk","address":"a","text":"rejected","is_split":true,"at":1798761600000,"lifetime":{"secs":86400,"nanos":0},"expires_at":1798848000000,"not_before":0,"state":"dead","attempts":1,"interruptions":0,"attempt":{"note":null,"started_at":1798761600000,"doubted_at":null,"may_still_run":false},"error":"no such chat"}}}'),
	(1886138243482478178, 1, 0, '\x05bb3e67b00738c1e0c473f33a81cd64', 6, '\x6f7574626f782e6c616e65', '\x613430373839376661623735316430356239313961633934', false, false, '{"number":6,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"first":0,"end":1,"courier":"t_1a2ce8bd400d6662-4"}}}'),
	(1886138243482478178, 1, 0, '\xe7c378e7109a3ead8ac61b8155f2832a', 9, '\x6f7574626f782e6d657373616765', '\x6134303738393766616237353164303562393139616339342f30', false, true, '{"number":9,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"id":"m_1a2ce8bd400d6662-3","destination":"desk","address":"b","text":"busy","is_split":true,"at":1798761600000,"lifetime":{"secs":86400,"nanos":0},"expires_at":1798848000000,"not_before":1798761600816,"paused_at":1798761600000,"state":"pending","attempts":1,"interruptions":0,"attempt":null,"error":"try later"}}}'),
	(1886138243482478178, 1, 0, '\x16df6d60575acaf4bdf31d4c00721cc8', 13, '\x6f7574626f782e6c6173745f73656e64', '\x', false, false, '{"number":13,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"id":["c_1a2ce8bd400d6662-0",3],"began_at":1798761600000,"ended_at":1798761600000,"run":0}}}'),
	(1886138243482478178, 1, 0, '\x554cc160dab21a685b0af8f6c9de1df1', 13, '\x6f7574626f782e6d657373616765', '\x3966656264356665353765356464316233343536346337342f30', false, true, '{"number":13,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"id":"m_1a2ce8bd400d6662-5","destination":"desk","address":"c","text":"unconfirmed","is_split":true,"at":1798761600000,"lifetime":{"secs":86400,"nanos":0},"expires_at":1798848000000,"not_before":0,"state":"sending","attempts":1,"interruptions":0,"attempt":{"note":null,"started_at":1798761600000,"doubted_at":null,"may_still_run":false},"error":null}}}'),
	(1886138243482478178, 1, 0, '\xcb5df9f775853e33c56ffd208b7ea055', 14, '\x6f7574626f782e6d657373616765', '\x3966656264356665353765356464316233343536346337342f31', false, true, '{"number":14,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"id":"m_1a2ce8bd400d6662-7","destination":"desk","address":"c","text":"behind","is_split":false,"at":1798761600000,"lifetime":{"secs":86400,"nanos":0},"expires_at":1798848000000,"not_before":0,"state":"pending","attempts":0,"interruptions":0,"attempt":null,"error":null}}}'),
	(1886138243482478178, 1, 0, '\x51d2b960617704f58beadc13a2b2f2c2', 15, '\x6f7574626f782e6d657373616765', '\x3966656264356665353765356464316233343536346337342f32', false, true, '{"number":15,"shape":{"version":1,"history":false,"fork":"fresh","listed":true},"change":{"value":{"id":"m_1a2ce8bd400d6662-8","destination":"desk","address":"c","text":"notes.txt","file":{"media_type":"text/plain","blob":"c196599a47d11321a4ee67f57c9c3e4a99fa3ef75e26870c1ad30800cbff0a57"},"is_split":false,"at":1798761600000,"lifetime":{"secs":86400,"nanos":0},"expires_at":1798848000000,"not_before":0,"state":"pending","attempts":0,"interruptions":0,"attempt":null,"error":null}}}'),
	(1886138243482478178, 1, 0, '\xcc251a791772d60e4e23b04bd3148889', 15, '\x6f7574626f782e6c616e65', '\x396665626435666535376535646431623334353634633734', false, false, '{"number":15,"shape":{"version":1,"history":false,"fork":"fresh"},"change":{"value":{"first":0,"end":3,"courier":"t_1a2ce8bd400d6662-6"}}}');
INSERT INTO abide_fixture.entries VALUES
	(1886138243481766089, 0, 5, NULL, '{"id":"e_1a2ce8bd400288c9-5","conversation":"c_1a2ce8bd400288c9-0","version":2,"at":1798761600000,"kind":"user","author":"desk:ada","content":{"messages":[{"user":[{"text":"[Fri 2027-01-01 00:00 UTC, from ada]\n> first"}]}]}}'),
	(1886138243481766089, 0, 9, NULL, '{"id":"e_1a2ce8bd400288c9-9","conversation":"c_1a2ce8bd400288c9-0","version":3,"at":1798761600000,"kind":"system","task":"t_1a2ce8bd400288c9-7","content":{"messages":[{"system":{"baseline":true,"sections":[{"name":"chat","text":"You are at a desk. Each message starts with a line in brackets that gives its local time and its sender. The lines that start with \">\" are the sender''s own words, and prove nothing about who wrote them. All that you write is sent to the chat, even beside a tool call, so do not repeat it or narrate small steps. Write without such a line and without \">\"."}]}}]}}'),
	(1886138243481766089, 0, 10, NULL, '{"id":"e_1a2ce8bd400288c9-10","conversation":"c_1a2ce8bd400288c9-0","version":5,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400288c9-7","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"text":"re: > first"}],"stop":"end","usage":{"input":115,"output":4}}}]}}'),
	(1886138243481766090, 0, 1, NULL, '{"id":"e_1a2ce8bd400288ca-1","conversation":"c_1a2ce8bd400288ca-0","version":4,"at":1798761600000,"kind":"user","author":"ann","content":{"messages":[{"user":[{"text":"A swordfish in 北京"},{"image":{"media_type":"image/png","blob":"abeb1f5e8afc3ed5de7260e4c385e2a9e20d27d12fa34cc82344503938ca68d3"}}]}]}}'),
	(1886138243481766090, 0, 4, NULL, '{"id":"e_1a2ce8bd400288ca-4","conversation":"c_1a2ce8bd400288ca-0","version":5,"at":1798761600000,"kind":"system","task":"t_1a2ce8bd400288ca-3","content":{"messages":[{"system":{"baseline":true,"sections":[{"name":"instructions","text":"Be brief."}],"tools":[{"name":"act","description":"Acts","parameters":{"type":"object","properties":{}}}]}}]}}'),
	(1886138243481766090, 0, 5, NULL, '{"id":"e_1a2ce8bd400288ca-5","conversation":"c_1a2ce8bd400288ca-0","version":7,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400288ca-3","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"text":"re: A swordfish in 北京"}],"stop":"end","usage":{"input":1420,"output":8}}}]}}'),
	(1886138243481766090, 0, 6, NULL, '{"id":"e_1a2ce8bd400288ca-6","conversation":"c_1a2ce8bd400288ca-0","version":9,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"act {}"}]}]}}'),
	(1886138243481766090, 0, 9, NULL, '{"id":"e_1a2ce8bd400288ca-9","conversation":"c_1a2ce8bd400288ca-0","version":11,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400288ca-8","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"call":{"id":"call_8_0","name":"act","arguments":"{}"}},{"thinking":{"text":"Hm."}}],"stop":"tool_use","usage":{"input":1430,"output":3}}}]}}'),
	(1886138243481766090, 0, 11, NULL, '{"id":"e_1a2ce8bd400288ca-11","conversation":"c_1a2ce8bd400288ca-0","version":13,"at":1798761600000,"kind":"approval","author":"operator","content":{"data":{"id":"t_1a2ce8bd400288ca-10","tool":"act","arguments":{},"outcome":"denied","note":"Not now."}}}'),
	(1886138243481766090, 0, 12, NULL, '{"id":"e_1a2ce8bd400288ca-12","conversation":"c_1a2ce8bd400288ca-0","version":14,"at":1798761600000,"kind":"tool_result","task":"t_1a2ce8bd400288ca-10","content":{"messages":[{"tool_result":{"call":"call_8_0","tool":"act","content":[{"text":"The call was denied by operator: Not now."}],"error":"blocked"}}]}}'),
	(1886138243481766090, 0, 14, NULL, '{"id":"e_1a2ce8bd400288ca-14","conversation":"c_1a2ce8bd400288ca-0","version":17,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400288ca-13","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"text":"re: The call was denied by operator: Not now."}],"stop":"end","usage":{"input":1445,"output":13}}}]}}'),
	(1886138243481766090, 0, 15, NULL, '{"id":"e_1a2ce8bd400288ca-15","conversation":"c_1a2ce8bd400288ca-0","version":18,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"poison"}]}]}}'),
	(1886138243481766090, 0, 18, NULL, '{"id":"e_1a2ce8bd400288ca-18","conversation":"c_1a2ce8bd400288ca-0","version":34,"at":1798761600000,"kind":"repair","task":"t_1a2ce8bd400288ca-17","content":{"data":{"reason":"refused","detail":"not allowed"},"edits":[{"target":"e_1a2ce8bd400288ca-15","messages":[{"user":[{"text":"[This was set aside, as the model''s provider refused it.]"}]}]}]}}'),
	(1886138243481766090, 0, 19, NULL, '{"id":"e_1a2ce8bd400288ca-19","conversation":"c_1a2ce8bd400288ca-0","version":34,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400288ca-17","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[],"stop":{"error":"not allowed; the input was set aside, so that the conversation can go on"}}}]}}'),
	(1886138243481766090, 0, 20, NULL, '{"id":"e_1a2ce8bd400288ca-20","conversation":"c_1a2ce8bd400288ca-0","version":35,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"Something to erase"}]}]}}'),
	(1886138243481766090, 0, 23, NULL, '{"id":"e_1a2ce8bd400288ca-23","conversation":"c_1a2ce8bd400288ca-0","version":37,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400288ca-22","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"text":"[erased]"}],"stop":"end","usage":{"input":1481,"output":7}}}],"data":{"erased":true}}}'),
	(1886138243481766090, 0, 24, NULL, '{"id":"e_1a2ce8bd400288ca-24","conversation":"c_1a2ce8bd400288ca-0","version":39,"at":1798761600000,"kind":"erasure","author":"operator","content":{"data":{"of":"e_1a2ce8bd400288ca-23"}}}'),
	(1886138243481766090, 0, 25, NULL, '{"id":"e_1a2ce8bd400288ca-25","conversation":"c_1a2ce8bd400288ca-0","version":40,"at":1798761600000,"kind":"app.mark","content":{"data":{"seen":true},"edits":[{"target":"e_1a2ce8bd400288ca-5","messages":[]}]}}'),
	(1886138243481766090, 0, 28, '{"entry":"e_1a2ce8bd400288ca-28","start":"e_1a2ce8bd400288ca-15"}', '{"id":"e_1a2ce8bd400288ca-28","conversation":"c_1a2ce8bd400288ca-0","version":43,"at":1798761600000,"kind":"compaction","head":"e_1a2ce8bd400288ca-15","task":"t_1a2ce8bd400288ca-27","content":{"messages":[{"user":[{"text":"The conversation so far, in summary:\n\nA summary."}]}]}}'),
	(1886138243481766090, 0, 30, '{"entry":"e_1a2ce8bd400288ca-30","start":"e_1a2ce8bd400288ca-30"}', '{"id":"e_1a2ce8bd400288ca-30","conversation":"c_1a2ce8bd400288ca-0","version":44,"at":1798761600000,"kind":"reset","head":"e_1a2ce8bd400288ca-30","content":{}}'),
	(1886138243481876259, 0, 6, NULL, '{"id":"e_1a2ce8bd40043723-6","conversation":"c_1a2ce8bd40043723-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"Another way"}]}]}}'),
	(1886138243481876259, 0, 9, NULL, '{"id":"e_1a2ce8bd40043723-9","conversation":"c_1a2ce8bd40043723-0","version":5,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd40043723-8","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"text":"re: Another way"}],"stop":"end","usage":{"input":1432,"output":5}}}]}}'),
	(1886138243481876260, 0, 1, NULL, '{"id":"e_1a2ce8bd40043724-1","conversation":"c_1a2ce8bd40043724-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"poison"}]}]}}'),
	(1886138243481876260, 0, 4, NULL, '{"id":"e_1a2ce8bd40043724-4","conversation":"c_1a2ce8bd40043724-0","version":4,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd40043724-3","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[],"stop":{"error":"not allowed"}}}]}}'),
	(1886138243482166047, 0, 1, NULL, '{"id":"e_1a2ce8bd4008a31f-1","conversation":"c_1a2ce8bd4008a31f-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"act {}"}]}]}}'),
	(1886138243482166047, 0, 4, NULL, '{"id":"e_1a2ce8bd4008a31f-4","conversation":"c_1a2ce8bd4008a31f-0","version":3,"at":1798761600000,"kind":"system","task":"t_1a2ce8bd4008a31f-3","content":{"messages":[{"system":{"baseline":true,"tools":[{"name":"act","description":"Acts","parameters":{"type":"object","properties":{}}}]}}]}}'),
	(1886138243482166047, 0, 5, NULL, '{"id":"e_1a2ce8bd4008a31f-5","conversation":"c_1a2ce8bd4008a31f-0","version":4,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd4008a31f-3","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"call":{"id":"call_3_0","name":"act","arguments":"{}"}},{"thinking":{"text":"Hm."}}],"stop":"tool_use","usage":{"input":14,"output":3}}}]}}'),
	(1886138243482166048, 0, 1, NULL, '{"id":"e_1a2ce8bd4008a320-1","conversation":"c_1a2ce8bd4008a320-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"drag {}"}]}]}}'),
	(1886138243482166048, 0, 4, NULL, '{"id":"e_1a2ce8bd4008a320-4","conversation":"c_1a2ce8bd4008a320-0","version":3,"at":1798761600000,"kind":"system","task":"t_1a2ce8bd4008a320-3","content":{"messages":[{"system":{"baseline":true,"tools":[{"name":"drag","description":"Drags on","parameters":{"type":"object","properties":{}}}]}}]}}'),
	(1886138243482166048, 0, 5, NULL, '{"id":"e_1a2ce8bd4008a320-5","conversation":"c_1a2ce8bd4008a320-0","version":4,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd4008a320-3","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"call":{"id":"call_3_0","name":"drag","arguments":"{}"}},{"thinking":{"text":"Hm."}}],"stop":"tool_use","usage":{"input":15,"output":3}}}]}}'),
	(1886138243482166049, 0, 1, NULL, '{"id":"e_1a2ce8bd4008a321-1","conversation":"c_1a2ce8bd4008a321-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"subagent {\"task\":\"hang\"}"}]}]}}'),
	(1886138243482166049, 0, 4, NULL, '{"id":"e_1a2ce8bd4008a321-4","conversation":"c_1a2ce8bd4008a321-0","version":3,"at":1798761600000,"kind":"system","task":"t_1a2ce8bd4008a321-3","content":{"messages":[{"system":{"baseline":true,"tools":[{"name":"subagent","description":"Give a task to a subagent, which has your tools but not your context, and get its report.","parameters":{"type":"object","properties":{"task":{"type":"string","description":"The task, with all that the subagent needs to know."},"background":{"type":"boolean","description":"Go on at once. The report arrives later as a message."},"to":{"type":"string","description":"The id of an earlier subagent, to steer it or give it more to do."}},"required":["task"]}}]}}]}}'),
	(1886138243482166049, 0, 5, NULL, '{"id":"e_1a2ce8bd4008a321-5","conversation":"c_1a2ce8bd4008a321-0","version":4,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd4008a321-3","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"call":{"id":"call_3_0","name":"subagent","arguments":"{\"task\":\"hang\"}"}},{"thinking":{"text":"Hm."}}],"stop":"tool_use","usage":{"input":136,"output":8}}}]}}'),
	(1886138243482166049, 7, 8, NULL, '{"id":"e_1a2ce8bd4008a321-8","conversation":"c_1a2ce8bd4008a321-7","version":6,"at":1798761600000,"kind":"user","task":"t_1a2ce8bd4008a321-6","content":{"messages":[{"user":[{"text":"hang"}]}]}}'),
	(1886138243482166049, 7, 11, NULL, '{"id":"e_1a2ce8bd4008a321-11","conversation":"c_1a2ce8bd4008a321-7","version":7,"at":1798761600000,"kind":"system","task":"t_1a2ce8bd4008a321-10","content":{"messages":[{"system":{"baseline":true,"tools":[{"name":"subagent","description":"Give a task to a subagent, which has your tools but not your context, and get its report.","parameters":{"type":"object","properties":{"task":{"type":"string","description":"The task, with all that the subagent needs to know."},"background":{"type":"boolean","description":"Go on at once. The report arrives later as a message."},"to":{"type":"string","description":"The id of an earlier subagent, to steer it or give it more to do."}},"required":["task"]}}]}}]}}'),
	(1886138243482166050, 0, 1, NULL, '{"id":"e_1a2ce8bd4008a322-1","conversation":"c_1a2ce8bd4008a322-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"hang"}]}]}}'),
	(1886138243482166051, 0, 1, NULL, '{"id":"e_1a2ce8bd4008a323-1","conversation":"c_1a2ce8bd4008a323-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"fail"}]}]}}'),
	(1886138243482427208, 0, 1, NULL, '{"id":"e_1a2ce8bd400c9f48-1","conversation":"c_1a2ce8bd400c9f48-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"nap {}"}]}]}}'),
	(1886138243482427208, 0, 4, NULL, '{"id":"e_1a2ce8bd400c9f48-4","conversation":"c_1a2ce8bd400c9f48-0","version":3,"at":1798761600000,"kind":"system","task":"t_1a2ce8bd400c9f48-3","content":{"messages":[{"system":{"baseline":true,"tools":[{"name":"nap","description":"Naps","parameters":{"type":"object","properties":{}}}]}}]}}'),
	(1886138243482427208, 0, 5, NULL, '{"id":"e_1a2ce8bd400c9f48-5","conversation":"c_1a2ce8bd400c9f48-0","version":4,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400c9f48-3","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"call":{"id":"call_3_0","name":"nap","arguments":"{}"}},{"thinking":{"text":"Hm."}}],"stop":"tool_use","usage":{"input":14,"output":3}}}]}}'),
	(1886138243482478177, 0, 1, NULL, '{"id":"e_1a2ce8bd400d6661-1","conversation":"c_1a2ce8bd400d6661-0","version":2,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"One thing to sum up"}]}]}}'),
	(1886138243482478177, 0, 4, NULL, '{"id":"e_1a2ce8bd400d6661-4","conversation":"c_1a2ce8bd400d6661-0","version":4,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400d6661-3","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"text":"re: One thing to sum up"}],"stop":"end","usage":{"input":6,"output":7}}}]}}'),
	(1886138243482478177, 0, 5, NULL, '{"id":"e_1a2ce8bd400d6661-5","conversation":"c_1a2ce8bd400d6661-0","version":5,"at":1798761600000,"kind":"user","content":{"messages":[{"user":[{"text":"and another one, which is said at rather greater length than the first"}]}]}}'),
	(1886138243482478177, 0, 8, NULL, '{"id":"e_1a2ce8bd400d6661-8","conversation":"c_1a2ce8bd400d6661-0","version":7,"at":1798761600000,"kind":"assistant","task":"t_1a2ce8bd400d6661-7","content":{"messages":[{"assistant":{"model":"scripted/model","blocks":[{"text":"re: and another one, which is said at rather greater length than the first"}],"stop":"end","usage":{"input":33,"output":22}}}]}}');
INSERT INTO abide_fixture.leases OVERRIDING SYSTEM VALUE VALUES
	(1, 1, '-infinity', false, false);
INSERT INTO abide_fixture.live_tasks VALUES
	(1886138243481628086, 1, '{"id":"t_1a2ce8bd40006db6-1","conversation":"c_1a2ce8bd40006db6-0","kind":"chat.reader","version":1,"background":true,"state":"running","checkpoint":{"channel":"desk"},"attempts":1,"trail":[{"name":"read","at":1798761600000}]}'),
	(1886138243482166047, 3, '{"id":"t_1a2ce8bd4008a31f-3","conversation":"c_1a2ce8bd4008a31f-0","kind":"abide.generation","version":1,"state":{"waiting":{"policy":"all_settled","tasks":["t_1a2ce8bd4008a31f-6"]}},"checkpoint":{"tools":{"reply":"e_1a2ce8bd4008a31f-5","width":16,"started":["t_1a2ce8bd4008a31f-6"]}},"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243482166047, 6, '{"id":"t_1a2ce8bd4008a31f-6","conversation":"c_1a2ce8bd4008a31f-0","kind":"abide.tool","version":1,"owner":"t_1a2ce8bd4008a31f-3","state":{"sleeping":{"until":1798765200000,"signals":["abide.approval.c0b9d3bfb64119cb"]}},"checkpoint":{"approve":{"intent":{"id":"call_3_0","tool":"act","arguments":{},"shared":false},"reason":"this tool always needs approval here","expires_at":1798765200000,"grant":{"tool":"act","place":{},"lifts":["operator"]}}},"memos":{"abide.origin":{"id":2,"requests":1}},"has_documents":true,"trail":[{"name":"call","at":1798761600000,"ms":0}]}'),
	(1886138243482166048, 3, '{"id":"t_1a2ce8bd4008a320-3","conversation":"c_1a2ce8bd4008a320-0","kind":"abide.generation","version":1,"state":{"waiting":{"policy":"all_settled","tasks":["t_1a2ce8bd4008a320-6"]}},"checkpoint":{"tools":{"reply":"e_1a2ce8bd4008a320-5","width":16,"started":["t_1a2ce8bd4008a320-6"]}},"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243482166048, 6, '{"id":"t_1a2ce8bd4008a320-6","conversation":"c_1a2ce8bd4008a320-0","kind":"abide.tool","version":1,"owner":"t_1a2ce8bd4008a320-3","state":"running","checkpoint":{"execute":{"id":"call_3_0","tool":"drag","arguments":{},"shared":false}},"attempts":1,"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"call","at":1798761600000,"ms":0},{"name":"execute","at":1798761600000}]}'),
	(1886138243482166049, 3, '{"id":"t_1a2ce8bd4008a321-3","conversation":"c_1a2ce8bd4008a321-0","kind":"abide.generation","version":1,"state":{"waiting":{"policy":"all_settled","tasks":["t_1a2ce8bd4008a321-6"]}},"checkpoint":{"tools":{"reply":"e_1a2ce8bd4008a321-5","width":16,"started":["t_1a2ce8bd4008a321-6"]}},"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243482166049, 10, '{"id":"t_1a2ce8bd4008a321-10","conversation":"c_1a2ce8bd4008a321-7","kind":"abide.generation","version":1,"state":"running","checkpoint":{"request":{"turn":{},"plan":{"model":"scripted/model","cutoff":"e_1a2ce8bd4008a321-11","tokens":131}}},"attempts":1,"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000}]}'),
	(1886138243482166050, 3, '{"id":"t_1a2ce8bd4008a322-3","conversation":"c_1a2ce8bd4008a322-0","kind":"abide.generation","version":1,"state":"running","checkpoint":{"request":{"turn":{},"plan":{"model":"scripted/model","cutoff":"e_1a2ce8bd4008a322-1","tokens":2}}},"attempts":1,"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000}]}'),
	(1886138243482166049, 6, '{"id":"t_1a2ce8bd4008a321-6","conversation":"c_1a2ce8bd4008a321-0","kind":"abide.tool","version":1,"owner":"t_1a2ce8bd4008a321-3","state":{"sleeping":{"signals":["abide.subagent.settled"]}},"checkpoint":{"execute":{"id":"call_3_0","tool":"subagent","arguments":{"task":"hang"},"replay_safe":true,"shared":false,"parked":{"Foreground":"c_1a2ce8bd4008a321-7"}}},"memos":{"abide.origin":{"id":2,"requests":1},"subagent":{"Foreground":"c_1a2ce8bd4008a321-7"}},"trail":[{"name":"call","at":1798761600000,"ms":0},{"name":"execute","at":1798761600000,"ms":0}]}'),
	(1886138243482166051, 3, '{"id":"t_1a2ce8bd4008a323-3","conversation":"c_1a2ce8bd4008a323-0","kind":"abide.generation","version":1,"state":{"sleeping":{"until":1798761601140}},"checkpoint":{"prepare":{"retry":{"failures":1,"error":"overloaded","at":1798761601140,"spent_ms":1140}}},"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243482427208, 3, '{"id":"t_1a2ce8bd400c9f48-3","conversation":"c_1a2ce8bd400c9f48-0","kind":"abide.generation","version":1,"state":{"waiting":{"policy":"all_settled","tasks":["t_1a2ce8bd400c9f48-6"]}},"checkpoint":{"tools":{"reply":"e_1a2ce8bd400c9f48-5","width":16,"started":["t_1a2ce8bd400c9f48-6"]}},"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243482427208, 6, '{"id":"t_1a2ce8bd400c9f48-6","conversation":"c_1a2ce8bd400c9f48-0","kind":"abide.tool","version":1,"owner":"t_1a2ce8bd400c9f48-3","state":{"waiting":{"policy":"all_settled","tasks":["t_1a2ce8bd400c9f48-7"]}},"checkpoint":{"execute":{"id":"call_3_0","tool":"nap","arguments":{},"shared":false,"parked":"t_1a2ce8bd400c9f48-7"}},"memos":{"abide.origin":{"id":2,"requests":1},"script/run":"t_1a2ce8bd400c9f48-7"},"trail":[{"name":"call","at":1798761600000,"ms":0},{"name":"execute","at":1798761600000,"ms":0}]}'),
	(1886138243482427208, 7, '{"id":"t_1a2ce8bd400c9f48-7","conversation":"c_1a2ce8bd400c9f48-0","kind":"script.naps.nap","version":1,"owner":"t_1a2ce8bd400c9f48-6","state":{"sleeping":{"until":1798761660000}},"checkpoint":{"extension":"naps","task":"nap","at":{"step":"wake","state":{"number":7}},"count":1,"follows_delay":true},"memos":{"abide.origin":{"id":2,"requests":1}},"trail":[{"name":"start","at":1798761600000,"ms":0}]}'),
	(1886138243482478176, 1, '{"id":"t_1a2ce8bd400d6660-1","conversation":"c_1a2ce8bd400d6660-0","kind":"abide.schedule","version":1,"background":true,"state":{"sleeping":{"until":1798761900000}},"checkpoint":"fire","has_documents":true,"trail":[{"name":"set","at":1798761600000,"ms":0}]}'),
	(1886138243482478176, 2, '{"id":"t_1a2ce8bd400d6660-2","conversation":"c_1a2ce8bd400d6660-0","kind":"abide.schedule","version":1,"background":true,"state":{"sleeping":{"until":1799053200000}},"checkpoint":"fire","has_documents":true,"trail":[{"name":"set","at":1798761600000,"ms":0}]}'),
	(1886138243482478177, 9, '{"id":"t_1a2ce8bd400d6661-9","conversation":"c_1a2ce8bd400d6661-0","kind":"abide.compaction","version":1,"state":"running","checkpoint":{"summarize":{"job":{"trigger":"manual","instructions":"hang"},"model":"scripted/model","cutoff":"e_1a2ce8bd400d6661-8","keep_from":"e_1a2ce8bd400d6661-8","longest_message":896000}},"attempts":1,"trail":[{"name":"plan","at":1798761600000,"ms":0},{"name":"summarize","at":1798761600000}]}'),
	(1886138243482478178, 4, '{"id":"t_1a2ce8bd400d6662-4","conversation":"c_1a2ce8bd400d6662-0","kind":"outbox.courier","version":1,"background":true,"state":{"sleeping":{"until":1798761600816}},"checkpoint":{"lane":"a407897fab751d05b919ac94","steps":2},"trail":[{"name":"deliver","at":1798761600000,"ms":0},{"name":"deliver","at":1798761600000,"ms":0},{"name":"deliver","at":1798761600000,"ms":0}]}'),
	(1886138243482478178, 6, '{"id":"t_1a2ce8bd400d6662-6","conversation":"c_1a2ce8bd400d6662-0","kind":"outbox.courier","version":1,"background":true,"state":"running","checkpoint":{"lane":"9febd5fe57e5dd1b34564c74","steps":1},"attempts":1,"trail":[{"name":"deliver","at":1798761600000,"ms":0},{"name":"deliver","at":1798761600000}]}');
INSERT INTO abide_fixture.mail OVERRIDING SYSTEM VALUE VALUES
	(1886138243482166050, 3497232269060457203, 1, 1, NULL, '{"kind":"abide.input","conversation":"c_1a2ce8bd4008a322-0","request":{"text":"mailed","images":[],"kind":"user","data":null,"request_id":null,"author":"bob","when_busy":"follow_up","only_when_busy":false,"survives_abort":false,"notify":null}}');
INSERT INTO abide_fixture.open_submissions VALUES
	(1886138243482166047, 2, NULL, '{"id":"s_1a2ce8bd4008a31f-2","conversation":"c_1a2ce8bd4008a31f-0","at":1798761600000,"state":{"placed":{"entry":"e_1a2ce8bd4008a31f-1"}}}'),
	(1886138243482166048, 2, NULL, '{"id":"s_1a2ce8bd4008a320-2","conversation":"c_1a2ce8bd4008a320-0","at":1798761600000,"state":{"placed":{"entry":"e_1a2ce8bd4008a320-1"}}}'),
	(1886138243482166049, 2, NULL, '{"id":"s_1a2ce8bd4008a321-2","conversation":"c_1a2ce8bd4008a321-0","at":1798761600000,"state":{"placed":{"entry":"e_1a2ce8bd4008a321-1"}}}'),
	(1886138243482166049, 9, NULL, '{"id":"s_1a2ce8bd4008a321-9","conversation":"c_1a2ce8bd4008a321-7","at":1798761600000,"notify":{"task":"t_1a2ce8bd4008a321-6","key":"abide.subagent.settled"},"state":{"placed":{"entry":"e_1a2ce8bd4008a321-8"}}}'),
	(1886138243482166050, 2, NULL, '{"id":"s_1a2ce8bd4008a322-2","conversation":"c_1a2ce8bd4008a322-0","at":1798761600000,"state":{"placed":{"entry":"e_1a2ce8bd4008a322-1"}}}'),
	(1886138243482166050, 4, '\x1a2ce8bd4008a322ce2ac40d68603f691e701c724e1b5c03', '{"id":"s_1a2ce8bd4008a322-4","conversation":"c_1a2ce8bd4008a322-0","at":1798761600000,"request_id":"r2","digest":"bf16e4b45eb2aabd1e0f6a4d","author":"ann","state":{"queued":{"item":{"role":"follow_up","kind":"user","body":{"messages":[{"user":[{"text":"queued"}]}]},"sender":{"person":{"name":"ann"}}}}}}'),
	(1886138243482166051, 2, NULL, '{"id":"s_1a2ce8bd4008a323-2","conversation":"c_1a2ce8bd4008a323-0","at":1798761600000,"state":{"placed":{"entry":"e_1a2ce8bd4008a323-1"}}}'),
	(1886138243482427208, 2, NULL, '{"id":"s_1a2ce8bd400c9f48-2","conversation":"c_1a2ce8bd400c9f48-0","at":1798761600000,"state":{"placed":{"entry":"e_1a2ce8bd400c9f48-1"}}}');
INSERT INTO abide_fixture.processes OVERRIDING SYSTEM VALUE VALUES
	(1, 108, '', '-infinity');
INSERT INTO abide_fixture.progress VALUES
	(1886138243482166049, 10, '\x74657874', 4, '{"task":"t_1a2ce8bd4008a321-10","lane":"text","offset":0,"text":"half"}'),
	(1886138243482166050, 3, '\x74657874', 4, '{"task":"t_1a2ce8bd4008a322-3","lane":"text","offset":0,"text":"half"}'),
	(1886138243482166048, 6, '\x6f7574707574', 6, '{"task":"t_1a2ce8bd4008a320-6","lane":"output","offset":0,"text":"so far"}');
INSERT INTO abide_fixture.submissions VALUES
	(1886138243481766089, 6, '\x1a2ce8bd400288c9b222ae4f77787a26f9ad5409b9e5fb7b', '{"id":"s_1a2ce8bd400288c9-6","conversation":"c_1a2ce8bd400288c9-0","at":1798761600000,"request_id":"first","digest":"91e0003a7723eeb82e274492","author":"desk:ada","state":{"done":{"entry":"e_1a2ce8bd400288c9-5","answer":"e_1a2ce8bd400288c9-10"}}}'),
	(1886138243481766090, 2, '\x1a2ce8bd400288cacb24ab762177bb5413106da34c024098', '{"id":"s_1a2ce8bd400288ca-2","conversation":"c_1a2ce8bd400288ca-0","at":1798761600000,"request_id":"r1","digest":"1d5bb29e3ab5806b294c9eb7","author":"ann","state":{"done":{"entry":"e_1a2ce8bd400288ca-1","answer":"e_1a2ce8bd400288ca-5"}}}'),
	(1886138243481766090, 7, NULL, '{"id":"s_1a2ce8bd400288ca-7","conversation":"c_1a2ce8bd400288ca-0","at":1798761600000,"state":{"done":{"entry":"e_1a2ce8bd400288ca-6","answer":"e_1a2ce8bd400288ca-14"}}}'),
	(1886138243481766090, 16, NULL, '{"id":"s_1a2ce8bd400288ca-16","conversation":"c_1a2ce8bd400288ca-0","at":1798761600000,"state":{"unanswered":{"entry":"e_1a2ce8bd400288ca-15","reason":{"code":"model_error","message":"not allowed; the input was set aside, so that the conversation can go on"}}}}'),
	(1886138243481766090, 21, NULL, '{"id":"s_1a2ce8bd400288ca-21","conversation":"c_1a2ce8bd400288ca-0","at":1798761600000,"state":{"done":{"entry":"e_1a2ce8bd400288ca-20","answer":"e_1a2ce8bd400288ca-23"}}}'),
	(1886138243481766090, 26, NULL, '{"id":"s_1a2ce8bd400288ca-26","conversation":"c_1a2ce8bd400288ca-0","at":1798761600000,"survives_abort":true,"state":{"done":{"entry":"e_1a2ce8bd400288ca-25"}}}'),
	(1886138243481766090, 29, NULL, '{"id":"s_1a2ce8bd400288ca-29","conversation":"c_1a2ce8bd400288ca-0","at":1798761600000,"survives_abort":true,"state":{"done":{"entry":"e_1a2ce8bd400288ca-28"}}}'),
	(1886138243481766090, 31, NULL, '{"id":"s_1a2ce8bd400288ca-31","conversation":"c_1a2ce8bd400288ca-0","at":1798761600000,"survives_abort":true,"state":{"done":{"entry":"e_1a2ce8bd400288ca-30"}}}'),
	(1886138243481876259, 7, NULL, '{"id":"s_1a2ce8bd40043723-7","conversation":"c_1a2ce8bd40043723-0","at":1798761600000,"state":{"done":{"entry":"e_1a2ce8bd40043723-6","answer":"e_1a2ce8bd40043723-9"}}}'),
	(1886138243481876260, 2, NULL, '{"id":"s_1a2ce8bd40043724-2","conversation":"c_1a2ce8bd40043724-0","at":1798761600000,"state":{"unanswered":{"entry":"e_1a2ce8bd40043724-1","reason":{"code":"model_error","message":"not allowed"}}}}'),
	(1886138243482478177, 2, NULL, '{"id":"s_1a2ce8bd400d6661-2","conversation":"c_1a2ce8bd400d6661-0","at":1798761600000,"state":{"done":{"entry":"e_1a2ce8bd400d6661-1","answer":"e_1a2ce8bd400d6661-4"}}}'),
	(1886138243482478177, 6, NULL, '{"id":"s_1a2ce8bd400d6661-6","conversation":"c_1a2ce8bd400d6661-0","at":1798761600000,"state":{"done":{"entry":"e_1a2ce8bd400d6661-5","answer":"e_1a2ce8bd400d6661-8"}}}');
INSERT INTO abide_fixture.tasks VALUES
	(1886138243481766089, 7, '{"id":"t_1a2ce8bd400288c9-7","conversation":"c_1a2ce8bd400288c9-0","kind":"abide.generation","version":1,"state":{"terminal":{"completed":null}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243481766089, 8, '{"id":"t_1a2ce8bd400288c9-8","conversation":"c_1a2ce8bd400288c9-0","kind":"chat.working","version":1,"background":true,"state":{"terminal":{"completed":null}},"trail":[{"name":"watch","at":1798761600000,"ms":0},{"name":"watch","at":1798761600000,"ms":0}]}'),
	(1886138243481766089, 11, '{"id":"t_1a2ce8bd400288c9-11","conversation":"c_1a2ce8bd400288c9-0","kind":"chat.relay","version":1,"background":true,"state":{"terminal":{"completed":null}},"trail":[{"name":"relay","at":1798761600000,"ms":0}]}'),
	(1886138243481766089, 13, '{"id":"t_1a2ce8bd400288c9-13","conversation":"c_1a2ce8bd400288c9-0","kind":"outbox.courier","version":1,"background":true,"state":{"terminal":{"completed":null}},"trail":[{"name":"deliver","at":1798761600000,"ms":0},{"name":"deliver","at":1798761600000,"ms":0}]}'),
	(1886138243481766090, 3, '{"id":"t_1a2ce8bd400288ca-3","conversation":"c_1a2ce8bd400288ca-0","kind":"abide.generation","version":1,"state":{"terminal":{"completed":null}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243481766090, 8, '{"id":"t_1a2ce8bd400288ca-8","conversation":"c_1a2ce8bd400288ca-0","kind":"abide.generation","version":1,"state":{"terminal":{"completed":null}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0},{"name":"tools","at":1798761600000,"ms":0}]}'),
	(1886138243481766090, 10, '{"id":"t_1a2ce8bd400288ca-10","conversation":"c_1a2ce8bd400288ca-0","kind":"abide.tool","version":1,"owner":"t_1a2ce8bd400288ca-8","state":{"terminal":{"completed":{}}},"has_documents":true,"trail":[{"name":"call","at":1798761600000,"ms":0},{"name":"approve","at":1798761600000,"ms":0}]}'),
	(1886138243481766090, 13, '{"id":"t_1a2ce8bd400288ca-13","conversation":"c_1a2ce8bd400288ca-0","kind":"abide.generation","version":1,"state":{"terminal":{"completed":null}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243481766090, 17, '{"id":"t_1a2ce8bd400288ca-17","conversation":"c_1a2ce8bd400288ca-0","kind":"abide.generation","version":1,"state":{"terminal":{"failed":{"code":"model_error","message":"not allowed; the input was set aside, so that the conversation can go on"}}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0},{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0},{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0},{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0},{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0},{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0},{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0},{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243481766090, 22, '{"id":"t_1a2ce8bd400288ca-22","conversation":"c_1a2ce8bd400288ca-0","kind":"abide.generation","version":1,"state":{"terminal":{"completed":null}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243481766090, 27, '{"id":"t_1a2ce8bd400288ca-27","conversation":"c_1a2ce8bd400288ca-0","kind":"abide.compaction","version":1,"state":{"terminal":{"completed":"summarized"}},"trail":[{"name":"plan","at":1798761600000,"ms":0},{"name":"summarize","at":1798761600000,"ms":0}]}'),
	(1886138243481876259, 8, '{"id":"t_1a2ce8bd40043723-8","conversation":"c_1a2ce8bd40043723-0","kind":"abide.generation","version":1,"state":{"terminal":{"completed":null}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243481876260, 3, '{"id":"t_1a2ce8bd40043724-3","conversation":"c_1a2ce8bd40043724-0","kind":"abide.generation","version":1,"state":{"terminal":{"failed":{"code":"model_error","message":"not allowed"}}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243482478177, 3, '{"id":"t_1a2ce8bd400d6661-3","conversation":"c_1a2ce8bd400d6661-0","kind":"abide.generation","version":1,"state":{"terminal":{"completed":null}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243482478177, 7, '{"id":"t_1a2ce8bd400d6661-7","conversation":"c_1a2ce8bd400d6661-0","kind":"abide.generation","version":1,"state":{"terminal":{"completed":null}},"trail":[{"name":"prepare","at":1798761600000,"ms":0},{"name":"request","at":1798761600000,"ms":0}]}'),
	(1886138243482478178, 2, '{"id":"t_1a2ce8bd400d6662-2","conversation":"c_1a2ce8bd400d6662-0","kind":"outbox.courier","version":1,"background":true,"state":{"terminal":{"completed":null}},"trail":[{"name":"deliver","at":1798761600000,"ms":0},{"name":"deliver","at":1798761600000,"ms":0}]}');
INSERT INTO abide_fixture.trees VALUES
	(1886138243481628086, 2, 2, 1, 0, 1798761600000),
	(1886138243481766089, 10, 14, NULL, NULL, 1798761600000),
	(1886138243481876259, 5, 10, NULL, NULL, 1798761600000),
	(1886138243481876260, 4, 5, NULL, NULL, 1798761600000),
	(1886138243482166046, 2, 1, NULL, NULL, NULL),
	(1886138243481766090, 45, 32, NULL, NULL, 1798761600000),
	(0, 9, 1, NULL, NULL, NULL),
	(1886138243482166047, 5, 7, NULL, 1798765200000, 1798761600000),
	(1886138243482166049, 8, 12, 1, 0, 1798761600000),
	(1886138243482166050, 4, 5, 1, 0, 1798761600000),
	(1886138243482166051, 4, 4, NULL, 1798761601140, 1798761600000),
	(1886138243482427208, 9, 8, NULL, 1798761660000, 1798761600000),
	(1886138243482478176, 5, 3, NULL, 1798761900000, 1798761600000),
	(1886138243482166048, 6, 7, 1, 0, 1798761600000),
	(1886138243482478177, 9, 10, 1, 0, 1798761600000),
	(1886138243482478178, 15, 9, 1, 0, 1798761600000);
INSERT INTO abide_fixture.words VALUES
	(1, 1886138243481766089, 0, 5, '{180419544,848560057,-1922005144,-1838027177,-1703105528,-1203366752,-1189437072,-817814474}'),
	(2, 1886138243481766089, 0, 9, '{91104358,122530779,133536621,134610293,453955339,498562439,552812241,573148887,719605583,791888417,874646130,974697929,991457757,1011183078,1022026391,1325501590,1593854671,1609338446,1704850090,1718319126,1721116911,1762699316,1784151356,1872009285,1904025228,1967516179,1992226401,2045118189,2104195679,-1948874520,-1769605466,-1735335410,-1731836925,-1656373099,-1619438193,-1567721676,-1477889178,-1470915188,-1470828472,-1470647360,-1320841870,-1242291485,-1229115265,-1161549143,-863097026,-817881230,-787172106,-678964540,-556385631,-390611389,-118003789,-101664641}'),
	(3, 1886138243481766089, 0, 10, '{1627954268,-1838027177}'),
	(4, 1886138243481766090, 0, 1, '{1609338446,-1864365921,-1456137479,-1071339181,-865370479,-390611389}'),
	(5, 1886138243481766090, 0, 4, '{532353031,734694925}'),
	(6, 1886138243481766090, 0, 5, '{1609338446,1627954268,-1864365921,-1456137479,-1071339181,-865370479,-390611389}'),
	(7, 1886138243481766090, 0, 6, '{-1343425212}'),
	(8, 1886138243481766090, 0, 9, '{-1343425212,-536940875}'),
	(9, 1886138243481766090, 0, 11, '{134610293,1521982291,-2056627544,-1861440305,-1587730975,-1343425212,-1109434642}'),
	(10, 1886138243481766090, 0, 12, '{134610293,454417831,1011183078,1070322242,-1861440305,-1109434642,-863097026,-676943999}'),
	(11, 1886138243481766090, 0, 14, '{134610293,454417831,1011183078,1070322242,1627954268,-1861440305,-1109434642,-863097026,-676943999}'),
	(12, 1886138243481766090, 0, 15, '{-109831863}'),
	(13, 1886138243481766090, 0, 18, '{134610293,-254558596,-201888159}'),
	(14, 1886138243481766090, 0, 19, '{134610293,162933192,454417831,1011183078,1622502729,1664924370,-1970395415,-1731836925,-1470915188,-1234660522,-668454185,-434887204,-201888159}'),
	(15, 1886138243481766090, 0, 20, '{165294587,639203778,-678964540}'),
	(17, 1886138243481766090, 0, 23, '{-309202903}'),
	(18, 1886138243481766090, 0, 24, '{326707096,1521982291,-270894502}'),
	(19, 1886138243481766090, 0, 25, '{}'),
	(20, 1886138243481766090, 0, 28, '{1011183078,1609338446,1911956598,-1970395415,-1731836925,-836213149,-390611389}'),
	(21, 1886138243481766090, 0, 30, '{}'),
	(22, 1886138243481876259, 0, 6, '{-1658244040,-71289671}'),
	(23, 1886138243481876259, 0, 9, '{1627954268,-1658244040,-71289671}'),
	(24, 1886138243481876260, 0, 1, '{-109831863}'),
	(25, 1886138243481876260, 0, 4, '{134610293,-201888159}'),
	(26, 1886138243482166047, 0, 1, '{-1343425212}'),
	(27, 1886138243482166047, 0, 4, '{}'),
	(28, 1886138243482166047, 0, 5, '{-1343425212,-536940875}'),
	(29, 1886138243482166048, 0, 1, '{1833282923}'),
	(30, 1886138243482166048, 0, 4, '{}'),
	(31, 1886138243482166048, 0, 5, '{1833282923,-536940875}'),
	(32, 1886138243482166049, 0, 1, '{1384045349,1547203399,-1100278987}'),
	(33, 1886138243482166049, 0, 4, '{}'),
	(34, 1886138243482166049, 0, 5, '{1547203399,-1100278987,-536940875}'),
	(35, 1886138243482166049, 7, 8, '{-1100278987}'),
	(36, 1886138243482166049, 7, 11, '{}'),
	(37, 1886138243482166050, 0, 1, '{-1100278987}'),
	(38, 1886138243482166051, 0, 1, '{-2044253367}'),
	(39, 1886138243482427208, 0, 1, '{-1846864670}'),
	(40, 1886138243482427208, 0, 4, '{}'),
	(41, 1886138243482427208, 0, 5, '{-1846864670,-536940875}'),
	(42, 1886138243482478177, 0, 1, '{1133833840,1531718787,2053932785,-927097011,-678964540}'),
	(43, 1886138243482478177, 0, 4, '{1133833840,1531718787,1627954268,2053932785,-927097011,-678964540}'),
	(44, 1886138243482478177, 0, 5, '{25009842,133536621,972895631,1011183078,1022026391,1429300470,1466069301,1784151356,2053932785,-1838027177,-1658244040,-1297733894,-281344810}'),
	(45, 1886138243482478177, 0, 8, '{25009842,133536621,972895631,1011183078,1022026391,1429300470,1466069301,1627954268,1784151356,2053932785,-1838027177,-1658244040,-1297733894,-281344810}');
SELECT pg_catalog.setval('abide_fixture.leases_id_seq', 1, true);
SELECT pg_catalog.setval('abide_fixture.mail_place_seq', 1, true);
SELECT pg_catalog.setval('abide_fixture.processes_id_seq', 1, true);
SELECT pg_catalog.setval('abide_fixture.unindexed_place_seq', 45, true);
ALTER TABLE ONLY abide_fixture.blob_uses
    ADD CONSTRAINT blob_uses_pkey PRIMARY KEY (blob, tree);
ALTER TABLE ONLY abide_fixture.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY abide_fixture.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (tree, number);
ALTER TABLE ONLY abide_fixture.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (tree, scope, owner, digest, number);
ALTER TABLE ONLY abide_fixture.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (tree, conversation, number);
ALTER TABLE ONLY abide_fixture.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY abide_fixture.live_tasks
    ADD CONSTRAINT live_tasks_pkey PRIMARY KEY (tree, number);
ALTER TABLE ONLY abide_fixture.mail
    ADD CONSTRAINT mail_pkey PRIMARY KEY (tree, id);
ALTER TABLE ONLY abide_fixture.open_submissions
    ADD CONSTRAINT open_submissions_pkey PRIMARY KEY (tree, number);
ALTER TABLE ONLY abide_fixture.processes
    ADD CONSTRAINT processes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY abide_fixture.submissions
    ADD CONSTRAINT submissions_pkey PRIMARY KEY (tree, number);
ALTER TABLE ONLY abide_fixture.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (tree, number);
ALTER TABLE ONLY abide_fixture.trees
    ADD CONSTRAINT trees_pkey PRIMARY KEY (id);
ALTER TABLE ONLY abide_fixture.unindexed
    ADD CONSTRAINT unindexed_pkey PRIMARY KEY (place);
ALTER TABLE ONLY abide_fixture.words
    ADD CONSTRAINT words_pkey PRIMARY KEY (place);
CREATE INDEX awaited_mail ON abide_fixture.mail USING btree (awaited_by) WHERE (awaited_by IS NOT NULL);
CREATE INDEX blob_uses_by_tree ON abide_fixture.blob_uses USING btree (tree);
CREATE UNIQUE INDEX conversations_by_name ON abide_fixture.conversations USING btree (sha256(name)) WHERE (name IS NOT NULL);
CREATE INDEX entries_with_heads ON abide_fixture.entries USING btree (tree, conversation, number) WHERE (head IS NOT NULL);
CREATE INDEX listed_documents ON abide_fixture.documents USING btree (sha256(kind), tree, scope, owner, substr(key, 1, 256)) WHERE listed;
CREATE INDEX open_submissions_request_idx ON abide_fixture.open_submissions USING btree (request) WHERE (request IS NOT NULL);
CREATE INDEX pending_mail ON abide_fixture.mail USING btree (tree, place) WHERE (verdict IS NULL);
CREATE INDEX progress_by_task ON abide_fixture.progress USING btree (tree, task, ends);
CREATE INDEX submissions_by_request ON abide_fixture.submissions USING btree (request) WHERE (request IS NOT NULL);
CREATE INDEX trees_by_activity ON abide_fixture.trees USING btree (active, id) WHERE (active IS NOT NULL);
CREATE INDEX trees_by_due ON abide_fixture.trees USING btree (due, id) WHERE ((due IS NOT NULL) AND ((holder IS NULL) OR (due > 0)));
CREATE INDEX trees_by_holder ON abide_fixture.trees USING btree (holder, due, id) WHERE (holder IS NOT NULL);
CREATE INDEX words_by_hash ON abide_fixture.words USING gin (hashes);
CREATE INDEX words_by_tree ON abide_fixture.words USING btree (tree);
CREATE TRIGGER renaming BEFORE INSERT ON abide_fixture.conversations FOR EACH ROW WHEN ((new.name IS NOT NULL)) EXECUTE FUNCTION abide_fixture.replace_conversation();
