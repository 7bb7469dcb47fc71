//! What one entity becomes under a commit's mutations of it.

use std::borrow::Cow;

use gale_bigtable::Cell;
use gale_machine::Micros;

use crate::error::require;
use crate::limits::{self, COMMIT_BYTES_MAX};
use crate::rows::horizon;
use crate::value::encode_entity;
use crate::{Action, Error, Key, Mutation, OnConflict, Outcome, Properties, Result, Versioned};

/// What is left of the bytes that one commit may write.
pub struct Allowance(usize);

impl Default for Allowance {
    fn default() -> Self {
        Self(COMMIT_BYTES_MAX)
    }
}

impl Allowance {
    pub fn spend(&mut self, size_bytes: usize) -> Result<()> {
        require(size_bytes <= self.0, || {
            format!("a commit may have at most {} MiB; write in smaller batches", COMMIT_BYTES_MAX >> 20)
        })?;
        self.0 -= size_bytes;
        Ok(())
    }
}

/// An entity's row as the commit finds it.
pub struct Before {
    /// Empty if the entity was deleted.
    cell: Option<Cell>,
    pub entity: Option<Versioned>,
}

pub struct Edit<'a> {
    before: &'a Before,
    pub properties: Option<Cow<'a, Properties>>,
    /// `None` if this commit creates it.
    pub created: Option<Micros>,
}

impl Before {
    pub fn decode(key: &Key, cell: Option<Cell>) -> Result<Self> {
        let live = cell.as_ref().filter(|cell| !cell.value().is_empty());
        Ok(Self { entity: live.map(|cell| Versioned::decode(key.clone(), cell)).transpose()?, cell })
    }

    pub fn properties(&self) -> Option<&Properties> {
        self.entity.as_ref().map(|stored| &stored.entity.properties)
    }

    fn is_as_at(&self, version: Micros, now: Micros) -> bool {
        if let Some(stored) = &self.entity {
            return stored.version == version;
        }
        // A deletion after `version` would still be on record, if that is within the horizon.
        let deleted = self.cell.as_ref().map_or(Micros::MIN, Cell::timestamp);
        version == 0 || (deleted.max(horizon(now))..=now.max(deleted)).contains(&version)
    }
}

impl<'a> Edit<'a> {
    pub fn of(before: &'a Before) -> Self {
        let created = before.entity.as_ref().map(|stored| stored.created);
        Self { before, properties: before.properties().map(Cow::Borrowed), created }
    }

    /// Fills in the outcome's `conflicted` and `transformed`.
    pub fn apply(
        &mut self,
        mutation: &'a Mutation,
        now: Micros,
        allowance: &mut Allowance,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Mutation { action, key, properties: given, mask, transforms, condition } = mutation;
        if let Some(condition) = condition.filter(|condition| !self.before.is_as_at(condition.version, now)) {
            outcome.conflicted = true;
            return match condition.on_conflict {
                OnConflict::SkipMutation => Ok(()),
                OnConflict::FailCommit => Err(Error::Conflict(key.to_string())),
            };
        }
        match (action, self.properties.is_some()) {
            (Action::Insert, true) => return Err(Error::AlreadyExists(key.to_string())),
            (Action::Update, false) => return Err(Error::NotFound(key.to_string())),
            (Action::Delete, _) => (self.properties, self.created) = (None, None),
            _ if mask.is_none() && transforms.is_empty() => self.properties = Some(Cow::Borrowed(given)),
            _ => {
                let mut properties = match mask {
                    Some(mask) => {
                        let mut stored = self.properties.take().unwrap_or_default().into_owned();
                        mask.write(given, &mut stored)?;
                        stored
                    }
                    None => given.clone(),
                };
                for transform in transforms {
                    let (result, compared_bytes) = transform.apply(&mut properties, now)?;
                    allowance.spend(compared_bytes / 8)?;
                    outcome.transformed.push(result);
                }
                allowance.spend(limits::check_entity(key, &properties)?)?;
                self.properties = Some(Cow::Owned(properties));
            }
        }
        Ok(())
    }

    /// The entity's new cell, unless it is as it was.
    pub fn changed_cell(&self) -> Option<Vec<u8>> {
        let Some(properties) = &self.properties else { return self.before.entity.is_some().then(Vec::new) };
        let cell = encode_entity(self.created, properties);
        // Equal values may differ in their bytes, as 0.0 and -0.0 do.
        let is_unchanged = self.before.entity.as_ref().is_some_and(|stored| {
            stored.entity.properties == **properties
                && encode_entity(Some(stored.created), &stored.entity.properties) == cell
        });
        (!is_unchanged).then_some(cell)
    }
}
