//! Walking a tree in the order of its names.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::LazyLock,
    vec,
};

use abide_harness::environment::{Found, Mask, Search, Secret};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{
    files::{Files, Kind},
    invalid,
    lines::Scan,
    pattern::Pattern,
    report::Report,
    rules::Rules,
};
use crate::text::{composed, composed_path};

/// A directory that the walk is in.
struct Level {
    left: vec::IntoIter<(PathBuf, Kind)>,
    rules: Rules,
}

/// Both paths are resolved. What is found is named from `cwd`.
pub(super) async fn walk(
    files: &dyn Files,
    cwd: &Path,
    root: &Path,
    search: &Search,
    secrets: Vec<Secret>,
) -> io::Result<Found> {
    // Only a long line needs it.
    let mask = LazyLock::new(|| Mask::new(&secrets));
    let around = |line: &[u8], at| mask.around(line, at);
    let regex = search.pattern.as_deref().map(Pattern::new).transpose().map_err(|error| invalid("pattern", error))?;
    let glob = search.glob.as_deref().filter(|glob| !glob.is_empty()).map(glob).transpose()?;
    let mut report = Report::new(search.limit);
    let mut levels = vec![match files.kind(root).await? {
        Kind::Directory if search.include_ignored => enter(files, root, Rules::default(), search, &mut report).await?,
        Kind::Directory => {
            let rules = Rules::above(files, root, search.within.as_deref(), &mut report).await;
            enter(files, root, rules, search, &mut report).await?
        }
        Kind::File => Level { left: vec![(root.to_owned(), Kind::File)].into_iter(), rules: Rules::default() },
        Kind::Other => return Err(io::Error::new(ErrorKind::InvalidInput, "it is a device, pipe or socket")),
    }];

    while let Some(level) = levels.last_mut() {
        let Some((path, kind)) = level.left.next() else {
            levels.pop();
            continue;
        };
        if report.is_over() {
            break;
        }
        if level.rules.exclude(&path, kind) {
            report.ignored += 1;
            continue;
        }
        let shown = path.strip_prefix(cwd).unwrap_or(&path);
        let name = shown.to_string_lossy();
        let spellings = [path.strip_prefix(root).unwrap_or(&path), shown, &path];
        let is_wanted =
            glob.as_ref().is_none_or(|glob| spellings.iter().any(|spelling| glob.is_match(composed_path(spelling))));
        if is_wanted && regex.is_none() && report.admit() {
            let found = format!("{name}{}", if kind == Kind::Directory { "/" } else { "" });
            report.push(&found);
            report.keep(&found, 0, "");
        }
        let result = match (kind, &regex) {
            (Kind::Directory, _) => {
                enter(files, &path, level.rules.clone(), search, &mut report).await.map(|new| levels.push(new))
            }
            (Kind::File, Some(regex)) if is_wanted => {
                Scan::new(regex, search.context, &around, &name, &mut report).run(files, &path).await
            }
            _ => Ok(()),
        };
        match result {
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => return Err(error),
            Err(error) if error.kind() != ErrorKind::NotFound => report.fault(&name, error),
            _ => {}
        }
    }
    Ok(report.finish())
}

async fn enter(
    files: &dyn Files,
    directory: &Path,
    mut rules: Rules,
    search: &Search,
    report: &mut Report,
) -> io::Result<Level> {
    let mut children = files.children(directory).await?;
    let has = |name: &str| children.iter().any(|(path, _)| path.ends_with(name));
    if !search.include_ignored {
        rules.enter(files, directory, has(".git"), has(".gitignore"), report).await;
    }
    children
        .retain(|(path, _)| !path.ends_with(".git") && !search.attachments.as_ref().is_some_and(|own| own.bar(path)));
    children.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    Ok(Level { left: children.into_iter(), rules })
}

/// As in an ignore file, a glob without a slash matches a name at any depth. One without capitals matches any case.
fn glob(text: &str) -> io::Result<GlobSet> {
    let text = composed(text);
    let text = text.trim_start_matches("./").trim_end_matches('/');
    let anchored = if text.contains('/') { text.to_owned() } else { format!("**/{text}") };
    let mut builder = GlobBuilder::new(&anchored);
    builder.literal_separator(true).case_insensitive(!text.chars().any(char::is_uppercase));
    let set = builder.build().and_then(|glob| GlobSetBuilder::new().add(glob).build());
    set.map_err(|error| invalid("glob", error.kind()))
}
