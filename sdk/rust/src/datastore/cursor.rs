//! A place in a query's results.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, ErrorKind};

/// Where a query over `T` left off. It is text that is safe in a URL or in JSON, and it stays
/// valid while entities come and go. It is not encrypted: it holds the last entity's key, and the
/// values by which that was sorted.
pub struct Cursor<T> {
    pub(super) bytes: Vec<u8>,
    kind: PhantomData<fn() -> T>,
}

impl<T> Cursor<T> {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, kind: PhantomData }
    }
}

impl<T> Clone for Cursor<T> {
    fn clone(&self) -> Self {
        Self::new(self.bytes.clone())
    }
}

impl<T> fmt::Display for Cursor<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&URL_SAFE_NO_PAD.encode(&self.bytes))
    }
}

impl<T> fmt::Debug for Cursor<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Cursor({self})")
    }
}

/// Empty text, as from `?after=`, is the start of the results.
impl<T> FromStr for Cursor<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        URL_SAFE_NO_PAD
            .decode(text)
            .map(Self::new)
            .map_err(|_| Error::of(ErrorKind::InvalidCursor, "this is not a cursor"))
    }
}

impl<T> Serialize for Cursor<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, T> Deserialize<'de> for Cursor<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
