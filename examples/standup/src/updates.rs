//! One update for each member and week. A later one replaces it.

use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use gale::datastore::{self, Entity, Key};
use gale::memcache::Cache;
use gale::users::{self, User};
use gale::{Error, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::members::Member;
use crate::previews::{self, Preview};
use crate::week::Week;

const TEXT_CHARS_MAX: usize = 20_000;
/// By week. It holds nothing that depends on who is looking.
const FEEDS: Cache<String> = Cache::new("feeds").expiring(Duration::from_secs(3600));
/// Longer than rendering takes, so that a page which was read before a change is not cached after it.
const HOLD: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Update {
    week: String,
    pub author: Key<Member>,
    pub text: String,
    previews: Vec<Preview>,
    pub at: Timestamp,
}

impl Entity for Update {
    const KIND: &str = "Update";
    const UNINDEXED: &[&str] = &["text", "previews"];
}

#[derive(Deserialize)]
pub struct Choice {
    week: Option<String>,
    reminded: Option<usize>,
}

#[derive(Deserialize)]
pub struct Draft {
    text: String,
}

#[derive(Template)]
#[template(path = "week.html")]
struct Page {
    week: Week,
    member: Member,
    own_text: String,
    is_admin: bool,
    reminded: Option<usize>,
    logout_url: String,
    feed: String,
}

#[derive(Template)]
#[template(path = "feed.html")]
struct Feed {
    entries: Vec<(Update, Member)>,
}

pub async fn show(user: User, Query(choice): Query<Choice>) -> Result<Html<String>> {
    let week = choice.week.as_deref().map_or(Ok(Week::now()), Week::parse)?;
    let member = Member::of(&user)?;
    let page = Page {
        own_text: datastore::get(&key(week, &member))?.map(|update| update.text).unwrap_or_default(),
        feed: FEEDS.get_or_compute(&week.to_string(), || render_feed(week))?,
        logout_url: users::logout_url("/"),
        is_admin: user.is_admin,
        reminded: choice.reminded,
        member,
        week,
    };
    Ok(Html(page.render()?))
}

pub async fn submit(user: User, Form(draft): Form<Draft>) -> Result<Redirect> {
    publish(&Member::of(&user)?, &draft.text).await?;
    Ok(Redirect::to("/"))
}

pub async fn publish(member: &Member, text: &str) -> Result<()> {
    // A reply may quote the secret address that it was sent to.
    let (week, text) = (Week::now(), text.trim().replace("\r\n", "\n").replace(&member.mail_secret, "…"));
    if !(1..=TEXT_CHARS_MAX).contains(&text.chars().count()) {
        return Err(Error::new(StatusCode::BAD_REQUEST, "An update has 1 to 20,000 characters."));
    }
    let previews = previews::of(&text).await;
    let update = Update {
        week: week.to_string(),
        author: Key::named(&member.id),
        text,
        previews,
        at: Timestamp::now(),
    };
    datastore::put(&key(week, member), &update)?;
    FEEDS.delete_and_hold(&update.week, HOLD)?;
    Ok(())
}

/// Newest first.
pub fn of_week(week: Week) -> Result<Vec<Update>> {
    let found = Update::query().equal("week", week.to_string()).fetch()?;
    let mut updates: Vec<_> = found.items.into_iter().map(|(_, update)| update).collect();
    updates.sort_by_key(|update| std::cmp::Reverse(update.at));
    Ok(updates)
}

fn render_feed(week: Week) -> Result<String> {
    let updates = of_week(week)?;
    let authors = datastore::get_all(updates.iter().map(|update| &update.author))?;
    let entries =
        updates.into_iter().zip(authors).filter_map(|(update, author)| Some((update, author?))).collect();
    Ok(Feed { entries }.render()?)
}

fn key(week: Week, member: &Member) -> Key<Update> {
    Key::named(format!("{week}/{}", member.id))
}
