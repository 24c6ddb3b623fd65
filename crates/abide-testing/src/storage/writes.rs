//! Verdicts, atomicity and retries.

use abide_core::{
    MailId, Scope, TaskId, Timestamp, TreeId,
    storage::{
        Batch, Claims, Due, Found, History, Holder, Key, Load, Loaded, MailState, Mailboxes, Order, Page,
        ProgressWrite, Refresh, TreeRow, TreeWrite, Trees,
        WriteOutcome::{Conflict, Refused, Stored},
    },
};
use abide_storage::Storage;

use super::{Fixture, Process, sample::*};

/// Fills a write with one thing of each kind, and mail for `B`.
fn everything(write: &mut TreeWrite) {
    let tree = write.tree;
    let root = write.tree.root();
    write.due = Some(Timestamp(0));
    write.conversations.push(conversation(root, Some("mine")));
    write.entries.push(entry(root, 1, None));
    write.tasks.push(task(tree, 2, false));
    write.submissions.push(submission(root, 3, Some("request"), false));
    write.documents.push(revise(&address(Scope::Conversation(root), ""), 1, value("one")));
    write.progress.push(ProgressWrite::Append { chunk: chunk(TaskId { tree, number: 2 }, "", 0, "x"), keep_from: 0 });
    write.blobs.push(blob(b"bytes"));
    write.posts.push(mail(B, 1, true));
}

/// Checks that nothing of [`everything`] for `A` is stored.
async fn assert_nothing_of_a(process: &Process<impl Storage>) {
    let root = A.root();
    let keys = vec![
        Key::Conversation(root),
        Key::Task(task(A, 2, false).id),
        Key::Submission(submission(root, 3, None, false).id),
        Key::Request(root, "request".into()),
        Key::Document(address(Scope::Conversation(root), "")),
    ];
    let loaded = process.load(Load { tree: A, refresh: Refresh::Unless(0), keys }).await.unwrap();
    assert_eq!(loaded, Loaded { row: None, working_set: None, found: vec![None; 5] });
    assert_eq!(process.versions(vec![A]).await.unwrap(), [0]);
    assert_eq!(process.entries(all_entries(root)).await.unwrap(), []);
    assert_eq!(process.tasks(A, Order::OldestFirst, Page::ALL).await.unwrap(), []);
    assert_eq!(process.submissions(A, Order::OldestFirst, Page::ALL).await.unwrap(), []);
    assert_eq!(process.conversations(None, Page::ALL).await.unwrap(), []);
    assert_eq!(process.named("mine".into()).await.unwrap(), None);
    assert_eq!(process.addresses(root).await.unwrap(), []);
    assert_eq!(process.blob(blob(b"bytes").id).await.unwrap(), None);
    assert_eq!(process.due(Timestamp(i64::MAX), Page::ALL).await.unwrap(), Due::default());
    assert_eq!(process.mailboxes().await.unwrap(), []);
    assert_eq!(process.mail(B, usize::MAX).await.unwrap(), []);
    assert_eq!(process.mail_state(B, MailId(1)).await.unwrap(), MailState::Gone);
}

/// Asking for what does not exist is no error, and neither is an empty batch.
pub async fn an_empty_store_has_nothing(fixture: &impl Fixture) {
    let process = Process::start(fixture).await;
    assert_eq!(process.attempt([]).await, []);
    assert_nothing_of_a(&process).await;
}

/// Version 0 means that the tree must be new, and a write may move the version by several commits.
pub async fn a_write_counts_only_if_it_follows_the_stored_version(fixture: &impl Fixture) {
    let process = Process::start(fixture).await;
    assert_eq!(process.attempt([TreeWrite::following(A, 1)]).await, [Refused]);
    process.store([write(A, 0, |w| (w.version, w.next_number) = (3, 9))]).await;
    for stale in [0, 1, 4] {
        assert_eq!(process.attempt([TreeWrite::following(A, stale)]).await, [Refused]);
    }
    assert_eq!(process.tree(A).await.row, Some(TreeRow { version: 3, next_number: 9, holder: Holder::Nobody }));

    process.store([TreeWrite::following(A, 3), TreeWrite::following(TreeId::STORE, 0)]).await;
    assert_eq!(process.versions(vec![B, A, TreeId::STORE, A]).await.unwrap(), [0, 4, 1, 4]);
}

/// That holds for refusals and for conflicts, and after reopening.
pub async fn a_write_that_is_not_stored_leaves_no_trace_and_spares_the_others(fixture: &impl Fixture) {
    let process = Process::start(fixture).await;
    let refused = [TreeWrite::following(B, 0), write(A, 5, everything), TreeWrite::following(C, 0)];
    assert_eq!(process.attempt(refused).await, [Stored, Refused, Stored]);
    let conflicting = TreeWrite { read: vec![(address(Scope::Store, ""), 1)], ..write(A, 0, everything) };
    assert_eq!(process.attempt([conflicting, TreeWrite::following(B, 1)]).await, [Conflict, Stored]);
    assert_nothing_of_a(&process).await;

    process.close().await.unwrap();
    let process = Process::start(fixture).await;
    assert_nothing_of_a(&process).await;
    assert_eq!(process.versions(vec![B, C]).await.unwrap(), [2, 1]);
}

/// Earlier writes of the same batch count if they are stored, a refusal comes first, and names match exactly.
pub async fn a_name_goes_to_the_first_write_that_takes_it(fixture: &impl Fixture) {
    let process = Process::start(fixture).await;
    let take = |tree: TreeId, follows, name| {
        write(tree, follows, |w| w.conversations.push(conversation(tree.root(), Some(name))))
    };
    let rivals = [take(C, 7, "x\0a"), take(A, 0, "x\0a"), take(B, 0, "x\0a")];
    assert_eq!(process.attempt(rivals).await, [Refused, Stored, Conflict]);
    assert_eq!(process.attempt([take(B, 0, "x\0a"), take(C, 7, "x\0a")]).await, [Conflict, Refused]);
    process.store([take(B, 0, "x\0b"), take(C, 0, "X\0a")]).await;

    for (name, owner) in [("x\0a", Some(A)), ("x\0b", Some(B)), ("X\0a", Some(C)), ("x", None)] {
        assert_eq!(process.named(name.into()).await.unwrap(), owner.map(TreeId::root));
    }
}

/// A record for a conversation that exists takes the place of its old one.
pub async fn renaming_frees_the_old_name(fixture: &impl Fixture) {
    let process = Process::start(fixture).await;
    let name =
        |tree: TreeId, follows, name| write(tree, follows, |w| w.conversations.push(conversation(tree.root(), name)));
    process.store([name(A, 0, Some("old")), name(B, 0, None)]).await;
    assert_eq!(process.attempt([name(B, 1, Some("old"))]).await, [Conflict]);
    process.store([name(A, 1, Some("new"))]).await;
    process.store([name(B, 1, Some("old"))]).await;

    for (name, owner) in [("new", A), ("old", B)] {
        assert_eq!(process.named(name.into()).await.unwrap(), Some(owner.root()));
        let records = process.conversations(Some(owner), Page::ALL).await.unwrap();
        assert_eq!(Vec::from_iter(records.iter().map(|record| record.name.as_deref())), [Some(name)]);
    }
}

/// Earlier writes of the same batch count if they are stored, and a refusal comes first.
pub async fn a_changed_store_wide_document_is_a_conflict(fixture: &impl Fixture) {
    let process = Process::start(fixture).await;
    let shared = address(Scope::Store, "");
    let change = |tree, follows, seen| {
        write(tree, follows, |w| {
            w.read.push((shared.clone(), seen));
            w.documents.push(revise(&shared, seen + 1, value("new")));
        })
    };
    assert_eq!(process.attempt([change(A, 0, 0), change(B, 0, 0), change(C, 0, 1)]).await, [Stored, Conflict, Stored]);
    assert_eq!(process.attempt([change(A, 0, 1), change(B, 0, 3), change(C, 1, 2)]).await, [Refused, Conflict, Stored]);

    let found = process.find(B, Key::Document(shared.clone())).await;
    assert_eq!(found, Some(Found::Document(vec![revise(&shared, 3, value("new")).revision])));
}

/// Only the number marks a retry: the same writes under a new one are judged afresh.
pub async fn a_retried_batch_gets_its_first_verdicts_and_changes_nothing(fixture: &impl Fixture) {
    let process = Process::start(fixture).await;
    let writes = vec![write(A, 0, everything), TreeWrite::following(B, 0), TreeWrite::following(C, 4)];
    let batch = process.number(Batch { writes: writes.clone(), posts: vec![mail(B, 2, false)], ..Batch::default() });
    for _ in 0..3 {
        assert_eq!(process.write(batch.clone()).await.unwrap(), [Stored, Stored, Refused]);
    }
    assert_eq!(process.entries(all_entries(A.root())).await.unwrap().len(), 1);
    assert_eq!(process.mail(B, usize::MAX).await.unwrap().len(), 2);
    assert_eq!(process.attempt(writes.clone()).await, [Refused; 3]);

    process.close().await.unwrap();
    assert_eq!(Process::start(fixture).await.attempt(writes).await, [Refused; 3], "numbers are a process's own");
}

/// While batches are written, a read sees each wholly or not at all, and a load is of one moment.
pub async fn readers_see_whole_batches(fixture: &impl Fixture) {
    const BATCHES: u64 = 30;
    let process = Process::start(fixture).await;
    let writing = async {
        for version in 0..BATCHES {
            process.store([A, B].map(|tree| write(tree, version, |w| w.tasks.push(task(tree, version, false))))).await;
            assert_eq!(process.versions(vec![B]).await.unwrap(), [version + 1]);
            tokio::task::yield_now().await;
        }
    };
    let reading = async {
        let mut version = 0;
        while version < BATCHES {
            let versions = process.versions(vec![A, B]).await.unwrap();
            assert_eq!(versions[0], versions[1]);
            let loaded = process.tree(A).await;
            version = loaded.row.map_or(0, |row| row.version);
            assert_eq!(loaded.working_set.unwrap_or_default().tasks.len() as u64, version);
            tokio::task::yield_now().await;
        }
    };
    tokio::join!(writing, reading);
}
