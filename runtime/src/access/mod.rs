//! Who a caller is, and what its roles allow.

mod root;
mod tokens;

use std::sync::Arc;

use gale_services::tables::Rights;
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};
use http::HeaderMap;
pub use root::RootKey;
pub use tokens::{AppGrant, Token, Tokens};

use crate::api::Role;
use crate::error::{Error, Result};
use crate::platform::Platform;

#[derive(Clone)]
pub enum Holder {
    /// Of a node's `admin-token`.
    Root,
    /// A program on the machine that runs `gale dev`, with no token.
    Local,
    Of(Arc<Token>),
}

pub struct Doorman {
    pub root: RootKey,
    pub platform: Arc<Platform>,
}

impl Doorman {
    pub async fn identify(&self, headers: &HeaderMap) -> Result<Holder> {
        let refusal = |cause| {
            Error::Unauthenticated(format!(
                "{cause}; the node's own is in `admin-token`, in its data folder, and `gale tokens create` makes others"
            ))
        };
        let bearer = headers.typed_get::<Authorization<Bearer>>();
        let bearer = bearer.ok_or_else(|| refusal("the request has no token"))?;
        match self.platform.tokens.find(bearer.token()).await? {
            Some(token) if token.has_expired(self.platform.now()) => Err(refusal("the token has expired")),
            Some(token) => Ok(Holder::Of(token)),
            None if self.root.has_signed(bearer.token()) => Ok(Holder::Root),
            None => Err(refusal("the node refused the token, which is mistyped, revoked or another node's")),
        }
    }
}

impl Holder {
    pub fn everywhere(&self) -> Option<Role> {
        match self {
            Self::Root => Some(Role::Admin),
            Self::Local => Some(Role::Owner),
            Self::Of(token) => token.everywhere,
        }
    }

    /// `serial` is `None` for an app that does not exist.
    pub fn role_in(&self, serial: Option<u64>) -> Option<Role> {
        self.everywhere().max(self.grant_in(serial).and_then(|grant| grant.role))
    }

    /// Whether it may use the app's Datastore, and what it may do with its tables. `None` is nothing.
    pub fn data_rights_in(&self, serial: Option<u64>) -> Option<(bool, Option<&Arc<Rights>>)> {
        match self.role_in(serial) {
            Some(Role::Owner | Role::Admin) => Some((true, None)),
            _ => self.grant_in(serial).map(|grant| (grant.datastore, Some(&grant.tables))),
        }
    }

    pub fn token(&self) -> Option<&Token> {
        if let Self::Of(token) = self { Some(token) } else { None }
    }

    /// For the audit log.
    pub fn name(&self) -> String {
        match self {
            Self::Root => "admin-token".into(),
            Self::Local => "this machine".into(),
            Self::Of(token) => token.title(),
        }
    }

    fn grant_in(&self, serial: Option<u64>) -> Option<&AppGrant> {
        self.token()?.grants.iter().find(|grant| Some(grant.serial) == serial)
    }
}
