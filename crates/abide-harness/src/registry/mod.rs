//! The installed extensions, and what a conversation's choice among them comes to.

mod bundle;
mod deferral;

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use abide_agent::scene::{Extensions, Hooks, INSTRUCTIONS, SectionCode, Selection, ToolCode};
use abide_core::{Engine, Error, TaskDefinition, TreeId};
use abide_vocabulary::Settings;
use parking_lot::{RwLock, RwLockUpgradableReadGuard};

use self::bundle::Wrapper;
pub(crate) use self::bundle::{Bundle, Reach};

/// How many different selections are kept worked out.
const CACHED_SELECTIONS: usize = 256;

/// The installed extensions of a harness.
#[derive(Default)]
pub(crate) struct Installed(RwLock<Arc<Registry>>);

impl Installed {
    pub(crate) fn now(&self) -> Arc<Registry> {
        self.0.read().clone()
    }

    /// Replaces the registry, and with it the engine's kinds of task.
    pub(crate) fn change(
        &self,
        engine: &Engine,
        change: &dyn Fn(&Registry) -> Result<Registry, Error>,
    ) -> Result<(), Error> {
        // Holding this keeps changes in order, yet lets in the readers that `redefine` may have to wait for.
        let registry = self.0.upgradable_read();
        let new = change(&registry)?;
        let old_tasks = registry.tasks();
        engine.redefine(&Vec::from_iter(old_tasks.iter().map(TaskDefinition::kind)), &new.tasks());
        *RwLockUpgradableReadGuard::upgrade(registry) = Arc::new(new);
        engine.wake_observers();
        Ok(())
    }
}

impl Extensions for Installed {
    fn select(&self, tree: TreeId, settings: &Settings, engine: &Engine) -> Arc<Selection> {
        self.now().select(tree, settings, engine)
    }

    fn usual_names(&self) -> Vec<String> {
        self.now().usual_names(None)
    }

    fn after_run(&self) -> Vec<String> {
        self.now().loaded().flat_map(|extension| extension.hooks.after_run.iter().cloned()).collect()
    }
}

/// The installed extensions at one moment. A change makes a new registry.
#[derive(Default)]
pub(crate) struct Registry {
    /// By name, in order of first installation. An extension that failed to load keeps its place, with the reason.
    extensions: Vec<(String, Result<Arc<Bundle>, String>)>,
    /// In the order of the choices. Unlike a map, it can be searched without making a copy of one.
    selections: RwLock<Vec<(Choice, Arc<Selection>)>>,
}

/// The extensions, extra extensions and tools that a conversation names, and its tree if that has extensions of its own.
type Choice = (Option<Vec<String>>, Vec<String>, Option<Vec<String>>, Option<TreeId>);

impl Registry {
    fn loaded(&self) -> impl Iterator<Item = &Bundle> {
        self.extensions.iter().filter_map(|(_, extension)| extension.as_deref().ok())
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.extensions.iter().map(|(name, _)| name.clone()).collect()
    }

    /// What a conversation gets that names no extensions.
    fn usual_names(&self, tree: Option<TreeId>) -> Vec<String> {
        let is_unusual = |it: &Arc<Bundle>| it.reach == Reach::Optional || it.is_foreign_to(tree);
        let usual = self.extensions.iter().filter(|(_, loaded)| !loaded.as_ref().is_ok_and(is_unusual));
        usual.map(|(name, _)| name.clone()).collect()
    }

    fn tasks(&self) -> Vec<TaskDefinition> {
        self.loaded().flat_map(|extension| extension.tasks.iter().cloned()).collect()
    }

    /// A registry in which `name` is replaced, added at the end, or removed.
    pub(crate) fn with(&self, name: &str, new: Option<Result<Arc<Bundle>, String>>) -> Self {
        let mut extensions = self.extensions.clone();
        let place = extensions.iter().position(|(old, _)| old == name);
        extensions.splice(
            place.map_or(extensions.len()..extensions.len(), |at| at..at + 1),
            new.map(|new| (name.into(), new)),
        );
        Self { extensions, selections: RwLock::default() }
    }

    /// Checks an extension against itself and the others. `reserved` holds the task kinds that belong to none.
    pub(crate) fn check(&self, new: &Bundle, reserved: &[&str]) -> Result<(), Error> {
        let refuse = |why: String| Error::invalid(format!("extension {:?} cannot be installed: {why}", new.name));
        if new.name.is_empty() {
            return Err(refuse("it has no name".into()));
        }
        new.tools.iter().try_for_each(ToolCode::check_definition).map_err(refuse)?;
        if let Some(name) = repeated(new.tools.iter().map(ToolCode::name)) {
            return Err(refuse(format!("it has two tools named {name:?}")));
        }
        if let Some(name) = repeated(new.sections.iter().map(section_name).chain([INSTRUCTIONS])) {
            return Err(refuse(format!("the section name {name:?} is taken")));
        }
        let others = self.loaded().filter(|other| other.name != new.name).flat_map(|other| &other.tasks);
        match repeated(others.chain(&new.tasks).map(|task| task.kind()).chain(reserved.iter().copied())) {
            Some(kind) => Err(refuse(format!("the task kind {kind:?} is taken"))),
            None => Ok(()),
        }
    }

    fn select(&self, tree: TreeId, settings: &Settings, engine: &Engine) -> Arc<Selection> {
        // All trees without extensions of their own share their selections.
        let tree = self.loaded().any(|extension| extension.reach == Reach::Tree(tree)).then_some(tree);
        let wanted = (&settings.extensions, &settings.extra_extensions, &settings.tools, &tree);
        let find = |selections: &[(Choice, Arc<Selection>)]| {
            let place = selections
                .binary_search_by(|((names, extra, tools, tree), _)| (names, extra, tools, tree).cmp(&wanted));
            place.map(|place| selections[place].1.clone())
        };
        if let Ok(selection) = find(&self.selections.read()) {
            return selection;
        }
        let choice = (settings.extensions.clone(), settings.extra_extensions.clone(), settings.tools.clone(), tree);
        let selection = Arc::new(self.work_out(&choice, engine));
        let mut selections = self.selections.write();
        if selections.len() >= CACHED_SELECTIONS {
            selections.clear();
        }
        if let Err(place) = find(&selections) {
            selections.insert(place, (choice, selection.clone()));
        }
        selection
    }

    fn work_out(&self, (names, extra, tool_names, tree): &Choice, engine: &Engine) -> Selection {
        let mut problem = None;
        let mut selected: Vec<&Bundle> = Vec::new();
        let named = names.clone().unwrap_or_else(|| self.usual_names(*tree)).into_iter().chain(extra.iter().cloned());
        let required = self.loaded().filter(|it| it.reach == Reach::Required).map(|it| it.name.clone());
        for name in named.chain(required) {
            match self.extensions.iter().find(|(installed, _)| *installed == name) {
                Some(_) if selected.iter().any(|earlier| earlier.name == name) => {}
                Some((_, Ok(extension))) if extension.is_foreign_to(*tree) => {
                    problem = Some(format!("extension {name:?} belongs to another conversation"));
                }
                Some((_, Ok(extension))) => selected.push(extension),
                Some((_, Err(why))) => problem = Some(format!("extension {name:?} failed to load: {why}")),
                None => problem = Some(format!("extension {name:?} is not installed")),
            }
        }

        let mut tools = Vec::new();
        let mut sections = Vec::new();
        let mut hooks = Hooks::default();
        for extension in &selected {
            extension.tools.iter().for_each(|tool| put(&mut tools, tool, ToolCode::name));
            extension.sections.iter().for_each(|section| put(&mut sections, section, section_name));
            hooks.append(&extension.hooks);
        }
        if let Some(names) = tool_names {
            tools.retain(|tool| names.iter().any(|name| name == tool.name()));
        }
        for extension in &selected {
            let report = |why: String| engine.report(None, format!("a wrapper of extension {}", extension.name), why);
            wrap(&mut tools, &extension.tool_wrappers, ToolCode::name, ToolCode::check_definition, report);
            wrap(&mut sections, &extension.section_wrappers, section_name, |_| Ok(()), report);
        }
        deferral::settle(&mut tools);
        Selection::new(tools, sections, hooks, problem)
    }
}

fn section_name(section: &SectionCode) -> &str {
    &section.name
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
