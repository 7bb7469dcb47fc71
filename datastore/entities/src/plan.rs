//! Turns a query into the one range of rows that answers it.

use gale_bigtable::RowRange;

use crate::error::require;
use crate::rows::Layout;
use crate::{Direction, Error, Filter, Key, Operator, Query, Result, Value, limits, ordered};

const KEY_PROPERTY: &str = "__key__";
const CLAUSES_MAX: usize = 100;

pub struct Plan {
    /// What every row of the chosen index starts with.
    pub index: Vec<u8>,
    pub rows: RowRange,
    /// The rows are the entities themselves, not index entries.
    pub holds_entities: bool,
}

impl Plan {
    pub fn of(query: &Query, layout: &Layout) -> Result<Self> {
        check(query)?;
        let (on_key, on_properties): (Vec<_>, Vec<_>) =
            query.filters.iter().partition(|filter| filter.property == KEY_PROPERTY);
        let order = effective_order(query)?;
        let property = on_properties.first().map(|filter| &*filter.property).or(order.map(|(name, _)| name));
        let (Some(kind), Some(property)) = (&query.kind, property) else {
            require(property.is_none(), || "a query with no kind may only filter and sort by key".into())?;
            let index = match &query.kind {
                Some(kind) => layout.kind_index(&query.namespace, kind),
                None => layout.entities(&query.namespace),
            };
            return Self::by_key(index, query, &on_key, query.kind.is_none());
        };
        let named = on_properties.iter().map(|filter| &*filter.property).chain(order.map(|(name, _)| name));
        if let Some(other) = named.into_iter().find(|name| *name != property) {
            return Err(Error::NeedsIndex(format!("it uses both `{property}` and `{other}`")));
        }

        let direction = order.map_or(Direction::Ascending, |(_, direction)| direction);
        let mut index = layout.property_index(&query.namespace, kind, property, direction);
        if let [Filter { operator: Operator::Equal, value, .. }] = on_properties[..] {
            ordered::push_value(value, &mut index);
            return Self::by_key(index, query, &on_key, false);
        }
        if on_properties.iter().any(|filter| filter.operator == Operator::Equal) {
            return Err(Error::NeedsIndex(format!("it has an equality and another filter on `{property}`")));
        }
        if query.ancestor.is_some() || !on_key.is_empty() {
            let cause =
                format!("it has an ancestor or a key filter, and a range or an order on `{property}`");
            return Err(Error::NeedsIndex(cause));
        }
        let mut plan = Self { rows: RowRange::prefixed(&index), index, holds_entities: false };
        for filter in on_properties {
            plan.narrow(filter.operator.along(direction), |row| direction.push_value(&filter.value, row));
        }
        Ok(plan)
    }

    /// For an index whose rows differ only in their paths.
    fn by_key(index: Vec<u8>, query: &Query, filters: &[&Filter], holds_entities: bool) -> Result<Self> {
        let mut plan = Self { rows: RowRange::prefixed(&index), index, holds_entities };
        if let Some(ancestor) = &query.ancestor {
            check_comparable(ancestor, query)?;
            plan.narrow(Operator::Equal, |row| ordered::push_lineage(&ancestor.path, row));
        }
        for filter in filters {
            let Value::Key(key) = &filter.value else {
                return Err(Error::Invalid("a filter on `__key__` must compare with a key".into()));
            };
            check_comparable(key, query)?;
            plan.narrow(filter.operator, |row| ordered::push_path(&key.path, row));
        }
        Ok(plan)
    }

    fn narrow(&mut self, operator: Operator, push_bound: impl FnOnce(&mut Vec<u8>)) {
        let mut bound = self.index.clone();
        push_bound(&mut bound);
        let RowRange { start: first_equal, end: past_equal } = RowRange::prefixed(&bound);
        let past_equal = past_equal.expect("an index's prefix holds a letter");
        let (start, end) = match operator {
            Operator::Equal => (Some(first_equal), Some(past_equal)),
            Operator::Less => (None, Some(first_equal)),
            Operator::LessOrEqual => (None, Some(past_equal)),
            Operator::Greater => (Some(past_equal), None),
            Operator::GreaterOrEqual => (Some(first_equal), None),
        };
        if let Some(start) = start.filter(|start| *start > self.rows.start) {
            self.rows.start = start;
        }
        if end.is_some() && end < self.rows.end {
            self.rows.end = end;
        }
    }
}

fn check(query: &Query) -> Result<()> {
    require(query.filters.len() + query.orders.len() <= CLAUSES_MAX, || {
        format!("a query may have at most {CLAUSES_MAX} filters and orders")
    })?;
    limits::check_namespace(&query.namespace)?;
    query.kind.iter().try_for_each(|kind| limits::check_name("kind", kind))?;
    query.orders.iter().try_for_each(|order| limits::check_name("property name", &order.property))?;
    query.filters.iter().try_for_each(|filter| {
        limits::check_name("property name", &filter.property)?;
        limits::check_filter_value(&filter.property, &filter.value)
    })
}

fn check_comparable(key: &Key, query: &Query) -> Result<()> {
    limits::check_own_key(key)?;
    require(key.namespace == query.namespace, || format!("the key {key} is not in the query's namespace"))
}

/// Leaves out the orders that change nothing: by a property held equal, and by ascending key.
fn effective_order(query: &Query) -> Result<Option<(&str, Direction)>> {
    let is_held_equal = |name: &str| {
        query.filters.iter().any(|filter| filter.property == name && filter.operator == Operator::Equal)
    };
    let mut chosen = None;
    for order in query.orders.iter().filter(|order| !is_held_equal(&order.property)) {
        match (&*order.property, order.direction, chosen) {
            (KEY_PROPERTY, Direction::Descending, _) => {
                return Err(Error::NeedsIndex("it sorts by descending key".into()));
            }
            (KEY_PROPERTY, _, _) => {
                let is_range =
                    |filter: &Filter| filter.property != KEY_PROPERTY && filter.operator != Operator::Equal;
                require(chosen.is_some() || !query.filters.iter().any(is_range), || {
                    "a query with a range filter must sort by that property first".into()
                })?;
                break;
            }
            (second, _, Some((first, _))) => {
                return Err(Error::NeedsIndex(format!("it sorts by both `{first}` and `{second}`")));
            }
            (name, direction, None) => chosen = Some((name, direction)),
        }
    }
    Ok(chosen)
}
