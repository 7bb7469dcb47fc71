//! The name of an entity: a path of kinds and ids, from its root ancestor down.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stands for the key in filters, orders and indexes.
pub const KEY_PROPERTY: &str = "__key__";

/// How a key that is stored in a named database names the default one.
const DEFAULT_DATABASE: &str = "(default)";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    /// Empty, unless the key is a value that points into another project.
    pub project: String,
    /// Empty, unless the key is a value that points into another database.
    pub database: String,
    pub namespace: String,
    pub path: Vec<Element>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Element {
    pub kind: String,
    pub id: Id,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Id {
    /// The commit chooses a number.
    Unassigned,
    Number(i64),
    Name(String),
}

impl Key {
    pub fn root(kind: &str, id: impl Into<Id>) -> Self {
        Self::default().child(kind, id)
    }

    pub fn child(mut self, kind: &str, id: impl Into<Id>) -> Self {
        self.path.push(Element { kind: kind.into(), id: id.into() });
        self
    }

    pub fn kind(&self) -> &str {
        self.path.last().map_or("", |element| &element.kind)
    }

    pub fn is_complete(&self) -> bool {
        self.path.last().is_some_and(|element| element.id != Id::Unassigned)
    }

    /// From a key whose empty `database` means the default one, to the form that it has in `home`.
    /// There it means `home`, so data can move between databases.
    pub fn stored_in(mut self, home: &str) -> Self {
        if self.project.is_empty() && self.database == home {
            self.database.clear();
        } else if self.project.is_empty() && self.database.is_empty() {
            self.database = DEFAULT_DATABASE.into();
        }
        self
    }

    /// The database that a key stored in `home` points into. The default one's name is empty.
    pub fn database_from<'a>(&'a self, home: &'a str) -> &'a str {
        match (&*self.project, &*self.database) {
            ("", "") => home,
            ("", DEFAULT_DATABASE) => "",
            (_, database) => database,
        }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        let element_bytes = |element: &Element| match &element.id {
            Id::Name(name) => element.kind.len() + name.len() + 2,
            _ => element.kind.len() + 9,
        };
        let partition_bytes = self.project.len() + self.database.len() + self.namespace.len();
        partition_bytes + self.path.iter().map(element_bytes).sum::<usize>() + 16
    }
}

impl From<i64> for Id {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Id {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (depth, Element { kind, id }) in self.path.iter().enumerate() {
            write!(out, "{}{kind}", if depth > 0 { "/" } else { "" })?;
            match id {
                Id::Unassigned => write!(out, "()")?,
                Id::Number(number) => write!(out, "({number})")?,
                Id::Name(name) => write!(out, "({name:?})")?,
            }
        }
        Ok(())
    }
}
