//! Queries, from their WIT form.

use gale_entities::{
    Aggregation, Binding, Direction, Distance, Error, FILTER_NESTING_MAX, Filter, Function, Gql, Nearest,
    Operator, Order, Query, Result, Select, Statement, Value,
};

use super::values::Home;
use super::wit;

type Filters = std::vec::IntoIter<wit::Filter>;

pub fn read(given: wit::Query) -> Result<(Home, Statement)> {
    let home = Home(given.database);
    let Statement { mut query, aggregations } = match given.gql {
        Some(gql) => parse(&home, &given.namespace, gql)?,
        None => Statement { query: Query::default(), aggregations: Vec::new() },
    };
    if let (Some(stated), Some(wanted)) = (&query.kind, &given.kind)
        && stated != wanted
    {
        return Err(Error::Invalid(format!("the GQL selects from {stated}, where {wanted} is expected")));
    }
    let mut filters = given.filters.into_iter();
    while filters.len() > 0 {
        query.filters.push(take_filter(&home, &mut filters, 0)?);
    }
    query.orders.extend(given.orders.into_iter().map(|wit::Order { property, descending }| Order {
        property,
        direction: if descending { Direction::Descending } else { Direction::Ascending },
    }));
    let query = Query {
        namespace: given.namespace,
        kind: given.kind.or(query.kind),
        select: if given.projection.is_empty() { query.select } else { Select::of(given.projection) },
        distinct_on: if given.distinct_on.is_empty() { query.distinct_on } else { given.distinct_on },
        after: given.after.or(query.after),
        until: given.until.or(query.until),
        offset: given.offset.unwrap_or(query.offset),
        limit: given.limit.or(query.limit),
        nearest: given.nearest.map(read_nearest),
        ..query
    };
    Ok((home, Statement { query, aggregations }))
}

pub fn read_aggregation(given: wit::Aggregation) -> Aggregation {
    let function = match given {
        wit::Aggregation::Count => Function::Count { up_to: None },
        wit::Aggregation::Sum(property) => Function::Sum(property),
        wit::Aggregation::Average(property) => Function::Average(property),
    };
    Aggregation { alias: None, function }
}

fn parse(home: &Home, namespace: &str, wit::Gql { text, bindings }: wit::Gql) -> Result<Statement> {
    let bindings = home.properties(bindings)?.into_iter();
    let mut gql = Gql { text: &text, namespace, allows_literals: true, ..Gql::default() };
    gql.named.extend(bindings.map(|(name, datum)| (name, Binding::Value(datum.value))));
    gql.positional = (1usize..).map_while(|number| gql.named.remove(&number.to_string())).collect();
    gql.parse()
}

fn take_filter(home: &Home, filters: &mut Filters, depth: usize) -> Result<Filter> {
    if depth > FILTER_NESTING_MAX {
        return Err(Error::Invalid(format!("a filter is nested over {FILTER_NESTING_MAX} deep")));
    }
    let filter = filters.next().ok_or_else(|| Error::Invalid("a group of filters lacks members".into()))?;
    let mut members =
        |count: u32| (0..count).map(|_| take_filter(home, filters, depth + 1)).collect::<Result<_>>();
    Ok(match filter {
        wit::Filter::Compare(comparison) => read_comparison(home, comparison)?,
        wit::Filter::Ancestor(key) => Filter::Ancestor(home.key(key)),
        wit::Filter::All(count) => Filter::All(members(count)?),
        wit::Filter::Any(count) => Filter::Any(members(count)?),
    })
}

fn read_comparison(
    home: &Home,
    wit::Comparison { property, operator, mut values }: wit::Comparison,
) -> Result<Filter> {
    let operator = match operator {
        wit::Operator::Equal => Operator::Equal,
        wit::Operator::NotEqual => Operator::NotEqual,
        wit::Operator::Less => Operator::Less,
        wit::Operator::LessOrEqual => Operator::LessOrEqual,
        wit::Operator::Greater => Operator::Greater,
        wit::Operator::GreaterOrEqual => Operator::GreaterOrEqual,
        wit::Operator::OneOf => Operator::In,
        wit::Operator::NoneOf => Operator::NotIn,
    };
    let value = if values.len() == 1 && !matches!(operator, Operator::In | Operator::NotIn) {
        home.single(values.remove(0))?
    } else {
        Value::Array(
            values.into_iter().map(|value| home.single(value).map(Value::indexed)).collect::<Result<_>>()?,
        )
    };
    Ok(Filter::Compare { property, operator, value })
}

fn read_nearest(given: wit::Nearest) -> Nearest {
    let wit::Nearest { property, vector, distance, count, distance_property, threshold } = given;
    let distance = match distance {
        wit::Distance::Euclidean => Distance::Euclidean,
        wit::Distance::Cosine => Distance::Cosine,
        wit::Distance::DotProduct => Distance::DotProduct,
    };
    Nearest { property, vector, distance, limit: count, distance_property, threshold }
}
