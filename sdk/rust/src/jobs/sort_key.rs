//! Keys as bytes that sort as the keys do.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::text::{self, Field};
use crate::Timestamp;
use crate::datastore::{Entity, Key};

const NAMED_BYTES_MAX: usize = 400;

/// What a job can have as its key: a `String`, a `Vec<u8>`, an integer, a `bool`, a [`Timestamp`], a
/// Datastore [`Key`], or a tuple of up to four of them. Keys are sorted as Rust sorts them, and
/// Datastore keys by their text.
pub trait SortKey: Encode + DeserializeOwned + Decode + 'static {}

impl<K: Encode + DeserializeOwned + Decode + 'static> SortKey for K {}

/// Only what comes before another part needs an end: there a zero is `00 FF`, and the end is `00 00`.
pub trait Encode: Serialize {
    fn encode(&self, is_last: bool, into: &mut Vec<u8>);

    /// A whole key. `scratch` is for one that is not bytes already.
    fn encoded<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        scratch.clear();
        self.encode(true, scratch);
        scratch
    }

    fn write_text(&self, field: Field, into: &mut Vec<u8>) -> Result<(), String> {
        text::write(self, field, into)
    }
}

pub trait Decode: DeserializeOwned {
    fn decode(from: &mut &[u8], is_last: bool) -> Option<Self>;

    fn from_text(bytes: &[u8], field: Field) -> Result<Self, String> {
        text::parse(bytes, field)
    }
}

/// For a message.
pub fn name(key: &impl Encode) -> String {
    let mut text = Vec::new();
    _ = key.write_text(Field::Last, &mut text);
    text.truncate(NAMED_BYTES_MAX);
    String::from_utf8_lossy(&text).into()
}

impl Encode for [u8] {
    #[inline]
    fn encoded<'a>(&'a self, _: &'a mut Vec<u8>) -> &'a [u8] {
        self
    }

    fn encode(&self, is_last: bool, into: &mut Vec<u8>) {
        if is_last {
            return into.extend_from_slice(self);
        }
        for piece in self.split_inclusive(|&byte| byte == 0) {
            into.extend_from_slice(piece);
            into.extend(piece.ends_with(&[0]).then_some(0xff));
        }
        into.extend([0, 0]);
    }

    fn write_text(&self, field: Field, into: &mut Vec<u8>) -> Result<(), String> {
        if field.is_broken_by(self) {
            return Err("its bytes hold a tab or a line feed. A `String` may, and is then quoted".into());
        }
        into.extend_from_slice(self);
        Ok(())
    }
}

/// An owned key is what it lends.
macro_rules! owned {
    ($($owned:ty),*) => {$(
        impl Encode for $owned {
            #[inline]
            fn encoded<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
                self[..].encoded(scratch)
            }

            fn encode(&self, is_last: bool, into: &mut Vec<u8>) {
                self[..].encode(is_last, into);
            }

            fn write_text(&self, field: Field, into: &mut Vec<u8>) -> Result<(), String> {
                self[..].write_text(field, into)
            }
        }
    )*};
}

owned!(Vec<u8>, String);

impl Decode for Vec<u8> {
    fn decode(from: &mut &[u8], is_last: bool) -> Option<Self> {
        if is_last {
            return Some(std::mem::take(from).to_vec());
        }
        let mut bytes = Vec::new();
        loop {
            bytes.extend_from_slice(from.split_off(..memchr::memchr(0, from)?)?);
            match from.split_off(..2)? {
                [0, 0] => return Some(bytes),
                _ => bytes.push(0),
            }
        }
    }

    fn from_text(bytes: &[u8], _: Field) -> Result<Self, String> {
        Ok(bytes.to_vec())
    }
}

impl Encode for str {
    #[inline]
    fn encoded<'a>(&'a self, _: &'a mut Vec<u8>) -> &'a [u8] {
        self.as_bytes()
    }

    fn encode(&self, is_last: bool, into: &mut Vec<u8>) {
        self.as_bytes().encode(is_last, into);
    }

    fn write_text(&self, field: Field, into: &mut Vec<u8>) -> Result<(), String> {
        text::write_str(self, field, into)
    }
}

impl Decode for String {
    fn decode(from: &mut &[u8], is_last: bool) -> Option<Self> {
        Self::from_utf8(Vec::decode(from, is_last)?).ok()
    }
}

/// `^ MIN` turns the sign bit over, which puts negative numbers first.
macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Encode for $integer {
            fn encode(&self, _: bool, into: &mut Vec<u8>) {
                into.extend((self ^ Self::MIN).to_be_bytes());
            }
        }

        impl Decode for $integer {
            fn decode(from: &mut &[u8], _: bool) -> Option<Self> {
                Some(Self::from_be_bytes(from.split_off(..size_of::<Self>())?.try_into().ok()?) ^ Self::MIN)
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

impl Encode for bool {
    fn encode(&self, _: bool, into: &mut Vec<u8>) {
        into.push((*self).into());
    }
}

impl Decode for bool {
    fn decode(from: &mut &[u8], is_last: bool) -> Option<Self> {
        u8::decode(from, is_last).map(|byte| byte != 0)
    }
}

impl Encode for Timestamp {
    fn encode(&self, is_last: bool, into: &mut Vec<u8>) {
        self.as_micros().encode(is_last, into);
    }
}

impl Decode for Timestamp {
    fn decode(from: &mut &[u8], is_last: bool) -> Option<Self> {
        Self::from_micros(i64::decode(from, is_last)?)
    }
}

impl<T: Entity> Encode for Key<T> {
    fn encode(&self, is_last: bool, into: &mut Vec<u8>) {
        self.to_string().encode(is_last, into);
    }
}

impl<T: Entity> Decode for Key<T> {
    fn decode(from: &mut &[u8], is_last: bool) -> Option<Self> {
        String::decode(from, is_last)?.parse().ok()
    }
}

macro_rules! tuple {
    ($($part:ident $place:tt),*; $last:ident $last_place:tt) => {
        impl<$($part: Encode,)* $last: Encode> Encode for ($($part,)* $last) {
            fn encode(&self, is_last: bool, into: &mut Vec<u8>) {
                $(self.$place.encode(false, into);)*
                self.$last_place.encode(is_last, into);
            }
        }

        impl<$($part: Decode,)* $last: Decode> Decode for ($($part,)* $last) {
            fn decode(from: &mut &[u8], is_last: bool) -> Option<Self> {
                Some(($($part::decode(from, false)?,)* $last::decode(from, is_last)?))
            }
        }
    };
}

tuple!(A 0; B 1);
tuple!(A 0, B 1; C 2);
tuple!(A 0, B 1, C 2; D 3);
