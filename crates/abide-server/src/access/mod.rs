//! Who is calling, and what they may reach.

mod caller;
pub(crate) mod cookie;
mod reach;
mod revocations;
mod tokens;

pub use self::tokens::{Tokens, generate_secret};
pub(crate) use self::{
    caller::Caller,
    reach::{Visible, Writable},
    revocations::Revocations,
    tokens::Fingerprint,
};
