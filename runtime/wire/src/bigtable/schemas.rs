//! Column families, between Google's messages and the service's.

use gale_services::tables::{Aggregate, Family, GcRule, Granularity, NewFamily, Schema};

use super::proto::admin::gc_rule::{self, Rule};
use super::proto::admin::table::{TimestampGranularity, View};
use super::proto::admin::r#type::aggregate::{self, Aggregator};
use super::proto::admin::r#type::int64::{self, encoding};
use super::proto::admin::r#type::{self, Kind};
use super::proto::admin::{self, ColumnFamily, Type};
use crate::status::{invalid, required};
use crate::{Result, Status};

pub fn read_family(name: String, family: ColumnFamily) -> Result<NewFamily> {
    Ok(NewFamily {
        name,
        rule: read_rule(family.gc_rule)?,
        aggregate: family.value_type.map(read_type).transpose()?,
    })
}

pub fn read_rule(rule: Option<admin::GcRule>) -> Result<Option<GcRule>> {
    // An empty rule collects nothing, and so does a union of no rules.
    let part = |rule| Ok(read_rule(Some(rule))?.unwrap_or(GcRule::Union(vec![])));
    let each = |rules: Vec<_>| rules.into_iter().map(part).collect::<Result<_>>();
    let Some(rule) = rule.and_then(|rule| rule.rule) else { return Ok(None) };
    Ok(Some(match rule {
        Rule::MaxNumVersions(count) => GcRule::MaxVersions(count.try_into().unwrap_or(0)),
        Rule::MaxAge(age) => {
            GcRule::MaxAge(age.try_into().map_err(|_| invalid("a `max_age` cannot be negative"))?)
        }
        Rule::Union(union) => GcRule::Union(each(union.rules)?),
        Rule::Intersection(intersection) => GcRule::Intersection(each(intersection.rules)?),
    }))
}

fn read_type(value_type: Type) -> Result<Aggregate> {
    let unknown =
        || Status::unimplemented("a family's type can be the sum, minimum or maximum of big-endian Int64");
    let Some(Kind::AggregateType(aggregate)) = value_type.kind else { return Err(unknown()) };
    let input = required(aggregate.input_type, "an aggregate needs an `input_type`")?;
    let Some(Kind::Int64Type(r#type::Int64 { encoding })) = input.kind else { return Err(unknown()) };
    match (aggregate.aggregator, encoding.and_then(|encoding| encoding.encoding)) {
        (None, _) | (_, Some(encoding::Encoding::OrderedCodeBytes(_))) => Err(unknown()),
        (Some(Aggregator::Sum(_)), _) => Ok(Aggregate::Sum),
        (Some(Aggregator::Min(_)), _) => Ok(Aggregate::Min),
        (Some(Aggregator::Max(_)), _) => Ok(Aggregate::Max),
    }
}

pub fn write_table(name: String, schema: &Schema, view: View) -> admin::Table {
    if !matches!(view, View::SchemaView | View::Full) {
        return admin::Table { name, ..admin::Table::default() };
    }
    let write = |family: &Family| {
        let (gc_rule, value_type) = (family.rule().map(write_rule), family.aggregate.map(write_type));
        (family.name.to_string(), ColumnFamily { gc_rule, value_type })
    };
    let granularity = match schema.granularity {
        Granularity::Milliseconds => TimestampGranularity::Millis,
        Granularity::Microseconds => TimestampGranularity::Micros,
    };
    let column_families = schema.families.iter().map(write).collect();
    admin::Table { name, column_families, granularity: granularity.into(), ..admin::Table::default() }
}

fn write_rule(rule: &GcRule) -> admin::GcRule {
    let each = |rules: &[GcRule]| rules.iter().map(write_rule).collect();
    let rule = match rule {
        GcRule::MaxVersions(count) => Rule::MaxNumVersions((*count).try_into().unwrap_or(i32::MAX)),
        GcRule::MaxAge(age) => Rule::MaxAge((*age).try_into().unwrap_or_default()),
        GcRule::Union(rules) => Rule::Union(gc_rule::Union { rules: each(rules) }),
        GcRule::Intersection(rules) => Rule::Intersection(gc_rule::Intersection { rules: each(rules) }),
    };
    admin::GcRule { rule: Some(rule) }
}

fn write_type(aggregate: Aggregate) -> Type {
    let encoding =
        Some(int64::Encoding { encoding: Some(encoding::Encoding::BigEndianBytes(Default::default())) });
    let number = Some(Box::new(Type { kind: Some(Kind::Int64Type(r#type::Int64 { encoding })) }));
    let aggregator = Some(match aggregate {
        Aggregate::Sum => Aggregator::Sum(aggregate::Sum {}),
        Aggregate::Min => Aggregator::Min(aggregate::Min {}),
        Aggregate::Max => Aggregator::Max(aggregate::Max {}),
    });
    let aggregate = r#type::Aggregate { input_type: number.clone(), state_type: number, aggregator };
    Type { kind: Some(Kind::AggregateType(aggregate.into())) }
}
