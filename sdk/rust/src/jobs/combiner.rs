//! Joins the values of each key before they leave the sandbox.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use postcard::ser_flavors::Size;
use serde::Serialize;

const BYTES_MAX: usize = 16 << 20;
const SHORT_BYTES: usize = 8;

pub type Combine<V> = Box<dyn FnMut(&mut V, V)>;

pub struct Combiner<V> {
    combine: Combine<V>,
    hasher: RandomState,
    slots: HashTable<Slot<V>>,
    keys: Vec<u8>,
    /// It depends on nothing but what was added, so every attempt at a task gives the same pairs.
    bytes: usize,
}

struct Slot<V> {
    /// With its length, this is all of a short key, which is then matched with no look at `keys`.
    digest: u64,
    place: Range<usize>,
    value: V,
}

impl<V: Serialize> Combiner<V> {
    pub fn new(combine: Combine<V>) -> Self {
        Self { combine, hasher: RandomState::default(), slots: HashTable::new(), keys: Vec::new(), bytes: 0 }
    }

    #[inline]
    pub fn add(&mut self, key: &[u8], value: V) {
        let Self { combine, hasher, slots, keys, bytes } = self;
        // Such a value may own memory, and grow by all that is combined into it.
        if std::mem::needs_drop::<V>() {
            *bytes += size_of::<V>() + postcard::serialize_with_flavor(&value, Size::default()).unwrap_or(0);
        }
        let digest = digest(key, hasher);
        let is_match = |slot: &Slot<V>| {
            slot.digest == digest
                && slot.place.len() == key.len()
                && (key.len() <= SHORT_BYTES || are_equal(&keys[slot.place.clone()], key))
        };
        if let Some(slot) = slots.find_mut(spread(digest), is_match) {
            return combine(&mut slot.value, value);
        }
        let slot = Slot { digest, place: keys.len()..keys.len() + key.len(), value };
        slots.insert_unique(spread(digest), slot, |slot| spread(slot.digest));
        keys.extend_from_slice(key);
        // A table may be half empty.
        *bytes += key.len() + 2 * size_of::<Slot<V>>();
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= BYTES_MAX
    }

    pub fn drain(&mut self, mut take: impl FnMut(&[u8], &V)) {
        self.slots.drain().for_each(|slot| take(&self.keys[slot.place], &slot.value));
        self.keys.clear();
        self.bytes = 0;
    }
}

/// Short keys of one length have different digests.
#[inline]
fn digest(key: &[u8], hasher: &RandomState) -> u64 {
    match (key.first_chunk().zip(key.last_chunk()), key) {
        _ if key.len() > SHORT_BYTES => hasher.hash_one(key),
        (Some((first, last)), _) => {
            u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
        }
        (None, []) => 0,
        (None, _) => u32::from_le_bytes([key[0], key[key.len() / 2], key[key.len() - 1], 0]).into(),
    }
}

/// The table uses only the low half of a hash in WebAssembly, so all bits must reach that.
#[inline]
fn spread(digest: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (digest ^ digest >> 32).wrapping_mul(ODD);
    mixed.rotate_left(32)
}

/// Of one length, and not short. WebAssembly's `memcmp` goes a byte at a time.
fn are_equal(one: &[u8], other: &[u8]) -> bool {
    let word = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes);
    let mut words =
        one.as_chunks().0.iter().zip(other.as_chunks().0).chain(one.last_chunk().zip(other.last_chunk()));
    words.all(|(one, other)| word(one) == word(other))
}
