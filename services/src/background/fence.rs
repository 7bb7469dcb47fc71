//! Makes sure that a queue, a cron table or a job has one owner whose writes count. Each claim stores
//! a new token, and an owner's commits read it in their own transaction.

use gale_entities::{Database, Error, Key, Mutation, Outcome, Reader};
use gale_machine::{Format, random_id};

use crate::Result;
use crate::records::Records;
use crate::shares::Hold;

const FORMAT: Format = Format { name: "owner's token", version: 1 };

pub struct Fence {
    records: Records,
    key: Key,
    token: u64,
}

impl Fence {
    pub const KIND: &str = "Owner";

    /// From now on, whoever had it before can commit nothing.
    pub async fn claim(database: Database, name: &str, hold: &Hold) -> Result<Self> {
        let mut transaction = database.begin(None);
        let fence = Self {
            records: Records { database, format: FORMAT },
            key: Key::root(Self::KIND, name),
            token: random_id(),
        };
        // With the row locked first, a node that is paused here cannot depose its successor.
        fence.is_held(&transaction.reader()?).await?;
        hold.confirm()?;
        transaction.commit(vec![fence.records.put(fence.key.clone(), &fence.token)]).await?;
        Ok(fence)
    }

    pub async fn is_held(&self, reader: &Reader<'_>) -> gale_entities::Result<bool> {
        Ok(self.records.get_through(reader, self.key.clone()).await? == Some(self.token))
    }

    /// For the last commit.
    pub fn removal(&self) -> Mutation {
        Mutation::delete(self.key.clone())
    }

    /// Gives `None`, having written nothing, if another owner has claimed it since.
    pub async fn commit(&self, mutations: &[Mutation]) -> Result<Option<Vec<Outcome>>> {
        let mut transaction = self.records.database.begin(None);
        loop {
            let attempt = async {
                match self.is_held(&transaction.reader()?).await? {
                    true => Ok(Some(transaction.commit(mutations.into()).await?.outcomes)),
                    false => Ok(None),
                }
            };
            match attempt.await {
                Err(Error::Contended) => transaction.restart(),
                outcome => return Ok(outcome?),
            }
        }
    }
}
