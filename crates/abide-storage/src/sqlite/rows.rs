//! Records as rows, and back. Each decoder reads the columns of `SELECT *`, in the schema's order.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use abide_records::{
    Address, Change, ConversationId, ConversationRecord, Entry, EntryId, ForkPolicy, Json, Phase, Revision, Scope,
    Shape, Signal, SubmissionId, SubmissionRecord, Suspension, TaskId, TaskRecord, Timestamp, TreeId, Wake, is_default,
};
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    places::List,
    sql::{Sql, int, number},
};
use crate::fault::{Fault, Result};

pub(super) fn put_conversation(db: &Connection, record: &ConversationRecord) -> Result<()> {
    let ConversationRecord { id, name, created_at, nonce, owner, fork, erased } = record;
    db.run(
        "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (tree, number) DO UPDATE SET name = ?3",
        (
            int(id.tree.0),
            int(id.number),
            name,
            created_at.0,
            int(*nonce),
            encode_some(owner)?,
            encode_some(fork)?,
            erased,
        ),
    )?;
    Ok(())
}

pub(super) fn conversation(row: &Row) -> Result<ConversationRecord> {
    Ok(ConversationRecord {
        id: conversation_id(row, 1)?,
        name: row.get(2)?,
        created_at: Timestamp(row.get(3)?),
        nonce: number(row, 4)?,
        owner: decode(row, 5)?,
        fork: decode(row, 6)?,
        erased: row.get(7)?,
    })
}

pub(super) fn put_entry(db: &Connection, entry: &Entry) -> Result<()> {
    let Entry { id, conversation, version, at, kind, author, head, task, content } = entry;
    db.run(
        "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
        params![
            int(id.tree.0),
            int(conversation.number),
            int(id.number),
            int(*version),
            at.0,
            kind,
            author,
            encode_some(head)?,
            content.as_str(),
            task.map(|task| int(task.number)),
        ],
    )?;
    List::Entries(*conversation).add_last_row(db, id.number)
}

pub(super) fn entry(row: &Row) -> Result<Entry> {
    let tree = tree(row)?;
    Ok(Entry {
        id: EntryId { tree, number: number(row, 2)? },
        conversation: conversation_id(row, 1)?,
        version: number(row, 3)?,
        at: Timestamp(row.get(4)?),
        kind: row.get(5)?,
        author: row.get(6)?,
        head: decode(row, 7)?,
        task: row.get::<_, Option<i64>>(10)?.map(|number| TaskId { tree, number: number as u64 }),
        content: Json::from_text(row.get(8)?)?,
    })
}

/// The fields of a task that most finished tasks do not have.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct TaskDetails<'a> {
    #[serde(skip_serializing_if = "is_default")]
    background: bool,
    /// In a list, because a checkpoint may itself be `null`.
    #[serde(skip_serializing_if = "is_default")]
    checkpoint: Option<[Json; 1]>,
    #[serde(skip_serializing_if = "is_default")]
    aborting: bool,
    #[serde(skip_serializing_if = "is_default")]
    suspension: Option<Suspension>,
    #[serde(skip_serializing_if = "is_default")]
    attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    crashes: u32,
    #[serde(skip_serializing_if = "is_default")]
    wake: Cow<'a, Option<Wake>>,
    #[serde(skip_serializing_if = "is_default")]
    signals: Cow<'a, BTreeMap<String, Signal>>,
    #[serde(skip_serializing_if = "is_default")]
    memos: Cow<'a, BTreeMap<String, Json>>,
    #[serde(skip_serializing_if = "is_default")]
    has_documents: bool,
}

pub(super) fn put_task(db: &Connection, task: &TaskRecord) -> Result<()> {
    let TaskRecord {
        id,
        conversation,
        kind,
        version,
        owner,
        background,
        state,
        checkpoint,
        aborting,
        suspension,
        attempts,
        crashes,
        wake,
        signals,
        memos,
        has_documents,
        trail,
    } = task;
    let details = TaskDetails {
        background: *background,
        checkpoint: checkpoint.clone().map(|checkpoint| [checkpoint]),
        aborting: *aborting,
        suspension: *suspension,
        attempts: *attempts,
        crashes: *crashes,
        wake: Cow::Borrowed(wake),
        signals: Cow::Borrowed(signals),
        memos: Cow::Borrowed(memos),
        has_documents: *has_documents,
    };
    let sql = if state.is_terminal() {
        db.run("DELETE FROM live_tasks WHERE tree = ? AND number = ?", [int(id.tree.0), int(id.number)])?;
        "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"
    } else {
        "INSERT INTO live_tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE
         SET conversation = ?3, kind = ?4, version = ?5, owner = ?6, state = ?7, trail = ?8, details = ?9"
    };
    db.run(
        sql,
        params![
            int(id.tree.0),
            int(id.number),
            int(conversation.number),
            kind,
            version,
            owner.map(|owner| int(owner.number)),
            encode(state)?,
            encode_trail(trail)?,
            encode_some(&Some(details).filter(|details| !is_default(details)))?,
        ],
    )?;
    if state.is_terminal() { List::Tasks(id.tree).add_last_row(db, id.number) } else { Ok(()) }
}

pub(super) fn task(row: &Row) -> Result<TaskRecord> {
    let tree = tree(row)?;
    let details = decode::<Option<TaskDetails>>(row, 8)?.unwrap_or_default();
    Ok(TaskRecord {
        id: TaskId { tree, number: number(row, 1)? },
        conversation: conversation_id(row, 2)?,
        kind: Cow::Owned(row.get(3)?),
        version: row.get(4)?,
        owner: row.get::<_, Option<i64>>(5)?.map(|owner| TaskId { tree, number: owner.cast_unsigned() }),
        background: details.background,
        state: decode(row, 6)?,
        checkpoint: details.checkpoint.map(|[checkpoint]| checkpoint),
        aborting: details.aborting,
        suspension: details.suspension,
        attempts: details.attempts,
        crashes: details.crashes,
        wake: details.wake.into_owned(),
        signals: details.signals.into_owned(),
        memos: Arc::new(details.memos.into_owned()),
        has_documents: details.has_documents,
        trail: decode_trail(decode(row, 7)?),
    })
}

/// A phase's name, the time since the previous one started, its duration and its repeats.
type CompactPhase<Name> = (Name, i64, Option<u64>, u32);

fn encode_trail(trail: &[Phase]) -> Result<String> {
    let mut previous = 0;
    let phases = trail.iter().map(|Phase { name, at, ms, repeats }| {
        (&**name, at.0.wrapping_sub(std::mem::replace(&mut previous, at.0)), *ms, *repeats)
    });
    encode(&phases.collect::<Vec<CompactPhase<&str>>>())
}

fn decode_trail(phases: Vec<CompactPhase<String>>) -> Vec<Phase> {
    let mut at = 0_i64;
    let phases = phases.into_iter().map(|(name, since_previous, ms, repeats)| {
        at = at.wrapping_add(since_previous);
        Phase { name: name.into(), at: Timestamp(at), ms, repeats }
    });
    phases.collect()
}

pub(super) fn put_submission(db: &Connection, submission: &SubmissionRecord) -> Result<()> {
    let SubmissionRecord { id, conversation, at, request_id, digest, author, survives_abort, notify, state, withdrawn } =
        submission;
    let sql = if state.is_settled() {
        db.run("DELETE FROM open_submissions WHERE tree = ? AND number = ?", [int(id.tree.0), int(id.number)])?;
        "INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"
    } else {
        "INSERT OR REPLACE INTO open_submissions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    };
    db.run(
        sql,
        params![
            int(id.tree.0),
            int(id.number),
            int(conversation.number),
            at.0,
            request_id,
            digest,
            author,
            survives_abort,
            encode_some(notify)?,
            withdrawn.as_ref().map_or_else(|| encode(state), |item| encode(&(state, item)))?,
        ],
    )?;
    if state.is_settled() { List::Submissions(id.tree).add_last_row(db, id.number) } else { Ok(()) }
}

pub(super) fn submission(row: &Row) -> Result<SubmissionRecord> {
    // Few are withdrawn, so the item has no column of its own, and makes a pair with the state.
    let (state, withdrawn) = match row.get_ref(9)?.as_bytes() {
        Ok([b'[', ..]) => decode(row, 9).map(|(state, item)| (state, Some(item)))?,
        _ => (decode(row, 9)?, None),
    };
    Ok(SubmissionRecord {
        id: SubmissionId { tree: tree(row)?, number: number(row, 1)? },
        conversation: conversation_id(row, 2)?,
        at: Timestamp(row.get(3)?),
        request_id: row.get(4)?,
        digest: row.get(5)?,
        author: row.get(6)?,
        survives_abort: row.get(7)?,
        notify: decode(row, 8)?,
        state,
        withdrawn,
    })
}

/// The `tree`, `scope` and `owner` columns of a document.
pub(super) fn scope_columns(scope: Scope) -> (i64, i64, i64) {
    let tree = int(scope.tree().0);
    match scope {
        Scope::Store => (tree, 0, 0),
        Scope::Conversation(id) => (tree, 1, int(id.number)),
        Scope::Task(id) => (tree, 2, int(id.number)),
    }
}

/// The `tree`, `scope`, `owner`, `kind` and `key` columns of a document.
pub(super) fn address_columns(address: &Address) -> (i64, i64, i64, &str, &str) {
    let (tree, scope, owner) = scope_columns(address.scope);
    (tree, scope, owner, &address.kind, &address.key)
}

pub(super) fn put_revision(db: &Connection, address: &Address, revision: &Revision) -> Result<()> {
    let (tree, scope, owner, kind, key) = address_columns(address);
    let Revision { number, shape: Shape { version, history, fork, listed }, change } = revision;
    let fork = match fork {
        ForkPolicy::AsOf => "as_of",
        ForkPolicy::Current => "current",
        ForkPolicy::Fresh => "fresh",
    };
    let (is_patch, body) = match change {
        Change::Value(value) => (false, Some(value.as_str())),
        Change::Patch(patch) => (true, Some(patch.as_str())),
        Change::Retired => (false, None),
    };
    db.run(
        "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (tree, scope, owner, kind, key, int(*number), version, history, fork, is_patch, body, listed),
    )?;
    Ok(())
}

pub(super) fn revision(row: &Row) -> Result<Revision> {
    let fork = serde_json::from_value(row.get::<_, String>(8)?.into())?;
    let change = match (row.get(9)?, json(row, 10)?) {
        (true, Some(patch)) => Change::Patch(patch),
        (false, Some(value)) => Change::Value(value),
        (_, None) => Change::Retired,
    };
    let shape = Shape { version: row.get(6)?, history: row.get(7)?, fork, listed: row.get(11)? };
    Ok(Revision { number: number(row, 5)?, shape, change })
}

pub(super) fn address(row: &Row) -> Result<Address> {
    let scope = match row.get(1)? {
        0 => Scope::Store,
        1 => Scope::Conversation(conversation_id(row, 2)?),
        _ => Scope::Task(TaskId { tree: tree(row)?, number: number(row, 2)? }),
    };
    Ok(Address { scope, kind: row.get::<_, String>(3)?.into(), key: row.get(4)? })
}

/// The tree in a row's first column.
pub(super) fn tree(row: &Row) -> Result<TreeId> {
    number(row, 0).map(TreeId)
}

pub(super) fn conversation_id(row: &Row, column: usize) -> Result<ConversationId> {
    Ok(ConversationId { tree: tree(row)?, number: number(row, column)? })
}

pub(super) fn json(row: &Row, column: usize) -> Result<Option<Json>> {
    Ok(row.get::<_, Option<String>>(column)?.map(Json::from_text).transpose()?)
}

pub(super) fn encode(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}

fn encode_some(value: &Option<impl Serialize>) -> Result<Option<String>> {
    value.as_ref().map(encode).transpose()
}

/// Parses a column of JSON, in which `NULL` stands for `null`.
pub(super) fn decode<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    let text = row.get_ref(column)?.as_str_or_null().map_err(|error| Fault::Damaged(error.to_string()))?;
    Ok(serde_json::from_str(text.unwrap_or("null"))?)
}
