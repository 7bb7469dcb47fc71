//! Decodes a request once its parts have been counted. A part takes two bytes to send, and a
//! hundred or more to hold.

use bytes::{Buf, Bytes};
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use prost::{DecodeError, Message};
use prost_reflect::{Kind, MessageDescriptor};

use crate::status::invalid;
use crate::{Result, Status, json};

/// A smaller request cannot have too many.
pub const LARGE_BYTES: usize = 64 << 10;
/// Mutations or keys, which are the largest parts.
const OUTER_PARTS_MAX: usize = 100_000;
/// Enough for 10 MiB of integers.
const PARTS_MAX: usize = 1_500_000;
/// The decoder's own.
const NESTING_MAX: usize = 100;

pub fn decode<T: Message + Default>(name: &str, message: Bytes) -> Result<T> {
    if message.len() >= LARGE_BYTES {
        count_parts(&json::descriptor(name), &message, 0, &mut 0)?;
    }
    T::decode(message).map_err(malformed)
}

pub fn from_json(name: &str, body: &[u8]) -> Result<Bytes> {
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let text = if text.trim_ascii().is_empty() { b"{}" } else { text };
    if count_objects(text) > PARTS_MAX {
        return Err(too_many_parts());
    }
    json::to_protobuf(name, text)
        .map(Bytes::from)
        .map_err(|error| invalid(format!("the JSON is no {name}: {error}")))
}

fn count_parts(message: &MessageDescriptor, mut rest: &[u8], depth: usize, parts: &mut usize) -> Result<()> {
    *parts += usize::from(!message.is_map_entry());
    if *parts > PARTS_MAX {
        return Err(too_many_parts());
    } else if depth > NESTING_MAX {
        return Err(too_deep());
    }
    let mut fields = 0;
    while rest.has_remaining() {
        let (tag, wire_type) = decode_key(&mut rest).map_err(malformed)?;
        let before = rest;
        skip_field(wire_type, tag, &mut rest, DecodeContext::default()).map_err(malformed)?;
        if let (WireType::LengthDelimited, Some(Kind::Message(inner))) =
            (wire_type, message.get_field(tag).map(|field| field.kind()))
        {
            let mut body = &before[..before.len() - rest.len()];
            prost::decode_length_delimiter(&mut body).map_err(malformed)?;
            count_parts(&inner, body, depth + 1, parts)?;
        }
        fields += 1;
        // A few are neither mutations nor keys.
        if depth == 0 && fields > OUTER_PARTS_MAX + 8 {
            return Err(invalid(format!("a request may have at most {OUTER_PARTS_MAX} mutations or keys")));
        }
    }
    Ok(())
}

fn count_objects(json: &[u8]) -> usize {
    let (mut bytes, mut is_in_string, mut objects) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b'{' if !is_in_string => objects += 1,
            _ => (),
        }
    }
    objects
}

fn malformed(error: DecodeError) -> Status {
    match error.to_string() {
        cause if cause.contains("recursion limit") => too_deep(),
        cause => invalid(cause),
    }
}

fn too_deep() -> Status {
    invalid("the request is nested too deeply")
}

fn too_many_parts() -> Status {
    invalid(format!("a request may have at most {PARTS_MAX} values, keys and other parts"))
}
