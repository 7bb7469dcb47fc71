//! Users, Mail, URL Fetch and Images, as the tests direct. A failure is `{"error": "Kind: message"}`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::StatusCode;
use axum::routing::{any, get, post};
use axum::{Json, Router};
use gale::datastore::{self, Entity};
use gale::images::{self, Anchor, Canvas, Image, Layer};
use gale::mail::{Attachment, Bounce, Inbound, Message};
use gale::memcache::Cache;
use gale::users::{self, User};
use gale::{Result, Timestamp, fetch};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// While it has an item, the app answers mail with that status.
const REFUSAL: Cache<u16> = Cache::new("refusal");

pub fn routes() -> Router {
    let nested = Router::new().route("/user", any(async |user: User| user.email));
    Router::new()
        .route("/user", any(async || Json(users::current().map(|user| (user.email, user.is_admin, user.id)))))
        .route("/user/links", get(async || Json([users::login_url("/a?b&c"), users::logout_url("/")])))
        .nest("/nested", nested)
        .route("/mail/send", post(async |Json(letter)| report(send(letter).map(Value::from))))
        .route("/mail/received", get(received))
        .route("/mail/refuse/{status}", get(async |Path(status)| REFUSAL.set("", &status)))
        .route("/_ah/mail/{address}", post(receive))
        .route("/_ah/bounce", post(bounce))
        .route(
            "/fetch",
            post(async |Json(orders): Json<Vec<Order>>| {
                Json(fetch::all(orders.into_iter().map(fetch_one)).await)
            }),
        )
        .route("/fetch/again", get(fetch_again))
        .route("/image/{work}", post(image))
        .layer(DefaultBodyLimit::disable())
}

fn report(outcome: Result<Value>) -> Json<Value> {
    Json(outcome.unwrap_or_else(|error| json!({"error": format!("{error:?}")})))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Letter {
    from: Option<String>,
    to: Vec<String>,
    cc: Vec<String>,
    bcc: Vec<String>,
    reply_to: Vec<String>,
    subject: String,
    text: Option<String>,
    html: Option<String>,
    /// Each name, with the size of its contents.
    files: BTreeMap<String, usize>,
    headers: BTreeMap<String, String>,
}

fn send(letter: Letter) -> Result<String> {
    let mut message =
        letter.from.iter().fold(Message::new(letter.subject), |message, from| message.from(from));
    message = letter.to.iter().fold(message, Message::to);
    message = letter.cc.iter().fold(message, Message::cc);
    message = letter.bcc.iter().fold(message, Message::bcc);
    message = letter.reply_to.iter().fold(message, Message::reply_to);
    message = letter.text.iter().fold(message, Message::text);
    message = letter.html.iter().fold(message, Message::html);
    for (name, size) in letter.files {
        let file = Attachment::new(&name, (0..size).map(|place| place as u8).collect::<Vec<_>>());
        message = message.attach(if name == "logo.png" { file.content_id("logo") } else { file });
    }
    letter.headers.iter().fold(message, |message, (name, value)| message.header(name, value)).send()
}

#[derive(Serialize, Deserialize)]
struct Delivery {
    at: Timestamp,
    json: String,
}

impl Entity for Delivery {
    const KIND: &str = "Delivery";
    const UNINDEXED: &[&str] = &["json"];
}

fn note(what: Value) -> Result<StatusCode> {
    match REFUSAL.get("")?.filter(|&status| status != 200) {
        Some(status) => Ok(StatusCode::from_u16(status)?),
        None => {
            datastore::add(&Delivery { at: Timestamp::now(), json: what.to_string() }).map(|_| StatusCode::OK)
        }
    }
}

async fn receive(Path(address): Path<String>, mail: Inbound) -> Result<StatusCode> {
    let files: Vec<_> = mail.attachments.iter().map(|file| (&file.filename, file.contents.len())).collect();
    note(
        json!({"address": address, "from": mail.from.name, "subject": mail.subject, "text": mail.text, "files": files}),
    )
}

async fn bounce(Bounce { id, subject, recipients, cause, .. }: Bounce) -> Result<StatusCode> {
    note(json!({"bounce": id, "subject": subject, "recipients": recipients, "cause": cause}))
}

async fn received() -> Result<Json<Vec<Value>>> {
    let all = Delivery::query().order_ascending("at").fetch()?;
    Ok(Json(all.entities().map(|delivery| serde_json::from_str(&delivery.json).unwrap()).collect()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Order {
    url: String,
    post_bytes: Option<usize>,
    headers: BTreeMap<String, String>,
    timeout_millis: Option<u64>,
    no_redirects: bool,
    identify: bool,
    truncate: Option<usize>,
}

async fn fetch_one(order: Order) -> Value {
    let mut request = match order.post_bytes {
        Some(size) => fetch::post(order.url).body(vec![b'x'; size]),
        None => fetch::get(order.url),
    };
    request = order.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    request =
        order.timeout_millis.map(Duration::from_millis).into_iter().fold(request, fetch::Request::timeout);
    request = order.truncate.into_iter().fold(request, fetch::Request::truncate);
    request = if order.identify { request.identify() } else { request };
    let response = if order.no_redirects { request.no_redirects() } else { request }.await;
    let describe = |response: fetch::Response| {
        let text = if response.body.len() < 2000 {
            response.text()
        } else {
            format!("{} bytes", response.body.len())
        };
        json!({"status": response.status.as_u16(), "text": text, "url": response.url, "is_truncated": response.is_truncated})
    };
    report(response.map(describe)).0
}

/// Fetches itself.
async fn fetch_again(headers: axum::http::HeaderMap) -> String {
    let url =
        format!("http://{}/fetch/again", headers["x-appengine-default-version-hostname"].to_str().unwrap());
    fetch::get(url)
        .await
        .map_or_else(|error| format!("{:?}", error.kind()), |response| format!("+{}", response.text()))
}

async fn image(Path(work): Path<String>, file: Bytes) -> Result<Vec<u8>> {
    let image = Image::new(file.clone());
    match &*work {
        "describe" => {
            images::describe(&file).map(|it| format!("{} {} {}", it.width, it.height, it.media_type).into())
        }
        "histogram" => {
            image.histogram().map(|it| format!("{} {} {}", it.red[255], it.green[0], it.blue[255]).into())
        }
        "thumbnail" => image.resize(32, 32).to_jpeg(90),
        "avatar" => image.fill_at(16, 16, 0.0, 0.0).auto_contrast().to_webp(90),
        "chain" => image
            .crop(0.0, 0.0, 0.75, 1.0)
            .stretch(20, 10)
            .rotate(90)
            .flip_vertically()
            .flip_horizontally()
            .to_png(),
        "composite" => {
            let corner = Layer::new(image.clone()).anchor(Anchor::TopRight).offset(-1, 2).opacity(0.5);
            Canvas::new(200, 100).background(0x00ff00ff).layer(image).layer(corner).to_png()
        }
        _ => image.rotate(45).to_png(),
    }
}
