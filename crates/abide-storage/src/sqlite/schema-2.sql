-- From this step on, writers zero what they delete. This has a row while the file may hold what was deleted before.
CREATE TABLE unzeroed (since_format INTEGER NOT NULL) STRICT;
INSERT INTO unzeroed SELECT 1 WHERE EXISTS (SELECT 1 FROM trees);
