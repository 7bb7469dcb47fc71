mod digest;
mod members;
mod post;
mod previews;
mod updates;
mod week;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};

const PHOTO_BYTES_MAX: usize = 32 << 20;

gale::serve!(
    Router::new()
        .route("/", get(updates::show).post(updates::submit))
        .route(
            "/settings",
            get(members::show).post(members::save).layer(DefaultBodyLimit::max(PHOTO_BYTES_MAX))
        )
        .route("/avatars/{member}", get(members::avatar))
        .route("/remind", post(post::remind))
        .route("/digest", get(digest::begin))
        .merge(gale::tasks::handler(digest::send))
        .route("/_ah/mail/{address}", post(post::receive))
        .route("/_ah/bounce", post(post::bounce))
);
