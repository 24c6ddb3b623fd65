//! Agent Skills: folders whose `SKILL.md` the model reads when a task calls for it.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use abide_harness::{
    Call, Extension, Invocation, Result, Section, Tool, ToolOutput,
    environment::{Environment, Environments, Site},
};
use futures_util::future::{join_all, try_join_all};
use serde_json::Value;

use super::{Faults, Looks, Project, front_matter::FrontMatter, present, read_head};
use crate::{
    Local,
    read::{self, ReadArgs},
};

/// Where a project keeps skills. Of two with one name, the first counts.
const PROJECT_FOLDERS: [&str; 3] = [".abide/skills", ".agents/skills", ".claude/skills"];

/// How `read` is asked for the operator's skills where the environment does not reach them.
const SCHEME: &str = "skill://";

const FILE: &str = "SKILL.md";
const HEAD_BYTES: usize = 16 << 10;
const MAX_PER_FOLDER: usize = 256;
const MAX_LIST_BYTES: usize = 32 << 10;

const PREAMBLE: &str = "When a task matches one of these skills, first read its SKILL.md with the read tool, and \
                        follow it. Paths in a skill start at its folder.";
const ON_SCHEME: &str = " Only the read tool knows skill:// paths. To run a script from there, write a copy first.";

/// The extension `skills`, whose section lists the project's skills, and those in the directory `own` on this machine.
///
/// A conversation that cannot reach `own`, being shared or remote, reads those skills as `skill://FOLDER/FILE`. The
/// extension wraps the tool `read` for that.
pub fn skills(own: Option<PathBuf>) -> Extension {
    let skills = Arc::new(Skills { own, faults: Faults::default() });
    let for_reading = skills.clone();
    let looks = Looks::default();
    Extension::new("skills")
        .section(Section::new("skills", |invocation: Invocation| async move {
            if invocation.settings().tools.as_ref().is_some_and(|tools| tools.iter().all(|tool| tool != "read")) {
                return Ok(None);
            }
            looks.share(invocation, |invocation| skills.clone().render(invocation)).await
        }))
        .wrap_tool("read", move |read| {
            let skills = for_reading.clone();
            Ok(read.around(|read, arguments, call| async move { skills.read(read, arguments, call).await }))
        })
}

struct Skills {
    own: Option<PathBuf>,
    faults: Faults,
}

struct Skill {
    about: FrontMatter,
    file: PathBuf,
    /// The start of the file, which tells a copy from another skill of the same name.
    head: String,
}

impl Skills {
    async fn render(self: Arc<Self>, invocation: Invocation) -> Result<Option<String>> {
        let invocation = &invocation;
        let (project, own) = tokio::join!(Project::of(invocation), self.open_own(invocation));
        let project = project?;
        let mut skills = Vec::new();
        let mut uses_scheme = false;
        if let Some(Project { env, directories, .. }) = &project {
            let folders: Vec<_> = directories.iter().flat_map(|it| PROJECT_FOLDERS.map(|name| it.join(name))).collect();
            let found = try_join_all(folders.iter().map(|folder| self.scan(invocation, &**env, folder))).await?;
            skills.extend(found.into_iter().flatten());
        }
        if let Some(own) = own {
            let mut found = self.scan(invocation, &*own, own.cwd()).await?;
            uses_scheme = !found.is_empty() && !reaches(invocation, project.as_ref(), own.cwd()).await;
            for skill in found.iter_mut().filter(|_| uses_scheme) {
                skill.file = Path::new(SCHEME).join(skill.file.strip_prefix(own.cwd())?);
            }
            skills.extend(found);
        }

        let mut by_name = BTreeMap::new();
        for skill in &skills {
            let first = *by_name.entry(&skill.about.name).or_insert(skill);
            if first.head != skill.head {
                let name = &skill.about.name;
                let file = first.file.display();
                self.faults.report(
                    invocation,
                    &skill.file,
                    format_args!("it is left out, as {file} is named {name} too"),
                );
            }
        }
        let mut list = String::new();
        for Skill { about, file, .. } in by_name.into_values().filter(|skill| !skill.about.is_hidden) {
            let line = format!("\n- {} ({}): {}", about.name, file.display(), about.description);
            if list.len() + line.len() <= MAX_LIST_BYTES {
                list.push_str(&line);
            } else {
                let limit = MAX_LIST_BYTES >> 10;
                self.faults.report(invocation, file, format_args!("it is left out, as skills fill their {limit} KiB"));
            }
        }
        Ok((!list.is_empty()).then(|| format!("{PREAMBLE}{}\n{list}", if uses_scheme { ON_SCHEME } else { "" })))
    }

    /// This machine, working in the operator's directory of skills.
    async fn open_own(&self, invocation: &Invocation) -> Option<Arc<dyn Environment>> {
        let conversation = invocation.conversation().id();
        let cwd = Some(self.own.clone()?);
        Local::new().open(Site::new(conversation, cwd)).await.ok()
    }

    async fn scan(&self, invocation: &Invocation, env: &dyn Environment, folder: &Path) -> io::Result<Vec<Skill>> {
        let mut names = self.faults.pass_over(invocation, folder, env.list(folder).await)?.unwrap_or_default();
        names.retain(|name| !name.starts_with('.'));
        if names.len() > MAX_PER_FOLDER {
            self.faults.report(invocation, folder, format_args!("only its first {MAX_PER_FOLDER} skills are read"));
            names.truncate(MAX_PER_FOLDER);
        }
        let mut skills = Vec::new();
        for names in names.chunks(16) {
            for (name, skill) in names.iter().zip(join_all(names.iter().map(|name| load(env, folder, name))).await) {
                skills.extend(self.faults.pass_over(invocation, &folder.join(name).join(FILE), skill)?);
            }
        }
        Ok(skills)
    }

    async fn read(&self, inner: Tool, arguments: Value, call: Call) -> Result<ToolOutput> {
        let Some(path) = arguments["path"].as_str().and_then(|path| path.strip_prefix(SCHEME)).map(Path::new) else {
            return inner.run(arguments, call).await;
        };
        match self.open_own(&call).await {
            Some(own) if is_part_of_skill(&*own, path).await.unwrap_or(false) => {
                let args =
                    ReadArgs { path: path.to_string_lossy().into(), ..serde_json::from_value(arguments.clone())? };
                read::read(&*own, args).await
            }
            _ => Ok(ToolOutput::error(format!("No skill has the file {SCHEME}{}.", path.display()))),
        }
    }
}

async fn load(env: &dyn Environment, folder: &Path, name: &str) -> io::Result<Skill> {
    let file = folder.join(name).join(FILE);
    let head = match read_head(env, &file, HEAD_BYTES).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let names = env.list(&folder.join(name)).await?;
            let near = names.iter().find(|name| *name != FILE && name.eq_ignore_ascii_case(FILE));
            let misnamed = |near| io::Error::new(ErrorKind::InvalidData, format!("it is saved as {near}; rename it"));
            return Err(near.map_or(error, misnamed));
        }
        head => head?,
    };
    let about = FrontMatter::parse(&head, name).map_err(|why| io::Error::new(ErrorKind::InvalidData, why))?;
    Ok(Skill { about, file, head })
}

/// Whether the conversation's own tools find this directory of this machine.
async fn reaches(invocation: &Invocation, project: Option<&Project>, directory: &Path) -> bool {
    let is_here = invocation.settings().environment.as_deref().is_none_or(|name| name == crate::remote::LOCAL);
    match project {
        Some(project) if is_here && !invocation.is_shared() => {
            matches!(present(project.env.metadata(directory).await), Ok(Some(_)))
        }
        _ => false,
    }
}

/// A skill's folder and its `SKILL.md` may be links, as long as they lead to a skill. Nothing else may lead out of the
/// folder, or to a hidden file such as `.env`.
async fn is_part_of_skill(own: &dyn Environment, path: &Path) -> io::Result<bool> {
    let is_plain = |path: &Path| {
        let is_visible = |name: &[u8]| !name.starts_with(b".") && name != b"~";
        path.components().all(|part| matches!(part, Component::Normal(name) if is_visible(name.as_encoded_bytes())))
    };
    let Some(name) = path.iter().next().and_then(|name| name.to_str()).filter(|_| is_plain(path)) else {
        return Ok(false);
    };
    if load(own, own.cwd(), name).await?.about.is_hidden {
        return Ok(false);
    }
    own.metadata(path).await?;
    let folder = own.resolve(Path::new(name)).await?;
    let target = own.resolve(path).await?;
    Ok(path == Path::new(name).join(FILE) || target.strip_prefix(folder).is_ok_and(is_plain))
}
