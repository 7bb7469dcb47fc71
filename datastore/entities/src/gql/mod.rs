//! GQL, Datastore's language for queries.
//!
//! ```text
//! statement  = select | AGGREGATE aggregations OVER "(" select ")"
//! select     = SELECT ("*" | aggregations | [DISTINCT [ON "(" names ")"]] ("*" | names))
//!              [FROM kind] [WHERE condition] [ORDER BY name [ASC | DESC], ...]
//!              [LIMIT place | LIMIT FIRST "(" place "," place ")"] [OFFSET place ["+" place]]
//! ```

mod conditions;
mod statement;
mod tokens;
mod values;

use std::collections::HashMap;

use tokens::Tokens;

use crate::error::require;
use crate::{Aggregation, Query, Result, Value};

/// Room for thirty long keys and more.
const TEXT_BYTES_MAX: usize = 256 << 10;

#[derive(Default)]
pub struct Gql<'a> {
    pub text: &'a str,
    /// A key that names this project is one of the database's own.
    pub project: &'a str,
    pub namespace: &'a str,
    /// If not, every value must be bound, which shows that none was pasted into the text.
    pub allows_literals: bool,
    /// For `@name`.
    pub named: HashMap<String, Binding>,
    /// For `@1` and on. Each must be used.
    pub positional: Vec<Binding>,
}

#[derive(Clone)]
pub enum Binding {
    Value(Value),
    Cursor(Vec<u8>),
}

#[derive(Debug, PartialEq)]
pub struct Statement {
    pub query: Query,
    /// Empty unless the statement aggregates.
    pub aggregations: Vec<Aggregation>,
}

struct Parser<'a> {
    gql: &'a Gql<'a>,
    tokens: Tokens<'a>,
    is_used: Vec<bool>,
    /// What bound values have added, since one may be used many times.
    bound_bytes: usize,
}

impl Gql<'_> {
    /// An error in the text gives its line and column.
    pub fn parse(&self) -> Result<Statement> {
        require(self.text.len() <= TEXT_BYTES_MAX, || {
            format!("GQL may have at most {} KiB", TEXT_BYTES_MAX >> 10)
        })?;
        let is_used = vec![false; self.positional.len()];
        let mut parser = Parser { gql: self, tokens: Tokens::of(self.text)?, is_used, bound_bytes: 0 };
        let statement = parser.statement()?;
        match parser.is_used.iter().position(|is_used| !is_used) {
            Some(unused) => {
                Err(crate::Error::Invalid(format!("@{} is bound, but the GQL does not use it", unused + 1)))
            }
            None => Ok(statement),
        }
    }
}
