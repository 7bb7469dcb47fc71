//! The app's counters, and the platform's own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::protocol::Setback;
use crate::error::quoted;

pub const READ: &str = "records read";
pub const SKIPPED: &str = "bad records skipped";
pub const WRITTEN: &str = "lines written";
pub const STORED: &str = "entities stored";
pub const DELETED: &str = "entities deleted";
pub const CHANGED: &str = "rows changed";
const NAMES_MAX: usize = 500;
const NAME_BYTES_MAX: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters(pub BTreeMap<String, i64>);

impl Counters {
    pub(super) fn add(&mut self, name: &str, by: i64) {
        match self.0.get_mut(name) {
            Some(total) => *total = total.saturating_add(by),
            None => _ = self.0.insert(name.into(), by),
        }
    }

    pub(super) fn add_all<'a>(&mut self, more: impl IntoIterator<Item = &'a Self>) {
        more.into_iter().flat_map(|more| &more.0).for_each(|(name, by)| self.add(name, *by));
    }

    pub(super) fn add_of_app(&mut self, counted: &[(String, i64)]) -> Result<(), Setback> {
        counted.iter().try_for_each(|(name, by)| {
            if name.len() > NAME_BYTES_MAX {
                let rule =
                    format!("the name of the counter {} has over {NAME_BYTES_MAX} bytes", quoted(name));
                return Err(Setback::Fatal(rule));
            }
            self.add(name, *by);
            self.check()
        })
    }

    pub(super) fn check(&self) -> Result<(), Setback> {
        if self.0.len() > NAMES_MAX {
            return Err(Setback::Fatal(format!(
                "a job may have at most {NAMES_MAX} counters; emit pairs instead"
            )));
        }
        Ok(())
    }
}
