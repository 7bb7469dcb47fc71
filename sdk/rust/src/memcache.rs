//! A cache in the node's memory, which the app's services and versions share. Any item may vanish at
//! any time.
//!
//! ```no_run
//! use std::time::Duration;
//! use gale::memcache::Cache;
//!
//! const PAGES: Cache<String> = Cache::new("pages").expiring(Duration::from_secs(60));
//!
//! # fn render() -> gale::Result<String> { Ok(String::new()) }
//! # fn main() -> gale::Result<()> {
//! let page = PAGES.get_or_compute("home", render)?;
//! # Ok(()) }
//! ```

use std::borrow::Cow;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::check_call;
use crate::platform::memcache as host;
use crate::{Error, ErrorKind, Result, Timestamp};

/// One namespace of the cache, whose values have one type.
pub struct Cache<T> {
    namespace: Cow<'static, str>,
    expiry: host::Expiry,
    encode: fn(&T) -> serde_json::Result<Vec<u8>>,
    decode: fn(Vec<u8>) -> serde_json::Result<T>,
}

/// It changes whenever an item's value does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swap {
    Stored,
    /// Someone has changed the item since it was read.
    Changed,
    Missing,
}

/// Of all the app's namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    pub hits: u64,
    pub misses: u64,
    pub hit_bytes: u64,
    /// Some may have expired.
    pub items: u64,
    pub bytes: u64,
    /// Since the least recently used item was used.
    pub oldest_item_age: Duration,
}

impl<T: Serialize + DeserializeOwned> Cache<T> {
    /// Its values are kept as JSON.
    pub const fn new(namespace: &'static str) -> Self {
        Self {
            namespace: Cow::Borrowed(namespace),
            expiry: host::Expiry::Never,
            encode: serde_json::to_vec,
            decode: |bytes| serde_json::from_slice(&bytes),
        }
    }
}

impl Cache<Vec<u8>> {
    /// Its values are kept as they are.
    pub const fn of_bytes(namespace: &'static str) -> Self {
        Self {
            namespace: Cow::Borrowed(namespace),
            expiry: host::Expiry::Never,
            encode: |bytes| Ok(bytes.clone()),
            decode: Ok,
        }
    }
}

impl<T> Cache<T> {
    /// What it stores or touches expires after this long. By default nothing expires.
    pub const fn expiring(mut self, after: Duration) -> Self {
        self.expiry = host::Expiry::After(micros(after));
        self
    }

    pub fn expiring_at(self, time: Timestamp) -> Self {
        Self { expiry: host::Expiry::At(time.as_micros()), ..self }
    }

    /// For a namespace that is not known until the app runs.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into().into(), ..self }
    }

    /// A value that does not fit the type, as after a deploy that changed it, counts as missing.
    pub fn get(&self, key: &str) -> Result<Option<T>> {
        Ok(self.get_versioned(key)?.map(|(value, _)| value))
    }

    pub fn get_all(&self, keys: impl IntoIterator<Item: Into<String>>) -> Result<Vec<Option<T>>> {
        let items = host::get(&self.namespace, &owned(keys)?)?;
        Ok(items.into_iter().map(|item| (self.decode)(item?.value).ok()).collect())
    }

    /// The version is for [`compare_and_swap`](Self::compare_and_swap).
    pub fn get_versioned(&self, key: &str) -> Result<Option<(T, Version)>> {
        check_call(key.len())?;
        let item = host::get(&self.namespace, &[key.into()])?.pop().flatten();
        Ok(item.and_then(|item| Some(((self.decode)(item.value).ok()?, Version(item.version)))))
    }

    /// On a miss it computes the value and stores it. If the cache fails, as for a value that is too
    /// large, it logs a warning and still gives the value.
    pub fn get_or_compute(&self, key: &str, compute: impl FnOnce() -> Result<T>) -> Result<T> {
        match self.get(key) {
            Ok(Some(value)) => Ok(value),
            _ => Ok(self.keep(key, compute()?)),
        }
    }

    pub async fn get_or_compute_async(
        &self,
        key: &str,
        compute: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Ok(Some(value)) = self.get(key) {
            return Ok(value);
        }
        Ok(self.keep(key, compute.await?))
    }

    pub fn set(&self, key: &str, value: &T) -> Result<()> {
        self.set_all([(key, value)])
    }

    /// Stores it only if there is no item, and says whether it did.
    pub fn add(&self, key: &str, value: &T) -> Result<bool> {
        Ok(self.add_all([(key, value)])? == [true])
    }

    /// Stores it only if there is an item, and says whether it did.
    pub fn replace(&self, key: &str, value: &T) -> Result<bool> {
        Ok(self.replace_all([(key, value)])? == [true])
    }

    pub fn compare_and_swap(&self, key: &str, value: &T, version: Version) -> Result<Swap> {
        Ok(self.compare_and_swap_all([(key, value, version)])?.remove(0))
    }

    /// Says whether there was an item.
    pub fn delete(&self, key: &str) -> Result<bool> {
        self.delete_and_hold(key, Duration::ZERO)
    }

    /// For as long as `hold`, [`add`](Self::add) fails for the key and `get_or_compute` stores nothing,
    /// so that a request which read before a change cannot cache what it read.
    pub fn delete_and_hold(&self, key: &str, hold: Duration) -> Result<bool> {
        Ok(host::delete(&self.namespace, &owned([key])?, micros(hold))? == [true])
    }

    /// Gives the item this cache's expiry afresh, and says whether there was one.
    pub fn touch(&self, key: &str) -> Result<bool> {
        Ok(self.touch_all([key])? == [true])
    }

    pub fn set_all<'a>(&self, items: impl IntoIterator<Item = (impl Into<String>, &'a T)>) -> Result<()>
    where
        T: 'a,
    {
        self.store_each(host::Policy::Set, items).map(drop)
    }

    pub fn add_all<'a>(
        &self,
        items: impl IntoIterator<Item = (impl Into<String>, &'a T)>,
    ) -> Result<Vec<bool>>
    where
        T: 'a,
    {
        self.store_each(host::Policy::Add, items)
    }

    pub fn replace_all<'a>(
        &self,
        items: impl IntoIterator<Item = (impl Into<String>, &'a T)>,
    ) -> Result<Vec<bool>>
    where
        T: 'a,
    {
        self.store_each(host::Policy::Replace, items)
    }

    pub fn compare_and_swap_all<'a>(
        &self,
        items: impl IntoIterator<Item = (impl Into<String>, &'a T, Version)>,
    ) -> Result<Vec<Swap>>
    where
        T: 'a,
    {
        let items = items
            .into_iter()
            .map(|(key, value, version)| (key.into(), value, host::Policy::CompareAndSwap(version.0)));
        let swap = |stored| match stored {
            host::Stored::Yes => Swap::Stored,
            host::Stored::Changed => Swap::Changed,
            host::Stored::No => Swap::Missing,
        };
        Ok(self.store(items)?.into_iter().map(swap).collect())
    }

    pub fn delete_all(&self, keys: impl IntoIterator<Item: Into<String>>) -> Result<Vec<bool>> {
        Ok(host::delete(&self.namespace, &owned(keys)?, 0)?)
    }

    pub fn touch_all(&self, keys: impl IntoIterator<Item: Into<String>>) -> Result<Vec<bool>> {
        Ok(host::touch(&self.namespace, &owned(keys)?, self.expiry)?)
    }

    fn keep(&self, key: &str, value: T) -> T {
        // An add respects a hold. It also fails on an item that did not fit the type, which must go.
        let replace_misfit = || match host::get(&self.namespace, &[key.into()])?.pop().flatten() {
            Some(item) if (self.decode)(item.value.clone()).is_err() => self.set(key, &value),
            _ => Ok(()),
        };
        if let Err(error) =
            self.add(key, &value).and_then(|is_added| if is_added { Ok(()) } else { replace_misfit() })
        {
            log::warn!("cannot cache a value in `{}`: {error}", self.namespace);
        }
        value
    }

    fn store_each<'a>(
        &self,
        policy: host::Policy,
        items: impl IntoIterator<Item = (impl Into<String>, &'a T)>,
    ) -> Result<Vec<bool>>
    where
        T: 'a,
    {
        let outcomes = self.store(items.into_iter().map(|(key, value)| (key.into(), value, policy)))?;
        Ok(outcomes.into_iter().map(|stored| stored == host::Stored::Yes).collect())
    }

    fn store<'a>(
        &self,
        items: impl Iterator<Item = (String, &'a T, host::Policy)>,
    ) -> Result<Vec<host::Stored>>
    where
        T: 'a,
    {
        let entry = |(key, value, policy)| {
            let value =
                (self.encode)(value).map_err(|error| Error::of(ErrorKind::Conversion, error.to_string()))?;
            Ok(host::Entry { key, value, flags: 0, expiry: self.expiry, policy })
        };
        let entries: Vec<_> = items.map(entry).collect::<Result<_>>()?;
        check_call(
            entries
                .iter()
                .map(|entry| size_of::<host::Entry>() * 2 + entry.key.len() + entry.value.len())
                .sum(),
        )?;
        Ok(host::store(&self.namespace, &entries)?)
    }
}

/// Counters. One that is missing starts from zero, with this cache's expiry, which counting does not renew.
impl Cache<u64> {
    /// It wraps around.
    pub fn increment(&self, key: &str, by: u64) -> Result<u64> {
        Ok(self.increment_all([(key, by)])?[0])
    }

    /// It stops at zero.
    pub fn decrement(&self, key: &str, by: u64) -> Result<u64> {
        Ok(self.count([(key.into(), host::Step::Down(by))], Some(0))?[0].unwrap_or_default())
    }

    pub fn increment_all(
        &self,
        steps: impl IntoIterator<Item = (impl Into<String>, u64)>,
    ) -> Result<Vec<u64>> {
        let counted =
            self.count(steps.into_iter().map(|(key, by)| (key.into(), host::Step::Up(by))), Some(0))?;
        Ok(counted.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// Counts up or down from `initial` if the counter is missing. With none, it leaves it missing.
    pub fn offset(&self, key: &str, by: i64, initial: Option<u64>) -> Result<Option<u64>> {
        let step = if by < 0 { host::Step::Down } else { host::Step::Up };
        Ok(self.count([(key.into(), step(by.unsigned_abs()))], initial)?[0])
    }

    fn count(
        &self,
        steps: impl IntoIterator<Item = (String, host::Step)>,
        initial: Option<u64>,
    ) -> Result<Vec<Option<u64>>> {
        let initial = initial.map(|number| (number, self.expiry));
        let countings: Vec<_> =
            steps.into_iter().map(|(key, step)| host::Counting { key, step, initial }).collect();
        check_call(
            countings.iter().map(|counting| size_of::<host::Counting>() * 2 + counting.key.len()).sum(),
        )?;
        let number = |counted| match counted {
            host::Counted::Value(number) => Ok(Some(number)),
            host::Counted::Missing => Ok(None),
            host::Counted::NotANumber => {
                Err(Error::of(ErrorKind::Conversion, "the cached value is not a counter"))
            }
        };
        host::count(&self.namespace, &countings)?.into_iter().map(number).collect()
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { namespace: self.namespace.clone(), ..*self }
    }
}

/// Empties all the app's namespaces.
pub fn flush() -> Result<()> {
    check_call(0)?;
    Ok(host::flush()?)
}

pub fn stats() -> Result<Stats> {
    check_call(0)?;
    let host::Statistics { hits, misses, hit_bytes, items, bytes, oldest_item_age_seconds } = host::stats()?;
    Ok(Stats {
        hits,
        misses,
        hit_bytes,
        items,
        bytes,
        oldest_item_age: Duration::from_secs(oldest_item_age_seconds),
    })
}

fn owned(keys: impl IntoIterator<Item: Into<String>>) -> Result<Vec<String>> {
    let keys: Vec<String> = keys.into_iter().map(Into::into).collect();
    check_call(keys.iter().map(|key| size_of::<String>() * 2 + key.len()).sum())?;
    Ok(keys)
}

const fn micros(time: Duration) -> u64 {
    time.as_secs().saturating_mul(1_000_000).saturating_add(time.subsec_micros() as u64)
}
