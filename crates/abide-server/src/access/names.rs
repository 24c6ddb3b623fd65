//! The names that a limited token gives are its own: it neither meets another's, nor takes one that the operator may
//! come to use. In the store, Ann's `trip` is `ann@3f9a2c:trip`, so a later token named `ann` starts afresh.

use super::Caller;

const TAG_DIGITS: usize = 6;

impl Caller {
    /// What the store calls a conversation that they name.
    pub(crate) fn stored_name(&self, name: &str) -> String {
        self.name_prefix().filter(|_| self.conversations.is_some()).unwrap_or_default() + name
    }

    /// The name by which they know a conversation.
    pub(crate) fn known_name<'a>(&self, stored: &'a str) -> &'a str {
        self.name_prefix().and_then(|prefix| stored.strip_prefix(&prefix)).unwrap_or(stored)
    }

    /// A name as a title, which says whose it is if it is another token's.
    pub(crate) fn title_for(&self, stored: &str) -> String {
        let name = self.known_name(stored);
        owner_and_name(name).map_or_else(|| name.into(), |(owner, name)| format!("{name} ({owner})"))
    }

    pub(super) fn name_prefix(&self) -> Option<String> {
        self.fingerprint.map(|token| format!("{}@{:.TAG_DIGITS$}:", self.name, token.tag()))
    }
}

fn owner_and_name(stored: &str) -> Option<(&str, &str)> {
    let (prefix, name) = stored.split_once(':')?;
    let (owner, tag) = prefix.rsplit_once('@')?;
    (tag.len() == TAG_DIGITS && tag.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some((owner, name))
}
