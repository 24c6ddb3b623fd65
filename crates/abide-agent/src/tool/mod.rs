//! Tools.

mod output;

pub use self::output::{Image, ToolOutput};
