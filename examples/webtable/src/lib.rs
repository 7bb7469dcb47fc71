mod html;
mod jobs;
mod pages;
mod views;

use axum::Router;
use axum::routing::{get, post};

gale::serve!(app(), jobs: [jobs::find, jobs::count_links]);

fn app() -> Router {
    pages::create_table().expect("the table can be made");
    Router::new()
        .route("/", get(views::list))
        .route("/page", get(views::show).put(views::put))
        .route("/crawl", post(views::crawl))
}
