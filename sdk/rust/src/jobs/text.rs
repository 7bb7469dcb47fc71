//! A key or a value in a line of output. A string stands as it is unless it would break the line
//! apart, and all else is JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    /// A tab follows it.
    First,
    Last,
}

impl Field {
    pub fn is_broken_by(self, bytes: &[u8]) -> bool {
        match self {
            Self::First => memchr::memchr2(b'\t', b'\n', bytes).is_some(),
            Self::Last => memchr::memchr(b'\n', bytes).is_some(),
        }
    }

    /// A string that only looks as if it had been quoted is quoted too, so that none is ambiguous.
    fn needs_quotes(self, text: &str) -> bool {
        self.is_broken_by(text.as_bytes())
            || text.ends_with('\r')
            || text.starts_with('\u{feff}')
            || self.unquote(text).is_some()
    }

    fn unquote(self, text: &str) -> Option<String> {
        let inner = text.starts_with('"').then(|| serde_json::from_str::<String>(text).ok())??;
        self.needs_quotes(&inner).then_some(inner)
    }
}

/// Such as `()`, which leaves the key alone on its line.
pub fn is_nothing<V>() -> bool {
    size_of::<V>() == 0
}

pub fn write_str(text: &str, field: Field, into: &mut Vec<u8>) -> Result<(), String> {
    if field.needs_quotes(text) {
        return serde_json::to_writer(into, text).map_err(|cause| cause.to_string());
    }
    into.extend_from_slice(text.as_bytes());
    Ok(())
}

pub fn write(value: &(impl Serialize + ?Sized), field: Field, into: &mut Vec<u8>) -> Result<(), String> {
    let start = into.len();
    serde_json::to_writer(&mut *into, value).map_err(|cause| cause.to_string())?;
    if into.get(start) != Some(&b'"') {
        return Ok(());
    }
    let text: String = serde_json::from_slice(&into[start..]).map_err(|cause| cause.to_string())?;
    into.truncate(start);
    write_str(&text, field, into)
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], field: Field) -> Result<T, String> {
    let text = str::from_utf8(bytes).map_err(|cause| cause.to_string())?;
    let as_string = || serde_json::from_value(field.unquote(text).unwrap_or_else(|| text.into()).into());
    match text.trim_start().starts_with('"') {
        true => as_string(),
        false => serde_json::from_str(text).or_else(|cause| as_string().map_err(|_| cause)),
    }
    .map_err(|cause| cause.to_string())
}
