//! The harness's promises, through its public interface.

mod conversations;
mod extensions;
mod limits;
mod stress;
mod world;
