//! What the collector answers over HTTP.

use std::time::Duration;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use prometheus::{TEXT_FORMAT, TextEncoder};

use crate::{
    bus::Bus,
    store::Store,
    web::{self, Access, Site},
};

const DATABASE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Services {
    pub store: Store,
    pub bus: Bus,
}

/// A token guards everything but `/healthz`, which tells nothing of the fleet.
pub fn router(services: Services, site: Site, access: &Access) -> Router {
    let mut probes = Router::new().route("/metrics", get(metrics));
    if matches!(access, Access::Token(_)) {
        probes = access.guard(probes);
    }
    probes.route("/healthz", get(health)).with_state(services).merge(web::router(site, access))
}

async fn stored_runs(store: &Store) -> Option<i64> {
    tokio::time::timeout(DATABASE_DEADLINE, store.arrivals()).await.ok()?.ok()
}

async fn health(State(Services { store, bus }): State<Services>) -> impl IntoResponse {
    if !bus.is_up() {
        (StatusCode::SERVICE_UNAVAILABLE, "no link to the broker\n")
    } else if stored_runs(&store).await.is_none() {
        (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn metrics(State(Services { store, bus }): State<Services>) -> Result<Response, StatusCode> {
    let runs = stored_runs(&store).await;
    let gauges = [
        ("warpwatch_broker_up", "Whether messages can arrive", Some(bus.is_up().into())),
        ("warpwatch_database_up", "Whether the database answers", Some(runs.is_some().into())),
        ("warpwatch_runs", "Runs in the database, from all collectors and imports", runs),
    ];
    let text = TextEncoder::new().encode_to_string(&prometheus::gather());
    let mut text = text.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    for (name, help, value) in gauges {
        if let Some(value) = value {
            text += &format!("# HELP {name} {help}\n# TYPE {name} gauge\n{name} {value}\n");
        }
    }
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response())
}
