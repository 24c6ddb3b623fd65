-- The search index. A cursor would skip entries whose transaction commits late, so they queue instead.
CREATE TABLE unindexed (
    place bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tree bigint NOT NULL,
    conversation bigint NOT NULL,
    number bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE TABLE words (LIKE unindexed, hashes integer[] NOT NULL, PRIMARY KEY (place));
CREATE INDEX words_by_hash ON words USING gin (hashes);
CREATE INDEX words_by_tree ON words (tree);

CREATE TYPE placed_words AS (place bigint, hashes integer[]);

CREATE FUNCTION move_to_index(found_words placed_words[]) RETURNS void LANGUAGE plpgsql AS $$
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

-- Only a bitmap scan can use the index of hashes.
CREATE FUNCTION look_up(wanted integer[], of_trees bigint[], below bigint, most bigint) RETURNS SETOF unindexed
LANGUAGE plpgsql STABLE SET enable_bitmapscan = on SET enable_sort = on SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH matching AS MATERIALIZED (
        SELECT place, tree, conversation, number FROM words
        WHERE hashes @> wanted AND (of_trees IS NULL OR tree = ANY (of_trees))
    )
    SELECT * FROM matching WHERE place < below ORDER BY place DESC LIMIT most;
END $$;

-- A common word fills its page from the latest entries, which spares sorting all that have it.
CREATE FUNCTION indexed(wanted integer[], of_trees bigint[], below bigint, most bigint) RETURNS SETOF unindexed
LANGUAGE plpgsql STABLE AS $$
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
