ALTER TABLE conversations ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;

CREATE INDEX blob_uses_by_tree ON blob_uses (tree);

-- The search index: hashes of words, by the entry's row. It covers the rows up to `through`.
CREATE VIRTUAL TABLE words USING fts5 (hashes, content = '', contentless_delete = 1, detail = none, tokenize = ascii);
CREATE TABLE indexed_rows (through INTEGER NOT NULL) STRICT;
INSERT INTO indexed_rows VALUES (0);
