//! Where a map or a reduce puts its results, which cross to the platform in batches.

use std::borrow::Borrow;

use serde::Serialize;

use super::combiner::{Combine, Combiner};
use super::sort_key::{Encode, name};
use super::text::{self, Field};
use super::{SortKey, host, invalid};
use crate::datastore::{Entity, Key, batches};
use crate::error::check_call;
use crate::platform::datastore::Mutation;
use crate::tables::{Change, Table};
use crate::{Error, ErrorKind, Result};

const BATCH_BYTES: usize = 256 << 10;
/// Room for the longest line and a little more.
const PAIR_BYTES_MAX: usize = 17 << 20;
/// As many of the largest entities fit in one call.
const BATCH_MUTATIONS: usize = 32;

pub type Partitioner<K> = (u32, Box<dyn FnMut(&K) -> u32>);

/// A map's pairs go to the reduce. Those of the job's last step become the lines of its files: the
/// key, a tab and the value, or the key alone if the value is `()`.
///
/// Whatever goes wrong here fails the record, once the function returns.
pub struct Output<K = String, V = ()> {
    is_last_step: bool,
    combiner: Option<Combiner<V>>,
    scratch: Vec<u8>,
    batch: Batch<K>,
    mutations: Vec<Mutation>,
    changes: Changes,
}

/// To one table.
#[derive(Default)]
struct Changes {
    table: String,
    list: Vec<host::Change>,
    size_bytes: usize,
}

struct Batch<K> {
    bytes: Vec<u8>,
    partitioner: Option<Partitioner<K>>,
    /// The first.
    fault: Option<Error>,
}

impl<K: SortKey, V: Serialize> Output<K, V> {
    pub(super) fn to_files() -> Self {
        Self { is_last_step: true, ..Self::to_reduce(None, None) }
    }

    pub(super) fn to_reduce(combine: Option<Combine<V>>, partitioner: Option<Partitioner<K>>) -> Self {
        Self {
            is_last_step: false,
            combiner: combine.map(Combiner::new),
            scratch: Vec::new(),
            batch: Batch { bytes: Vec::new(), partitioner, fault: None },
            mutations: Vec::new(),
            changes: Changes::default(),
        }
    }

    /// The key is borrowed, so a `&str` will do for a `String`, and a `&[u8]` for a `Vec<u8>`.
    #[inline]
    pub fn emit<Q: Encode + ?Sized>(&mut self, key: &Q, value: V)
    where
        K: Borrow<Q>,
    {
        if self.is_last_step {
            return self.batch.add(host::write, |batch| batch.line(key, &value));
        }
        let key = key.encoded(&mut self.scratch);
        let Some(combiner) = &mut self.combiner else {
            return self.batch.add(host::emit, |batch| batch.pair(key, &value));
        };
        combiner.add(key, value);
        if combiner.is_full() {
            self.empty_combiner();
        }
    }

    /// Stores the entity, in place of any that has its key, once every task of the job has succeeded.
    /// Only the last step can.
    pub fn store<T: Entity>(&mut self, key: &Key<T>, entity: &T) {
        self.mutate(batches::replacement(key, entity));
    }

    /// At the time when [`store`](Self::store) stores.
    pub fn delete<T>(&mut self, key: &Key<T>) {
        self.mutate(Ok(batches::deletion(key)));
    }

    /// Changes the row at the time when [`store`](Self::store) stores. That may be done twice, so the change
    /// cannot [`add`](Change::add), and a cell that has no timestamp gets that of the job's start.
    pub fn write(&mut self, table: &Table, key: impl AsRef<[u8]>, change: Change) {
        let size_bytes = key.as_ref().len() + change.size_bytes();
        if !self.is_last_step {
            self.batch.fault.get_or_insert(invalid("a map that has a reduce cannot write to a table"));
        } else if let Err(fault) = check_call(size_bytes) {
            self.batch.fault.get_or_insert(fault);
        } else {
            if self.changes.table != table.name() || self.changes.size_bytes + size_bytes > BATCH_BYTES {
                self.changes.send();
                table.name().clone_into(&mut self.changes.table);
            }
            self.changes.size_bytes += size_bytes;
            self.changes.list.push(change.of_row(key.as_ref()));
        }
    }

    #[inline]
    pub(super) fn check(&mut self) -> Result<()> {
        self.batch.fault.take().map_or(Ok(()), Err)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.empty_combiner();
        self.batch.send(if self.is_last_step { host::write } else { host::emit });
        self.send_mutations();
        self.changes.send();
        self.check()
    }

    fn empty_combiner(&mut self) {
        if let Some(combiner) = &mut self.combiner {
            combiner.drain(|key, value| self.batch.add(host::emit, |batch| batch.pair(key, value)));
        }
    }

    fn mutate(&mut self, mutation: Result<Mutation>) {
        match mutation {
            Ok(_) if !self.is_last_step => {
                self.batch.fault.get_or_insert(invalid("a map that has a reduce cannot store or delete"));
            }
            Ok(mutation) => self.mutations.push(mutation),
            Err(fault) => _ = self.batch.fault.get_or_insert(fault),
        }
        if self.mutations.len() >= BATCH_MUTATIONS {
            self.send_mutations();
        }
    }

    fn send_mutations(&mut self) {
        if !self.mutations.is_empty() {
            host::store(&std::mem::take(&mut self.mutations));
        }
    }
}

impl Changes {
    fn send(&mut self) {
        if !self.list.is_empty() {
            host::change_rows(&self.table, &std::mem::take(&mut self.list));
            self.size_bytes = 0;
        }
    }
}

impl<K: SortKey> Batch<K> {
    fn add(&mut self, to: fn(&[u8]), append: impl FnOnce(&mut Self) -> Result<(), String>) {
        let start = self.bytes.len();
        let added = append(self).and_then(|()| match self.bytes.len() - start {
            bytes if bytes > PAIR_BYTES_MAX => Err(format!("it has {bytes} bytes, and the limit is 17 MiB")),
            _ => Ok(()),
        });
        if let Err(cause) = added {
            self.bytes.truncate(start);
            self.fault
                .get_or_insert(Error::of(ErrorKind::Conversion, format!("cannot emit a pair: {cause}")));
        } else if self.bytes.len() >= BATCH_BYTES {
            self.send(to);
        }
    }

    fn send(&mut self, to: fn(&[u8])) {
        if !self.bytes.is_empty() {
            to(&self.bytes);
            self.bytes.clear();
        }
    }

    fn line<V: Serialize>(&mut self, key: &(impl Encode + ?Sized), value: &V) -> Result<(), String> {
        if text::is_nothing::<V>() {
            key.write_text(Field::Last, &mut self.bytes)?;
        } else {
            key.write_text(Field::First, &mut self.bytes)?;
            self.bytes.push(b'\t');
            text::write(value, Field::Last, &mut self.bytes)?;
        }
        self.bytes.push(b'\n');
        Ok(())
    }

    fn pair(&mut self, key: &[u8], value: &impl Serialize) -> Result<(), String> {
        let head = self.bytes.len();
        self.bytes.extend([0; 8]);
        if let Some((count, partition_of)) = &mut self.partitioner {
            let key = K::decode(&mut &*key, true).ok_or("its key cannot be read back")?;
            let partition = partition_of(&key);
            if partition >= *count {
                return Err(format!(
                    "the key {} has the partition {partition}, which must be below {count}",
                    name(&key)
                ));
            }
            self.bytes.extend((partition as u16).to_be_bytes());
        }
        self.bytes.extend_from_slice(key);
        let key_end = self.bytes.len();
        postcard::to_io(value, &mut self.bytes).map_err(|cause| cause.to_string())?;
        let lengths =
            [key_end - head - 8, self.bytes.len() - key_end].map(|length| (length as u32).to_le_bytes());
        self.bytes[head..head + 8].copy_from_slice(lengths.as_flattened());
        Ok(())
    }
}
