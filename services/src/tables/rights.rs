//! What a token may do with its app's tables.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::catalog::check_name;
use crate::error::{quoted, require};
use crate::{Code, Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rights {
    pub read: Vec<Scope>,
    pub write: Vec<Scope>,
    /// It may create, alter and drop tables.
    pub admin: bool,
}

/// As text, `TABLE` or `TABLE:FAMILY`, where `*` is any table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Scope {
    table: Option<String>,
    family: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

impl Rights {
    pub fn all() -> Self {
        Self { read: vec![Scope::default()], write: vec![Scope::default()], admin: true }
    }

    /// `None` is all of them.
    pub(super) fn readable_families(&self, table: &str) -> Result<Option<Vec<String>>> {
        let families: Option<Vec<_>> =
            self.scopes(Access::Read, table).map(|scope| scope.family.clone()).collect();
        if families.as_ref().is_some_and(Vec::is_empty) {
            return Err(refusal(format!("read the table {}", quoted(table))));
        }
        Ok(families)
    }

    /// Without a family, for all of them.
    pub(super) fn check(&self, access: Access, table: &str, family: Option<&str>) -> Result<()> {
        if self.scopes(access, table).any(|scope| scope.family.is_none() || scope.family.as_deref() == family)
        {
            return Ok(());
        }
        let verb = if matches!(access, Access::Read) { "read" } else { "write" };
        let part = family.map_or("every family".into(), |family| format!("the family {}", quoted(family)));
        Err(refusal(format!("{verb} {part} of the table {}", quoted(table))))
    }

    pub(super) fn check_admin(&self) -> Result<()> {
        if self.admin { Ok(()) } else { Err(refusal("create, alter or drop tables".into())) }
    }

    pub(super) fn may_see(&self, table: &str) -> Result<()> {
        if self.admin
            || self.scopes(Access::Read, table).chain(self.scopes(Access::Write, table)).next().is_some()
        {
            return Ok(());
        }
        Err(refusal(format!("use the table {}", quoted(table))))
    }

    fn scopes(&self, access: Access, table: &str) -> impl Iterator<Item = &Scope> {
        let all = if matches!(access, Access::Read) { &self.read } else { &self.write };
        all.iter().filter(move |scope| scope.table.as_deref().is_none_or(|own| own == table))
    }
}

fn refusal(deed: String) -> Error {
    Code::NotAllowed.because(format!("the token may not {deed}"))
}

impl FromStr for Scope {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (table, family) = text.split_once(':').unwrap_or((text, "*"));
        let [table, family] = [table, family].map(|name| (name != "*").then(|| name.to_owned()));
        table.iter().try_for_each(|table| check_name(table))?;
        require(family.iter().all(|family| gale_bigtable::wide::is_name(family)), || {
            format!("{} is neither TABLE nor TABLE:FAMILY", quoted(text))
        })?;
        Ok(Self { table, family })
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.table.as_deref().unwrap_or("*"))?;
        self.family.iter().try_for_each(|family| write!(out, ":{family}"))
    }
}

impl TryFrom<String> for Scope {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        scope.to_string()
    }
}
