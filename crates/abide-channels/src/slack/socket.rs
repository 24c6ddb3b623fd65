//! The Socket Mode connection. An envelope is acknowledged only once what it carries is stored.

use std::{convert::Infallible, pin::pin, time::Duration};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{
    net::TcpStream,
    task::JoinSet,
    time::{Instant, timeout},
};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, tungstenite::Message};

use super::{
    api::text,
    buttons::{self, Courtesy},
    catch_up,
    events::Listener,
};
use crate::Problem;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// After this much silence Slack is pinged, and after as much again the connection counts as dead.
const SILENCE: Duration = Duration::from_secs(20);

/// No two connections are opened within this time.
const RECONNECT_PACE: Duration = Duration::from_secs(1);

const MAX_COURTESIES: usize = 32;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub(super) async fn listen(listener: &Listener<'_>) -> Result<Infallible, Problem> {
    let mut socket = connect(listener).await?;
    // It starts once there is a socket, so that no message falls between the two.
    let mut catching_up = pin!(catch_up::keep_up(listener));
    let mut courtesies = JoinSet::new();
    loop {
        let opened = Instant::now();
        let reconnect = async {
            serve(listener, &mut socket, &mut courtesies).await?;
            tokio::time::sleep_until(opened + RECONNECT_PACE).await;
            connect(listener).await
        };
        socket = tokio::select! {
            new = reconnect => new?,
            Err(error) = &mut catching_up => return Err(error.into()),
        };
    }
}

async fn connect(listener: &Listener<'_>) -> Result<Socket, Problem> {
    let url = listener.api.socket_url().await?;
    let why = match timeout(CONNECT_TIMEOUT, tokio_tungstenite::connect_async(&url)).await {
        Ok(Ok((socket, _))) => return Ok(socket),
        Ok(Err(error)) => error.to_string().replace(&url, "its address"),
        Err(_) => "it took too long".into(),
    };
    Err(Problem::new(format!("Slack's socket cannot be opened: {why}"))
        .remedy("it is tried again; if this lasts, check the network, as the socket does not use a proxy"))
}

/// Returns when a new connection is needed.
async fn serve(listener: &Listener<'_>, socket: &mut Socket, courtesies: &mut JoinSet<()>) -> Result<(), Problem> {
    let (mut is_greeted, mut is_pinged) = (false, false);
    loop {
        let frame = match timeout(SILENCE, socket.next()).await {
            Ok(Some(Ok(frame))) if !frame.is_close() => frame,
            Err(_) if is_greeted && !is_pinged => {
                is_pinged = true;
                send(socket, Message::Ping(Default::default())).await;
                continue;
            }
            _ if is_greeted => return Ok(()),
            _ => return Err(Problem::new("Slack's socket gave no greeting").remedy("it is tried again")),
        };
        is_pinged = false;
        let envelope: Value = frame.to_text().ok().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let mut courtesy = None;
        match text(&envelope["type"]) {
            "hello" => is_greeted = true,
            "disconnect" => return disconnect(text(&envelope["reason"])),
            "events_api" => listener.event(&envelope["payload"]["event"]).await?,
            "interactive" => courtesy = buttons::press(listener.reception, &envelope["payload"]).await?,
            _ => {}
        }
        if let Some(id) = envelope["envelope_id"].as_str() {
            send(socket, Message::text(json!({ "envelope_id": id }).to_string())).await;
        }
        while courtesies.try_join_next().is_some() {}
        if let Some(Courtesy { method, arguments }) = courtesy.filter(|_| courtesies.len() < MAX_COURTESIES) {
            let api = listener.api.clone();
            courtesies.spawn(async move { drop(api.call_json(method, &arguments).await) });
        }
        if is_greeted {
            listener.reception.healthy().await?;
        }
    }
}

/// A socket that cannot be written to shows that at its next reading, and Slack delivers again what it has not heard of.
async fn send(socket: &mut Socket, message: Message) {
    let _ = timeout(SILENCE, socket.send(message)).await;
}

fn disconnect(reason: &str) -> Result<(), Problem> {
    match reason {
        "link_disabled" => {
            Err(Problem::new("Socket Mode is switched off").remedy("switch it on in the app's settings"))
        }
        "too_many_websockets" => Err(Problem::new("the app has too many connections")
            .remedy("stop the other programs that use its app-level token, as they also take its messages")),
        _ => Ok(()),
    }
}
