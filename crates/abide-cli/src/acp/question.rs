//! A tool's question, as a form if the editor shows those, and otherwise as the command that answers it.

use abide::{
    Error,
    question::{Field, FieldKind, OpenQuestion, Question, Response},
};
use agent_client_protocol::v1::schema::{
    CreateElicitationRequest, ElicitationAction, ElicitationFormMode, ElicitationSchema, ElicitationSessionScope,
};
use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{content, editor::Editor};
use crate::terminal::{approval::OPERATOR, text};

/// How often a form is shown whose answers do not fit.
const ATTEMPTS: usize = 3;

/// Dropping the future withdraws the form.
pub(super) async fn ask(editor: &Editor, open: &OpenQuestion) {
    if editor.shows_forms && by_form(editor, open).await.is_ok() {
        return;
    }
    let command = editor.session.setup.command(&["answer", &open.id.to_string()]) + open.question.placeholder();
    editor.note(format_args!(
        "`{}` asks:\n{}\nTo answer it (or, with --decline or --cancel, not to):\n{}",
        open.tool,
        content::fenced(&text::safe(&open.question.to_string())),
        content::fenced(&command),
    ));
}

async fn by_form(editor: &Editor, open: &OpenQuestion) -> Result<()> {
    // The protocol's mode for pages is accepted before the visit, and a question only after it.
    let page = open.question.url.as_ref().map(|url| format!("\n\nVisit this page before you accept: {url}"));
    let message = format!("{} asks: {}{}", open.tool, text::safe(&open.question.message), page.unwrap_or_default());
    let mut fault = String::new();
    for _ in 0..ATTEMPTS {
        let form = ElicitationFormMode::new(ElicitationSessionScope::new(editor.id.clone()), schema(&open.question)?);
        let request = CreateElicitationRequest::new(form, format!("{message}{fault}"));
        let response = match editor.connection.send_request(request).block_task().await?.action {
            ElicitationAction::Accept(accepted) => Response::accept(accepted.content)?,
            ElicitationAction::Decline => Response::Decline,
            _ => Response::Cancel,
        };
        match editor.session.harness.respond(open.id, response, OPERATOR).await {
            Ok(_) | Err(Error::NotFound(_)) => return Ok(()),
            Err(Error::Invalid(why)) => fault = format!("\n\nThat answer does not fit: {why}"),
            Err(error) => return Err(error.into()),
        }
    }
    bail!("no answer fits")
}

fn schema(question: &Question) -> Result<ElicitationSchema> {
    let properties = Map::from_iter(question.fields.iter().map(|field| (field.name.clone(), property(field))));
    let required = Vec::from_iter(question.fields.iter().filter(|field| field.required).map(|field| &field.name));
    Ok(serde_json::from_value(json!({ "type": "object", "properties": properties, "required": required }))?)
}

fn property(field: &Field) -> Value {
    let choices = Vec::from_iter(field.choices.iter().map(|it| json!({ "const": it.value, "title": it.label })));
    let mut property = match field.kind {
        FieldKind::Choice => json!({ "type": "string", "oneOf": choices }),
        _ => field.schema.clone(),
    };
    if field.kind == FieldKind::Choices {
        property["items"] = json!({ "anyOf": choices });
    }
    property["title"] = json!(field.label);
    property["description"] = json!(field.description);
    property["default"] = json!(field.default);
    property
}
