-- What an erasure does to the tables. A change without a record is a removal.

CREATE INDEX blob_uses_by_tree ON blob_uses (tree);

CREATE TYPE record_change AS (conversation bigint, number bigint, record text);
CREATE TYPE erasure AS (
    tree bigint,
    entries record_change[],
    tasks record_change[],
    submissions record_change[],
    blobs bytea[],
    -- Only if the whole tree goes: what is left of its conversations.
    conversations record_change[]
);

CREATE FUNCTION erase(e erasure) RETURNS void LANGUAGE plpgsql AS $$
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
