//! The HTTP interface.

mod assets;
mod guard;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Query, State, WebSocketUpgrade, ws::WebSocket},
    middleware,
    response::Response,
    routing::{get, post},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

pub(crate) use self::{assets::require_app, guard::Guard};
use crate::{
    Error, Result, Shared,
    live::{self, PodChoice},
    project::{Edit, Place},
    run::{self, Order, Request},
};

/// Room for a large project file twice over: as it was, and as it is to be.
const LARGEST_BODY: usize = 32 << 20;
/// Updates that come faster than this reach the page as one.
const UPDATE_INTERVAL: Duration = Duration::from_millis(50);

type App = State<Arc<Shared>>;

pub(crate) fn router(shared: Arc<Shared>, guard: Guard) -> Router {
    let api = Router::new()
        .route("/events", get(events))
        .route("/logs", get(logs))
        .route("/terminal", get(terminal))
        .route("/outputs", post(outputs))
        .route("/project", post(project))
        .route("/edit", post(edit))
        .route("/source", post(source))
        .route("/schema", post(schema))
        .route("/environment", post(environment))
        .route("/history", post(history))
        .route("/revision", post(revision))
        .route("/snapshots", post(snapshots))
        .route("/operate", post(operate))
        .route("/plan", post(plan))
        .route("/apply", post(apply))
        .route("/stop", post(stop))
        .route_layer(middleware::from_fn_with_state(guard.clone(), guard::token));
    Router::new()
        .nest("/api", api)
        .fallback(get(assets::file))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(guard, guard::site))
        .with_state(shared)
}

/// Sends the page each part of the state, at first and whenever it changes.
async fn events(State(shared): App, upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(|mut socket: WebSocket| async move {
        let mut project = shared.workspace.views();
        let mut plan = shared.runner.plans();
        let mut run = shared.runner.runs();
        let mut status = shared.health.subscribe();
        let mut checked = shared.workspace.checked.subscribe();
        project.mark_changed();
        checked.mark_changed();
        plan.mark_changed();
        run.mark_changed();
        status.mark_changed();
        loop {
            // In this order, the page has a plan before it hears that there is one.
            let message = tokio::select! {
                biased;
                value = next(&mut project) => json!({"project": value}),
                value = next(&mut checked) => json!({"checked": value}),
                value = next(&mut plan) => json!({"plan": shared.workspace.masked(value)}),
                value = next(&mut run) => json!({"run": shared.workspace.masked(value)}),
                value = next(&mut status) => json!({"status": shared.workspace.masked(value)}),
                received = socket.recv() => if matches!(received, Some(Ok(_))) { continue } else { break },
            };
            if socket.send(message.to_string().into()).await.is_err() {
                break;
            }
            tokio::time::sleep(UPDATE_INTERVAL).await;
        }
    })
}

async fn next<T: Serialize>(receiver: &mut watch::Receiver<T>) -> Value {
    // The senders live as long as the socket, which holds them.
    let _ = receiver.changed().await;
    json!(*receiver.borrow_and_update())
}

async fn logs(
    State(shared): App,
    Query(choice): Query<PodChoice>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.on_upgrade(|socket| async move { live::logs(socket, &shared, choice).await })
}

async fn terminal(
    State(shared): App,
    Query(choice): Query<PodChoice>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.on_upgrade(|socket| async move { live::terminal(socket, &shared, choice).await })
}

async fn outputs(State(shared): App, Json(instance): Json<String>) -> Result<Json<Value>> {
    live::outputs(&shared, &instance).await.map(Json)
}

async fn project(State(shared): App) -> Result<Json<Arc<Value>>> {
    shared.workspace.current().await?;
    Ok(Json(shared.workspace.views().borrow().clone()))
}

#[derive(Deserialize)]
struct EditRequest {
    revision: u64,
    #[serde(flatten)]
    edit: Edit,
}

async fn edit(State(shared): App, Json(request): Json<EditRequest>) -> Result<Json<Arc<Value>>> {
    shared
        .workspace
        .edit(request.revision, request.edit)
        .await
        .map(Json)
}

async fn source(State(shared): App, Json(place): Json<Place>) -> Result<Json<String>> {
    shared.workspace.current().await?.source(&place).map(Json)
}

async fn schema(State(shared): App, Json(id): Json<String>) -> Result<Json<Value>> {
    Ok(Json(shared.workspace.current().await?.args_schema(&id)?))
}

async fn environment(
    State(shared): App,
    Json(name): Json<Option<String>>,
) -> Result<Json<Arc<Value>>> {
    let _turn = shared.runner.turn().await?;
    shared.runner.forget();
    shared.workspace.choose(name).await.map(Json)
}

async fn history(State(shared): App) -> Result<Json<Value>> {
    let revisions = live::session(&shared).await?.history().await?;
    Ok(Json(shared.workspace.masked(json!(revisions))))
}

async fn revision(State(shared): App, Json(number): Json<u64>) -> Result<Json<Value>> {
    let details = live::session(&shared).await?.revision(number).await?;
    Ok(Json(shared.workspace.masked(json!(details))))
}

async fn snapshots(State(shared): App, Json(instance): Json<String>) -> Result<Json<Value>> {
    let session = live::session(&shared).await?;
    // A request is dropped with its page, and this has a pod to clean up.
    let listing = tokio::spawn(async move { session.snapshots(&instance).await });
    Ok(Json(json!(listing.await.map_err(Error::new)??)))
}

async fn operate(State(shared): App, Json(order): Json<Order>) -> Result<Json<()>> {
    run::operate(shared, order).await.map(Json)
}

async fn plan(State(shared): App, Json(request): Json<Request>) -> Result<Json<()>> {
    run::plan(shared, request).await.map(Json)
}

#[derive(Deserialize)]
struct Approval {
    plan: u64,
}

async fn apply(State(shared): App, Json(approval): Json<Approval>) -> Result<Json<()>> {
    run::apply(shared, approval.plan).await.map(Json)
}

async fn stop(State(shared): App) -> Json<()> {
    shared.runner.stop();
    Json(())
}
