//! Turns a sorted stream of pairs into keys and their values.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::runner::{self, Pace};
use super::sort_key::name;
use super::{Output, SortKey, host};
use crate::{Error, ErrorKind, Result};

const PARTITION_BYTES: usize = 2;

/// One key's values, in the order of the job's input. They arrive as they are read, so they need not
/// fit in memory.
pub struct Values<'a, V> {
    pairs: &'a mut Pairs,
    kind: PhantomData<fn() -> V>,
}

#[derive(Default)]
struct Pairs {
    batch: Vec<u8>,
    read_bytes: usize,
    is_at_end: bool,
    /// Of the values that are being reduced.
    key: Vec<u8>,
    fault: Option<Error>,
}

pub fn run<K: SortKey, V: DeserializeOwned, L: SortKey, W: Serialize>(
    has_partitions: bool,
    mut reduce: impl FnMut(K, Values<V>, &mut Output<L, W>) -> Result<()>,
) -> Result<()> {
    let (mut pairs, mut out, mut pace) = (Pairs::default(), Output::to_files(), Pace::default());
    let mut encoded = Vec::new();
    while pairs.next_key() {
        encoded.clear();
        encoded.extend_from_slice(&pairs.key[if has_partitions { PARTITION_BYTES } else { 0 }..]);
        let decode = || K::decode(&mut &encoded[..], true);
        pace.step(
            0,
            || decode().map(|key| name(&key)),
            || {
                let key =
                    decode().ok_or_else(|| Error::of(ErrorKind::Conversion, "a key cannot be read back"))?;
                let reduced = reduce(key, Values { pairs: &mut pairs, kind: PhantomData }, &mut out);
                pairs.fault.take().map_or(reduced, Err).and_then(|()| out.check())
            },
        )?;
        while pairs.next_value().is_some() {}
    }
    Pace::leave_records();
    out.flush()
}

impl Pairs {
    /// Where in `batch` the next pair's key starts, where its value starts, and where it ends.
    #[inline]
    fn peek(&mut self) -> Option<[usize; 3]> {
        while self.read_bytes == self.batch.len() && !self.is_at_end {
            match runner::read() {
                Some(host::Batch::Pairs(batch)) => (self.batch, self.read_bytes) = (batch, 0),
                _ => self.is_at_end = true,
            }
        }
        let lengths = u64::from_le_bytes(*self.batch[self.read_bytes..].first_chunk()?);
        let key = self.read_bytes + 8;
        let value = key + lengths as u32 as usize;
        Some([key, value, value + (lengths >> 32) as usize])
    }

    fn next_key(&mut self) -> bool {
        let Some([key, value, _]) = self.peek() else { return false };
        self.key.clear();
        self.key.extend_from_slice(&self.batch[key..value]);
        true
    }

    #[inline]
    fn next_value(&mut self) -> Option<&[u8]> {
        let [_, value, end] = self.peek().filter(|&[key, value, _]| self.batch[key..value] == self.key)?;
        self.read_bytes = end;
        Some(&self.batch[value..end])
    }
}

impl<V: DeserializeOwned> Iterator for Values<'_, V> {
    type Item = V;

    fn next(&mut self) -> Option<V> {
        let value = postcard::from_bytes(self.pairs.next_value()?);
        let unreadable = |cause| {
            let advice = "Its type must have a fixed shape: no `flatten`, `untagged`, `skip_serializing_if` or JSON `Value`";
            Error::of(ErrorKind::Conversion, format!("a value cannot be read back ({cause}). {advice}"))
        };
        value.map_err(|cause| self.pairs.fault = Some(unreadable(cause))).ok()
    }
}
