//! The calls of a very long reply that are not near their turn. A checkpoint is written at each step, so they are kept
//! apart from it, in pages.

use std::{collections::VecDeque, ops::Range};

use abide_core::{Doc, Document, DocumentScope, Error, Reader, Tx};
use abide_vocabulary::ToolCall;
use serde::{Deserialize, Serialize};

use crate::tool::{LOOKAHEAD, Standing};

pub(super) type Waiting = (ToolCall, Standing);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Page {
    calls: Vec<Waiting>,
}

impl Document for Page {
    const KIND: &str = "abide.backlog";
    const SCOPE: DocumentScope = DocumentScope::Task;
}

impl Page {
    fn at(number: usize) -> Doc<Self> {
        Self::doc().key(number.to_string())
    }
}

/// The numbers of the pages that are left.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Backlog(Range<usize>);

impl Backlog {
    /// Takes all but the first calls out of `near`.
    pub(super) fn store(tx: &mut Tx<'_>, near: &mut VecDeque<Waiting>) -> Result<Self, Error> {
        let far = Vec::from(near.split_off(near.len().min(LOOKAHEAD)));
        let pages = far.chunks(LOOKAHEAD).enumerate();
        // Asking for all before giving up on one lets them be loaded together.
        let edits = Vec::from_iter(pages.map(|(at, calls)| tx.edit(Page::at(at), |page| page.calls = calls.into())));
        let numbers = 0..edits.len();
        edits.into_iter().collect::<Result<(), _>>().map(|()| Self(numbers))
    }

    /// Gives calls back to `near`, until that has as many as are `wanted`.
    pub(super) fn refill(&mut self, tx: &mut Tx<'_>, near: &mut VecDeque<Waiting>, wanted: usize) -> Result<(), Error> {
        while near.len() < wanted
            && let Some(number) = self.0.next()
        {
            near.extend(tx.document(Page::at(number))?.iter().flat_map(|page| page.calls.iter().cloned()));
            tx.retire(Page::at(number))?;
        }
        Ok(())
    }

    pub(super) fn calls(&self, reader: &Reader<'_>) -> Result<Vec<Waiting>, Error> {
        let pages = Vec::from_iter(self.0.clone().map(|number| reader.document(Page::at(number))));
        let pages = pages.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(pages.iter().flatten().flat_map(|page| page.calls.iter().cloned()).collect())
    }
}
