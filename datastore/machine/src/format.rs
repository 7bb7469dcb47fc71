//! The envelope of every small stored record: a version byte, then the record in postcard.
//!
//! Postcard stores no names, so the order of a record's fields and variants is its format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    pub version: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error(
        "a {name} has format {found}, and this release of Gale reads format {known}; run the release that wrote it, or a later one"
    )]
    Unknown { name: &'static str, found: u8, known: u8 },
    #[error("a {name} is damaged")]
    Damaged { name: &'static str },
}

impl Format {
    pub fn encode<T: Serialize + ?Sized>(self, record: &T) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        bytes.push(self.version);
        postcard::to_extend(record, bytes).expect("stored records have known lengths")
    }

    pub fn decode<'a, T: Deserialize<'a>>(self, bytes: &'a [u8]) -> Result<T, FormatError> {
        let (&version, record) = bytes.split_first().ok_or(self.damaged())?;
        self.check(version)?;
        postcard::from_bytes(record).map_err(|_| self.damaged())
    }

    pub fn check(self, found: u8) -> Result<(), FormatError> {
        if found == self.version {
            Ok(())
        } else {
            Err(FormatError::Unknown { name: self.name, found, known: self.version })
        }
    }

    pub fn damaged(self) -> FormatError {
        FormatError::Damaged { name: self.name }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_record_is_refused_by_name() {
        let stored = Format { name: "note", version: 2 }.encode("text");
        let refusal = Format { name: "note", version: 1 }.decode::<String>(&stored);
        assert_eq!(refusal, Err(FormatError::Unknown { name: "note", found: 2, known: 1 }));
    }
}
