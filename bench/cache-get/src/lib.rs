//! Hello, with its greeting read from Memcache for each request.

use axum::Router;
use axum::routing::get;
use gale::memcache::Cache;

const GREETINGS: Cache<String> = Cache::new("greetings");

gale::serve!(
    Router::new().route("/", get(async || GREETINGS.get_or_compute("hello", || Ok("Hello, world\n".into()))))
);
