//! How far a copy has come.

use std::{
    fmt,
    time::{Duration, Instant},
};

use abide::storage::Item;

use crate::terminal;

const PACE: Duration = Duration::from_secs(2);

pub(super) struct Tally {
    doing: &'static str,
    told_at: Instant,
    conversations: u64,
    entries: u64,
    others: u64,
}

impl Tally {
    pub(super) fn new(doing: &'static str) -> Self {
        Self { doing, told_at: Instant::now(), conversations: 0, entries: 0, others: 0 }
    }

    /// Counts an item on its way, and tells of the progress every few seconds.
    pub(super) fn count(&mut self, item: Item) -> Item {
        *match item {
            Item::Conversation(_) => &mut self.conversations,
            Item::Entry(_) => &mut self.entries,
            _ => &mut self.others,
        } += 1;
        if self.told_at.elapsed() >= PACE {
            self.told_at = Instant::now();
            terminal::note(format_args!("{}: {self} so far", self.doing));
        }
        item
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { conversations, entries, others, .. } = self;
        let records = conversations + entries + others;
        write!(f, "{records} records (conversations: {conversations}, entries: {entries})")
    }
}
