//! An extension as the registry keeps it.

use std::sync::Arc;

use abide_agent::scene::{Hooks, SectionCode, ToolCode};
use abide_core::{Result, TaskDefinition, TreeId};

#[derive(Clone, Default)]
pub(crate) struct Bundle {
    pub(crate) name: String,
    pub(crate) reach: Reach,
    pub(crate) tools: Vec<ToolCode>,
    pub(crate) sections: Vec<SectionCode>,
    pub(crate) tool_wrappers: Vec<Wrapper<ToolCode>>,
    pub(crate) section_wrappers: Vec<Wrapper<SectionCode>>,
    pub(crate) tasks: Vec<TaskDefinition>,
    pub(crate) hooks: Hooks,
}

impl Bundle {
    pub(crate) fn is_foreign_to(&self, tree: Option<TreeId>) -> bool {
        matches!(self.reach, Reach::Tree(own) if Some(own) != tree)
    }
}

/// Which conversations use an extension without naming it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Reach {
    Optional,
    #[default]
    Usual,
    Required,
    /// Usual in this tree, and unknown to every other.
    Tree(TreeId),
}

/// The name of the target, or none for all, and what to make of it.
pub(crate) type Wrapper<T> = (Option<String>, Arc<dyn Fn(T) -> Result<T> + Send + Sync>);
