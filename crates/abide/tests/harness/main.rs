//! The harness's promises, through its public interface.

mod conversations;
mod extensions;
mod formats;
mod stress;
mod world;
