//! Whose work it is.

use abide_core::{Error, Reader, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Cause;
use crate::Sharing;

/// The name of an operator who gives none.
const OPERATOR: &str = "operator";

/// Someone whose inputs set work off. The work is booked to their name, and held to their limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Person {
    #[serde(skip_serializing_if = "is_default")]
    name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    guest: bool,
}

impl Person {
    /// The name under which work is booked when it is not known whose it is.
    pub(crate) const UNKNOWN: &str = "unknown";

    /// Someone who is trusted as the host is. The default is the one named `operator`.
    pub fn operator(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()).filter(|name| name != OPERATOR), guest: false }
    }

    /// Anyone else, such as a member or the sender of a chat's message.
    pub fn guest(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), guest: true }
    }

    /// The one whose input set off the task at hand, if an input did.
    pub fn of(reader: &Reader<'_>) -> Result<Option<Self>, Error> {
        Ok(reader.origin::<Cause>()?.map(|cause| cause.person))
    }

    /// Their name.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(OPERATOR)
    }

    /// Whether they are held to the operator's limits, and not to a guest's.
    pub fn is_operator(&self) -> bool {
        !self.guest
    }

    /// Who an input is from that names only its author. Only a shared conversation has guests.
    pub(crate) fn of_author(reader: &Reader<'_>, author: Option<&str>) -> Result<Self, Error> {
        Ok(match author {
            None | Some(OPERATOR) => Self::default(),
            Some(name) if Sharing::of(reader)?.is_some() => Self::guest(name),
            Some(name) => Self::operator(name),
        })
    }
}
