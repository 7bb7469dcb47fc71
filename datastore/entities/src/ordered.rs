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

use crate::{Element, Id, Value};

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

pub fn push_inverted_value(value: &Value, into: &mut Vec<u8>) {
    let start = into.len();
    push_value(value, into);
    into[start..].iter_mut().for_each(|byte| *byte = !*byte);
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

/// `None` if the bytes are not exactly one path.
pub fn read_path(mut bytes: &[u8]) -> Option<Vec<Element>> {
    let mut path = Vec::new();
    while *bytes.split_off_first()? == ELEMENT {
        let kind = take_text(&mut bytes)?;
        let id = match *bytes.split_off_first()? {
            NUMBER => Id::Number((u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?) ^ SIGN) as i64),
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

fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let mut text = Vec::new();
    loop {
        let zero = bytes.iter().position(|&byte| byte == 0)?;
        text.extend_from_slice(bytes.split_off(..zero)?);
        match bytes.split_off(..2)? {
            [_, 0x01] => return String::from_utf8(text).ok(),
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
