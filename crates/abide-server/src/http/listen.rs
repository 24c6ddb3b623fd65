//! Accepting connections, and draining them. `axum::serve` has no timeouts, and would wait for ever for a client
//! that has stopped reading.

use std::{pin::pin, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_io_timeout::TimeoutWriter;

use crate::server::Shared;

/// How long the requests in progress get once the server is stopping.
const DRAIN: Duration = Duration::from_secs(3);

/// The largest request head, and about what is buffered for a client that does not read.
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) async fn listen(mut listener: TcpListener, router: Router, shared: &Shared) {
    let limits = &shared.options.limits;
    let most_connections = limits.watchers.saturating_add(limits.other_connections);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.head_timeout).max_buf_size(BUFFER_BYTES);

    let mut connections = JoinSet::new();
    loop {
        let socket = tokio::select! {
            biased;
            () = shared.stopping.cancelled() => break,
            Some(_) = connections.join_next() => continue,
            (socket, _) = Listener::accept(&mut listener), if connections.len() < most_connections => socket,
        };
        // It only fails on a socket that is already dead.
        let _ = socket.set_nodelay(true);
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(limits.body_timeout));
        let connection =
            http.serve_connection(TokioIo::new(Box::pin(socket)), TowerToHyperService::new(router.clone()));
        let stopping = shared.stopping.clone();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            // A connection's errors are its client's to report.
            if stopping.run_until_cancelled(&mut connection).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = tokio::time::timeout(DRAIN, connection).await;
            }
        });
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}
