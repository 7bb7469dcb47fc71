use axum::Router;
use axum::routing::get;

gale::serve!(Router::new().route("/", get(async || "Hello, world\n")));
