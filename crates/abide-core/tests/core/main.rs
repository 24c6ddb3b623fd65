//! The engine, through its public interface, on the memory backend.

mod aborts;
mod claims;
mod closing;
mod commits;
mod crashes;
mod documents;
mod forks;
mod leases;
mod mail;
mod memory;
mod patches;
mod progress;
mod scale;
mod script;
mod simulation;
mod sleeps;
mod storage_failures;
mod store_wide;
mod submissions;
mod tasks;
mod versions;
mod waits;
mod world;
