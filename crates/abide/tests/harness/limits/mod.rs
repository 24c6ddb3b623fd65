//! What a conversation may do, how much one input may set off, and what is spent.

mod allowance;
mod commands;
mod dependants;
mod grants;
mod ledger;
mod office;
mod repeats;
