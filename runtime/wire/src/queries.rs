//! Queries, between the API's form and the engine's. A parsed GQL query is sent back in the API's
//! form, since clients ask for its later batches with that.

use gale_entities::{
    Aggregation, Binding, Direction, Distance, Filter, Function, Gql, KEY_PROPERTY, Nearest, Operator, Order,
    Query, Select, Statement, Value,
};

use crate::proto::aggregation_query::{self, QueryType, aggregation};
use crate::proto::filter::FilterType;
use crate::proto::find_nearest::DistanceMeasure;
use crate::proto::gql_query_parameter::ParameterType;
use crate::proto::property_filter::Operator as Op;
use crate::proto::value::ValueType;
use crate::proto::{self, PropertyReference, composite_filter, property_order};
use crate::status::{invalid, required};
use crate::values::Partition;
use crate::{Result, status_of};

const OPERATORS: [(Op, Operator); 8] = [
    (Op::Equal, Operator::Equal),
    (Op::LessThan, Operator::Less),
    (Op::LessThanOrEqual, Operator::LessOrEqual),
    (Op::GreaterThan, Operator::Greater),
    (Op::GreaterThanOrEqual, Operator::GreaterOrEqual),
    (Op::NotEqual, Operator::NotEqual),
    (Op::In, Operator::In),
    (Op::NotIn, Operator::NotIn),
];

impl Partition {
    pub fn read_query(&self, namespace: String, mut given: proto::Query) -> Result<Query> {
        if given.kind.len() > 1 {
            return Err(invalid("a query may name at most one kind"));
        }
        let read_order = |order: proto::PropertyOrder| {
            let is_descending = order.direction() == property_order::Direction::Descending;
            let direction = if is_descending { Direction::Descending } else { Direction::Ascending };
            Order { property: name_of(order.property), direction }
        };
        let cursor = |bytes: bytes::Bytes| (!bytes.is_empty()).then(|| bytes.into());
        Ok(Query {
            namespace,
            kind: given.kind.pop().map(|kind| kind.name).filter(|name| !name.is_empty()),
            select: Select::of(
                given.projection.into_iter().map(|projection| name_of(projection.property)).collect(),
            ),
            distinct_on: given.distinct_on.into_iter().map(|property| property.name).collect(),
            filters: given
                .filter
                .into_iter()
                .filter(|filter| filter.filter_type.is_some())
                .map(|filter| self.read_filter(filter))
                .collect::<Result<_>>()?,
            orders: given.order.into_iter().map(read_order).collect(),
            after: cursor(given.start_cursor),
            until: cursor(given.end_cursor),
            offset: count("offset", given.offset)?,
            limit: given.limit.map(|limit| count("limit", limit)).transpose()?,
            nearest: given.find_nearest.map(|nearest| self.read_nearest(nearest)).transpose()?,
            wants_row_cursors: true,
        })
    }

    pub fn read_aggregation_query(
        &self,
        namespace: String,
        given: proto::AggregationQuery,
    ) -> Result<Statement> {
        let QueryType::NestedQuery(query) =
            required(given.query_type, "an aggregation query needs a nested query")?;
        let read = |given: aggregation_query::Aggregation| {
            let function =
                match required(given.operator, "an aggregation must be a count, a sum or an average")? {
                    aggregation::Operator::Count(given) => {
                        Function::Count { up_to: given.up_to.map(|up_to| count("up_to", up_to)).transpose()? }
                    }
                    aggregation::Operator::Sum(sum) => Function::Sum(name_of(sum.property)),
                    aggregation::Operator::Avg(average) => Function::Average(name_of(average.property)),
                };
            Ok(Aggregation { alias: Some(given.alias).filter(|alias| !alias.is_empty()), function })
        };
        let aggregations = given.aggregations.into_iter().map(read).collect::<Result<_>>()?;
        Ok(Statement { query: self.read_query(namespace, query)?, aggregations })
    }

    pub fn read_gql(&self, namespace: &str, given: proto::GqlQuery) -> Result<Statement> {
        let bind = |name: &str, parameter: proto::GqlQueryParameter| match parameter.parameter_type {
            Some(ParameterType::Value(value)) => self.read_operand(name, value).map(Binding::Value),
            Some(ParameterType::Cursor(cursor)) => Ok(Binding::Cursor(cursor.into())),
            None => Err(invalid(format!("@{name} is bound to neither a value nor a cursor"))),
        };
        let named = given
            .named_bindings
            .into_iter()
            .map(|(name, parameter)| bind(&name, parameter).map(|bound| (name, bound)));
        let positional = (1..)
            .zip(given.positional_bindings)
            .map(|(number, parameter): (usize, _)| bind(&number.to_string(), parameter));
        let gql = Gql {
            text: &given.query_string,
            project: &self.project,
            namespace,
            allows_literals: given.allow_literals,
            named: named.collect::<Result<_>>()?,
            positional: positional.collect::<Result<_>>()?,
        };
        let mut statement = gql.parse().map_err(status_of)?;
        statement.query.wants_row_cursors = true;
        Ok(statement)
    }

    fn read_filter(&self, filter: proto::Filter) -> Result<Filter> {
        let given = match required(filter.filter_type, "a filter is empty")? {
            FilterType::PropertyFilter(given) => given,
            FilterType::CompositeFilter(given) => {
                let join = match given.op() {
                    composite_filter::Operator::And => Filter::All,
                    composite_filter::Operator::Or => Filter::Any,
                    composite_filter::Operator::Unspecified => {
                        return Err(invalid("a composite filter must be `AND` or `OR`"));
                    }
                };
                return given
                    .filters
                    .into_iter()
                    .map(|inner| self.read_filter(inner))
                    .collect::<Result<_>>()
                    .map(join);
            }
        };
        let (op, property) = (given.op(), name_of(given.property));
        let value = match given.value.unwrap_or_default() {
            proto::Value { value_type: Some(ValueType::ArrayValue(array)), .. } => {
                let read = |element| self.read_compared(&property, element).map(Value::indexed);
                Value::Array(array.values.into_iter().map(read).collect::<Result<_>>()?)
            }
            value => self.read_compared(&property, value)?,
        };
        match (OPERATORS.into_iter().find(|(known, _)| *known == op), value) {
            (Some((_, operator)), value) => Ok(Filter::Compare { property, operator, value }),
            (None, Value::Key(key)) if op == Op::HasAncestor && property == KEY_PROPERTY => {
                Ok(Filter::Ancestor(*key))
            }
            (None, _) if op == Op::HasAncestor => {
                Err(invalid("`HAS_ANCESTOR` compares `__key__` with a key"))
            }
            (None, _) => Err(invalid(format!("the filter on `{property}` has no operator"))),
        }
    }

    fn read_compared(&self, property: &str, given: proto::Value) -> Result<Value> {
        match given.value_type {
            Some(ValueType::KeyValue(key)) if property == KEY_PROPERTY => {
                Ok(Value::Key(self.read_own_key(key)?.into()))
            }
            _ => self.read_operand(property, given),
        }
    }

    fn read_nearest(&self, given: proto::FindNearest) -> Result<Nearest> {
        let distance = match given.distance_measure() {
            DistanceMeasure::Euclidean => Distance::Euclidean,
            DistanceMeasure::Cosine => Distance::Cosine,
            DistanceMeasure::DotProduct => Distance::DotProduct,
            DistanceMeasure::Unspecified => return Err(invalid("`find_nearest` needs a distance measure")),
        };
        let vector = match self.read_operand("query_vector", given.query_vector.unwrap_or_default())? {
            Value::Array(elements) => elements
                .iter()
                .map(|element| if let Value::Double(number) = element.value { Some(number) } else { None })
                .collect(),
            _ => None,
        };
        Ok(Nearest {
            property: name_of(given.vector_property),
            vector: required(vector, "`query_vector` must be an array of doubles")?,
            distance,
            limit: count("limit", given.limit.unwrap_or(0))?,
            distance_property: Some(given.distance_result_property).filter(|name| !name.is_empty()),
            threshold: given.distance_threshold,
        })
    }

    pub fn query(&self, query: &Query) -> proto::Query {
        let projected = match &query.select {
            Select::Entities => &[][..],
            Select::Keys => &[KEY_PROPERTY.into()],
            Select::Properties(names) => names,
        };
        let order = |order: &Order| {
            let direction = match order.direction {
                Direction::Ascending => property_order::Direction::Ascending,
                Direction::Descending => property_order::Direction::Descending,
            };
            proto::PropertyOrder { property: reference(&order.property), direction: direction.into() }
        };
        proto::Query {
            projection: projected
                .iter()
                .map(|name| proto::Projection { property: reference(name) })
                .collect(),
            kind: query.kind.iter().map(|name| proto::KindExpression { name: name.clone() }).collect(),
            filter: match &query.filters[..] {
                [] => None,
                [only] => Some(self.filter(only)),
                all => Some(self.composite(composite_filter::Operator::And, all)),
            },
            order: query.orders.iter().map(order).collect(),
            distinct_on: query.distinct_on.iter().filter_map(|name| reference(name)).collect(),
            start_cursor: query.after.clone().unwrap_or_default().into(),
            end_cursor: query.until.clone().unwrap_or_default().into(),
            offset: query.offset as i32,
            limit: query.limit.map(|limit| limit as i32),
            find_nearest: None,
        }
    }

    pub fn aggregation_query(&self, statement: &Statement) -> proto::AggregationQuery {
        let write = |Aggregation { alias, function }: &Aggregation| {
            let operator = match function {
                Function::Count { up_to } => aggregation::Operator::Count(aggregation::Count {
                    up_to: up_to.map(|up_to| up_to as i64),
                }),
                Function::Sum(name) => {
                    aggregation::Operator::Sum(aggregation::Sum { property: reference(name) })
                }
                Function::Average(name) => {
                    aggregation::Operator::Avg(aggregation::Avg { property: reference(name) })
                }
            };
            aggregation_query::Aggregation {
                alias: alias.clone().unwrap_or_default(),
                operator: Some(operator),
            }
        };
        proto::AggregationQuery {
            aggregations: statement.aggregations.iter().map(write).collect(),
            query_type: Some(QueryType::NestedQuery(self.query(&statement.query))),
        }
    }

    fn filter(&self, filter: &Filter) -> proto::Filter {
        let (property, op, value) = match filter {
            Filter::All(inner) => return self.composite(composite_filter::Operator::And, inner),
            Filter::Any(inner) => return self.composite(composite_filter::Operator::Or, inner),
            Filter::Ancestor(key) => (KEY_PROPERTY, Op::HasAncestor, &Value::Key(key.clone().into())),
            Filter::Compare { property, operator, value } => {
                let op = OPERATORS
                    .into_iter()
                    .find(|(_, known)| known == operator)
                    .map_or(Op::Unspecified, |(op, _)| op);
                (&**property, op, value)
            }
        };
        let filter = proto::PropertyFilter {
            property: reference(property),
            op: op.into(),
            value: Some(self.value(value)),
        };
        proto::Filter { filter_type: Some(FilterType::PropertyFilter(filter)) }
    }

    fn composite(&self, op: composite_filter::Operator, inner: &[Filter]) -> proto::Filter {
        let filter = proto::CompositeFilter {
            op: op.into(),
            filters: inner.iter().map(|inner| self.filter(inner)).collect(),
        };
        proto::Filter { filter_type: Some(FilterType::CompositeFilter(filter)) }
    }
}

fn name_of(property: Option<PropertyReference>) -> String {
    property.unwrap_or_default().name
}

fn reference(name: &str) -> Option<PropertyReference> {
    Some(PropertyReference { name: name.into() })
}

fn count<T>(field: &str, number: impl TryInto<T>) -> Result<T> {
    number.try_into().map_err(|_| invalid(format!("`{field}` must not be negative")))
}
