//! An approval, as a request for permission.

use abide::{
    Approval, Decision, Error,
    app::{script_of, unambiguous},
};
use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest, ToolCallId,
    ToolCallUpdate, ToolCallUpdateFields,
};

use super::{content, editor::Editor};
use crate::terminal::{approval::OPERATOR, text};

const ALLOW_ONCE: &str = "allow_once";
const ALLOW_ALWAYS: &str = "allow_always";
const REJECT: &str = "reject";

/// What came of asking.
#[derive(PartialEq)]
pub(super) enum Asked {
    /// It is decided, or the person has been told how to decide it.
    SeenTo,
    /// The editor says that the person has cancelled the turn.
    Cancelled,
}

/// Dropping the future withdraws the request. The editor lacks the `call` if the reply that made it was erased.
pub(super) async fn ask(editor: &Editor, approval: &Approval, call: Option<ToolCallId>) -> Asked {
    let fields = describe(editor, approval).await;
    let call = match call {
        Some(id) => ToolCallUpdate::new(id, fields),
        None => ToolCallUpdate::new(approval.id.to_string(), fields.title(approval.tool.clone())),
    };
    let request = RequestPermissionRequest::new(editor.id.clone(), call, options(approval));
    let chosen = match editor.connection.send_request(request).block_task().await.map(|response| response.outcome) {
        Ok(RequestPermissionOutcome::Cancelled) => return Asked::Cancelled,
        Ok(RequestPermissionOutcome::Selected(selected)) => Some(selected.option_id),
        _ => None,
    };
    let decision = match chosen.as_ref().map(|option| &*option.0) {
        Some(ALLOW_ONCE) => Decision::approve(OPERATOR),
        Some(ALLOW_ALWAYS) if approval.grant.is_some() => Decision::approve(OPERATOR).for_conversation(),
        Some(REJECT) => Decision::deny(OPERATOR),
        _ => {
            tell_how_to_decide(editor, approval, "The editor gave no decision.");
            return Asked::SeenTo;
        }
    };
    match editor.session.harness.decide(approval.id, decision).await {
        Ok(_) => {}
        Err(Error::NotFound(_)) => editor.note("That call had been decided elsewhere, or had expired."),
        Err(error) => tell_how_to_decide(editor, approval, &format!("The decision was not taken: {error}.")),
    }
    Asked::SeenTo
}

pub(super) fn tell_how_to_decide(editor: &Editor, approval: &Approval, why: &str) {
    let command = content::fenced(&editor.session.setup.command(&["approve", &approval.id.to_string()]));
    let tool = &approval.tool;
    editor.note(format_args!("{why} `{tool}` still waits. To approve it (or, with --deny, deny it):\n{command}"));
}

/// An editor need not show `raw_input`, so the content has all that the approval covers.
async fn describe(editor: &Editor, approval: &Approval) -> ToolCallUpdateFields {
    let Approval { tool, arguments, reason, place, conversation, .. } = approval;
    let within = match *conversation == conversation.tree.root() {
        true => String::new(),
        false => format!(" in subagent {conversation}"),
    };
    let shown_arguments = match script_of(tool, arguments) {
        Some(script) => unambiguous(script),
        None => unambiguous(&format!("{arguments:#}")),
    };
    let facts = format!(
        "{tool}{} needs approval{within}:\n{shown_arguments}\nWhy it asks: {}\nIt would run in {}.",
        text::called_by(approval),
        text::safe(reason),
        text::safe(&place.to_string()),
    );
    // It may have been decided meanwhile.
    let file = editor.session.operator.texts_of_approval(approval.id).await.unwrap_or_default();
    let parts = file.map(content::change).into_iter().chain([content::fenced(&facts).into()]);
    ToolCallUpdateFields::new().name(tool.clone()).raw_input(arguments.clone()).content(Vec::from_iter(parts))
}

fn options(approval: &Approval) -> Vec<PermissionOption> {
    let always = approval.grant.as_ref().map(|grant| {
        let name = format!("Allow {grant} in this conversation");
        PermissionOption::new(ALLOW_ALWAYS, name, PermissionOptionKind::AllowAlways)
    });
    let once = PermissionOption::new(ALLOW_ONCE, "Allow once", PermissionOptionKind::AllowOnce);
    let reject = PermissionOption::new(REJECT, "Reject", PermissionOptionKind::RejectOnce);
    [once].into_iter().chain(always).chain([reject]).collect()
}
