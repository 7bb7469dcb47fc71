//! The people on the team. Whoever signs in becomes one.

use askama::Template;
use axum::extract::multipart::MultipartError;
use axum::extract::{Multipart, Path};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Redirect};
use bytes::Bytes;
use gale::datastore::{self, Entity, Key};
use gale::images::Image;
use gale::users::User;
use gale::{Error, Result, Timestamp, memcache};
use serde::{Deserialize, Serialize};

const NAME_CHARS_MAX: usize = 100;
const AVATAR_PIXELS: u32 = 128;

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub id: String,
    pub email: String,
    pub name: String,
    /// Anyone can forge a sender, so mail is known by the secret address that it comes to.
    pub mail_secret: String,
    pub avatar_changed: Option<Timestamp>,
}

impl Entity for Member {
    const KIND: &str = "Member";
}

#[derive(Serialize, Deserialize)]
struct Avatar {
    webp: Bytes,
}

impl Entity for Avatar {
    const KIND: &str = "Avatar";
    const UNINDEXED: &[&str] = &["webp"];
}

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings {
    member: Member,
}

impl Member {
    pub fn of(user: &User) -> Result<Self> {
        let key = Key::<Self>::named(&user.id);
        if let Some(member) = datastore::get(&key)?.filter(|member| member.email == user.email) {
            return Ok(member);
        }
        datastore::transaction(|| {
            let member = Self {
                email: user.email.clone(),
                ..datastore::get(&key)?.unwrap_or_else(|| Self::new(user))
            };
            datastore::put(&key, &member)?;
            Ok(member)
        })
    }

    pub fn inbox(&self) -> String {
        format!("update-{}@{}", self.mail_secret, gale::mail::domain())
    }

    pub fn with_inbox(address: &str) -> Result<Option<Self>> {
        let address = address.to_lowercase();
        let Some((secret, _)) = address.strip_prefix("update-").and_then(|rest| rest.split_once('@')) else {
            return Ok(None);
        };
        Ok(Self::query().equal("mail_secret", secret).first()?.map(|(_, member)| member))
    }

    /// It changes with the picture, so that browsers can keep each for good.
    pub fn avatar_url(&self) -> String {
        match self.avatar_changed {
            Some(changed) => format!("/avatars/{}?{}", self.id, changed.as_micros()),
            None => "/static/nobody.svg".into(),
        }
    }

    fn new(user: &User) -> Self {
        let mut secret = [0; 16];
        gale::fill_random(&mut secret);
        Self {
            id: user.id.clone(),
            email: user.email.clone(),
            name: user.nickname.clone(),
            mail_secret: format!("{:032x}", u128::from_le_bytes(secret)),
            avatar_changed: None,
        }
    }
}

pub async fn show(user: User) -> Result<Html<String>> {
    Ok(Html(Settings { member: Member::of(&user)? }.render()?))
}

pub async fn save(user: User, mut form: Multipart) -> Result<Redirect> {
    let malformed = |error: MultipartError| Error::new(error.status(), error.body_text());
    let mut member = Member::of(&user)?;
    let mut avatar = None;
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        let is_photo = field.name() == Some("photo");
        let contents = field.bytes().await.map_err(malformed)?;
        if !is_photo {
            member.name = String::from_utf8_lossy(&contents).trim().into();
        } else if !contents.is_empty() {
            avatar = Some(Avatar {
                webp: Image::new(contents).fill(AVATAR_PIXELS, AVATAR_PIXELS).to_webp(85)?.into(),
            });
            member.avatar_changed = Some(Timestamp::now());
        }
    }
    if !(1..=NAME_CHARS_MAX).contains(&member.name.chars().count()) || member.name.contains(char::is_control)
    {
        return Err(Error::new(StatusCode::BAD_REQUEST, "Write a name of up to 100 characters."));
    }
    if let Some(avatar) = avatar {
        datastore::put(&Key::named(&user.id), &avatar)?;
    }
    datastore::put(&Key::named(&user.id), &member)?;
    // Any week's page may show the old name.
    memcache::flush()?;
    Ok(Redirect::to("/"))
}

pub async fn avatar(Path(member): Path<String>) -> Result<impl IntoResponse> {
    let avatar = datastore::get(&Key::<Avatar>::named(&member))?;
    let Avatar { webp } =
        avatar.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "There is no such avatar."))?;
    Ok(([(CONTENT_TYPE, "image/webp"), (CACHE_CONTROL, "private, max-age=31536000")], webp))
}
