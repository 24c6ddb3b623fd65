-- The task that wrote an entry.
ALTER TABLE entries ADD COLUMN task INTEGER;

ALTER TABLE documents ADD COLUMN listed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX listed_documents ON documents (kind, tree, scope, owner, key) WHERE listed AND body IS NOT NULL;

-- The minute of a tree's newest entry or conversation.
ALTER TABLE trees ADD COLUMN active INTEGER;
UPDATE trees SET active = latest.at - (latest.at % 60000 + 60000) % 60000
FROM (
    SELECT tree, max(at) AS at
    FROM (SELECT tree, at FROM entries UNION ALL SELECT tree, created_at FROM conversations)
    GROUP BY tree
) AS latest
WHERE latest.tree = trees.id;
CREATE INDEX trees_by_activity ON trees (active) WHERE active IS NOT NULL;
