//! The server, through real sockets.

mod browsers;
mod calls;
mod chat;
mod conversations;
mod end_users;
mod erasure;
mod filing;
mod inside;
mod limited;
mod limits;
mod members;
mod openapi;
mod opening;
mod questions;
mod retries;
mod rights;
mod schedules;
mod search;
mod submissions;
mod tokens;
mod watching;
mod withdrawn;
mod world;
