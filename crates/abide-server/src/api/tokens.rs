//! Letting people in, and out.

use crate::{
    access::Caller,
    http::{App, Json, Path, Result, Route},
    wire::{Done, IssuedToken, List, NewToken, Role, Token},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/tokens", Role::Operator, list, "List tokens"),
        Route::post("/v1/tokens", Role::Operator, add, "Issue a token"),
        Route::delete("/v1/tokens/{name}", Role::Operator, revoke, "Revoke a token, with its cookies and watches"),
    ]
}

async fn list(app: App) -> Result<Json<List<Token>>> {
    Ok(Json(app.tokens.list().await?.into_iter().collect()))
}

async fn add(app: App, caller: Caller, Json(new): Json<NewToken>) -> Result<Json<IssuedToken>> {
    let issued = app.tokens.add(&new).await?;
    tracing::info!(name = new.name, role = %new.role, by = caller.name, "a token was issued");
    Ok(Json(issued))
}

async fn revoke(app: App, caller: Caller, Path(name): Path<String>) -> Result<Json<Done>> {
    app.tokens.revoke(&name).await?;
    tracing::info!(name, by = caller.name, "a token was revoked");
    app.revocations.check().await?;
    Ok(Json(Done {}))
}
