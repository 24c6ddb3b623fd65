//! The names under which inputs are written.

use abide_harness::{ConversationId, Person, TaskId};

use crate::{refusal::Refusal, user::User};

const LONGEST_NAME: usize = 200;

/// Whether Abide itself writes under this name, as a schedule, a hook, a subagent and a late call do.
pub fn is_automatic(author: &str) -> bool {
    let name = author.to_ascii_lowercase();
    [Person::SCHEDULE, "abide"].contains(&&*name)
        || name.starts_with("abide.")
        || author.parse::<ConversationId>().is_ok()
        || author.parse::<TaskId>().is_ok()
}

/// What the request ids of the token with this name are stored behind.
pub fn request_prefix(token: &str) -> String {
    format!("token:{token}:")
}

/// A stored request id, as its sender gave it.
pub fn request_id_as_given(stored: &str) -> &str {
    stored.strip_prefix("token:").and_then(|rest| rest.split_once(':')).map_or(stored, |(_, id)| id)
}

impl User {
    /// Someone for whom they pass inputs on, as a product's back end does for its customers. That person is a guest, with
    /// an allowance and a budget of their own, so only an operator can name one.
    pub fn end_user(&self, name: &str) -> Result<Person, Refusal> {
        if !self.is_operator() {
            return Err(Refusal::forbidden("only an operator can name another author"));
        }
        if name.is_empty() || name != name.trim() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
            let rule = format!("an author has 1 to {LONGEST_NAME} bytes, no control characters and no space at an end");
            return Err(Refusal::invalid(rule));
        }
        if is_automatic(name) || name.eq_ignore_ascii_case(Person::default().name()) {
            return Err(Refusal::invalid(format_args!("Abide itself writes under the name {name:?}; choose another")));
        }
        Ok(Person::guest(name))
    }
}
