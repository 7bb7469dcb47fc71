//! Mutations as the API states them, and its rules on which may follow which.

use std::collections::HashMap;

use gale_entities::{Action, Change, Condition, Mask, Mutation, OnConflict, Transform};

use crate::proto::mutation::{ConflictDetectionStrategy, ConflictResolutionStrategy, Operation};
use crate::proto::property_transform::{ServerValue, TransformType};
use crate::status::{invalid, required};
use crate::values::{Partition, read_time};
use crate::{Result, proto, status_of};

impl Partition {
    pub fn read_mutations(
        &self,
        given: Vec<proto::Mutation>,
        is_transactional: bool,
    ) -> Result<Vec<Mutation>> {
        let mutations =
            given.into_iter().map(|mutation| self.read_mutation(mutation)).collect::<Result<Vec<_>>>()?;
        let mut last_actions = HashMap::new();
        for Mutation { action, key, .. } in
            mutations.iter().filter(|mutation| mutations.len() > 1 && mutation.key.is_complete())
        {
            let problem = match (last_actions.insert(key, *action), action) {
                (None, _) => continue,
                (Some(_), _) if !is_transactional => "has more than one mutation, which needs a transaction",
                (Some(Action::Insert | Action::Update | Action::Upsert), Action::Insert) => {
                    "is inserted after it is written"
                }
                (Some(Action::Delete), Action::Update) => "is updated after it is deleted",
                _ => continue,
            };
            return Err(invalid(format!("the entity {key} {problem}")));
        }
        Ok(mutations)
    }

    fn read_mutation(&self, given: proto::Mutation) -> Result<Mutation> {
        let strategy = given.conflict_resolution_strategy();
        let plain = match required(given.operation, "a mutation must insert, update, upsert or delete")? {
            Operation::Insert(entity) => Mutation::new(Action::Insert, self.read_entity(entity)?),
            Operation::Update(entity) => Mutation::new(Action::Update, self.read_entity(entity)?),
            Operation::Upsert(entity) => Mutation::new(Action::Upsert, self.read_entity(entity)?),
            Operation::Delete(key) => Mutation::delete(self.read_own_key(key)?),
        };
        let version = match given.conflict_detection_strategy {
            Some(ConflictDetectionStrategy::BaseVersion(version)) => Some(version),
            Some(ConflictDetectionStrategy::UpdateTime(time)) => Some(read_time("update_time", time)?),
            None if strategy == ConflictResolutionStrategy::StrategyUnspecified => None,
            None => {
                return Err(invalid(format!(
                    "resolving a conflict on {} needs `base_version` or `update_time`",
                    plain.key
                )));
            }
        };
        let on_conflict = if strategy == ConflictResolutionStrategy::Fail {
            OnConflict::FailCommit
        } else {
            OnConflict::SkipMutation
        };
        Ok(Mutation {
            mask: read_mask(given.property_mask)?,
            transforms: given
                .property_transforms
                .into_iter()
                .map(|given| self.read_transform(given))
                .collect::<Result<_>>()?,
            condition: version.map(|version| Condition { version, on_conflict }),
            ..plain
        })
    }

    fn read_transform(
        &self,
        proto::PropertyTransform { property, transform_type }: proto::PropertyTransform,
    ) -> Result<Transform> {
        let change = match transform_type {
            Some(TransformType::SetToServerValue(which)) if which == ServerValue::RequestTime as i32 => {
                Change::SetToRequestTime
            }
            Some(TransformType::Increment(operand)) => {
                Change::Increment(self.read_datum(&property, operand)?)
            }
            Some(TransformType::Maximum(operand)) => Change::Maximum(self.read_datum(&property, operand)?),
            Some(TransformType::Minimum(operand)) => Change::Minimum(self.read_datum(&property, operand)?),
            Some(TransformType::AppendMissingElements(array)) => {
                Change::AppendMissing(self.read_elements(&property, array)?)
            }
            Some(TransformType::RemoveAllFromArray(array)) => {
                Change::RemoveAll(self.read_elements(&property, array)?)
            }
            _ => return Err(invalid(format!("the transform of `{property}` does not say what to do"))),
        };
        Ok(Transform { property, change })
    }
}

pub fn read_mask(given: Option<proto::PropertyMask>) -> Result<Option<Mask>> {
    given.map(|mask| Mask::parse(&mask.paths)).transpose().map_err(status_of)
}
