//! The request as it would be now: the context, the prompt as it renders, and what the two weigh.

use std::borrow::Cow;

use abide_core::{Error, TaskContext};
use abide_vocabulary::{LoadedTools, Prompt, PromptChange, PromptSection, ToolSpec, tokens};
use futures_util::future::join_all;
use serde_json::Value;

use super::RefusedTools;
use crate::{
    context::{Context, ContextCache, READ_REST, Weights, earlier_prompt},
    scene::{INSTRUCTIONS, Scene, contain, read_rest},
};

pub(super) struct Draft {
    pub(super) context: Context,
    /// What must be stored for the context to declare the prompt.
    pub(super) change: Option<PromptChange>,
    /// The text and the data of the notes that must be stored first.
    pub(super) notes: Vec<(String, Value)>,
    pub(super) weights: Weights,
    pub(super) tokens: u64,
    sections: Vec<PromptSection>,
    has_head: bool,
    refused: Option<RefusedTools>,
    loaded: Vec<ToolSpec>,
    /// The tool that takes the answer, if the input has a schema.
    answer: Option<ToolSpec>,
}

impl Draft {
    pub(super) async fn of(
        scene: &Scene,
        context: Context,
        has_head: bool,
        refused: Option<RefusedTools>,
        window: u64,
        answer: Option<ToolSpec>,
    ) -> Result<Self, Error> {
        let mut sections = render_sections(scene, &context).await?;
        let notes = changes_as_notes(scene, &context, &mut sections);
        let mut loaded = Vec::new();
        if scene.selection.finder.is_some() {
            let names = scene.engine().read(scene.conversation(), LoadedTools::of).await?;
            loaded.extend(names.offered(window, |name| scene.selection.loadable(name)).cloned());
        }
        Ok(Self { notes, ..Self::new(scene, context, sections, has_head, refused, loaded, answer) })
    }

    fn new(
        scene: &Scene,
        context: Context,
        sections: Vec<PromptSection>,
        has_head: bool,
        refused: Option<RefusedTools>,
        loaded: Vec<ToolSpec>,
        answer: Option<ToolSpec>,
    ) -> Self {
        let mut tools = Cow::from(&scene.selection.specs);
        loaded.iter().for_each(|tool| tools.to_mut().push(tool.clone()));
        if context.points_to_rest() && tools.iter().all(|tool| tool.name != READ_REST) {
            tools.to_mut().push(ToolSpec::clone(&read_rest::TOOL.spec));
        }
        if let Some(answer) = &answer {
            tools.to_mut().retain(|tool| tool.name != answer.name);
            tools.to_mut().push(answer.clone());
        }
        refused.iter().for_each(|refused| refused.leave_out(&mut tools));
        if let Cow::Owned(tools) = &mut tools {
            order_by_arrival(tools, &scene.selection.specs, &context.prompt().tools);
        }
        let change = if context.has_baseline() {
            context.prompt().change_to(&sections, &tools)
        } else {
            let needed =
                has_head || !sections.is_empty() || !tools.is_empty() || **context.prompt() != Prompt::default();
            let baseline = PromptChange { baseline: true, ..PromptChange::default() };
            needed.then(|| PromptChange { sections: sections.clone(), tools: tools.to_vec(), ..baseline })
        };
        let mut weights = context.weights();
        let mut tokens = context.tokens();
        if let Some(change) = &change {
            weights.prompt = tokens::of_prompt(&sections, &tools).tokens();
            let added = tokens::of_change(change).tokens();
            weights.declared += added;
            tokens = tokens.saturating_add(added);
        }
        Self { context, change, notes: Vec::new(), weights, tokens, sections, has_head, refused, loaded, answer }
    }

    /// The draft after a repair. Assembling the context anew costs about what the oversized entry did.
    pub(super) async fn renew(self, task: &TaskContext, scene: &Scene) -> Result<Self, Error> {
        let (cache, newest) =
            task.read(|reader| Ok((reader.scratch::<ContextCache>()?, reader.newest_entry()?))).await?;
        let context = cache.at(task.engine(), task.conversation(), newest.unwrap_or(self.context.cutoff())).await?;
        Ok(Self::new(scene, context, self.sections, self.has_head, self.refused, self.loaded, self.answer))
    }
}

/// The tools that come and go follow the `usual` ones, and keep the places that they had, so that the list only grows.
fn order_by_arrival(tools: &mut [ToolSpec], usual: &[ToolSpec], before: &[ToolSpec]) {
    tools.sort_by_cached_key(|tool| {
        let place_in = |list: &[ToolSpec]| list.iter().position(|other| other.name == tool.name);
        place_in(usual).is_none().then(|| place_in(before).unwrap_or(usize::MAX))
    });
}

async fn render_sections(scene: &Scene, context: &Context) -> Result<Vec<PromptSection>, Error> {
    let mut sections = Vec::new();
    let mut add = |name: &str, text: Option<String>| {
        sections
            .extend(text.filter(|text| !text.trim().is_empty()).map(|text| PromptSection { name: name.into(), text }));
    };
    // Several read files, and would otherwise each wait for the one before.
    let codes = &scene.selection.sections;
    let rendered =
        Vec::from_iter(codes.iter().map(|section| contain(scene.engine(), (section.render)((), scene.clone()))));
    for (section, text) in codes.iter().zip(join_all(rendered).await) {
        let text = match text? {
            Ok(text) => text,
            Err(error) => {
                scene.report(format!("section {}", section.name), error);
                previous_text(scene, context, &section.name).await?
            }
        };
        add(&section.name, text);
    }
    add(INSTRUCTIONS, scene.settings().instructions.clone());
    Ok(sections)
}

/// Gives the sections that change by note their text from the prompt back, and returns the notes.
fn changes_as_notes(scene: &Scene, context: &Context, sections: &mut [PromptSection]) -> Vec<(String, Value)> {
    let mut notes = Vec::new();
    for code in scene.selection.sections.iter().filter(|code| code.changes_by_note) {
        let Some(section) = sections.iter_mut().find(|section| section.name == code.name) else { continue };
        let declared = context.prompt().sections.iter().find(|old| old.name == code.name && context.has_baseline());
        notes.extend(context.noted().notice(section, &declared.unwrap_or(section).text));
        if let Some(declared) = declared {
            section.text.clone_from(&declared.text);
        }
    }
    notes
}

/// What a section last said, even if a reset or a compaction has come since.
async fn previous_text(scene: &Scene, context: &Context, section: &str) -> Result<Option<String>, Error> {
    let prompt = if context.has_baseline() {
        context.prompt().clone()
    } else {
        earlier_prompt(scene.engine(), scene.conversation(), context.cutoff()).await?
    };
    Ok(prompt.sections.iter().find(|old| old.name == section).map(|old| old.text.clone()))
}
