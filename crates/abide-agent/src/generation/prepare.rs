//! Fixing what a request will be: its model, its prompt and its cutoff.

use abide_core::{Error, Failure, Outcome, Result, Step, TaskContext, TaskRef, Tx, Wait};

use super::{Generation, Plan, Turn, fail, nothing_to_answer, request};
use crate::{
    Compacted, Context, Invocation, Message, ModelId, Prompt, PromptChange, PromptSection, Trigger,
    compaction::{Compaction, Pressure, Window},
    context::{ContextCache, earlier_prompt, tokens},
    entry::Body,
    extension::{INSTRUCTIONS, contain},
    kind,
};

pub(super) async fn step(task: &mut TaskContext, invocation: &Invocation, turn: Turn) -> Result<Step<Generation>> {
    let (settings, agent) = (invocation.settings(), &invocation.harness().agent);
    let (model, window) = match agent.model_for(settings) {
        Ok((model, provider)) => (model.clone(), Window::of(provider.limits(&model.id), &agent.limits)),
        Err(failure) => return task.decide(|tx| fail(tx, &failure)).await,
    };
    let (cache, newest, has_head) = task
        .read(|reader| Ok((reader.attachment::<ContextCache>()?, reader.newest_entry()?, reader.head()?.is_some())))
        .await?;
    let context = match newest {
        Some(newest) => Some(cache.at(task.engine(), task.conversation(), newest).await?),
        None => None,
    };
    let Some(context) = context.filter(Context::awaits_answer) else {
        return task.decide(|tx| fail(tx, &nothing_to_answer())).await;
    };

    let (sections, tools) = (render_sections(invocation, &context).await?, &invocation.selection.specs);
    let change = if context.has_baseline() {
        context.prompt().change_to(&sections, tools)
    } else {
        let needed = has_head || !sections.is_empty() || !tools.is_empty() || **context.prompt() != Prompt::default();
        needed.then(|| PromptChange { baseline: true, sections, tools: tools.clone(), ..PromptChange::default() })
    };
    let added = change.as_ref().map_or(0, |change| tokens::of_change(change).tokens());
    let size = context.tokens().saturating_add(added);
    let pressure = if settings.manual_compaction || turn.compacted { Pressure::None } else { window.pressure(size) };
    let cutoff = context.cutoff();
    // The next step extends the cached context, and would have to copy whatever is still shared.
    drop(context);

    let system = change.map(|change| Body::entry(kind::SYSTEM, Message::System(change)));
    task.decide(|tx| {
        match pressure {
            Pressure::Blocking => return compact(tx, turn.clone(), None),
            Pressure::Background => Compaction::start_in_background(tx)?,
            Pressure::None => {}
        }
        let cutoff = system.clone().map_or(Ok(cutoff), |entry| tx.append(entry))?;
        let plan = Plan { model: model.clone(), thinking: settings.thinking, cutoff };
        Ok(Step::next(Generation::Request { turn: turn.clone(), plan }))
    })
    .await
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

/// Makes the turn wait for a compaction of its own.
pub(super) fn compact(
    tx: &mut Tx<'_>,
    mut turn: Turn,
    overflow: Option<(ModelId, String)>,
) -> Result<Step<Generation>, Error> {
    turn.compacted = true;
    turn.overflowed |= overflow.is_some();
    let trigger = if overflow.is_some() { Trigger::Overflow } else { Trigger::Threshold };
    let compaction = tx.spawn_child(Compaction::new(trigger, None))?;
    Ok(Step::wait(Wait::all_settled([compaction]), Generation::Compact { turn, compaction, overflow }))
}

pub(super) async fn after_compaction(
    task: &mut TaskContext,
    turn: Turn,
    compaction: TaskRef<Compaction>,
    overflow: Option<(ModelId, String)>,
) -> Result<Step<Generation>> {
    let outcome = task.outcome(compaction).await?;
    let failed = match outcome {
        Outcome::Completed(Compacted::Summarized) => None,
        Outcome::Completed(_) if overflow.is_none() => None,
        Outcome::Completed(Compacted::Declined) => Some("compaction was declined".into()),
        Outcome::Completed(_) => Some("there is nothing to compact".into()),
        outcome => outcome.into_result().err().map(|failure| format!("compaction failed: {}", failure.message)),
    };
    match (failed, overflow) {
        (None, _) => Ok(Step::next(Generation::Prepare(turn))),
        (Some(why), Some((model, refusal))) => {
            task.decide(|tx| request::give_up(tx, &model, format!("{refusal}; {why}"), Default::default())).await
        }
        (Some(why), None) => {
            let failure = Failure::new("model_error", format!("the context is too large for the model, and {why}"));
            task.decide(|tx| fail(tx, &failure)).await
        }
    }
}
