//! The search for the least that must be set aside before a provider takes a request.
//!
//! It first leaves out more and more of the [`Suspects`](super::Suspects), until a request is accepted. Then it puts
//! back half of what is out, and half of that, keeping out only what is refused again. It only decides: each request
//! is a step of the turn, with the search in its checkpoint.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Suspects, by their index.
pub(crate) type Ranges = Vec<Range<usize>>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Search {
    /// It was refused without the first `refused` suspects, and is now tried without the first `out`.
    Widen { refused: usize, out: usize },
    /// It was accepted without all of these, and is now tried with the last of `unsure` put back.
    Narrow { guilty: Ranges, unsure: Ranges },
}

pub(crate) enum Finding {
    Undecided(Search),
    /// A request without these was accepted.
    Culprits(Ranges),
    /// The refusal has nothing to do with content.
    NoCulprit,
}

impl Search {
    /// It starts with the same request, so that a passing refusal costs no content.
    pub(crate) const START: Self = Self::Widen { refused: 0, out: 0 };

    /// What the next request leaves out.
    pub(crate) fn left_out(&self) -> Ranges {
        match self {
            Self::Widen { out, .. } => Vec::from_iter((*out > 0).then_some(0..*out)),
            Self::Narrow { guilty, unsure } => guilty.iter().chain(unsure.iter().rev().skip(1)).cloned().collect(),
        }
    }

    /// What follows from that request. `stages` are the numbers of suspects that widening leaves out in turn.
    pub(crate) fn after(&self, accepted: bool, stages: &[usize], is_last_request: bool) -> Finding {
        let (mut guilty, mut unsure) = (Ranges::new(), Ranges::new());
        match *self {
            Self::Widen { out, .. } if !accepted => {
                return match stages.iter().find(|stage| **stage > out) {
                    Some(&next) if !is_last_request => Finding::Undecided(Self::Widen { refused: out, out: next }),
                    _ => Finding::NoCulprit,
                };
            }
            Self::Widen { refused, out } => {
                blame(refused..out, &mut guilty, &mut unsure);
                unsure.extend((refused > 0).then_some(0..refused));
            }
            Self::Narrow { guilty: ref known, unsure: ref open } => {
                (guilty, unsure) = (known.clone(), open.clone());
                if let Some(tried) = unsure.pop().filter(|_| !accepted) {
                    blame(tried, &mut guilty, &mut unsure);
                }
            }
        }
        // Putting back the only range that is out would give the request that was refused to begin with.
        if guilty.is_empty()
            && unsure.len() == 1
            && let Some(only) = unsure.pop()
        {
            blame(only, &mut guilty, &mut unsure);
        }
        if unsure.is_empty() || is_last_request {
            guilty.append(&mut unsure);
            return Finding::Culprits(guilty);
        }
        Finding::Undecided(Self::Narrow { guilty, unsure })
    }
}

/// Notes that a range holds a culprit.
fn blame(range: Range<usize>, guilty: &mut Ranges, unsure: &mut Ranges) {
    let middle = range.start + range.len() / 2;
    match range.len() {
        0 => {}
        1 => guilty.push(range),
        _ => unsure.extend([middle..range.end, range.start..middle]),
    }
}
