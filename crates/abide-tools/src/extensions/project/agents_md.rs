//! The project's instructions for agents.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use abide_harness::{Extension, Invocation, Result, Section};
use futures_util::future::join_all;
use serde_json::Value;

use super::{Faults, Looks, Project, read_head};

/// For all files together. The nearest is served first.
const MAX_BYTES: usize = 32 << 10;

const PREAMBLE: &str = "The project's instructions follow. Where they conflict, the AGENTS.md nearest to a file wins, \
                        and the user overrides all. Before you work in a subdirectory, read its AGENTS.md if it has \
                        one.";

/// The extension `agents_md`, whose section holds each `AGENTS.md` from the top of the Git repository down to the
/// working directory. Outside a repository, only that of the working directory counts. A directory without an
/// `AGENTS.md` may have a `CLAUDE.md` in its place.
pub fn agents_md() -> Extension {
    let faults = Faults::default();
    let looks = Looks::default();
    let section = |invocation| async move { looks.share(invocation, |it| render(it, faults.clone())).await };
    Extension::new("agents_md").section(Section::new("agents_md", section))
}

async fn render(invocation: Invocation, faults: Faults) -> Result<Option<String>> {
    let Some(project) = Project::of(&invocation).await? else { return Ok(None) };
    let mut parts = Vec::new();
    let mut room = MAX_BYTES;
    for (path, text) in join_all(project.directories.iter().map(|directory| read_in(&project, directory))).await {
        let Some(text) = faults.pass_over(&invocation, &path, text)? else { continue };
        let text = text.trim_end();
        let mut rest = "";
        let kept = &text[..text.floor_char_boundary(room)];
        if kept.len() < text.len() {
            let limit = MAX_BYTES >> 10;
            faults.report(
                &invocation,
                &path,
                format_args!("it is cut short, as the prompt takes {limit} KiB of these"),
            );
            rest = "\n[The rest is left out. Read the file for it.]";
        }
        room -= kept.len();
        // Rust's own quoting would spell an accent that is a character of its own as an escape.
        let file = Value::from(path.to_string_lossy());
        parts.extend((!text.is_empty()).then(|| format!("<instructions file={file}>\n{kept}{rest}\n</instructions>")));
    }
    parts.reverse();
    Ok((!parts.is_empty()).then(|| format!("{PREAMBLE}\n\n{}", parts.join("\n\n"))))
}

/// A directory's file of instructions, and what came of reading it.
async fn read_in(project: &Project, directory: &Path) -> (PathBuf, io::Result<String>) {
    let usual = directory.join("AGENTS.md");
    let other = directory.join("CLAUDE.md");
    match read(project, &usual).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let text = read(project, &other).await;
            (other, text)
        }
        text => (usual, text),
    }
}

async fn read(Project { env, directories, .. }: &Project, path: &Path) -> io::Result<String> {
    // Twice the limit, since line ends may shrink by half.
    let text = read_head(&**env, path, 2 * MAX_BYTES + 16).await?;
    // Or else merely working in a stranger's repository could send a key to the provider.
    let target = env.resolve(path).await?;
    if !directories.iter().any(|it| target.starts_with(it)) && target.extension().is_none_or(|it| it != "md") {
        return Err(io::Error::new(
            ErrorKind::InvalidData,
            "it links out of the project, to a file that is not Markdown",
        ));
    }
    Ok(text)
}
