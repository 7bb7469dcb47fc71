//! Making, changing and dropping an app's tables.

use super::{Alteration, AppTables, Granularity, Schema, WideTable, error_in};
use crate::error::{require, to_the_end};
use crate::{Code, Result};

/// Beyond this, an app's tables are split only as they grow.
const TABLETS_BY_HAND_MAX: usize = 2000;
const ALTERATIONS_MAX: usize = 1000;

impl AppTables {
    /// Those that the token has any right to, in the order of their names.
    pub async fn list(&self) -> Result<Vec<(String, Schema)>> {
        let all = self.tables.catalog.list(self.owner).await?.into_iter();
        Ok(all.filter(|it| self.rights.may_see(&it.name).is_ok()).map(|it| (it.name, it.schema)).collect())
    }

    pub async fn describe(&self, name: &str) -> Result<Schema> {
        self.rights.may_see(name)?;
        Ok(self.tables.catalog.find(self.owner, name).await?.schema)
    }

    /// It starts with a tablet at each of `splits`.
    pub async fn create(
        &self,
        name: &str,
        granularity: Granularity,
        alterations: &[Alteration],
        splits: Vec<Vec<u8>>,
    ) -> Result<Schema> {
        self.rights.check_admin().and_then(|()| check_count(alterations))?;
        let schema =
            WideTable::check_splits(&splits).and_then(|()| Schema::empty(granularity).altered(alterations));
        let schema = schema.map_err(|error| error_in(name, error))?;
        self.check_room_for_tablets(splits.len()).await?;
        let (Self { tables, owner, .. }, name) = (self.clone(), name.to_owned());
        to_the_end(async move {
            tables.catalog.create(owner, &name, schema.clone(), splits).await.map(|()| schema)
        })
        .await
    }

    /// All of them apply, or none.
    pub async fn alter(&self, name: &str, alterations: Vec<Alteration>) -> Result<Schema> {
        self.rights.check_admin().and_then(|()| check_count(&alterations))?;
        self.gate.pass(true)?;
        let (Self { tables, owner, .. }, name) = (self.clone(), name.to_owned());
        to_the_end(async move { tables.catalog.alter(owner, &name, &alterations).await }).await
    }

    pub async fn drop(&self, name: &str) -> Result<()> {
        self.rights.check_admin()?;
        self.gate.pass(true)?;
        let (Self { tables, owner, .. }, name) = (self.clone(), name.to_owned());
        to_the_end(async move {
            let was_there = tables.catalog.drop(owner, &name).await?;
            if was_there { Ok(()) } else { Err(error_in(&name, gale_bigtable::Error::NoTable)) }
        })
        .await
    }

    pub async fn flush(&self, name: &str) -> Result<()> {
        self.rights.check_admin()?;
        self.on(name, |table| async move { table.flush().await }).await
    }

    pub async fn compact(&self, name: &str) -> Result<()> {
        self.rights.check_admin()?;
        self.on(name, |table| async move { table.compact().await }).await
    }

    /// At that row, or else each tablet that has enough in its middle.
    pub async fn split(&self, name: &str, at: Option<&[u8]>) -> Result<()> {
        self.rights.check_admin()?;
        self.check_room_for_tablets(1).await?;
        self.on(name, |table| async move { table.split(at).await }).await
    }

    async fn check_room_for_tablets(&self, more: usize) -> Result<()> {
        if more > 0 && self.tables.catalog.tablets_of(self.owner).await + more > TABLETS_BY_HAND_MAX {
            let rule =
                format!("beyond {TABLETS_BY_HAND_MAX} tablets, an app's tables are split only as they grow");
            return Err(Code::OverQuota.because(rule));
        }
        Ok(())
    }
}

fn check_count(alterations: &[Alteration]) -> Result<()> {
    require(alterations.len() <= ALTERATIONS_MAX, || {
        format!("one call may make at most {ALTERATIONS_MAX} changes to a table's families")
    })
}
