//! `create`, `alter` and `describe`: HBase's attributes of a family, as rules and locality groups.

use std::time::Duration;

use gale_services::Result;
use gale_services::tables::{
    Aggregate, Alteration, AppTables, Compression, Family, GcRule, Granularity, Group, GroupChoice,
    NewFamily, Schema,
};

use super::arguments::{self, Arguments, Options, refusal};
use crate::api::{FamilyAttributes, Term};

const TUNING: [&str; 4] = ["BLOOMFILTER", "BLOCKCACHE", "DATA_BLOCK_ENCODING", "REPLICATION_SCOPE"];

/// A version goes if it is beyond `versions`, or is both older than `ttl` and beyond `min_versions`.
#[derive(Clone, Copy, Default, PartialEq)]
struct Keeping {
    versions: Option<u32>,
    ttl: Option<Duration>,
    min_versions: u32,
}

pub async fn create(tables: &AppTables, table: &str, mut arguments: Arguments) -> Result<()> {
    let (mut granularity, mut splits, mut alterations) = (Granularity::default(), Vec::new(), Vec::new());
    while let Some(term) = arguments.next() {
        let mut options = options_in(term);
        splits.extend(
            options
                .take(&["SPLITS"], |what, term| arguments::list(what, term, arguments::bytes))?
                .unwrap_or_default(),
        );
        granularity = options.take(&["GRANULARITY"], read_granularity)?.unwrap_or(granularity);
        if let Some(name) = options.take(&["NAME"], arguments::text)? {
            alterations.extend(read_family(name, None, &mut options)?);
        }
        options.end()?;
    }
    if alterations.is_empty() {
        return Err(refusal("a table needs a column family, as in create 'test', 'cf'"));
    }
    tables.create(table, granularity, &alterations, splits).await.map(drop)
}

pub async fn alter(tables: &AppTables, table: &str, mut arguments: Arguments) -> Result<()> {
    let (schema, mut alterations) = (tables.describe(table).await?, Vec::new());
    while let Some(term) = arguments.next() {
        let mut options = options_in(term);
        let name = options.take(&["NAME"], arguments::text)?;
        let (dropped, method) =
            (options.take(&["delete"], arguments::text)?, options.take(&["METHOD"], arguments::word)?);
        match (name, dropped, method.as_deref()) {
            (Some(name), None, Some("DELETE")) | (None, Some(name), None) => {
                alterations.push(Alteration::DropFamily(name))
            }
            (Some(name), None, None) => alterations.extend(read_family(name, Some(&schema), &mut options)?),
            _ => return Err(refusal("name a family with NAME => 'cf', or drop one with 'delete' => 'cf'")),
        }
        options.end()?;
    }
    if alterations.is_empty() {
        return Err(refusal("say what to alter, as in alter 'test', NAME => 'cf', VERSIONS => 3"));
    }
    tables.alter(table, alterations).await.map(drop)
}

pub fn describe(schema: &Schema) -> Vec<FamilyAttributes> {
    let describe = |family: &Family| {
        let mut attributes = match (Keeping::of(family.rule()), family.rule()) {
            (None, Some(rule)) => vec![("GC", spell(rule))],
            (keeping, _) => keeping.unwrap_or_default().attributes(),
        };
        attributes
            .extend(family.aggregate.map(|aggregate| ("AGGREGATE", format!("{aggregate:?}").to_uppercase())));
        if let Some(group) = schema.locality_of(family.id) {
            attributes.extend([
                ("GROUP", group.name.clone()),
                ("COMPRESSION", format!("{:?}", group.compression).to_uppercase()),
                ("IN_MEMORY", group.is_in_memory.to_string()),
                ("BLOCKSIZE", group.block_bytes.to_string()),
            ]);
        }
        let attributes = attributes.into_iter().map(|(key, value)| (key.into(), value)).collect();
        FamilyAttributes { name: family.name.to_string(), attributes }
    };
    schema.families.iter().map(describe).collect()
}

fn options_in(term: Term) -> Options {
    Options::of(if let Term::Map(given) = term { given } else { vec![("NAME".into(), term)] })
}

/// What is not given stays as it is. A new family keeps one version, as in HBase.
fn read_family(name: String, schema: Option<&Schema>, options: &mut Options) -> Result<Vec<Alteration>> {
    options.ignore(&TUNING);
    if options.take(&["KEEP_DELETED_CELLS"], arguments::flag)? == Some(true) {
        return Err(refusal("deleted cells cannot be kept"));
    }
    let known = schema.and_then(|schema| schema.family(&name));
    let aggregate = options.take(&["AGGREGATE"], read_aggregate)?;
    let usual = Keeping { versions: aggregate.is_none().then_some(1), ..Keeping::default() };
    let before = known.map_or(Some(usual), |family| Keeping::of(family.rule())).unwrap_or_default();
    let versions = options.take(&["VERSIONS"], read_versions)?;
    let (ttl, min_versions) =
        (options.take(&["TTL"], read_ttl)?, options.take(&["MIN_VERSIONS"], arguments::number)?);
    let rule = Keeping {
        versions: versions.unwrap_or(before.versions),
        ttl: ttl.unwrap_or(before.ttl),
        min_versions: min_versions.unwrap_or(before.min_versions),
    }
    .rule();
    let mut alterations = match known {
        None => vec![Alteration::AddFamily(NewFamily { name: name.clone(), rule, aggregate })],
        Some(family) if aggregate.is_some() && aggregate != family.aggregate => {
            return Err(refusal("a family's AGGREGATE cannot be changed"));
        }
        Some(_) if versions.is_none() && ttl.is_none() && min_versions.is_none() => vec![],
        Some(_) => vec![Alteration::SetRule { family: name.clone(), rule }],
    };
    alterations.extend(
        read_group(&name, known, options)?.map(|group| Alteration::MoveFamily { family: name, group }),
    );
    Ok(alterations)
}

/// HBase stores each family apart, so one that has settings of its own and names no group gets its own.
fn read_group(name: &str, known: Option<&Family>, options: &mut Options) -> Result<Option<GroupChoice>> {
    let named = options.take(&["GROUP"], arguments::text)?;
    let settings = GroupChoice {
        name: String::new(),
        compression: options.take(&["COMPRESSION"], read_compression)?,
        is_in_memory: options.take(&["IN_MEMORY"], arguments::flag)?,
        block_bytes: options.take(&["BLOCKSIZE"], arguments::number)?,
    };
    let own = known.map(|family| &*family.group).filter(|group| *group != Group::DEFAULT).unwrap_or(name);
    let name = named.or((settings != GroupChoice::default()).then(|| own.into()));
    Ok(name.map(|name| GroupChoice { name, ..settings }))
}

/// `None` is all.
pub fn read_versions(what: &str, term: Term) -> Result<Option<u32>> {
    let is_all = arguments::word(what, term.clone())? == "ALL";
    let count = (!is_all).then(|| arguments::number(what, term).map(std::num::NonZeroU32::get)).transpose();
    count.map_err(|_| refusal("VERSIONS must be a whole number from 1 on, or 'ALL'"))
}

/// Seconds, as in HBase, or such as '30 days'.
fn read_ttl(what: &str, term: Term) -> Result<Option<Duration>> {
    let text = arguments::text(what, term)?.to_ascii_lowercase();
    let ttl = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(&text));
    let refusal = |_| refusal("TTL must be seconds, a time such as '30 days', or 'FOREVER'");
    (text != "forever").then(|| ttl.map_err(refusal)).transpose()
}

/// HBase's other codecs get the one that is most like them.
fn read_compression(what: &str, term: Term) -> Result<Compression> {
    match &*arguments::word(what, term)? {
        "NONE" => Ok(Compression::None),
        "LZ4" | "SNAPPY" | "LZO" => Ok(Compression::Lz4),
        "DEFLATE" | "GZ" | "ZSTD" => Ok(Compression::Deflate),
        _ => Err(refusal("COMPRESSION must be 'NONE', 'LZ4' or 'DEFLATE'")),
    }
}

fn read_aggregate(what: &str, term: Term) -> Result<Aggregate> {
    match &*arguments::word(what, term)? {
        "SUM" => Ok(Aggregate::Sum),
        "MIN" => Ok(Aggregate::Min),
        "MAX" => Ok(Aggregate::Max),
        _ => Err(refusal("AGGREGATE must be 'SUM', 'MIN' or 'MAX'")),
    }
}

fn read_granularity(what: &str, term: Term) -> Result<Granularity> {
    match &*arguments::word(what, term)? {
        "MILLIS" => Ok(Granularity::Milliseconds),
        "MICROS" => Ok(Granularity::Microseconds),
        _ => Err(refusal("GRANULARITY must be 'MILLIS' or 'MICROS'")),
    }
}

impl Keeping {
    /// `None` if the rule is of no such form.
    fn of(rule: Option<&GcRule>) -> Option<Self> {
        let parts = match rule {
            Some(GcRule::Union(parts)) => parts,
            rule => rule.map_or(&[][..], std::slice::from_ref),
        };
        parts.iter().try_fold(Self::default(), |so_far, part| match (part, so_far) {
            (GcRule::MaxVersions(count), Self { versions: None, .. }) => {
                Some(Self { versions: Some(*count), ..so_far })
            }
            (GcRule::MaxAge(age), Self { ttl: None, .. }) => Some(Self { ttl: Some(*age), ..so_far }),
            (GcRule::Intersection(both), Self { ttl: None, .. }) => match both[..] {
                [GcRule::MaxAge(age), GcRule::MaxVersions(count)]
                | [GcRule::MaxVersions(count), GcRule::MaxAge(age)] => {
                    Some(Self { ttl: Some(age), min_versions: count, ..so_far })
                }
                _ => None,
            },
            _ => None,
        })
    }

    fn rule(self) -> Option<GcRule> {
        let by_age = self.ttl.map(|ttl| match self.min_versions {
            0 => GcRule::MaxAge(ttl),
            count => GcRule::Intersection(vec![GcRule::MaxAge(ttl), GcRule::MaxVersions(count)]),
        });
        self.versions
            .map(GcRule::MaxVersions)
            .into_iter()
            .chain(by_age)
            .reduce(|one, other| GcRule::Union(vec![one, other]))
    }

    fn attributes(self) -> Vec<(&'static str, String)> {
        vec![
            ("VERSIONS", self.versions.map_or("ALL".into(), |count| count.to_string())),
            ("TTL", self.ttl.map_or("FOREVER".into(), spell_age)),
            ("MIN_VERSIONS", self.min_versions.to_string()),
        ]
    }
}

fn spell(rule: &GcRule) -> String {
    let joined =
        |rules: &[GcRule], word| format!("({})", rules.iter().map(spell).collect::<Vec<_>>().join(word));
    match rule {
        GcRule::MaxVersions(count) => format!("versions > {count}"),
        GcRule::MaxAge(age) => format!("age > {}", humantime::format_duration(*age)),
        GcRule::Union(rules) => joined(rules, " or "),
        GcRule::Intersection(rules) => joined(rules, " and "),
    }
}

fn spell_age(age: Duration) -> String {
    if age.subsec_nanos() == 0 {
        age.as_secs().to_string()
    } else {
        humantime::format_duration(age).to_string()
    }
}
