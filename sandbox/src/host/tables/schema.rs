//! Schemas, between the guest's types and the service's.

use std::time::Duration;

use gale_services::Result;
use gale_services::tables::{
    Aggregate, Alteration, Compression, Family, GcRule, Granularity, GroupChoice, NewFamily, Schema,
};

use super::{postfix, wit};

pub fn read_alterations(alterations: impl IntoIterator<Item = wit::Alteration>) -> Result<Vec<Alteration>> {
    let mut all = Vec::new();
    for alteration in alterations {
        match alteration {
            wit::Alteration::AddFamily(wit::Family { name, rule, aggregate, group }) => {
                let aggregate = aggregate.map(|aggregate| match aggregate {
                    wit::Aggregate::Sum => Aggregate::Sum,
                    wit::Aggregate::Min => Aggregate::Min,
                    wit::Aggregate::Max => Aggregate::Max,
                });
                all.push(Alteration::AddFamily(NewFamily {
                    name: name.clone(),
                    rule: read_rule(rule)?,
                    aggregate,
                }));
                all.extend(group.map(|group| put_in(name, group)));
            }
            wit::Alteration::SetRule((family, rule)) => {
                all.push(Alteration::SetRule { family, rule: read_rule(rule)? })
            }
            wit::Alteration::SetGroup((family, group)) => all.push(put_in(family, group)),
            wit::Alteration::DropFamily(family) => all.push(Alteration::DropFamily(family)),
        }
    }
    Ok(all)
}

fn put_in(
    family: String,
    wit::Group { name, compression, is_in_memory, block_bytes }: wit::Group,
) -> Alteration {
    let compression = compression.map(|compression| match compression {
        wit::Compression::None => Compression::None,
        wit::Compression::Lz4 => Compression::Lz4,
        wit::Compression::Deflate => Compression::Deflate,
    });
    Alteration::MoveFamily { family, group: GroupChoice { name, compression, is_in_memory, block_bytes } }
}

fn read_rule(steps: wit::Rule) -> Result<Option<GcRule>> {
    use wit::RuleStep as Step;
    let arity =
        |step: &Step| if let Step::Union(count) | Step::Intersection(count) = step { *count } else { 0 };
    postfix::tree("rule for old versions", steps, arity, |step, parts| match step {
        Step::MaxVersions(count) => GcRule::MaxVersions(count),
        Step::MaxAge(micros) => GcRule::MaxAge(Duration::from_micros(micros)),
        Step::Union(_) => GcRule::Union(parts),
        Step::Intersection(_) => GcRule::Intersection(parts),
    })
}

pub fn write(schema: &Schema) -> wit::Schema {
    let write_family = |family: &Family| wit::Family {
        name: family.name.to_string(),
        rule: family.rule().map(write_rule).unwrap_or_default(),
        aggregate: family.aggregate.map(|aggregate| match aggregate {
            Aggregate::Sum => wit::Aggregate::Sum,
            Aggregate::Min => wit::Aggregate::Min,
            Aggregate::Max => wit::Aggregate::Max,
        }),
        group: schema.locality_of(family.id).map(|group| wit::Group {
            name: group.name.clone(),
            compression: Some(match group.compression {
                Compression::None => wit::Compression::None,
                Compression::Lz4 => wit::Compression::Lz4,
                Compression::Deflate => wit::Compression::Deflate,
            }),
            is_in_memory: Some(group.is_in_memory),
            block_bytes: Some(group.block_bytes),
        }),
    };
    let has_microseconds = schema.granularity == Granularity::Microseconds;
    wit::Schema { families: schema.families.iter().map(write_family).collect(), has_microseconds }
}

fn write_rule(rule: &GcRule) -> wit::Rule {
    let (parts, last) = match rule {
        GcRule::MaxVersions(count) => (&[][..], wit::RuleStep::MaxVersions(*count)),
        GcRule::MaxAge(age) => {
            (&[][..], wit::RuleStep::MaxAge(age.as_micros().try_into().unwrap_or(u64::MAX)))
        }
        GcRule::Union(parts) => (&parts[..], wit::RuleStep::Union(parts.len() as u32)),
        GcRule::Intersection(parts) => (&parts[..], wit::RuleStep::Intersection(parts.len() as u32)),
    };
    parts.iter().flat_map(write_rule).chain([last]).collect()
}
