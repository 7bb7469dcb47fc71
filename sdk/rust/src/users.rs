//! Who is signed in. A handler that takes a [`User`] sends anyone else to sign in first, and one that
//! takes an `Option<User>` serves both.
//!
//! ```
//! use gale::users::{self, User};
//!
//! async fn greet(user: Option<User>) -> String {
//!     match user {
//!         Some(user) => format!("Hello, {}", user.nickname),
//!         None => format!("Sign in at {}", users::login_url("/")),
//!     }
//! }
//! ```

use std::convert::Infallible;

use axum::extract::{FromRequestParts, OptionalFromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};

use crate::IS_HOSTED;
use crate::platform::users as host;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct User {
    /// Key the user's data by this, which stays the same if the address changes.
    pub id: String,
    pub email: String,
    /// What the address has before its `@`.
    pub nickname: String,
    /// What it has after.
    pub auth_domain: String,
    pub is_admin: bool,
}

pub fn current() -> Option<User> {
    let host::User { id, email, nickname, auth_domain, is_admin } = IS_HOSTED.then(host::current)??;
    Some(User { id, email, nickname, auth_domain, is_admin })
}

/// False if nobody is signed in.
pub fn is_admin() -> bool {
    current().is_some_and(|user| user.is_admin)
}

/// A link that signs the visitor in, and then leads to `destination`, a path of this app.
pub fn login_url(destination: &str) -> String {
    if IS_HOSTED { host::login_url(destination) } else { "/_ah/login".into() }
}

pub fn logout_url(destination: &str) -> String {
    if IS_HOSTED { host::logout_url(destination) } else { "/_ah/logout".into() }
}

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = Response;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Response> {
        current().ok_or_else(|| {
            match crate::server::target().path_and_query().filter(|_| head.method.is_safe()) {
                Some(target) => Redirect::to(&login_url(target.as_str())).into_response(),
                None => (StatusCode::UNAUTHORIZED, "Sign in first.\n").into_response(),
            }
        })
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for User {
    type Rejection = Infallible;

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Option<Self>, Infallible> {
        Ok(current())
    }
}
