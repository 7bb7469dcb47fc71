use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use gale::datastore::{self, Cursor, Entity};
use gale::{Error, Result, Timestamp};
use serde::{Deserialize, Serialize};

gale::serve!(
    Router::new().route("/", get(home)).route("/sign", post(sign)).route("/greetings", get(greetings))
);

#[derive(Serialize, Deserialize)]
struct Greeting {
    author: String,
    text: String,
    at: Timestamp,
}

impl Entity for Greeting {
    const KIND: &str = "Greeting";
    const UNINDEXED: &[&str] = &["author", "text"];
}

#[derive(Deserialize)]
struct Paging {
    limit: Option<usize>,
    after: Option<Cursor<Greeting>>,
}

#[derive(Serialize, Template)]
#[template(path = "home.html")]
struct Listing {
    greetings: Vec<Greeting>,
    next: Option<Cursor<Greeting>>,
}

#[derive(Deserialize)]
struct Signature {
    #[serde(default)]
    author: String,
    text: String,
}

async fn home(Query(paging): Query<Paging>) -> Result<Html<String>> {
    Ok(Html(newest(paging)?.render()?))
}

async fn greetings(Query(paging): Query<Paging>) -> Result<Json<Listing>> {
    Ok(Json(newest(paging)?))
}

async fn sign(Form(form): Form<Signature>) -> Result<Redirect> {
    let author = Some(form.author.trim()).filter(|name| !name.is_empty()).unwrap_or("Anonymous");
    if form.text.trim().is_empty() || form.text.chars().count() > 10_000 || author.chars().count() > 100 {
        return Err(Error::new(
            StatusCode::BAD_REQUEST,
            "Write 1 to 10,000 characters, under a name of up to 100.",
        ));
    }
    datastore::add(&Greeting { author: author.into(), text: form.text, at: Timestamp::now() })?;
    Ok(Redirect::to("/"))
}

fn newest(paging: Paging) -> Result<Listing> {
    let limit = paging.limit.unwrap_or(10).clamp(1, 1000);
    let page = Greeting::query().order_descending("at").limit(limit).after(paging.after).fetch()?;
    Ok(Listing { greetings: page.items.into_iter().map(|(_, greeting)| greeting).collect(), next: page.next })
}
