ALTER TABLE conversations ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;

CREATE INDEX blob_uses_by_tree ON blob_uses (tree);
