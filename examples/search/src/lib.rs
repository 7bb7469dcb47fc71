mod index;
mod page;
mod text;

use axum::Router;
use axum::routing::get;

gale::serve!(
    Router::new().route("/", get(page::search)),
    jobs: [text::wordcount, text::grep, text::sort, text::urlcount, index::index],
);
