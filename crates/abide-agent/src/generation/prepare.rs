//! Fixing what a request will be: its model, its prompt and its cutoff, and making the context fit.

use std::borrow::Cow;

use abide_core::{Error, Failure, Result, Step, TaskContext, TaskRef, Wait};

use super::{Generation, Plan, Turn, fail, nothing_to_answer, request};
use crate::{
    Context, Invocation, Message, Prompt, PromptChange, PromptSection, Trigger, Usage, budget,
    compaction::{Compaction, Pressure, Window},
    context::{ContextCache, Weights, earlier_prompt, tokens},
    entry::Body,
    extension::{INSTRUCTIONS, contain},
    fit::{
        self,
        clip::{self, Reach},
        read_rest,
    },
    inbox::RunNotes,
    kind,
};

/// The request as it would be now.
struct Draft {
    context: Context,
    change: Option<PromptChange>,
    weights: Weights,
    tokens: u64,
}

pub(super) async fn step(task: &mut TaskContext, invocation: &Invocation, mut turn: Turn) -> Result<Step<Generation>> {
    let (settings, agent) = (invocation.settings(), &invocation.harness().agent);
    let (cache, newest, has_head, notes) = task
        .read(|reader| {
            let cache = reader.attachment::<ContextCache>()?;
            Ok((cache, reader.newest_entry()?, reader.head()?.is_some(), RunNotes::of(reader)?))
        })
        .await?;
    let chosen = turn.run.model(invocation).and_then(|model| Ok((model.clone(), Window::of(agent, model, &notes)?)));
    let (model, window) = match chosen {
        Ok(chosen) => chosen,
        Err(failure) => return task.decide(|tx| fail(tx, &failure)).await,
    };
    let context = match newest {
        Some(newest) => Some(cache.at(task.engine(), task.conversation(), newest).await?),
        None => None,
    };
    let Some(context) = context.filter(Context::awaits_answer) else {
        return task.decide(|tx| fail(tx, &nothing_to_answer())).await;
    };
    let sections = render_sections(invocation, &context).await?;
    let mut draft = Draft::new(invocation, context, &sections, has_head);

    // Each repair is a commit of its own, and follows from the transcript, so a crash between them changes nothing.
    if fit::images::repair_new(task, &draft.context).await? {
        draft = draft.renew(task, invocation, &sections, has_head).await?;
    }
    let overflow = turn.overflow.as_ref().filter(|overflow| overflow.model == model);
    let room = overflow.iter().fold(window.room(draft.weights.prompt), |room, overflow| room.min(overflow.room));
    // Nothing is taken from a context to make room for a prompt that can never fit.
    let can_fit = draft.weights.prompt < window.size;
    if can_fit
        && draft.weights.heaviest_new > room.share()
        && clip::to_share(task, draft.context.cutoff(), room.share(), Reach::New).await?
    {
        draft = draft.renew(task, invocation, &sections, has_head).await?;
    }

    let pressure_of = |draft: &Draft| match overflow {
        _ if !can_fit => Pressure::None,
        Some(_) if draft.weights.history() >= room.0 => Pressure::Blocking,
        _ => window.pressure(draft.tokens),
    };
    if pressure_of(&draft) == Pressure::Blocking
        && draft.weights.outdated() > room.0 / 8
        && fit::forget_prompt(task, draft.context.cutoff()).await?
    {
        draft = draft.renew(task, invocation, &sections, has_head).await?;
    }

    let pressure = pressure_of(&draft);
    let compacts = pressure != Pressure::None
        && !(settings.manual_compaction || turn.compacted)
        && window.gains_by_compacting(draft.weights, room, pressure);
    if pressure == Pressure::Blocking && compacts {
        let trigger = if overflow.is_some() { Trigger::Overflow } else { Trigger::Threshold };
        let compaction = task.spawn(Compaction::for_turn(trigger, &model, room));
        turn.compacted = true;
        return Ok(Step::wait(Wait::all_settled([compaction]), Generation::Compact { turn, compaction }));
    }
    if pressure == Pressure::Blocking
        && draft.weights.heaviest > room.share()
        && clip::to_share(task, draft.context.cutoff(), room.share(), Reach::All).await?
    {
        draft = draft.renew(task, invocation, &sections, has_head).await?;
    }
    if let Some(why) = overflow.and_then(|last| last.dead_end(draft.weights, &window, settings.manual_compaction)) {
        return task.decide(|tx| request::give_up(tx, &model, why.clone(), Usage::default())).await;
    }

    let Draft { context, change, .. } = draft;
    turn.refusal.take_if(|refusal| !refusal.holds_for(&model, &context));
    let cutoff = context.cutoff();
    // The next step extends the cached context, and would have to copy whatever is still shared.
    drop(context);
    let system = change.map(|change| Body::entry(kind::SYSTEM, Message::System(change)));
    task.decide(|tx| {
        // A summary of a context that is being refused would be refused too.
        if compacts && turn.refusal.is_none() {
            Compaction::start_in_background(tx, &model, room)?;
        }
        let cutoff = system.clone().map_or(Ok(cutoff), |entry| tx.append(entry))?;
        let plan = Plan { model: model.clone(), thinking: settings.thinking, cutoff };
        Ok(Step::next(Generation::Request { turn: turn.clone(), plan }))
    })
    .await
}

impl Draft {
    fn new(invocation: &Invocation, context: Context, sections: &[PromptSection], has_head: bool) -> Self {
        let mut tools = Cow::from(&invocation.selection.specs);
        if context.points_to_rest() && tools.iter().all(|tool| tool.name != read_rest::NAME) {
            tools.to_mut().push(read_rest::TOOL.spec().clone());
        }
        let change = if context.has_baseline() {
            context.prompt().change_to(sections, &tools)
        } else {
            let needed =
                has_head || !sections.is_empty() || !tools.is_empty() || **context.prompt() != Prompt::default();
            let baseline = PromptChange { baseline: true, ..PromptChange::default() };
            needed.then(|| PromptChange { sections: sections.to_vec(), tools: tools.to_vec(), ..baseline })
        };
        let (mut weights, mut tokens) = (context.weights(), context.tokens());
        if let Some(change) = &change {
            weights.prompt = tokens::of_prompt(sections, &tools).tokens();
            let added = tokens::of_change(change).tokens();
            (weights.declared, tokens) = (weights.declared + added, tokens.saturating_add(added));
        }
        Self { context, change, weights, tokens }
    }

    /// The draft after a repair. Assembling the context anew costs about what the oversized entry did.
    async fn renew(
        self,
        task: &TaskContext,
        invocation: &Invocation,
        sections: &[PromptSection],
        has_head: bool,
    ) -> Result<Self, Error> {
        let (cache, newest) =
            task.read(|reader| Ok((reader.attachment::<ContextCache>()?, reader.newest_entry()?))).await?;
        let context = cache.at(task.engine(), task.conversation(), newest.unwrap_or(self.context.cutoff())).await?;
        Ok(Self::new(invocation, context, sections, has_head))
    }
}

async fn render_sections(invocation: &Invocation, context: &Context) -> Result<Vec<PromptSection>, Error> {
    let mut sections = Vec::new();
    let mut add = |name: &str, text: Option<String>| {
        sections
            .extend(text.filter(|text| !text.trim().is_empty()).map(|text| PromptSection { name: name.into(), text }));
    };
    for section in &invocation.selection.sections {
        let text = match contain(invocation.engine(), section.render(invocation.clone())).await? {
            Ok(text) => text,
            Err(error) => {
                invocation.report(format!("section {}", section.name()), error);
                previous_text(invocation, context, section.name()).await?
            }
        };
        add(section.name(), text);
    }
    add(INSTRUCTIONS, invocation.settings().instructions.clone());
    Ok(sections)
}

/// What a section last said, even if a reset or a compaction has come since.
async fn previous_text(invocation: &Invocation, context: &Context, section: &str) -> Result<Option<String>, Error> {
    let prompt = if context.has_baseline() {
        context.prompt().clone()
    } else {
        earlier_prompt(invocation.engine(), invocation.conversation().id(), context.cutoff()).await?
    };
    Ok(prompt.sections.iter().find(|old| old.name == section).map(|old| old.text.clone()))
}

pub(super) async fn after_compaction(
    task: &mut TaskContext,
    turn: Turn,
    compaction: TaskRef<Compaction>,
) -> Result<Step<Generation>> {
    let Err(failure) = task.outcome(compaction).await?.into_result() else {
        return Ok(Step::next(Generation::Prepare(turn)));
    };
    let why = format!("compaction failed: {}", failure.message);
    task.decide(|tx| match &turn.overflow {
        _ if failure.code == budget::CODE => fail(tx, &failure),
        Some(last) => request::give_up(tx, &last.model, format!("{}; {why}", last.refusal), Usage::default()),
        None => fail(tx, &Failure::new("model_error", format!("the context is too large for the model, and {why}"))),
    })
    .await
}
