//! Computes for as many rounds as the path says. A clock would also count the time of other requests.

use std::hint::black_box;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;

gale::serve!(Router::new().route("/{rounds}", get(async |Path(rounds)| burn(rounds).to_string())));

fn burn(rounds: u64) -> u64 {
    (0..rounds).fold(1, |state: u64, round| black_box(state.rotate_left(5).wrapping_mul(31) ^ round))
}
