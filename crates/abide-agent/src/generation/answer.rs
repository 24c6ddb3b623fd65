//! Giving hooks their say on an answer.

use abide_core::{EntryId, Result, Step, TaskContext};

use super::{Generation, Run, answer, fail};
use crate::{AfterAnswer, Invocation, Message, entry::Body, inbox::has_queued_start, kind};

pub(super) async fn step(
    task: &mut TaskContext,
    invocation: &Invocation,
    run: Run,
    id: EntryId,
) -> Result<Step<Generation>> {
    let entry = invocation.conversation().entry(id).await?;
    task.gate().await?;
    let mut go_on = None;
    for hook in &invocation.selection.hooks.after_answer {
        if let Ok(AfterAnswer::Continue(text)) = invocation.hook("after-answer", hook, entry.clone()).await? {
            go_on = Some(text);
            break;
        }
    }

    task.decide(|tx| match &go_on {
        Some(text) if !has_queued_start(tx)? => {
            tx.append(Body::entry(kind::USER, Message::carry_on(text)))?;
            let mut run = Run { cut_replies: 0, ..run.clone() };
            match run.count_round(invocation) {
                Ok(()) => run.hand_on(tx),
                Err(failure) => fail(tx, &failure),
            }
        }
        _ => answer(tx, id),
    })
    .await
}
