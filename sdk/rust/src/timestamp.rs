//! A moment, as Datastore keeps one.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use axum::http::StatusCode;
use jiff::fmt::temporal::DateTimePrinter;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, IS_HOSTED};

/// Datastore's serializer knows a timestamp by this name.
pub(crate) const SERDE_NAME: &str = "$gale::Timestamp";

/// A moment in UTC, to the microsecond. Datastore stores it as a timestamp. Elsewhere it is text
/// such as `2026-01-31T09:30:00.25Z`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(jiff::Timestamp);

impl Timestamp {
    pub fn now() -> Self {
        let since_1970 = if IS_HOSTED {
            let now = wasip2::clocks::wall_clock::now();
            Duration::new(now.seconds, now.nanoseconds)
        } else {
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
        };
        Self::default() + since_1970
    }

    /// From microseconds since 1970. `None` outside the years -9999 to 9999.
    pub fn from_micros(micros: i64) -> Option<Self> {
        jiff::Timestamp::from_microsecond(micros).ok().map(Self)
    }

    /// Microseconds since 1970.
    pub fn as_micros(self) -> i64 {
        self.0.as_microsecond()
    }

    /// `None` if `earlier` is later.
    pub fn duration_since(self, earlier: Self) -> Option<Duration> {
        self.0.duration_since(earlier.0).try_into().ok()
    }

    /// In UTC, by a `strftime` pattern such as `%Y-%m-%d %H:%M`.
    pub fn format(self, pattern: &str) -> String {
        self.0.strftime(pattern).to_string()
    }

    fn rounded_down(exact: jiff::Timestamp) -> Self {
        Self::from_micros(exact.as_nanosecond().div_euclid(1000) as i64)
            .expect("the range starts on a whole second")
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::rounded_down(self.0 + duration)
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::rounded_down(self.0 - duration)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Reads RFC 3339, with any offset.
impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse().map(Self::rounded_down).map_err(|error| Error::new(StatusCode::BAD_REQUEST, error))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(SERDE_NAME, &DateTimePrinter::new().timestamp_to_string(&self.0))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(SERDE_NAME, TimestampVisitor)
    }
}

struct TimestampVisitor;

impl<'de> de::Visitor<'de> for TimestampVisitor {
    type Value = Timestamp;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a timestamp")
    }

    /// Datastore's deserializer takes this short cut past the text.
    fn visit_i128<E: de::Error>(self, micros: i128) -> Result<Timestamp, E> {
        micros
            .try_into()
            .ok()
            .and_then(Timestamp::from_micros)
            .ok_or_else(|| E::custom("the timestamp is out of range"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Timestamp, D::Error> {
        inner.deserialize_str(self)
    }
}

/// A length of time as the host takes it.
pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}
