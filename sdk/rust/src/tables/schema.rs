//! A table's column families, and how each is kept.

use std::time::Duration;

use super::host;
use crate::micros;

#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Schema {
    families: Vec<Family>,
    has_microseconds: bool,
    pub(super) splits: Vec<Vec<u8>>,
}

/// A set of columns with one rule for old versions. A row may have any number of columns in it.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Family(host::Family);

/// Says which versions of a column go. Compactions carry it out, so a read may still see them:
/// filter for what you want.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Rule(Vec<host::RuleStep>);

/// A locality group: families that are stored together, and that a read of other families does not touch.
/// Its settings hold for all its families, and one that is not given stays as the group has it.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Group(host::Group);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    None,
    /// The default.
    Lz4,
    /// Smaller, and slower.
    Deflate,
}

/// How a family of 64-bit integers takes in [`Change::add`](super::Change::add).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    Sum,
    Min,
    Max,
}

/// Changes to a table's families.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Alter(pub(super) Vec<host::Alteration>);

impl Schema {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn family(mut self, family: Family) -> Self {
        self.families.push(family);
        self
    }

    /// Without this, timestamps are whole milliseconds.
    pub fn microseconds(self) -> Self {
        Self { has_microseconds: true, ..self }
    }

    /// The table starts with a tablet at each of these rows, so that its first writes are spread over nodes.
    pub fn split_at(mut self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        self.splits.extend(keys.into_iter().map(|key| key.as_ref().to_vec()));
        self
    }

    pub fn families(&self) -> &[Family] {
        &self.families
    }

    pub(super) fn to_host(&self) -> host::Schema {
        let families = self.families.iter().map(|family| family.0.clone()).collect();
        host::Schema { families, has_microseconds: self.has_microseconds }
    }

    pub(super) fn from_host(host::Schema { families, has_microseconds }: host::Schema) -> Self {
        Self { families: families.into_iter().map(Family).collect(), has_microseconds, splits: Vec::new() }
    }
}

impl Family {
    /// It keeps every version, in the group `default`.
    pub fn new(name: &str) -> Self {
        Self(host::Family { name: name.into(), rule: Vec::new(), aggregate: None, group: None })
    }

    pub fn rule(self, rule: Rule) -> Self {
        Self(host::Family { rule: rule.0, ..self.0 })
    }

    pub fn group(self, group: Group) -> Self {
        Self(host::Family { group: Some(group.0), ..self.0 })
    }

    pub fn aggregate(self, aggregate: Aggregate) -> Self {
        let aggregate = match aggregate {
            Aggregate::Sum => host::Aggregate::Sum,
            Aggregate::Min => host::Aggregate::Min,
            Aggregate::Max => host::Aggregate::Max,
        };
        Self(host::Family { aggregate: Some(aggregate), ..self.0 })
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn group_name(&self) -> &str {
        self.0.group.as_ref().map_or("default", |group| &group.name)
    }
}

impl Rule {
    pub fn nothing() -> Self {
        Self::any([])
    }

    /// Collects all but the newest, this many of them.
    pub fn max_versions(count: u32) -> Self {
        Self(vec![host::RuleStep::MaxVersions(count)])
    }

    /// Collects those whose timestamps are older.
    pub fn max_age(age: Duration) -> Self {
        Self(vec![host::RuleStep::MaxAge(micros(age))])
    }

    /// The versions that any of the rules would collect.
    pub fn any(rules: impl IntoIterator<Item = Self>) -> Self {
        Self::joined(rules.into_iter().filter(|rule| !rule.0.is_empty()).collect(), host::RuleStep::Union)
    }

    /// The versions that each of the rules would collect.
    pub fn all(rules: impl IntoIterator<Item = Self>) -> Self {
        let rules: Option<Vec<_>> =
            rules.into_iter().map(|rule| (!rule.0.is_empty()).then_some(rule)).collect();
        Self::joined(rules.unwrap_or_default(), host::RuleStep::Intersection)
    }

    fn joined(rules: Vec<Self>, join: fn(u32) -> host::RuleStep) -> Self {
        let last = (!rules.is_empty()).then(|| join(rules.len() as u32));
        Self(rules.into_iter().flat_map(|rule| rule.0).chain(last).collect())
    }
}

impl Group {
    pub fn new(name: &str) -> Self {
        Self(host::Group { name: name.into(), compression: None, is_in_memory: None, block_bytes: None })
    }

    pub fn compression(self, compression: Compression) -> Self {
        let compression = match compression {
            Compression::None => host::Compression::None,
            Compression::Lz4 => host::Compression::Lz4,
            Compression::Deflate => host::Compression::Deflate,
        };
        Self(host::Group { compression: Some(compression), ..self.0 })
    }

    /// Its cells are loaded ahead of reads, and kept as far as the node has room for such groups.
    pub fn in_memory(self, is_in_memory: bool) -> Self {
        Self(host::Group { is_in_memory: Some(is_in_memory), ..self.0 })
    }

    /// From 1 KiB to 1 MiB, and 16 KiB by default. Small blocks suit reads of single rows, and large ones
    /// compress better.
    pub fn block_bytes(self, block_bytes: u32) -> Self {
        Self(host::Group { block_bytes: Some(block_bytes), ..self.0 })
    }
}

impl Alter {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add_family(self, family: Family) -> Self {
        self.then(host::Alteration::AddFamily(family.0))
    }

    pub fn set_rule(self, family: &str, rule: Rule) -> Self {
        self.then(host::Alteration::SetRule((family.into(), rule.0)))
    }

    pub fn group(self, family: &str, group: Group) -> Self {
        self.then(host::Alteration::SetGroup((family.into(), group.0)))
    }

    /// With all its cells, for good.
    pub fn drop_family(self, family: &str) -> Self {
        self.then(host::Alteration::DropFamily(family.into()))
    }

    fn then(mut self, alteration: host::Alteration) -> Self {
        self.0.push(alteration);
        self
    }
}
