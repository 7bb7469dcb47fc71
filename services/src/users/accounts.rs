//! Accounts, as platform records. One with a password is named `password:EMAIL`, and one from a
//! provider `provider:ID`. The order of fields and variants is the stored format.

use gale_entities::{Database, Key, Mutation};
use gale_machine::{Format, Micros, random_id};
use serde::{Deserialize, Serialize};

use super::User;
use crate::Result;
use crate::email::Address;
use crate::records::Records;

const FORMAT: Format = Format { name: "account", version: 1 };
const ACCOUNT: &str = "Account";
const ATTEMPTS_MAX: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub id: String,
    pub email: Address,
    pub source: Source,
    pub is_admin: bool,
    pub created: Micros,
    /// A sign-in holds for as long as this is what it was.
    pub(super) stamp: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Password {
        hash: String,
    },
    /// `is_outsider` if the domain of the address does not manage the account.
    Provider {
        issuer: String,
        is_outsider: bool,
    },
}

pub(super) struct Accounts(Records);

impl Account {
    pub(super) fn new(id: String, email: Address, source: Source, now: Micros) -> Self {
        Self { id, email, source, is_admin: false, created: now, stamp: random_id() }
    }

    pub fn user(&self) -> User {
        let is_outsider = matches!(self.source, Source::Provider { is_outsider: true, .. });
        User { id: self.id.clone(), email: self.email.clone(), is_admin: self.is_admin, is_outsider }
    }

    pub(super) fn name(&self) -> String {
        match self.source {
            Source::Password { .. } => password_name(&self.email),
            Source::Provider { .. } => format!("provider:{}", self.id),
        }
    }
}

pub(super) fn password_name(email: &Address) -> String {
    format!("password:{}", email.folded())
}

impl Accounts {
    pub fn new(database: Database) -> Self {
        Self(Records { database, format: FORMAT })
    }

    pub async fn get(&self, name: &str) -> Result<Option<Account>> {
        Ok(self.0.get(Key::root(ACCOUNT, name)).await?)
    }

    pub async fn all(&self) -> Result<Vec<Account>> {
        Ok(self.0.all(ACCOUNT, None).await?)
    }

    /// `change` is given the account if it exists, and gives what it is to be.
    pub async fn change(
        &self,
        name: &str,
        change: impl Fn(Option<Account>) -> Result<Option<Account>>,
    ) -> Result<Option<Account>> {
        self.transact(Key::root(ACCOUNT, name), change).await
    }

    /// The key that signs the sign-ins, which is made at the first start.
    pub async fn secret(&self) -> Result<[u8; 32]> {
        let key = Key::root("Secret", "sign-in");
        if let Some(secret) = self.0.get(key.clone()).await? {
            return Ok(secret);
        }
        Ok(self
            .transact(key, |secret| Ok(secret.or(Some(gale_machine::random_bytes::<32>()))))
            .await?
            .expect("it was just given"))
    }

    async fn transact<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        key: Key,
        change: impl Fn(Option<T>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut transaction = self.0.database.begin(None);
        for _ in 0..ATTEMPTS_MAX {
            let attempt = async {
                let changed = match change(self.0.get_through(&transaction.reader()?, key.clone()).await?) {
                    Ok(changed) => changed,
                    refusal => return Ok(refusal),
                };
                let mutation = match &changed {
                    Some(record) => self.0.put(key.clone(), record),
                    None => Mutation::delete(key.clone()),
                };
                transaction.commit(vec![mutation]).await.map(|_| Ok(changed))
            };
            match attempt.await {
                Err(gale_entities::Error::Contended) => transaction.restart(),
                outcome => return outcome?,
            }
        }
        Err(gale_entities::Error::Contended.into())
    }
}
