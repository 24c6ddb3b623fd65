-- As much of the Messages database as the channel reads.
CREATE TABLE handle (ROWID INTEGER PRIMARY KEY, id TEXT NOT NULL, service TEXT NOT NULL, UNIQUE (id, service));
CREATE TABLE chat (ROWID INTEGER PRIMARY KEY, guid TEXT NOT NULL UNIQUE, style INTEGER, display_name TEXT);
CREATE TABLE message (
    ROWID INTEGER PRIMARY KEY AUTOINCREMENT,
    guid TEXT NOT NULL UNIQUE,
    date INTEGER,
    handle_id INTEGER,
    is_from_me INTEGER,
    service TEXT,
    destination_caller_id TEXT,
    text TEXT,
    attributedBody BLOB,
    is_sent INTEGER,
    error INTEGER,
    item_type INTEGER,
    group_title TEXT,
    cache_has_attachments INTEGER,
    balloon_bundle_id TEXT,
    associated_message_type INTEGER,
    associated_message_guid TEXT,
    associated_message_emoji TEXT,
    thread_originator_guid TEXT,
    reply_to_guid TEXT,
    date_edited INTEGER,
    date_retracted INTEGER,
    message_summary_info BLOB
);
CREATE TABLE attachment (
    ROWID INTEGER PRIMARY KEY,
    guid TEXT,
    original_guid TEXT,
    filename TEXT,
    transfer_name TEXT,
    mime_type TEXT,
    total_bytes INTEGER,
    transfer_state INTEGER,
    hide_attachment INTEGER
);
CREATE TABLE chat_message_join (chat_id INTEGER, message_id INTEGER, PRIMARY KEY (chat_id, message_id));
CREATE TABLE message_attachment_join (message_id INTEGER, attachment_id INTEGER, UNIQUE (message_id, attachment_id));
CREATE INDEX by_date ON message (date);
CREATE INDEX by_message ON chat_message_join (message_id);
