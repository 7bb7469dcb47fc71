//! What `gale bigtable` sends to `POST /v1/projects/APP/instances/INSTANCE:shell`, and what it gets.
//! Bytes are in hex.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const STATEMENT_BYTES_MAX: usize = 32 << 20;

/// A command of the shell, once it is parsed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub verb: String,
    pub arguments: Vec<Term>,
    /// That of the outcome before, to go on with a `scan` or a `count`.
    pub resume: Option<Resume>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    Text(#[serde(with = "hex")] Vec<u8>),
    Number(i64),
    Flag(bool),
    List(Vec<Term>),
    Map(Vec<(String, Term)>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    #[serde(with = "hex")]
    pub place: Vec<u8>,
    pub rows_so_far: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Exists(bool),
    Tables(Vec<String>),
    Families(Vec<FamilyAttributes>),
    Rows(Vec<ShellRow>, Option<Resume>),
    Count(u64, Option<Resume>),
    Counter(i64),
    /// The first row of each tablet but the first.
    Splits(Vec<Term>),
}

#[derive(Serialize, Deserialize)]
pub struct FamilyAttributes {
    pub name: String,
    /// As `create` takes them.
    pub attributes: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct ShellRow {
    #[serde(with = "hex")]
    pub key: Vec<u8>,
    pub cells: Vec<ShellCell>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct ShellCell {
    pub family: String,
    #[serde(with = "hex")]
    pub qualifier: Vec<u8>,
    pub timestamp_micros: i64,
    #[serde(with = "hex")]
    pub value: Vec<u8>,
}
