//! What a model needs to know of the place where its tools work.

use abide_harness::{Extension, Invocation, Result, Section};

use super::{Looks, Project};

const ORDER: &str = "The calls of one reply run at once, except that commands, and calls on the same file, run in the \
                     order written. Put independent calls in one reply.";

/// The extension `workplace`, whose section names the system, its shell and the Git repository, and says how calls are
/// ordered. It leaves out what the conversation's tools make needless, and all that changes often, such as the branch.
pub fn workplace() -> Extension {
    let looks = Looks::default();
    Extension::new("workplace").section(Section::new("workplace", |invocation| render(invocation, looks)))
}

async fn render(invocation: Invocation, looks: Looks) -> Result<Option<String>> {
    let has = |tool| invocation.toolbox().get(tool).is_some();
    if !has("bash") && !has("edit") {
        return Ok(None);
    }
    let mut sentences = Vec::new();
    if has("bash") {
        sentences.push(match &invocation.conversation_place().environment {
            Some(name) => format!("Commands run in bash on the machine {name:?}; `uname` tells its system."),
            None => format!("Commands run in bash on {} ({}).", system(), std::env::consts::ARCH),
        });
    }
    sentences.extend(looks.share(invocation, repository).await?);
    sentences.push(ORDER.into());
    Ok(Some(sentences.join(" ")))
}

async fn repository(invocation: Invocation) -> Result<Option<String>> {
    let top = Project::of(&invocation).await?.and_then(|project| project.repository);
    Ok(top.map(|top| format!("The Git repository is at {}.", top.display())))
}

fn system() -> &'static str {
    match std::env::consts::OS {
        "linux" => "Linux",
        "macos" => "macOS, with BSD utilities",
        other => other,
    }
}
