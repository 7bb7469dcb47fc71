//! Users: who someone is, by a password or by a provider's word. The front end has the pages and
//! the cookies.

mod accounts;
mod id_token;
mod passwords;
mod provider;
mod throttle;
mod tokens;

use std::net::IpAddr;
use std::sync::Arc;

use gale_entities::Database;
use gale_machine::{Clock, random_id};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::email::{Address, Pattern};
use crate::fetch::Fetch;
use crate::{Code, Result};
pub use accounts::{Account, Source};
use accounts::{Accounts, password_name};
use passwords::Passwords;
pub use provider::{Flow, Provider, ProviderSettings};
use throttle::Throttle;
pub use tokens::{Tokens, random_text};

/// An app's own routes for signing in and out. Both take `?continue=`.
pub const LOGIN_PATH: &str = "/_ah/login";
pub const LOGOUT_PATH: &str = "/_ah/logout";
/// It must fit in a cookie, with the rest of a sign-in. A longer one becomes `/`.
pub const DESTINATION_BYTES_MAX: usize = 2000;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct User {
    /// The same in every app, and for as long as the account exists.
    pub id: String,
    pub email: Address,
    pub is_admin: bool,
    is_outsider: bool,
}

impl User {
    /// One whom their address's domain does not vouch for must be listed by address.
    pub fn is_in(&self, patterns: &[Pattern]) -> bool {
        let mut counted =
            patterns.iter().filter(|pattern| !self.is_outsider || matches!(pattern, Pattern::Address(_)));
        counted.any(|pattern| self.email.is_in(std::slice::from_ref(pattern)))
    }
}

/// What a sign-in's cookie holds.
#[derive(Serialize, Deserialize)]
pub struct Pass {
    sub: String,
    proof: Proof,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Proof {
    Stamp(u64),
    Development { is_admin: bool },
}

pub enum Method {
    /// Anyone may be anyone.
    Development,
    Passwords,
    Provider(Box<Provider>),
}

pub struct Users {
    pub method: Method,
    pub tokens: Arc<Tokens>,
    /// Whom the provider may sign in. `None` is everyone.
    allowed: Option<Vec<Pattern>>,
    accounts: Accounts,
    passwords: Passwords,
    throttle: Throttle,
    clock: Arc<dyn Clock>,
}

impl Method {
    pub fn provider(settings: ProviderSettings, fetch: &Fetch) -> Self {
        Self::Provider(Provider::new(settings, fetch.for_node()).into())
    }
}

impl Users {
    pub async fn open(
        database: Database,
        clock: Arc<dyn Clock>,
        method: Method,
        allowed: Option<Vec<Pattern>>,
    ) -> Result<Self> {
        let accounts = Accounts::new(database);
        let tokens = Tokens::new(&accounts.secret().await?, clock.clone()).into();
        Ok(Self {
            method,
            tokens,
            allowed,
            accounts,
            passwords: Passwords::default(),
            throttle: Throttle::default(),
            clock,
        })
    }

    /// The account is read each time, so that removing it ends its sign-ins at once.
    pub async fn user_of(&self, pass: &Pass) -> Result<Option<User>> {
        Ok(match (&pass.proof, &self.method) {
            (&Proof::Development { is_admin }, Method::Development) => Some(User {
                id: stable_id("", &pass.sub),
                email: Address::parse(&pass.sub)?,
                is_admin,
                is_outsider: false,
            }),
            (&Proof::Stamp(stamp), _) => (self.accounts.get(&pass.sub).await?)
                .filter(|account| account.stamp == stamp && self.admits(account))
                .map(|account| account.user()),
            _ => None,
        })
    }

    /// It holds only under [`Method::Development`].
    pub fn pretend(email: &str, is_admin: bool) -> Result<Pass> {
        Ok(Pass { sub: Address::parse(email)?.folded().to_string(), proof: Proof::Development { is_admin } })
    }

    pub async fn sign_in_with_password(&self, email: &str, password: String, client: IpAddr) -> Result<Pass> {
        let name = password_name(&Address::parse(email)?);
        self.throttle.begin(client, &name, self.clock.elapsed()).map_err(|wait| {
            Code::OverQuota
                .because(format!("too many attempts have failed; wait {} seconds", wait.as_secs() + 1))
        })?;
        let account = self.accounts.get(&name).await?.filter(|account| self.admits(account));
        let hash = account.as_ref().and_then(|account| match &account.source {
            Source::Password { hash } => Some(hash.clone()),
            Source::Provider { .. } => None,
        });
        let (true, Some(account)) = (self.passwords.matches(password, hash).await?, account) else {
            return Err(Code::NotAllowed.because("the address or the password is wrong"));
        };
        self.throttle.forgive(client, &name);
        Ok(pass_of(&account))
    }

    /// The first sign-in makes the account.
    pub async fn sign_in_with_code(&self, flow: &Flow, code: &str, redirect_uri: &str) -> Result<Pass> {
        let Method::Provider(provider) = &self.method else {
            return Err(Code::NotAllowed.because("this node has no sign-in provider"));
        };
        let identity = provider.finish(flow, code, redirect_uri).await?;
        let email = identity.verified_email(provider.settings.trust_email)?;
        let is_outsider = identity.is_outside_its_domain(provider.issuer(), &email);
        let source = Source::Provider { issuer: provider.issuer().into(), is_outsider };
        let fresh = Account::new(
            stable_id(provider.issuer(), &identity.sub),
            email.clone(),
            source,
            self.clock.now(),
        );
        if !self.admits(&fresh) {
            return Err(Code::NotAllowed.because(format!("{email} is not among those who may sign in here")));
        }
        let account = match self.accounts.get(&fresh.name()).await? {
            Some(known) if known.email == email && known.source == fresh.source => Some(known),
            _ => {
                let update = |known: Option<Account>| Account {
                    email: email.clone(),
                    source: fresh.source.clone(),
                    ..known.unwrap_or(fresh.clone())
                };
                self.accounts.change(&fresh.name(), |known| Ok(Some(update(known)))).await?
            }
        };
        Ok(pass_of(&account.expect("it was found or made")))
    }

    pub async fn accounts(&self) -> Result<Vec<Account>> {
        let mut accounts = self.accounts.all().await?;
        accounts.sort_by(|left, right| left.email.cmp(&right.email));
        Ok(accounts)
    }

    /// From a backup, in place of any account with its name.
    pub async fn load(&self, account: Account) -> Result<()> {
        self.accounts.change(&account.name(), |_| Ok(Some(account.clone()))).await.map(drop)
    }

    pub async fn add(&self, email: &str, password: String, is_admin: bool) -> Result<()> {
        self.require_passwords()?;
        let (email, source) = (
            Address::parse(email)?.folded(),
            Source::Password { hash: self.passwords.hash(password).await? },
        );
        let account =
            Account { is_admin, ..Account::new(random_text()[..32].into(), email, source, self.clock.now()) };
        let add = |known: Option<Account>| match known {
            Some(known) => Err(Code::Invalid.because(format!(
                "{} has an account; `gale users passwd` changes its password",
                known.email
            ))),
            None => Ok(Some(account.clone())),
        };
        self.accounts.change(&account.name(), add).await.map(drop)
    }

    /// It ends the account's sign-ins.
    pub async fn set_password(&self, email: &str, password: String) -> Result<()> {
        self.require_passwords()?;
        let hash = self.passwords.hash(password).await?;
        self.throttle.reset(&password_name(&Address::parse(email)?));
        self.change_all(email, |account| match account.source {
            Source::Password { .. } => Some(Account {
                source: Source::Password { hash: hash.clone() },
                stamp: random_id(),
                ..account
            }),
            Source::Provider { .. } => Some(account),
        })
        .await
    }

    pub async fn set_admin(&self, email: &str, is_admin: bool) -> Result<()> {
        self.change_all(email, |account| Some(Account { is_admin, ..account })).await
    }

    pub async fn remove(&self, email: &str) -> Result<()> {
        self.change_all(email, |_| None).await
    }

    /// A provider may have given one address to several people in turn.
    async fn change_all(&self, email: &str, change: impl Fn(Account) -> Option<Account>) -> Result<()> {
        let email = Address::parse(email)?.folded();
        let mut accounts = self.accounts.all().await?;
        accounts.retain(|account| account.email == email);
        if accounts.is_empty() {
            return Err(Code::NotFound
                .because(format!("{email} has no account; `gale users list` shows those who do")));
        }
        for account in accounts {
            self.accounts.change(&account.name(), |known| Ok(known.and_then(&change))).await?;
        }
        Ok(())
    }

    fn admits(&self, account: &Account) -> bool {
        match (&account.source, &self.method) {
            (Source::Password { .. }, Method::Passwords) => true,
            (Source::Provider { issuer, .. }, Method::Provider(provider)) => {
                issuer == provider.issuer()
                    && self.allowed.as_ref().is_none_or(|allowed| account.user().is_in(allowed))
            }
            _ => false,
        }
    }

    fn require_passwords(&self) -> Result<()> {
        match &self.method {
            Method::Passwords => Ok(()),
            Method::Development => {
                Err(Code::Invalid.because("`gale dev` signs in as anyone, with no account"))
            }
            Method::Provider(provider) => Err(Code::Invalid.because(format!(
                "this node's accounts come from {}, and have no password here",
                provider.name()
            ))),
        }
    }
}

/// `destination` is where the browser goes afterwards.
pub fn url_with_destination(path: &str, destination: &str) -> String {
    let destination = if destination.len() > DESTINATION_BYTES_MAX { "/" } else { destination };
    format!(
        "{path}?continue={}",
        String::from_iter(url::form_urlencoded::byte_serialize(destination.as_bytes()))
    )
}

fn pass_of(account: &Account) -> Pass {
    Pass { sub: account.name(), proof: Proof::Stamp(account.stamp) }
}

fn stable_id(issuer: &str, subject: &str) -> String {
    hex::encode(&Sha256::digest(format!("{issuer} {subject}"))[..16])
}
