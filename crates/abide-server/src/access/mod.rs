//! Who is calling, and what they may reach.

mod caller;
pub(crate) mod cookie;
mod reach;
mod revocations;
mod secrets;
mod tokens;

pub(crate) use self::{
    caller::Caller,
    reach::{Visible, Writable},
    revocations::Revocations,
    secrets::{Fingerprint, Pass},
};
pub use self::{secrets::generate_secret, tokens::Tokens};
