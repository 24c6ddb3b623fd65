//! Checks a backend against the contract of [`Storage`].
//!
//! Implement [`Fixture`], and let [`conformance_tests!`](crate::conformance_tests) write one test for each case:
//!
//! ```
//! mod memory {
//!     abide_testing::conformance_tests!(abide_storage::Memory::new(), shared);
//! }
//! ```
//!
//! Each case is also a plain async function that takes an empty store, and panics if the backend breaks a promise.

mod copies;
mod documents;
mod erasure;
mod listings;
mod mail;
mod processes;
mod records;
pub mod sample;
mod search;
mod writes;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use abide_core::{
    TreeId,
    storage::{Batch, Found, Holder, Key, Load, Loaded, Refresh, TreeWrite, WriteOutcome},
};
use abide_storage::{Memory, Storage};
use async_trait::async_trait;

pub use self::{
    copies::*, documents::*, erasure::*, listings::*, mail::*, processes::*, records::*, search::*, writes::*,
};

/// An empty store under test.
#[async_trait]
pub trait Fixture: Sync {
    /// The backend.
    type Storage: Storage;

    /// Starts a process that can write. Only the `shared` cases have more than one alive at a time.
    async fn connect(&self) -> Self::Storage;

    /// Starts a process that cannot write. A writing one has always been started before.
    async fn connect_read_only(&self) -> Self::Storage;
}

#[async_trait]
impl Fixture for Memory {
    type Storage = Self;

    async fn connect(&self) -> Self {
        Memory::connect(self)
    }

    async fn connect_read_only(&self) -> Self {
        self.read_only()
    }
}

/// Expands to one `#[tokio::test]` for each case of the [conformance suite](crate::storage).
///
/// The expression, which may use `.await`, makes a new [`Fixture`](crate::storage::Fixture). Add `shared`
/// if several processes may write at once. An attribute before the expression, such as `#[ignore]`, goes on each test.
#[macro_export]
macro_rules! conformance_tests {
    (@cases #[$attribute:meta] $fixture:expr; $($case:ident)*) => {$(
        #[tokio::test]
        #[$attribute]
        async fn $case() {
            $crate::storage::$case(&$fixture).await;
        }
    )*};
    (#[$attribute:meta] $fixture:expr) => {
        $crate::conformance_tests!(@cases #[$attribute] $fixture;
            an_empty_store_has_nothing
            a_write_counts_only_if_it_follows_the_stored_version
            a_write_that_is_not_stored_leaves_no_trace_and_spares_the_others
            a_name_goes_to_the_first_write_that_takes_it
            renaming_frees_the_old_name
            a_changed_store_wide_document_is_a_conflict
            a_retried_batch_gets_its_first_verdicts_and_changes_nothing
            readers_see_whole_batches
            a_dump_is_everything_at_one_moment
            an_import_keeps_everything_and_needs_an_empty_store
            entries_are_candidates_for_their_words_before_and_after_indexing
            the_index_follows_an_erasure
            an_erasure_replaces_and_removes_finished_records
            an_erased_tree_keeps_only_what_its_forks_inherit
            a_blob_goes_with_the_last_tree_that_uses_it
            listed_documents_are_found_across_trees_until_they_are_retired
            trees_are_listed_by_their_latest_minute_of_activity
            tasks_and_submissions_can_be_read_newest_first
            an_entry_keeps_the_task_that_wrote_it
            records_come_back_exactly_after_reopening
            entries_are_listed_by_range_order_and_head
            a_long_history_is_read_from_either_end
            a_conversation_knows_its_newest_entry_and_head
            the_working_set_has_only_what_is_unfinished
            listings_include_what_is_finished_and_come_in_pages
            a_request_id_finds_its_submission_in_its_conversation
            progress_keeps_the_chunks_that_are_still_wanted
            a_blob_is_found_by_its_hash
            revisions_start_at_the_newest_that_is_not_a_patch
            a_replacing_revision_removes_the_earlier_ones
            a_retired_task_loses_its_documents
            addresses_are_those_of_one_conversation_in_order
            mail_waits_in_order_without_moving_the_version
            mail_for_a_missing_tree_is_dropped
            a_verdict_is_kept_only_while_it_is_awaited
            a_verdict_on_mail_that_is_not_pending_is_refused
            pending_mail_outlives_its_sender
            due_trees_come_by_time_and_id
            a_holder_is_alive_until_it_is_closed_or_dropped
            a_read_only_process_follows_writes_and_makes_none
        );
    };
    (#[$attribute:meta] $fixture:expr, shared) => {
        $crate::conformance_tests!(#[$attribute] $fixture);
        $crate::conformance_tests!(@cases #[$attribute] $fixture;
            of_two_racing_writes_exactly_one_is_stored
            a_retry_is_answered_after_another_process_has_written
            a_verdict_reaches_its_sender_in_another_process
        );
    };
    ($fixture:expr $(, $shared:ident)?) => {
        $crate::conformance_tests!(#[cfg(test)] $fixture $(, $shared)?);
    };
}

/// A connection that numbers its batches, and panics at errors.
#[derive(Debug)]
pub struct Process<S> {
    storage: S,
    batches: AtomicU64,
}

impl<S> std::ops::Deref for Process<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.storage
    }
}

impl<S: Storage> Process<S> {
    /// Wraps a connection that has not written yet.
    pub fn new(storage: S) -> Self {
        Self { storage, batches: AtomicU64::new(0) }
    }

    /// Starts a writing process on the fixture's store.
    pub async fn start(fixture: &impl Fixture<Storage = S>) -> Self {
        Self::new(fixture.connect().await)
    }

    /// Gives a batch the next number.
    pub fn number(&self, batch: Batch) -> Arc<Batch> {
        Arc::new(Batch { number: self.batches.fetch_add(1, Ordering::Relaxed) + 1, ..batch })
    }

    /// Numbers and writes a batch.
    pub async fn send(&self, batch: Batch) -> Vec<WriteOutcome> {
        self.write(self.number(batch)).await.unwrap()
    }

    /// Writes a batch of these writes.
    pub async fn attempt(&self, writes: impl IntoIterator<Item = TreeWrite>) -> Vec<WriteOutcome> {
        self.send(Batch { writes: writes.into_iter().collect(), ..Batch::default() }).await
    }

    /// Writes a batch of these writes, all of which must be stored.
    pub async fn store(&self, writes: impl IntoIterator<Item = TreeWrite>) {
        let writes: Vec<_> = writes.into_iter().collect();
        let expected = vec![WriteOutcome::Stored; writes.len()];
        assert_eq!(self.attempt(writes).await, expected);
    }

    /// A tree's row and working set.
    pub async fn tree(&self, tree: TreeId) -> Loaded {
        self.load(Load { tree, refresh: Refresh::Unless(0), keys: Vec::new() }).await.unwrap()
    }

    /// One record of a tree.
    pub async fn find(&self, tree: TreeId, key: Key) -> Option<Found> {
        self.load(Load { tree, refresh: Refresh::Never, keys: vec![key] }).await.unwrap().found.remove(0)
    }

    /// Who holds a tree that exists.
    pub async fn holder(&self, tree: TreeId) -> Holder {
        self.tree(tree).await.row.expect("the tree should exist").holder
    }

    /// Waits until a tree's holder shows as dead, which a lease, or a lock that a child has inherited, can delay.
    pub async fn until_dead(&self, tree: TreeId) {
        let poll = async {
            while self.holder(tree).await != Holder::Dead {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), poll).await.expect("the holder should come to be dead");
    }
}
