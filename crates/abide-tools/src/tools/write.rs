//! The `write` tool.

use std::{io, path::Path};

use abide_agent::{ToolOutput, environment::Environment};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{count, failure, turn::Turn};

/// What the model is told about the tool.
pub const DESCRIPTION: &str = "Create a file, or replace all of its content.";

/// The arguments of `write`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct WriteArgs {
    /// File path.
    pub path: String,
    /// The whole content.
    pub content: String,
}

/// Gives a file exactly this content, in one step, creating its directories if needed.
pub async fn write(env: &dyn Environment, args: WriteArgs) -> anyhow::Result<ToolOutput> {
    let WriteArgs { path, content } = args;
    let size = count(content.len() as u64, "byte");
    match write_in_turn(env, Path::new(&path), content).await {
        Ok(()) => Ok(ToolOutput::text(format!("Wrote {size} to {path}."))),
        Err(error) => failure::explain(env, "write", &path, error).await,
    }
}

async fn write_in_turn(env: &dyn Environment, path: &Path, content: String) -> io::Result<()> {
    let _turn = Turn::take(env, path).await?;
    env.write(path, content.into_bytes()).await
}
