//! The dashboard and its JSON API. Each view finds one report, which a page lays out and the API
//! gives as it is.

mod access;
mod alerts;
mod api;
mod assets;
mod chart;
mod choices;
mod compare;
mod device;
mod explain;
mod fleet;
mod known;
mod links;
mod mistakes;
mod paging;
mod paste;
mod problem;
mod run;
mod site;
mod status;
mod text;
mod typed;
mod verdict;

pub use access::Access;
use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderName, StatusCode, header},
    middleware,
    routing::get,
};
pub use site::{FirstSteps, Site};
pub use text::hardware;
pub use verdict::report_file;

use self::problem::Problem;

/// Only our own files run or load, and no other site may frame a page.
const HEADERS: [(HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
];

pub fn router(site: Site, access: &Access) -> Router {
    let pages = Router::new()
        .route("/", get(fleet::page))
        .route("/alerts", get(alerts::page))
        .route("/alert", get(alerts::one_page))
        .route("/device", get(device::page))
        // Back must not show an alert as it was before it was acknowledged.
        .route_layer(middleware::map_response(async |response| (access::NO_STORE, response)))
        .route("/acknowledge", get(alerts::not_acknowledged).post(alerts::acknowledge))
        .route("/compare", get(compare::page))
        .route("/report", get(compare::download))
        .route("/explain", get(explain::page))
        .route(
            "/paste",
            get(paste::stored).post(paste::page).layer(DefaultBodyLimit::max(paste::BYTES)),
        )
        .route("/run", get(run::page));
    access
        .guard_pages(pages, &site.store)
        .merge(access.sign_in_and_out(&site.store))
        .merge(assets::router())
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this address does not take that kind of request",
            )
        })
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such page"))
        .nest("/api/v1", api::router(access, &site.store))
        .layer(middleware::map_response(async |response| (HEADERS, response)))
        .with_state(site)
}
