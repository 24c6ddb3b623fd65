//! Which message goes where.
//!
//! No message is read while a handler runs, so none of them waits. Those for an open tab join its queue at once, which
//! keeps a cancellation behind its prompt.

use std::sync::Arc;

use agent_client_protocol::{
    Agent, Client, Error, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo,
        schema::{
            AgentCapabilities, CancelNotification, CloseSessionRequest, CloseSessionResponse, Implementation,
            InitializeRequest, InitializeResponse, ListSessionsRequest, LoadSessionRequest, McpCapabilities,
            NewSessionRequest, PromptCapabilities, PromptRequest, SessionCapabilities, SessionCloseCapabilities,
            SessionListCapabilities, SetSessionConfigOptionRequest,
        },
    },
};

use super::{errors::respond, list, stdio, tab::Command, tabs::Tabs};

/// Answers the editor until it closes standard input.
pub(super) async fn serve(tabs: &Arc<Tabs>) -> Result<(), Error> {
    Agent
        .v1()
        .name("abide")
        .on_receive_request(
            async |request: InitializeRequest, responder, _| {
                tabs.meet(request.client_capabilities);
                responder.respond(introduction())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, connection: ConnectionTo<Client>| {
                let tabs = tabs.clone();
                tokio::spawn(async move { respond(responder, tabs.create(request, connection).await) });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, connection: ConnectionTo<Client>| {
                let tabs = tabs.clone();
                tokio::spawn(async move {
                    let id = request.session_id.clone();
                    respond(responder, tabs.load(request, connection).await);
                    // An editor may not be ready for a request about a session until it has that response.
                    tabs.send(&id, Command::CarryOn);
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ListSessionsRequest, responder, _| {
                let session = tabs.session.clone();
                tokio::spawn(async move { respond(responder, list::page(&session, request).await) });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: CloseSessionRequest, responder, _| {
                let tabs = tabs.clone();
                tokio::spawn(async move {
                    respond(responder, tabs.close(&request.session_id).await.map(|()| CloseSessionResponse::new()));
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, _| {
                tabs.send(&request.session_id, Command::Prompt(request.prompt, responder));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: SetSessionConfigOptionRequest, responder, _| {
                tabs.send(&request.session_id.clone(), Command::SetOption(request, responder));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |notification: CancelNotification, _| {
                tabs.send(&notification.session_id, Command::Cancel);
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(stdio::lines())
        .await
}

/// Whichever version the editor asks for, it is told the one that is spoken here, and decides whether to go on.
fn introduction() -> InitializeResponse {
    let sessions =
        SessionCapabilities::new().list(SessionListCapabilities::new()).close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    let agent = Implementation::new("abide", env!("CARGO_PKG_VERSION")).title("Abide");
    InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(agent)
}
