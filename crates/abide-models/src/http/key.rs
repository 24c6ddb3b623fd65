//! An API key, which leaves this module only as a header.

use std::fmt;

use abide_agent::{ModelError, ModelErrorKind};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

/// Anything shorter is a stand-in for a server that takes any key, and hiding it would garble ordinary words.
const MIN_SECRET_BYTES: usize = 4;

/// A key if there is one, and where it is meant to come from.
#[derive(Clone, Default)]
pub(crate) struct Key {
    secret: Option<String>,
    pub(crate) variable: Option<String>,
}

impl Key {
    pub(crate) fn set(&mut self, secret: &str) {
        self.secret = Some(secret.trim().to_owned()).filter(|secret| !secret.is_empty());
    }

    /// The variable that should have held a key, if there is none.
    pub(crate) fn missing(&self) -> Option<&str> {
        self.variable.as_deref().filter(|_| self.secret.is_none())
    }

    /// The header that carries the key after `prefix`, or no headers if there is no key.
    pub(crate) fn header(&self, name: HeaderName, prefix: &str) -> Result<HeaderMap, ModelError> {
        let Some(secret) = &self.secret else { return Ok(HeaderMap::new()) };
        let value = HeaderValue::try_from(format!("{prefix}{secret}")).ok().filter(|_| secret.is_ascii());
        let mut value = value.ok_or_else(|| {
            let message = format!("{self} holds a line break or a character that is not ASCII; copy it again");
            ModelError::new(ModelErrorKind::Authentication, message)
        })?;
        value.set_sensitive(true);
        Ok(HeaderMap::from_iter([(name, value)]))
    }

    pub(super) fn redact(&self, text: &str) -> String {
        // A header's value may be a scheme and a token, of which a server quotes only the token.
        let parts = self.secret.iter().flat_map(|secret| [Some(&**secret), secret.split_whitespace().next_back()]);
        let secrets = parts.flatten().filter(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[key]"))
    }

    /// What to do about a server that does not let us in.
    pub(super) fn remedy(&self) -> String {
        match (&self.secret, &self.variable) {
            (Some(_), _) => format!("check {self}"),
            (None, Some(variable)) => format!("no key was sent, so set {variable}"),
            (None, None) => "no key was sent, so give this provider one (`api_key_env`)".into(),
        }
    }
}

/// Names the key without showing it.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variable {
            Some(variable) => write!(f, "the key in {variable}"),
            None => f.write_str("the key"),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("is_set", &self.secret.is_some()).field("variable", &self.variable).finish()
    }
}
