//! The queries. Each walks an index in the order that it returns, and stops at its limit.

use std::{collections::HashMap, sync::Arc};

use abide_records::{
    Address, BlobId, Change, ConversationId, ConversationRecord, Entry, EntryId, Head, Json, MailId, Revision, Scope,
    SubmissionRecord, TaskId, TaskRecord, Timestamp, TreeId,
    storage::{
        Due, EntryQuery, Found, Holder, Key, Load, Loaded, Mail, MailState, Order, Page, ProgressChunk, Refresh,
        StoredConversation, TreeRow, WorkingSet,
    },
};
use rusqlite::Row;

use super::{
    connect::ReadConnection,
    places::List,
    processes::Processes,
    rows,
    sql::{Sql, bound, int, number},
};
use crate::{Survey, fault::Result};

pub(super) struct Reader {
    pub db: ReadConnection,
    pub processes: Processes,
}

impl Reader {
    /// Runs a query whose statements all see the same batches.
    pub(super) fn at_one_moment<T>(&self, query: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        // Most queries take less time than preparing these two would.
        self.db.run("BEGIN", [])?;
        let found = query(self);
        // Some failures end the transaction themselves.
        if !self.db.is_autocommit() {
            self.db.run("ROLLBACK", [])?;
        }
        found
    }

    pub(super) fn load(&self, load: &Load) -> Result<Loaded> {
        let row = self.db.first(
            "SELECT version, next_number, holder FROM trees WHERE id = ?",
            [int(load.tree.0)],
            |row| {
                let holder = self.processes.holder(row.get(2)?)?;
                Ok(TreeRow { version: number(row, 0)?, next_number: number(row, 1)?, holder })
            },
        )?;
        let is_stale = matches!((row, load.refresh), (Some(row), Refresh::Unless(known)) if row.version != known);
        Ok(Loaded {
            row,
            working_set: is_stale.then(|| self.working_set(load.tree)).transpose()?,
            found: load.keys.iter().map(|key| self.find(key)).collect::<Result<_>>()?,
        })
    }

    fn working_set(&self, tree: TreeId) -> Result<WorkingSet> {
        let db = &self.db;
        let key = [int(tree.0)];
        Ok(WorkingSet {
            tasks: db.all("SELECT * FROM live_tasks WHERE tree = ? ORDER BY number", key, rows::task)?,
            submissions: db.all(
                "SELECT * FROM open_submissions WHERE tree = ? ORDER BY number",
                key,
                rows::submission,
            )?,
            progress: db.all("SELECT * FROM progress WHERE tree = ? ORDER BY task, lane, start", key, |row| {
                let task = TaskId { tree, number: number(row, 1)? };
                Ok(ProgressChunk { task, lane: row.get(2)?, offset: number(row, 3)?, text: row.get(4)? })
            })?,
        })
    }

    fn find(&self, key: &Key) -> Result<Option<Found>> {
        Ok(match key {
            Key::Conversation(id) => self.conversation(*id)?.map(Found::Conversation),
            Key::Task(id) => {
                let live = "SELECT * FROM live_tasks WHERE tree = ? AND number = ?";
                match self.db.first(live, [int(id.tree.0), int(id.number)], rows::task)? {
                    None => List::Tasks(id.tree).get(&self.db, id.number, rows::task)?.map(Found::Task),
                    Some(task) => Some(Found::Task(task)),
                }
            }
            Key::Submission(id) => {
                let open = "SELECT * FROM open_submissions WHERE tree = ? AND number = ?";
                match self.db.first(open, [int(id.tree.0), int(id.number)], rows::submission)? {
                    None => {
                        List::Submissions(id.tree).get(&self.db, id.number, rows::submission)?.map(Found::Submission)
                    }
                    Some(submission) => Some(Found::Submission(submission)),
                }
            }
            Key::Request(conversation, request_id) => self.db.first(
                "SELECT *, rowid FROM open_submissions WHERE tree = ?1 AND conversation = ?2 AND request_id = ?3
                 UNION ALL SELECT * FROM submissions WHERE tree = ?1 AND conversation = ?2 AND request_id = ?3",
                (int(conversation.tree.0), int(conversation.number), request_id),
                |row| rows::submission(row).map(Found::Submission),
            )?,
            Key::Document(address) => {
                let revisions = self.revisions(address, u64::MAX)?;
                (!revisions.is_empty()).then_some(Found::Document(revisions))
            }
        })
    }

    fn conversation(&self, id: ConversationId) -> Result<Option<StoredConversation>> {
        let db = &self.db;
        let key = [int(id.tree.0), int(id.number)];
        let sql = "SELECT * FROM conversations WHERE tree = ? AND number = ?";
        let Some(record) = db.first(sql, key, rows::conversation)? else { return Ok(None) };
        let entry = |row: &Row| Ok(EntryId { tree: id.tree, number: number(row, 2)? });
        let newest = List::Entries(id).read(db, 0..=i64::MAX, Order::NewestFirst, 1, entry)?.pop();
        let head = db.first(
            "SELECT * FROM entries WHERE tree = ? AND conversation = ? AND head IS NOT NULL ORDER BY number DESC",
            key,
            |row| Ok(Head { entry: entry(row)?, start: rows::decode(row, 7)? }),
        )?;
        Ok(Some(StoredConversation { record, newest, head }))
    }

    pub(super) fn versions(&self, trees: &[TreeId]) -> Result<Vec<u64>> {
        let version = |tree| self.db.first("SELECT version FROM trees WHERE id = ?", [tree], |row| number(row, 0));
        trees.iter().map(|tree| Ok(version(int(tree.0))?.unwrap_or(0))).collect()
    }

    pub(super) fn entries(&self, query: EntryQuery) -> Result<Vec<Entry>> {
        let EntryQuery { conversation, from, through, heads_only, order, limit } = query;
        if !heads_only {
            return List::Entries(conversation).read(&self.db, bound(from)..=bound(through), order, limit, rows::entry);
        }
        let direction = direction(order);
        let sql = format!(
            "SELECT * FROM entries WHERE tree = ? AND conversation = ? AND number BETWEEN ? AND ? AND head IS NOT NULL
             ORDER BY number {direction}"
        );
        let range = [int(conversation.tree.0), int(conversation.number), bound(from), bound(through)];
        self.db.list(&sql, range, limit, rows::entry)
    }

    pub(super) fn tasks(&self, tree: TreeId, order: Order, page: Page<u64>) -> Result<Vec<TaskRecord>> {
        let (first, last) = numbers(order, page);
        let sql = format!(
            "SELECT * FROM live_tasks WHERE tree = ? AND number BETWEEN ? AND ? ORDER BY number {}",
            direction(order)
        );
        let live = self.db.list(&sql, [int(tree.0), first, last], page.limit, rows::task)?;
        let finished = List::Tasks(tree).read(&self.db, first..=last, order, page.limit, rows::task)?;
        Ok(merge(finished, live, order, page.limit, |task| task.id.number))
    }

    pub(super) fn submissions(&self, tree: TreeId, order: Order, page: Page<u64>) -> Result<Vec<SubmissionRecord>> {
        let (first, last) = numbers(order, page);
        let sql = format!(
            "SELECT * FROM open_submissions WHERE tree = ? AND number BETWEEN ? AND ? ORDER BY number {}",
            direction(order)
        );
        let open = self.db.list(&sql, [int(tree.0), first, last], page.limit, rows::submission)?;
        let settled = List::Submissions(tree).read(&self.db, first..=last, order, page.limit, rows::submission)?;
        Ok(merge(settled, open, order, page.limit, |submission| submission.id.number))
    }

    pub(super) fn conversations(
        &self,
        tree: Option<TreeId>,
        page: Page<ConversationId>,
    ) -> Result<Vec<ConversationRecord>> {
        let (first_tree, last_tree) = tree.map_or((0, i64::MAX), |tree| (bound(tree.0), bound(tree.0)));
        let previous = page.after.map(|id| (bound(id.tree.0), bound(id.number)));
        let (after_tree, after_number) = previous.unwrap_or((0, -1)).max((first_tree, -1));
        let sql = "SELECT * FROM conversations WHERE (tree, number) > (?, ?) AND tree <= ? ORDER BY tree, number";
        self.db.list(sql, [after_tree, after_number, last_tree], page.limit, rows::conversation)
    }

    pub(super) fn named(&self, name: &str) -> Result<Option<ConversationId>> {
        let sql = "SELECT tree, number FROM conversations WHERE name = ?";
        self.db.first(sql, [name], |row| rows::conversation_id(row, 1))
    }

    pub(super) fn revisions(&self, address: &Address, through: u64) -> Result<Vec<Revision>> {
        let (tree, scope, owner, kind, key) = rows::address_columns(address);
        let mut newest_first = self.db.prepare_cached(
            "SELECT * FROM documents WHERE tree = ? AND scope = ? AND owner = ? AND kind = ? AND key = ? AND number <= ?
             ORDER BY number DESC",
        )?;
        let mut revisions = Vec::new();
        for revision in newest_first.query_and_then((tree, scope, owner, kind, key, bound(through)), rows::revision)? {
            let revision = revision?;
            let is_base = !matches!(revision.change, Change::Patch(_));
            revisions.push(revision);
            if is_base {
                revisions.reverse();
                return Ok(revisions);
            }
        }
        Ok(Vec::new())
    }

    pub(super) fn addresses(&self, conversation: ConversationId) -> Result<Vec<Address>> {
        let scope = Scope::Conversation(conversation);
        self.db.all(
            "SELECT DISTINCT kind, key FROM documents WHERE tree = ? AND scope = ? AND owner = ? ORDER BY kind, key",
            rows::scope_columns(scope),
            |row| Ok(Address { scope, kind: row.get::<_, String>(0)?.into(), key: row.get(1)? }),
        )
    }

    pub(super) fn listed(&self, kind: &str, page: &Page<Address>) -> Result<Vec<(Address, Revision)>> {
        let (tree, scope, owner, _, key) = page.after.as_ref().map_or((-1, 0, 0, "", ""), rows::address_columns);
        self.db.list(
            "SELECT * FROM documents INDEXED BY listed_documents
             WHERE listed AND body IS NOT NULL AND kind = ? AND (tree, scope, owner, key) > (?, ?, ?, ?)
             ORDER BY tree, scope, owner, key",
            (kind, tree, scope, owner, key),
            page.limit,
            |row| Ok((rows::address(row)?, rows::revision(row)?)),
        )
    }

    pub(super) fn active_trees(&self, page: Page<(Timestamp, TreeId)>) -> Result<Vec<(Timestamp, TreeId)>> {
        let previous = page.after.map_or([i64::MAX; 2], |(at, tree)| [at.0, bound(tree.0)]);
        self.db.list(
            "SELECT id, active FROM trees WHERE active = ?1 AND id < ?2
             UNION ALL SELECT id, active FROM trees WHERE active < ?1 ORDER BY active DESC, id DESC",
            previous,
            page.limit,
            |row| Ok((Timestamp(row.get(1)?), rows::tree(row)?)),
        )
    }

    pub(super) fn blob(&self, id: BlobId) -> Result<Option<Arc<[u8]>>> {
        self.db.first("SELECT bytes FROM blobs WHERE id = ?", [id.0], |row| Ok(row.get(0)?))
    }

    pub(super) fn due(&self, now: Timestamp, page: Page<(Timestamp, TreeId)>) -> Result<Due> {
        let (after_time, after_tree) = page.after.map_or((i64::MIN, -1), |(at, tree)| (at.0, bound(tree.0)));
        // In two parts, so that a page in the middle of many trees with one time is found by a seek.
        let mut in_order = self.db.prepare_cached(
            "SELECT id, due, version, holder FROM trees WHERE due = ?1 AND id > ?2 AND ?1 <= ?3
             UNION ALL SELECT id, due, version, holder FROM trees WHERE due > ?1 AND due <= ?3 ORDER BY due, id",
        )?;
        let mut candidates = in_order.query([after_time, after_tree, now.0])?;
        let mut holder = self.holders();
        let mut trees = Vec::new();
        while trees.len() < page.limit
            && let Some(row) = candidates.next()?
        {
            if matches!(holder(row.get(3)?)?, Holder::Nobody | Holder::Dead) {
                trees.push((Timestamp(row.get(1)?), rows::tree(row)?, number(row, 2)?));
            }
        }
        let sql = "SELECT due FROM trees WHERE due > ? ORDER BY due";
        Ok(Due { trees, next: self.db.first(sql, [now.0], |row| Ok(Timestamp(row.get(0)?)))? })
    }

    pub(super) fn mailboxes(&self) -> Result<Vec<(TreeId, Holder)>> {
        let mut holder = self.holders();
        self.db.all(
            "SELECT tree, (SELECT holder FROM trees WHERE trees.id = tree) FROM mail INDEXED BY pending_mail
             WHERE verdict IS NULL GROUP BY tree ORDER BY tree",
            [],
            |row| Ok((rows::tree(row)?, holder(row.get(1)?)?)),
        )
    }

    pub(super) fn mail(&self, tree: TreeId, limit: usize) -> Result<Vec<Mail>> {
        self.db.list(
            "SELECT id, body, awaited_by IS NOT NULL FROM mail INDEXED BY pending_mail
             WHERE tree = ? AND verdict IS NULL ORDER BY place",
            [int(tree.0)],
            limit,
            |row| {
                let body = Json::from_text(row.get(1)?)?;
                Ok(Mail { id: MailId(number(row, 0)?), tree, body, awaited: row.get(2)? })
            },
        )
    }

    pub(super) fn mail_state(&self, tree: TreeId, id: MailId) -> Result<MailState> {
        let state =
            self.db.first("SELECT verdict FROM mail WHERE tree = ? AND id = ?", [int(tree.0), int(id.0)], |row| {
                Ok(rows::json(row, 0)?.map_or(MailState::Pending, MailState::Decided))
            })?;
        Ok(state.unwrap_or(MailState::Gone))
    }

    pub(super) fn survey(&self) -> Result<Survey> {
        let figure = |sql| self.db.first(sql, [], |row| number(row, 0));
        Ok(Survey {
            bytes: figure("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")?,
            log_bytes: Some(self.db.database.wal_bytes()),
            unindexed: figure(
                "SELECT max(0, (SELECT coalesce(max(row), 0) FROM entries) - through) FROM indexed_rows",
            )?,
            processes: Some(self.processes.count_alive()?),
        })
    }

    /// Interprets `holder` columns, probing each process only once.
    fn holders(&self) -> impl FnMut(Option<i64>) -> Result<Holder> {
        let mut known = HashMap::new();
        move |process| match known.get(&process) {
            Some(&holder) => Ok(holder),
            None => Ok(*known.entry(process).or_insert(self.processes.holder(process)?)),
        }
    }
}

fn direction(order: Order) -> &'static str {
    match order {
        Order::OldestFirst => "ASC",
        Order::NewestFirst => "DESC",
    }
}

/// The lowest and highest numbers that a page may hold.
fn numbers(order: Order, page: Page<u64>) -> (i64, i64) {
    match (order, page.after) {
        (_, None) => (0, i64::MAX),
        (Order::OldestFirst, Some(after)) => (bound(after.saturating_add(1)), i64::MAX),
        (Order::NewestFirst, Some(after)) => (0, bound(after) - 1),
    }
}

fn merge<T>(mut records: Vec<T>, more: Vec<T>, order: Order, limit: usize, number: impl Fn(&T) -> u64) -> Vec<T> {
    records.extend(more);
    records.sort_by_key(number);
    if order == Order::NewestFirst {
        records.reverse();
    }
    records.truncate(limit);
    records
}
