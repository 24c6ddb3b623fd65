//! The routes of a page that uses the AI SDK's `useChat`.

use axum::{
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::conversations::find_or_create;
use crate::{
    access::Caller,
    chat::{Answer, Chat, Terms, decisions, history, input_id_of, submit_of},
    http::{App, Documented, Json, Operation, Path, Query, Refusal, Result, Route},
    input::Checked,
    wire::{ChatHistory, ChatMessage, ChatReader, ChatRequest, Create, Done, Role},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/v1/chat", Role::Member, send, "Take a message of `useChat`, and stream its answer"),
        Route::get("/v1/chat/{id}", Role::Viewer, messages, "Give the messages that a page starts with"),
        Route::get("/v1/chat/{id}/stream", Role::Viewer, resume, "Stream your latest answer again, unless you have it"),
        Route::post("/v1/chat/{id}/stop", Role::Member, stop, "Stop the run of your latest message at once"),
    ]
}

async fn send(app: App, caller: Caller, headers: HeaderMap, Json(request): Json<ChatRequest>) -> Result<Answer> {
    // An approval is answered in the message that shows it, which need not be the last.
    let is_named =
        |message: &&ChatMessage| message.role == "assistant" && request.message_id.as_ref() == Some(&message.id);
    let decided_in = request.messages.iter().find(is_named).filter(|_| !request.regenerates());
    match request.message.as_ref().or(decided_in).or(request.messages.last()) {
        Some(message) if message.role == "user" => ask(&app, caller, &headers, &request, message).await,
        Some(message) if message.role == "assistant" => decide(&app, &caller, &request, message).await,
        _ => Err(Refusal::invalid("the last message must be a user's, or an assistant's with answers to approvals")),
    }
}

async fn ask(
    app: &App,
    caller: Caller,
    headers: &HeaderMap,
    request: &ChatRequest,
    message: &ChatMessage,
) -> Result<Answer> {
    let seat = app.feeds.seat()?;
    let terms = Terms::new(&caller, request, message)?;
    let input = Checked::of(app, &caller, headers, submit_of(request, message)?).await?.with_data(terms.as_data());
    let mut chat = match Chat::find(app, &caller, &request.id).await? {
        Some(chat) => chat,
        None => start(app, &caller, request).await?,
    };
    chat.caller.check_may_act_in(&chat.conversation).await?;
    chat.author.clone_from(&request.author);
    if request.author.is_some() {
        chat.share().await?;
    }

    let author = request.author.as_ref().unwrap_or(&caller.name);
    let is_redone = request.regenerates() || request.message_id.as_ref() == Some(&message.id);
    let previous = request.messages.iter().rfind(|other| other.role == "user" && other.id != message.id);
    let repeated = chat.input(&message.id).await?.map(|input| input.id);
    match chat.known(&message.id, previous.map(|previous| &*previous.id), is_redone).await? {
        Some(known) if is_redone => chat.go_back(app, known, terms.is_guests.then_some(author)).await?,
        Some(_) if repeated.is_none() => {
            return Err(Refusal::conflict("request_conflict", "this message was answered before the chat was forked"));
        }
        _ => app.readers.stop_deserted(&chat, author, repeated).await?,
    }
    let submitted = input.submit(&chat.caller, &chat.conversation).await?;
    let record = app.harness.submission(submitted).record().await?;
    Ok(Answer::to(app, chat, &record, seat).held_by_page(!request.keep_running))
}

async fn start(app: &App, caller: &Caller, request: &ChatRequest) -> Result<Chat> {
    let create = Create {
        name: Some(request.id.clone()),
        settings: request.settings.clone(),
        shared: request.author.is_some(),
        ..Create::default()
    };
    let first = find_or_create(app, caller, &create).await?;
    Chat::of(app, caller.refreshed(app).await?, first).await
}

async fn decide(app: &App, caller: &Caller, request: &ChatRequest, answer: &ChatMessage) -> Result<Answer> {
    let seat = app.feeds.seat()?;
    let chat = to_act_in(app, caller, &request.id).await?;
    let decided = decisions(answer);
    let message = decided.iter().find_map(|decided| decided.late_for()).map_or_else(|| input_id_of(answer), Ok)?;
    let input = chat.input(message).await?.ok_or_else(|| Refusal::not_found("such answer in this chat"))?;
    if request.author.is_some() && request.author != input.author {
        return Err(Refusal::forbidden("that answer is to someone else's message"));
    }
    if decided.is_empty() {
        return Err(Refusal::invalid("the last message is an assistant's, and answers no approval"));
    }
    Answer::to(app, chat, &input, seat).go_on(&answer.parts, decided, &Terms::new(caller, request, answer)?).await
}

async fn to_act_in(app: &App, caller: &Caller, id: &str) -> Result<Chat> {
    let chat = Chat::find(app, caller, id).await?.ok_or_else(|| Refusal::not_found("such chat"))?;
    chat.caller.check_may_act_in(&chat.conversation).await?;
    Ok(chat)
}

/// A chat that has had no message is empty, and not missing, since a page asks before its first.
async fn messages(
    app: App,
    caller: Caller,
    Path(id): Path<String>,
    Query(reader): Query<ChatReader>,
) -> Result<Json<ChatHistory>> {
    let Some(mut chat) = Chat::find(&app, &caller, &id).await? else { return Ok(Json(ChatHistory::default())) };
    chat.author = reader.author;
    Ok(Json(ChatHistory { conversation: Some(chat.conversation.id()), messages: history(&chat).await? }))
}

async fn resume(app: App, caller: Caller, Path(id): Path<String>, Query(reader): Query<ChatReader>) -> Result<Resumed> {
    let Some(mut chat) = Chat::find(&app, &caller, &id).await? else { return Ok(Resumed(None)) };
    chat.author = reader.author;
    let Some(input) = chat.latest_input().await? else { return Ok(Resumed(None)) };
    if !app.readers.may_have_missed(&chat, &input).await? {
        return Ok(Resumed(None));
    }
    let seat = app.feeds.seat()?;
    if !input.state.is_settled() {
        chat.note_resumption().await?;
    }
    Ok(Resumed(Some(Answer::to(&app, chat, &input, seat))))
}

async fn stop(
    app: App,
    caller: Caller,
    Path(id): Path<String>,
    Query(reader): Query<ChatReader>,
) -> Result<Json<Done>> {
    let mut chat = to_act_in(&app, &caller, &id).await?;
    chat.author = reader.author;
    chat.caller.wait_for(&app, chat.stop_run()).await??;
    Ok(Json(Done {}))
}

impl Documented for Answer {
    fn as_output(operation: &mut Operation<'_>) {
        operation.reply("text/event-stream", json!({ "type": "string" }));
    }
}

struct Resumed(Option<Answer>);

impl IntoResponse for Resumed {
    fn into_response(self) -> Response {
        self.0.map_or_else(|| StatusCode::NO_CONTENT.into_response(), IntoResponse::into_response)
    }
}

impl Documented for Resumed {
    fn as_output(operation: &mut Operation<'_>) {
        Answer::as_output(operation);
        operation.may_be_empty();
    }
}
