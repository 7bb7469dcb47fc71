//! Encodes values so that their bytes compare as the values do. No encoding is a prefix of
//! another, so they can be joined, and inverting the bits reverses the order.
//!
//! ```text
//! value   10                                     null
//!         20 number                              integer, or timestamp in microseconds
//!         30 00|01                               boolean
//!         40 bytes                               blob
//!         50 bytes                               string, in UTF-8
//!         60 double                              -0 is written as 0
//!         68                                     NaN
//!         70 double double                       latitude, longitude
//!         80 bytes bytes bytes path              project, database, namespace
//! path    (01 bytes (01 number | 02 bytes))* 00  each element's kind, and its id or name
//! bytes   each 00 as 00 FF, then 00 01
//! number  big-endian, with the sign bit flipped
//! double  big-endian, with the sign bit flipped if positive and every bit if negative
//! ```

use crate::{Direction, Element, Id, Key, Value};

/// Sorts after every value and path, inverted or not.
pub const END: &[u8] = &[0xFF];

const END_OF_PATH: u8 = 0;
const ELEMENT: u8 = 1;
const NUMBER: u8 = 1;
const NAME: u8 = 2;
const SIGN: u64 = 1 << 63;

/// Arrays and embedded entities have no encoding: what they hold is indexed in their place.
pub fn push_value(value: &Value, into: &mut Vec<u8>) {
    match value {
        Value::Null => into.push(0x10),
        Value::Integer(number) | Value::Timestamp(number) => {
            into.push(0x20);
            push_number(*number, into);
        }
        Value::Boolean(truth) => into.extend([0x30, u8::from(*truth)]),
        Value::Blob(bytes) => {
            into.push(0x40);
            push_bytes(bytes, into);
        }
        Value::Text(text) => {
            into.push(0x50);
            push_text(text, into);
        }
        Value::Double(number) if number.is_nan() => into.push(0x68),
        Value::Double(number) => {
            into.push(0x60);
            push_double(*number, into);
        }
        Value::Point { latitude, longitude } => {
            into.push(0x70);
            push_double(*latitude, into);
            push_double(*longitude, into);
        }
        Value::Key(key) => {
            into.push(0x80);
            for part in [&key.project, &key.database, &key.namespace] {
                push_text(part, into);
            }
            push_path(&key.path, into);
        }
        Value::Entity { .. } | Value::Array(_) => unreachable!("callers pass single values"),
    }
}

pub fn value(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    push_value(value, &mut bytes);
    bytes
}

pub fn path(path: &[Element]) -> Vec<u8> {
    let mut bytes = Vec::new();
    push_path(path, &mut bytes);
    bytes
}

/// Adds an encoded value as an index that runs this way holds it.
pub fn push_along(direction: Direction, encoded: &[u8], into: &mut Vec<u8>) {
    into.extend(encoded.iter().map(|byte| byte ^ flip(direction)));
}

/// Turns an ascending encoding into this direction's, or back.
pub fn along(direction: Direction, encoded: &[u8]) -> Vec<u8> {
    encoded.iter().map(|byte| byte ^ flip(direction)).collect()
}

fn flip(direction: Direction) -> u8 {
    match direction {
        Direction::Ascending => 0,
        Direction::Descending => 0xFF,
    }
}

/// The least bytes that sort after all that start with `prefix`.
pub fn past(prefix: &[u8]) -> Vec<u8> {
    gale_bigtable::RowRange::prefixed(prefix).end.unwrap_or_else(|| END.into())
}

/// The length of the value that `bytes` start with, if they hold the whole of one.
pub fn value_length(bytes: &[u8], direction: Direction) -> Option<usize> {
    let flip = flip(direction);
    let byte = |at: usize| bytes.get(at).map(|byte| byte ^ flip);
    let length = match byte(0)? {
        0x10 | 0x68 => 1,
        0x30 => 2,
        0x20 | 0x60 => 9,
        0x70 => 17,
        0x40 | 0x50 => end_of_bytes(bytes, 1, flip)?,
        0x80 => {
            let mut at = (0..3).try_fold(1, |at, _| end_of_bytes(bytes, at, flip))?;
            while byte(at)? == ELEMENT {
                at = end_of_bytes(bytes, at + 1, flip)?;
                at = if byte(at)? == NUMBER { at + 9 } else { end_of_bytes(bytes, at + 1, flip)? };
            }
            at + 1
        }
        _ => return None,
    };
    (length <= bytes.len()).then_some(length)
}

pub fn text_length(bytes: &[u8]) -> Option<usize> {
    end_of_bytes(bytes, 0, 0)
}

fn end_of_bytes(bytes: &[u8], from: usize, flip: u8) -> Option<usize> {
    Some(from + bytes.get(from..)?.windows(2).position(|pair| pair == [flip, 0x01 ^ flip])? + 2)
}

/// Reads one ascending value. A timestamp comes back as an integer.
pub fn read_value(mut bytes: &[u8]) -> Option<Value> {
    let rest = &mut bytes;
    Some(match *rest.split_off_first()? {
        0x10 => Value::Null,
        0x20 => Value::Integer(take_number(rest)?),
        0x30 => Value::Boolean(*rest.first()? != 0),
        0x40 => Value::Blob(take_bytes(rest)?.into()),
        0x50 => Value::Text(take_text(rest)?),
        0x60 => Value::Double(take_double(rest)?),
        0x68 => Value::Double(f64::NAN),
        0x70 => Value::Point { latitude: take_double(rest)?, longitude: take_double(rest)? },
        0x80 => Value::Key(Box::new(Key {
            project: take_text(rest)?,
            database: take_text(rest)?,
            namespace: take_text(rest)?,
            path: read_path(rest)?,
        })),
        _ => return None,
    })
}

pub fn push_text(text: &str, into: &mut Vec<u8>) {
    push_bytes(text.as_bytes(), into);
}

pub fn push_path(path: &[Element], into: &mut Vec<u8>) {
    push_lineage(path, into);
    into.push(END_OF_PATH);
}

/// What the encodings of this path and of all its descendants start with.
pub fn push_lineage(path: &[Element], into: &mut Vec<u8>) {
    for Element { kind, id } in path {
        into.push(ELEMENT);
        push_text(kind, into);
        match id {
            Id::Number(number) => {
                into.push(NUMBER);
                push_number(*number, into);
            }
            Id::Name(name) => {
                into.push(NAME);
                push_text(name, into);
            }
            Id::Unassigned => unreachable!("callers pass complete keys"),
        }
    }
}

/// What a path's element of this kind has before its name.
pub fn before_name(kind: &str) -> Vec<u8> {
    let mut bytes = vec![ELEMENT];
    push_text(kind, &mut bytes);
    bytes.push(NAME);
    bytes
}

/// `None` if the bytes are not exactly one path.
pub fn read_path(mut bytes: &[u8]) -> Option<Vec<Element>> {
    let mut path = Vec::new();
    while *bytes.split_off_first()? == ELEMENT {
        let kind = take_text(&mut bytes)?;
        let id = match *bytes.split_off_first()? {
            NUMBER => Id::Number(take_number(&mut bytes)?),
            NAME => Id::Name(take_text(&mut bytes)?),
            _ => return None,
        };
        path.push(Element { kind, id });
    }
    bytes.is_empty().then_some(path)
}

fn push_bytes(bytes: &[u8], into: &mut Vec<u8>) {
    for piece in bytes.split(|&byte| byte == 0) {
        into.extend_from_slice(piece);
        into.extend([0x00, 0xFF]);
    }
    into.pop();
    into.push(0x01);
}

pub fn take_text(bytes: &mut &[u8]) -> Option<String> {
    String::from_utf8(take_bytes(bytes)?).ok()
}

fn take_number(bytes: &mut &[u8]) -> Option<i64> {
    Some((u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?) ^ SIGN) as i64)
}

fn take_double(bytes: &mut &[u8]) -> Option<f64> {
    let bits = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
    Some(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }))
}

fn take_bytes(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    loop {
        let zero = bytes.iter().position(|&byte| byte == 0)?;
        text.extend_from_slice(bytes.split_off(..zero)?);
        match bytes.split_off(..2)? {
            [_, 0x01] => return Some(text),
            _ => text.push(0),
        }
    }
}

fn push_number(number: i64, into: &mut Vec<u8>) {
    into.extend((number as u64 ^ SIGN).to_be_bytes());
}

fn push_double(number: f64, into: &mut Vec<u8>) {
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    into.extend(if bits & SIGN == 0 { bits ^ SIGN } else { !bits }.to_be_bytes());
}
