//! What a backup holds. The order of the variants and of their fields is its format, with those of the
//! records inside them.

use bytes::Bytes;
use gale_entities::{Entity, IndexDefinition, SpentIds};
use gale_machine::Micros;
use gale_services::audit::AuditEntry;
use gale_services::tables::{Row, Schema};
use gale_services::users::Account;
use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::access::Token;
use crate::catalog::{AppRecord, VersionRecord};
use crate::sealing::Key;
use crate::tls::StoredPem;

/// `Heading` comes first. Each `App` is followed by all that is its own.
#[derive(Serialize, Deserialize)]
pub enum Item {
    /// A backup of a whole installation has the key of its secrets. One of an app leaves them under its
    /// installation's.
    Heading {
        began: Micros,
        key: Option<Key>,
    },
    App(Box<Settings>),
    /// One of a version's. Like `Blob`, it is followed by its pieces, the last of which is empty.
    File(Digest),
    Blob(String),
    Piece(Bytes),
    /// The ids and entities that follow are in it.
    Database(String),
    Ids(SpentIds),
    Entities(Vec<Entity>),
    /// The rows that follow are in it.
    Table(String, Schema),
    Rows(Vec<Row>),
    Account(Account),
    Token(Token),
    Certificate(StoredPem),
    Audit(Vec<AuditEntry>),
}

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub app: AppRecord,
    pub versions: Vec<VersionRecord>,
    pub indexes: Vec<IndexDefinition>,
    /// The moment of its snapshot.
    pub taken: Micros,
}
