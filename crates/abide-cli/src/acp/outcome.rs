//! How a prompt ends.

use abide::{Conversation, Error, Failure, Submission, app::label};
use agent_client_protocol::v1::schema::{PromptResponse, StopReason};
use anyhow::{Result, bail};

use super::editor::Editor;
use crate::work::how_to_continue;

/// The response to a prompt whose input has settled. A failure that the protocol has no word for is an error.
pub(super) async fn of(editor: &Editor, conversation: &Conversation, input: &Submission) -> Result<PromptResponse> {
    let failure = match input.answer().await {
        Ok(answer) if answer.cut => return Ok(PromptResponse::new(StopReason::MaxTokens)),
        Ok(_) => return Ok(PromptResponse::new(StopReason::EndTurn)),
        Err(Error::Unanswered(failure)) => failure,
        Err(error) => return Err(error.into()),
    };
    let reason = match &*failure.code {
        "aborted" => return Ok(PromptResponse::new(StopReason::Cancelled)),
        "output_limit" => StopReason::MaxTokens,
        "turn_limit" | "allowance" | "no_progress" => StopReason::MaxTurnRequests,
        "safety_stop" => StopReason::Refusal,
        _ => bail!(explain(editor, conversation, &failure).await?),
    };
    editor.note(explain(editor, conversation, &failure).await?);
    Ok(PromptResponse::new(reason))
}

/// Why a run ended without an answer, and what to do if another prompt would end the same way.
pub(super) async fn explain(editor: &Editor, conversation: &Conversation, failure: &Failure) -> Result<String> {
    let mut words = format!("The run ended without an answer: {}", failure.message);
    if failure.code == "budget" {
        let name = label(&*conversation.record().await?);
        words = format!("{words}\n{}", how_to_continue(&editor.session, conversation, &name, failure).await?);
    }
    Ok(words)
}
