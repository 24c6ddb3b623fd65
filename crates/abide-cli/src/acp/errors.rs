//! Errors as the editor gets them. Editors show the message, so all that a person needs is in that.

use std::process::ExitCode;

use agent_client_protocol::{Error, JsonRpcResponse, Responder, V1};

use crate::exit;

/// What would make a command exit with 2 is the editor's fault.
pub(super) fn for_editor(error: &anyhow::Error) -> Error {
    let is_wrong_call = exit::status(error) == ExitCode::from(2);
    let kind = if is_wrong_call { Error::invalid_params() } else { Error::internal_error() };
    Error::new(kind.code, format!("{error:#}"))
}

pub(super) fn respond<T: JsonRpcResponse>(responder: Responder<T, V1>, result: anyhow::Result<T>) {
    // It fails only if the editor has left.
    let _ = responder.respond_with_result(result.map_err(|error| for_editor(&error)));
}
