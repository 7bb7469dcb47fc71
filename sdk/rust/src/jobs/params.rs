//! What a job was started with.

use std::cell::Cell;
use std::fmt::Display;
use std::str::FromStr;

use super::invalid;
use crate::Result;

/// A parameter that the job's function never asks for is a mistake, and the job does not start.
pub struct Params {
    job_id: String,
    given: Vec<Param>,
}

struct Param {
    name: String,
    value: String,
    is_read: Cell<bool>,
}

impl Params {
    pub(super) fn new(job_id: String, given: Vec<(String, String)>) -> Self {
        let given = given.into_iter().map(|(name, value)| Param { name, value, is_read: false.into() });
        Self { job_id, given: given.collect() }
    }

    pub fn job_id(&self) -> &str {
        &self.job_id
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| {
            let given: Vec<_> = self.given.iter().map(|param| format!("`{}`", param.name)).collect();
            let given = if given.is_empty() { "none".into() } else { given.join(", ") };
            invalid(format!("it needs the parameter `{name}`, and was given {given}"))
        })
    }

    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let Some(param) = self.given.iter().find(|param| param.name == name) else { return Ok(None) };
        param.is_read.set(true);
        let refusal = |cause| invalid(format!("the parameter `{name}` cannot be {:?}: {cause}", param.value));
        param.value.parse().map(Some).map_err(refusal)
    }

    pub(super) fn check_all_read(&self) -> Result<()> {
        match self.given.iter().find(|param| !param.is_read.get()) {
            Some(unread) => Err(invalid(format!("it has no parameter `{}`", unread.name))),
            None => Ok(()),
        }
    }
}
