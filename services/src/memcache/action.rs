//! What a call does to one key, in a form that can go to the node that holds the key.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::items::{Items, as_bytes};
use super::{Counted, Expiry, Item, Policy, Step, Stored};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Action {
    Get,
    Store {
        #[serde(with = "as_bytes")]
        value: Arc<[u8]>,
        flags: u32,
        expiry: Expiry,
        policy: Policy,
    },
    Delete {
        hold: Duration,
    },
    Count {
        step: Step,
        initial: Option<(u64, Expiry)>,
    },
    Touch(Expiry),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Outcome {
    Found(Option<Item>),
    Stored(Stored),
    Existed(bool),
    Counted(Counted),
}

impl Action {
    pub fn apply(&self, items: &mut Items, key: &[u8]) -> Outcome {
        let now = items.now;
        match *self {
            Self::Get => Outcome::Found(items.get(key)),
            Self::Store { ref value, flags, expiry, policy } => {
                Outcome::Stored(items.store(policy, key, value.clone(), flags, expiry.time(now)))
            }
            Self::Delete { hold } => {
                Outcome::Existed(items.delete(key, (!hold.is_zero()).then(|| Expiry::After(hold).time(now))))
            }
            Self::Count { step, initial } => Outcome::Counted(items.count(
                key,
                step,
                initial.map(|(number, expiry)| (number, expiry.time(now))),
            )),
            Self::Touch(expiry) => Outcome::Existed(items.touch(key, expiry.time(now))),
        }
    }
}

impl Outcome {
    pub fn value_bytes(&self) -> usize {
        if let Self::Found(Some(item)) = self { item.value.len() } else { 0 }
    }

    pub fn found(self) -> Option<Item> {
        if let Self::Found(item) = self { item } else { None }
    }

    pub fn stored(self) -> Stored {
        if let Self::Stored(stored) = self { stored } else { Stored::No }
    }

    pub fn existed(self) -> bool {
        matches!(self, Self::Existed(true))
    }

    pub fn counted(self) -> Counted {
        if let Self::Counted(counted) = self { counted } else { Counted::Missing }
    }
}
