//! Counts requests, by labels of which there can be only few.

use std::collections::BTreeMap;

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use parking_lot::Mutex;

use super::App;

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

/// A route's template, a method and a status.
type Labels = (String, &'static str, u16);

#[derive(Default)]
pub(crate) struct Traffic(Mutex<BTreeMap<Labels, u64>>);

impl Traffic {
    pub(crate) fn counts(&self) -> BTreeMap<Labels, u64> {
        self.0.lock().clone()
    }
}

pub(super) async fn count(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let method = METHODS.into_iter().find(|known| request.method() == known).unwrap_or("other");
    let response = next.run(request).await;
    *app.traffic.0.lock().entry((route, method, response.status().as_u16())).or_default() += 1;
    response
}
