//! The installed extensions, and what a conversation's choice among them comes to.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use abide_core::{Engine, Error, TaskDefinition};
use parking_lot::Mutex;

use super::{Extension, Hooks, Reach, Section, Wrapper};
use crate::{Settings, Tool, ToolSpec, context::schemas, fit::read_rest};

/// How many different selections are kept worked out.
const CACHED_SELECTIONS: usize = 256;

/// The section that holds a conversation's own instructions.
pub(crate) const INSTRUCTIONS: &str = "instructions";

/// The installed extensions at one moment. A change makes a new registry.
#[derive(Default)]
pub(crate) struct Registry {
    /// By name, in order of first installation. An extension that failed to load keeps its place, with the reason.
    extensions: Vec<(String, Result<Arc<Extension>, String>)>,
    selections: Mutex<BTreeMap<Choice, Arc<Selection>>>,
}

/// The extensions, extra extensions and tools that a conversation names.
type Choice = (Option<Vec<String>>, Vec<String>, Option<Vec<String>>);

/// The tools, sections and hooks of one conversation, with overrides and wrappers applied.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) tools: Vec<Tool>,
    pub(crate) specs: Vec<ToolSpec>,
    pub(crate) sections: Vec<Section>,
    pub(crate) hooks: Hooks,
    /// Why no tool may run: an extension is missing, and it may be a guard.
    pub(crate) problem: Option<String>,
}

impl Selection {
    pub(crate) fn tool(&self, name: &str) -> Option<&Tool> {
        let built_in = || (name == read_rest::NAME).then(|| &*read_rest::TOOL);
        self.tools.iter().find(|tool| tool.name() == name).or_else(built_in)
    }
}

impl Registry {
    fn loaded(&self) -> impl Iterator<Item = &Extension> {
        self.extensions.iter().filter_map(|(_, extension)| extension.as_deref().ok())
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.extensions.iter().map(|(name, _)| name.clone()).collect()
    }

    /// What a conversation gets that names no extensions.
    pub(crate) fn usual_names(&self) -> Vec<String> {
        let usual =
            self.extensions.iter().filter(|(_, loaded)| !loaded.as_ref().is_ok_and(|it| it.reach == Reach::Optional));
        usual.map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn tasks(&self) -> Vec<TaskDefinition> {
        self.loaded().flat_map(|extension| extension.tasks.iter().cloned()).collect()
    }

    /// A registry in which `name` is replaced, added at the end, or removed.
    pub(crate) fn with(&self, name: &str, new: Option<Result<Arc<Extension>, String>>) -> Self {
        let mut extensions = self.extensions.clone();
        let place = extensions.iter().position(|(old, _)| old == name);
        extensions.splice(
            place.map_or(extensions.len()..extensions.len(), |at| at..at + 1),
            new.map(|new| (name.into(), new)),
        );
        Self { extensions, selections: Mutex::default() }
    }

    /// Checks an extension against itself and the others. `reserved` holds the task kinds that belong to none.
    pub(crate) fn check(&self, new: &Extension, reserved: &[&str]) -> Result<(), Error> {
        let refuse = |why: String| Error::invalid(format!("extension {:?} cannot be installed: {why}", new.name));
        if new.name.is_empty() {
            return Err(refuse("it has no name".into()));
        }
        new.tools.iter().try_for_each(Tool::check_definition).map_err(refuse)?;
        if let Some(name) = repeated(new.tools.iter().map(Tool::name)) {
            return Err(refuse(format!("it has two tools named {name:?}")));
        }
        if let Some(name) = repeated(new.sections.iter().map(Section::name).chain([INSTRUCTIONS])) {
            return Err(refuse(format!("the section name {name:?} is taken")));
        }
        let others = self.loaded().filter(|other| other.name != new.name).flat_map(|other| &other.tasks);
        match repeated(others.chain(&new.tasks).map(|task| task.kind()).chain(reserved.iter().copied())) {
            Some(kind) => Err(refuse(format!("the task kind {kind:?} is taken"))),
            None => Ok(()),
        }
    }

    pub(crate) fn select(&self, settings: &Settings, engine: &Engine) -> Arc<Selection> {
        let choice = (settings.extensions.clone(), settings.extra_extensions.clone(), settings.tools.clone());
        if let Some(selection) = self.selections.lock().get(&choice) {
            return selection.clone();
        }
        let selection = Arc::new(self.work_out(&choice, engine));
        let mut selections = self.selections.lock();
        if selections.len() >= CACHED_SELECTIONS {
            selections.clear();
        }
        selections.insert(choice, selection.clone());
        selection
    }

    fn work_out(&self, (names, extra, tool_names): &Choice, engine: &Engine) -> Selection {
        let mut selection = Selection::default();
        let mut selected: Vec<&Extension> = Vec::new();
        let named = names.clone().unwrap_or_else(|| self.usual_names()).into_iter().chain(extra.iter().cloned());
        let required = self.loaded().filter(|it| it.reach == Reach::Required).map(|it| it.name.clone());
        for name in named.chain(required) {
            match self.extensions.iter().find(|(installed, _)| *installed == name) {
                Some(_) if selected.iter().any(|earlier| earlier.name == name) => {}
                Some((_, Ok(extension))) => selected.push(extension),
                Some((_, Err(why))) => selection.problem = Some(format!("extension {name:?} failed to load: {why}")),
                None => selection.problem = Some(format!("extension {name:?} is not installed")),
            }
        }

        for extension in &selected {
            extension.tools.iter().for_each(|tool| put(&mut selection.tools, tool, Tool::name));
            extension.sections.iter().for_each(|section| put(&mut selection.sections, section, Section::name));
            selection.hooks.append(&extension.hooks);
        }
        selection
            .tools
            .retain(|tool| tool_names.as_ref().is_none_or(|names| names.iter().any(|name| name == tool.name())));
        for extension in &selected {
            let report = |why: String| engine.report(None, format!("a wrapper of extension {}", extension.name), why);
            wrap(&mut selection.tools, &extension.tool_wrappers, Tool::name, Tool::check_definition, report);
            wrap(&mut selection.sections, &extension.section_wrappers, Section::name, |_| Ok(()), report);
        }
        selection.specs = selection.tools.iter().map(|tool| tool.spec().clone()).collect();
        schemas::share(&mut selection.specs);
        selection
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = BTreeSet::new();
    names.find(|name| !seen.insert(*name))
}

/// Replaces the item's namesake in place, or adds it at the end.
fn put<T: Clone>(items: &mut Vec<T>, item: &T, name: fn(&T) -> &str) {
    match items.iter_mut().find(|old| name(old) == name(item)) {
        Some(old) => old.clone_from(item),
        None => items.push(item.clone()),
    }
}

/// A wrapper may be a guard, so its target goes if it does not work.
fn wrap<T: Clone>(
    items: &mut Vec<T>,
    wrappers: &[Wrapper<T>],
    name: fn(&T) -> &str,
    check: fn(&T) -> Result<(), String>,
    report: impl Fn(String),
) {
    for (target, wrapper) in wrappers {
        items.retain_mut(|item| {
            if target.as_deref().is_some_and(|target| target != name(item)) {
                return true;
            }
            let wrapped = catch_unwind(AssertUnwindSafe(|| wrapper(item.clone())))
                .unwrap_or_else(|panic| Err(Error::from_panic(panic).into()))
                .map_err(|error| format!("{error:#}"))
                .and_then(|new| {
                    if name(&new) == name(item) { check(&new).map(|()| new) } else { Err("it was renamed".into()) }
                });
            match wrapped {
                Ok(new) => *item = new,
                Err(why) => {
                    report(format!("{} is removed: {why}", name(item)));
                    return false;
                }
            }
            true
        });
    }
}
