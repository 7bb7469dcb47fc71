//! Reads the words and times that people type as arguments.

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

/// One of the admin API's choices, by the name that it has there.
pub fn parse<T: DeserializeOwned>(word: &str) -> Result<T, String> {
    T::deserialize(StrDeserializer::<Error>::new(&word.to_lowercase()))
        .map_err(|error| error.to_string().replace("variant", "choice"))
}

/// A length of time counts back from now.
pub fn past_time(typed: &str) -> Result<Timestamp, String> {
    time(typed, |now, length| now.checked_sub(length).ok())
}

/// A length of time counts on from now.
pub fn future_time(typed: &str) -> Result<Timestamp, String> {
    time(typed, |now, length| now.checked_add(length).ok())
}

/// A time with no zone is in this machine's, as the times that are printed are.
fn time(
    typed: &str,
    shift: fn(Timestamp, std::time::Duration) -> Option<Timestamp>,
) -> Result<Timestamp, String> {
    let local = || TimeZone::system().to_timestamp(typed.parse::<civil::DateTime>().ok()?).ok();
    let relative = || shift(Timestamp::now(), humantime::parse_duration(typed).ok()?);
    (typed.parse().ok().or_else(local).or_else(relative)).ok_or_else(|| {
        "write a length of time such as 90m or 30d, or a time such as \"2030-01-31 14:00\"".into()
    })
}
