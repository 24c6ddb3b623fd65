//! What a server has shown of its ways, so that no setting has to state them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// For how long a lesson holds. A server may be set up anew, and never says so.
const MEMORY: Duration = Duration::from_secs(3600);
/// After this many streams with no finish reason, and none with one, the server is taken to send none.
const BARE_ENDINGS: u32 = 3;

/// A form of request that a server has refused for one model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lesson {
    NoImages,
    /// Every user message but the first must follow a reply.
    RolesAlternate,
    /// Calls need a signature, even those that another model made.
    CallsAreSigned,
}

const WORDS: [(Lesson, &[&str]); 3] = [
    (
        Lesson::NoImages,
        &[
            "support image input",
            "image input is not supported",
            "not support images",
            "not support vision",
            "not support multimodal",
            "not a multimodal model",
            "image_url is only supported",
            "unknown variant `image_url`",
            "required for image input",
            "at most 0 image",
        ],
    ),
    (Lesson::RolesAlternate, &["after role 'tool'", "roles must alternate", "should alternate", "successive user"]),
    (Lesson::CallsAreSigned, &["missing a thought_signature"]),
];

impl Lesson {
    /// The one that a refusal teaches. `words` are in lower case.
    pub(crate) fn in_words(words: &str) -> Option<Self> {
        WORDS.iter().find(|(_, phrases)| phrases.iter().any(|phrase| words.contains(phrase))).map(|(lesson, _)| *lesson)
    }
}

/// By model id. Clones share what they know.
#[derive(Clone, Default)]
pub(crate) struct Lessons(Arc<Mutex<BTreeMap<String, Known>>>);

#[derive(Default)]
struct Known {
    learned_at: BTreeMap<Lesson, Instant>,
    has_given_a_reason: bool,
    bare_endings: u32,
}

impl Lessons {
    pub(crate) fn learn(&self, model: &str, lesson: Lesson) {
        self.update(model, |known| known.learned_at.insert(lesson, Instant::now()));
    }

    pub(crate) fn has(&self, model: &str, lesson: Lesson) -> bool {
        self.0.lock().get(model).and_then(|known| known.learned_at.get(&lesson)).is_some_and(|at| at.elapsed() < MEMORY)
    }

    pub(crate) fn note_finish_reason(&self, model: &str) {
        self.update(model, |known| known.has_given_a_reason = true);
    }

    /// Counts a stream that was closed in good order without a finish reason. Returns whether that is the server's way.
    pub(crate) fn note_bare_ending(&self, model: &str) -> bool {
        self.update(model, |known| {
            known.bare_endings = known.bare_endings.saturating_add(1);
            !known.has_given_a_reason && known.bare_endings >= BARE_ENDINGS
        })
    }

    fn update<T>(&self, model: &str, change: impl FnOnce(&mut Known) -> T) -> T {
        change(self.0.lock().entry(model.into()).or_default())
    }
}
