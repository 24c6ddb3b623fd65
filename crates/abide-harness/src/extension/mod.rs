//! Extensions: named bundles of tools, prompt sections, hooks and tasks.

mod call;
mod file_change;
mod hook_call;
mod hook_task;
mod invocation;
mod nested;
mod preview;
mod question;
mod tool;
mod toolbox;

use std::{
    fmt::{self, Display},
    sync::Arc,
};

use abide_agent::scene::{Callback, Hook, Scene, SectionCode, ToolCode, callback};
use abide_core::{Error, Result, Task, TaskDefinition, TreeId};
use abide_vocabulary::{
    AfterAnswer, BeforeCompaction, BeforeTool, Entry, FinishedCall, ModelError, ModelRequest, PlannedCompaction, Reply,
    ToolOutput, ToolUse,
};

pub(crate) use self::question::{QuestionTask, Respond};
pub use self::{
    call::Call,
    file_change::{FileChange, FileVersion, NotKept},
    hook_call::HookCall,
    hook_task::{FinishedRound, ProposedAnswer},
    invocation::{CommonFiles, Invocation},
    nested::{NestedTx, nested_result},
    preview::ProposedFile,
    question::Asked,
    tool::Tool,
    toolbox::{ToolView, Toolbox},
};
use crate::{
    handles::Harness,
    registry::{Bundle, Reach, Registry},
};

/// A named bundle of tools, prompt sections, hooks and tasks. Conversations select extensions by name, and
/// installing one under a name in use replaces the old one in a single step.
///
/// Its closures are cloned for each call, so they can capture a client and move it into an `async` block. Hooks run
/// one after another, in the order that the conversation selects extensions, and may repeat after a crash.
///
/// ```
/// use abide_harness::{BeforeTool, Extension, Section};
///
/// let house_rules = Extension::new("house_rules")
///     .section(Section::text("tone", "Answer briefly."))
///     .before_tool(|call, _| async move {
///         Ok(if call.tool == "bash" { BeforeTool::Ask("it is the shell".into()) } else { BeforeTool::Allow })
///     });
/// ```
#[derive(Clone)]
#[must_use = "an extension does nothing until it is installed"]
pub struct Extension(Bundle);

/// A closure such as `|value, context| async move { … }`. It is cloned for each call, so it may consume what it
/// captures.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool or a hook",
    note = "write an async function or closure that takes `({A}, {C})`, and returns `abide::Result<_>`",
    note = "whatever a closure captures must be `Clone + Send + Sync + 'static`; wrap it in an `Arc` if it is not"
)]
pub trait AsyncCallback<A, C, F>: FnOnce(A, C) -> F + Clone + Send + Sync + 'static {}

impl<T: FnOnce(A, C) -> F + Clone + Send + Sync + 'static, A, C, F> AsyncCallback<A, C, F> for T {}

/// Gives application code the handles that it expects, in place of the agent's own view of the step.
fn with_invocation<A: Send + 'static, T, F: Future<Output = Result<T>> + Send + 'static>(
    code: impl AsyncCallback<A, Invocation, F>,
) -> Callback<A, Scene, T> {
    callback(|value, scene| async move { code(value, Invocation::in_scene(scene)?).await })
}

impl fmt::Debug for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools: Vec<_> = self.0.tools.iter().map(ToolCode::name).collect();
        f.debug_struct("Extension").field("name", &self.name()).field("tools", &tools).finish_non_exhaustive()
    }
}

impl Extension {
    /// An empty extension.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Bundle { name: name.into(), ..Bundle::default() })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Offers it only to conversations that name it, as in [`extra_extensions`](crate::Settings::extra_extensions).
    pub fn optional(mut self) -> Self {
        self.0.reach = Reach::Optional;
        self
    }

    /// Applies it to every conversation, even one whose [`extensions`](crate::Settings::extensions) leave it out, as a
    /// guard should be.
    pub fn required(mut self) -> Self {
        self.0.reach = Reach::Required;
        self
    }

    /// Offers it only to the conversations of one tree, and to those only if they list no
    /// [`extensions`](crate::Settings::extensions). Their settings do not name it, so they work on in a process that
    /// lacks it. That makes it no place for a guard.
    pub fn only_in(mut self, tree: TreeId) -> Self {
        self.0.reach = Reach::Tree(tree);
        self
    }

    /// Adds a tool. It takes the place of any tool of that name in an earlier extension.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.0.tools.push(ToolCode { extension: self.name().into(), ..tool.0 });
        self
    }

    /// Adds a section of the system prompt. It takes the place of any section of that name in an earlier extension.
    pub fn section(mut self, section: Section) -> Self {
        self.0.sections.push(section.0);
        self
    }

    /// Adds the code of a task. It runs for any conversation, whether or not that selects the extension.
    pub fn task<T: Task>(self) -> Self {
        self.task_definition(TaskDefinition::of::<T>())
    }

    /// Like [`task`](Self::task), for a kind that is known only at run time.
    pub fn task_definition(mut self, definition: TaskDefinition) -> Self {
        self.0.tasks.push(definition);
        self
    }

    /// Decorates whichever tool has this name. If `wrapper` fails or renames it, the tool is removed.
    pub fn wrap_tool(mut self, name: &str, wrapper: impl Fn(Tool) -> Result<Tool> + Send + Sync + 'static) -> Self {
        self.0.tool_wrappers.push((Some(name.into()), Arc::new(move |tool| Ok(wrapper(Tool(tool))?.0))));
        self
    }

    /// Decorates every tool of the selected extensions.
    pub fn wrap_tools(mut self, wrapper: impl Fn(Tool) -> Result<Tool> + Send + Sync + 'static) -> Self {
        self.0.tool_wrappers.push((None, Arc::new(move |tool| Ok(wrapper(Tool(tool))?.0))));
        self
    }

    /// Decorates whichever section has this name. If `wrapper` fails or renames it, the section is removed.
    pub fn wrap_section(
        mut self,
        name: &str,
        wrapper: impl Fn(Section) -> Result<Section> + Send + Sync + 'static,
    ) -> Self {
        self.0.section_wrappers.push((Some(name.into()), Arc::new(move |section| Ok(wrapper(Section(section))?.0))));
        self
    }

    /// Rewrites a model request, for that attempt only. If the hook fails, nothing is sent and the run fails.
    pub fn before_request<F: Future<Output = Result<ModelRequest>> + Send + 'static>(
        mut self,
        hook: impl AsyncCallback<ModelRequest, Invocation, F>,
    ) -> Self {
        self.0.hooks.before_request.push(Hook::new(&self.0.name, with_invocation(hook)));
        self
    }

    /// Observes each response, failed ones too. A failure is only reported.
    pub fn after_response<F: Future<Output = Result<()>> + Send + 'static>(
        mut self,
        hook: impl AsyncCallback<Result<Reply, ModelError>, Invocation, F>,
    ) -> Self {
        self.0.hooks.after_response.push(Hook::new(&self.0.name, with_invocation(hook)));
        self
    }

    /// Allows, rewrites, blocks or asks about a tool call. If the hook fails, the call is blocked.
    pub fn before_tool<F: Future<Output = Result<BeforeTool>> + Send + 'static>(
        mut self,
        hook: impl AsyncCallback<ToolUse, Invocation, F>,
    ) -> Self {
        self.0.hooks.before_tool.push(Hook::new(&self.0.name, with_invocation(hook)));
        self
    }

    /// Rewrites a call's result, errors that the harness wrote included. If the hook fails, the output is withheld.
    pub fn after_tool<F: Future<Output = Result<ToolOutput>> + Send + 'static>(
        mut self,
        hook: impl AsyncCallback<FinishedCall, Invocation, F>,
    ) -> Self {
        self.0.hooks.after_tool.push(Hook::new(&self.0.name, with_invocation(hook)));
        self
    }

    /// Lets an answer stand, or makes the run go on. A failure is only reported.
    pub fn after_answer<F: Future<Output = Result<AfterAnswer>> + Send + 'static>(
        mut self,
        hook: impl AsyncCallback<Entry, Invocation, F>,
    ) -> Self {
        self.0.hooks.after_answer.push(Hook::new(&self.0.name, with_invocation(hook)));
        self
    }

    /// Declines a compaction or supplies its summary. A failure is only reported.
    pub fn before_compaction<F: Future<Output = Result<BeforeCompaction>> + Send + 'static>(
        mut self,
        hook: impl AsyncCallback<PlannedCompaction, Invocation, F>,
    ) -> Self {
        self.0.hooks.before_compaction.push(Hook::new(&self.0.name, with_invocation(hook)));
        self
    }
}

/// A named part of the system prompt. It is rendered before every request, and a change is stored as a `system` entry.
#[derive(Clone)]
pub struct Section(SectionCode);

impl Section {
    /// A section that never changes.
    pub fn text(name: impl Into<String>, text: impl Into<String>) -> Self {
        let text = text.into();
        Self::new(name, |_| async { Ok(Some(text)) })
    }

    /// A section that `render` computes. With `None` it is left out, and after an error it keeps its previous text.
    ///
    /// It runs before the commits that it sees are flushed, so it may read but must have no effects.
    pub fn new<F: Future<Output = Result<Option<String>>> + Send + 'static>(
        name: impl Into<String>,
        render: impl FnOnce(Invocation) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let render = with_invocation(|(), invocation| render(invocation));
        Self(SectionCode { name: name.into(), render, changes_by_note: false })
    }

    /// Keeps its first text in the prompt until a compaction or a reset, and adds each later one to the conversation as
    /// a note. Some providers cannot take a change to the prompt without losing their cache, and all can take a note.
    pub fn changes_by_note(mut self) -> Self {
        self.0.changes_by_note = true;
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its text now.
    pub async fn render(&self, invocation: Invocation) -> Result<Option<String>> {
        (self.0.render)((), invocation.scene).await
    }
}

impl Harness {
    /// Installs an extension, or replaces the one of that name in its place. Steps that are running finish on the old
    /// code. An extension that is not valid changes nothing.
    pub fn install(&self, extension: Extension) -> Result<(), Error> {
        let bundle = Arc::new(extension.0);
        self.change_registry(&|registry| {
            registry.check(&bundle, &self.parts().reserved_tasks)?;
            Ok(registry.with(&bundle.name, Some(Ok(bundle.clone()))))
        })
    }

    /// Records that an extension could not be loaded. It may have been a guard, so until it is installed or
    /// uninstalled, conversations that select it run no tool.
    pub fn install_failed(&self, name: &str, why: impl Display) -> Result<(), Error> {
        self.change_registry(&|registry| Ok(registry.with(name, Some(Err(format!("{why:#}"))))))
    }

    /// Removes an extension. Conversations that name it then run no tool, and its tasks are blocked.
    pub fn uninstall(&self, name: &str) -> Result<(), Error> {
        self.change_registry(&|registry| Ok(registry.with(name, None)))
    }

    fn change_registry(&self, change: &dyn Fn(&Registry) -> Result<Registry, Error>) -> Result<(), Error> {
        self.parts().installed.change(self.engine(), change)
    }
}
