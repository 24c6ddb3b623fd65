//! Closing in on text that a provider refuses to summarize, so that it can be skipped.
//!
//! A refused piece is halved down to the smallest size. That is skipped only if a harmless text is then accepted and
//! the piece is refused again, since a provider may refuse everything for a while.

use serde::{Deserialize, Serialize};

/// A piece of this many bytes is split no further.
pub(super) const SMALLEST_PIECE: usize = 512;

/// Stands in for the transcript in a request that tests the provider.
pub(super) const HARMLESS: &str = "[User]\nHello.\n\n";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Refusals {
    /// Something between the next piece's start and this byte was refused.
    before: usize,
    skips: u32,
    next: Next,
}

/// What the next request is for.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    #[default]
    Piece,
    Test,
    SamePiece,
}

impl Refusals {
    /// The most bytes that the piece at `start` should have.
    pub(super) fn longest_piece(&self, start: usize) -> usize {
        if self.before > start { (self.before - start) / 2 } else { usize::MAX }
    }

    pub(super) fn is_testing(&self) -> bool {
        self.next == Next::Test
    }

    pub(super) fn accepted(&mut self) {
        self.next = if self.is_testing() { Next::SamePiece } else { Next::Piece };
    }

    /// Notes the refusal of a piece, and gives how many bytes to skip.
    pub(super) fn refused(&mut self, start: usize, length: usize) -> usize {
        if self.next != Next::SamePiece {
            self.before = start + length;
            self.next = if length <= SMALLEST_PIECE { Next::Test } else { Next::Piece };
            return 0;
        }
        // Skips grow, so that few requests get past any amount of such text.
        let skip = length.saturating_mul(2usize.saturating_pow(self.skips / 2));
        let before = start.saturating_add(skip).saturating_add(SMALLEST_PIECE);
        *self = Self { before, skips: self.skips + 1, next: Next::Piece };
        skip
    }
}
