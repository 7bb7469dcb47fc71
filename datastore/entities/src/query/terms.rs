//! Checks a query's filters, and multiplies them out into a union of conjunctions.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::require;
use crate::{Error, Filter, KEY_PROPERTY, Key, Operator, Query, Result, Value, limits, ordered};

pub const FILTER_NESTING_MAX: usize = 30;
const FILTERS_MAX: usize = 100;
const CONJUNCTIONS_MAX: usize = 30;
const NOT_IN_VALUES_MAX: usize = 10;
const INEQUALITY_PROPERTIES_MAX: usize = 10;

#[derive(Clone, Default)]
pub struct Conjunction<'q> {
    /// Encoded values, each of which the property must have.
    pub equalities: BTreeMap<&'q str, BTreeSet<Vec<u8>>>,
    /// One value of the property must pass them all. Every filter on the key is here.
    pub comparisons: BTreeMap<&'q str, Vec<(Operator, &'q Value)>>,
    pub ancestor: Option<&'q Key>,
}

pub struct Terms<'q> {
    /// At least one, and all with the same ancestor.
    pub conjunctions: Vec<Conjunction<'q>>,
    /// The properties that have an inequality anywhere.
    pub ranged: BTreeSet<&'q str>,
}

#[derive(Default)]
struct Expander<'q> {
    namespace: &'q str,
    ranged: BTreeSet<&'q str>,
    filters: usize,
    negations: usize,
    has_not_in: bool,
    has_alternatives: bool,
}

impl<'q> Conjunction<'q> {
    pub fn only_key(&self) -> Option<&'q Key> {
        self.comparisons.get(KEY_PROPERTY)?.iter().find_map(|comparison| match comparison {
            (Operator::Equal, Value::Key(key)) => Some(&**key),
            _ => None,
        })
    }
}

impl<'q> Terms<'q> {
    pub fn of(query: &'q Query) -> Result<Self> {
        let mut expander = Expander { namespace: &query.namespace, ..Expander::default() };
        let conjunctions = expander.all(&query.filters, vec![Conjunction::default()], 0)?;
        require(expander.negations <= 1, || "a query may have only one `!=` or `NOT IN` filter".into())?;
        require(!(expander.has_not_in && expander.has_alternatives), || {
            "a query with `NOT IN` cannot also have `OR` or `IN`".into()
        })?;
        require(expander.ranged.len() <= INEQUALITY_PROPERTIES_MAX, || {
            format!("a query may have inequalities on at most {INEQUALITY_PROPERTIES_MAX} properties")
        })?;
        require(
            conjunctions.iter().all(|conjunction| conjunction.ancestor == conjunctions[0].ancestor),
            || "every alternative of an `OR` must have the same ancestor".into(),
        )?;
        Ok(Self { conjunctions, ranged: expander.ranged })
    }

    /// Whether every result has the same place in an order by this property.
    pub fn holds_constant(&self, property: &str) -> bool {
        let values = self.conjunctions[0].equalities.get(property);
        values.is_some()
            && !self.ranged.contains(property)
            && self.conjunctions.iter().all(|conjunction| conjunction.equalities.get(property) == values)
    }
}

/// Each method narrows the conjunctions that it is given by one more filter.
impl<'q> Expander<'q> {
    fn all(
        &mut self,
        filters: &'q [Filter],
        so_far: Vec<Conjunction<'q>>,
        depth: usize,
    ) -> Result<Vec<Conjunction<'q>>> {
        filters.iter().try_fold(so_far, |so_far, filter| self.one(filter, so_far, depth))
    }

    fn one(
        &mut self,
        filter: &'q Filter,
        mut so_far: Vec<Conjunction<'q>>,
        depth: usize,
    ) -> Result<Vec<Conjunction<'q>>> {
        require(depth <= FILTER_NESTING_MAX, || {
            format!("the filters are nested over {FILTER_NESTING_MAX} deep")
        })?;
        self.filters += usize::from(matches!(filter, Filter::Compare { .. } | Filter::Ancestor(_)));
        require(self.filters <= FILTERS_MAX, || format!("a query may have at most {FILTERS_MAX} filters"))?;
        match filter {
            Filter::All(filters) | Filter::Any(filters) if filters.is_empty() => {
                Err(Error::Invalid("an `AND` or `OR` must hold at least one filter".into()))
            }
            Filter::All(filters) => self.all(filters, so_far, depth + 1),
            Filter::Any(filters) => {
                self.has_alternatives |= filters.len() > 1;
                union(filters.iter().map(|filter| self.one(filter, so_far.clone(), depth + 1)))
            }
            Filter::Ancestor(key) => {
                self.check_key(key)?;
                for conjunction in &mut so_far {
                    let earlier = conjunction.ancestor.replace(key);
                    require(earlier.is_none_or(|earlier| earlier == key), || {
                        "a query may have only one ancestor".into()
                    })?;
                }
                Ok(so_far)
            }
            Filter::Compare { property, operator, value } => {
                limits::check_name("property name", property)?;
                self.compare(property, *operator, value, so_far)
            }
        }
    }

    fn compare(
        &mut self,
        property: &'q str,
        operator: Operator,
        value: &'q Value,
        so_far: Vec<Conjunction<'q>>,
    ) -> Result<Vec<Conjunction<'q>>> {
        self.negations += usize::from(matches!(operator, Operator::NotEqual | Operator::NotIn));
        match (operator, value) {
            (Operator::In, Value::Array(values)) if !values.is_empty() => {
                self.has_alternatives = true;
                union(
                    values
                        .iter()
                        .map(|datum| self.narrow(property, Operator::Equal, &datum.value, so_far.clone())),
                )
            }
            (Operator::NotIn, Value::Array(values)) if (1..=NOT_IN_VALUES_MAX).contains(&values.len()) => {
                self.has_not_in = true;
                (values.iter()).try_fold(so_far, |so_far, datum| {
                    self.narrow(property, Operator::NotEqual, &datum.value, so_far)
                })
            }
            (Operator::In, _) => Err(Error::Invalid(format!(
                "`{property} IN` needs an array of 1 to {CONJUNCTIONS_MAX} values"
            ))),
            (Operator::NotIn, _) => Err(Error::Invalid(format!(
                "`{property} NOT IN` needs an array of 1 to {NOT_IN_VALUES_MAX} values"
            ))),
            _ => self.narrow(property, operator, value, so_far),
        }
    }

    fn narrow(
        &mut self,
        property: &'q str,
        operator: Operator,
        value: &'q Value,
        mut so_far: Vec<Conjunction<'q>>,
    ) -> Result<Vec<Conjunction<'q>>> {
        match (property, value) {
            (KEY_PROPERTY, Value::Key(key)) => self.check_key(key)?,
            (KEY_PROPERTY, _) => {
                return Err(Error::Invalid("a filter on `__key__` must compare with a key".into()));
            }
            _ => limits::check_filter_value(property, value)?,
        }
        if operator != Operator::Equal {
            self.ranged.insert(property);
        }
        for conjunction in &mut so_far {
            if operator == Operator::Equal && property != KEY_PROPERTY {
                conjunction.equalities.entry(property).or_default().insert(ordered::value(value));
            } else {
                conjunction.comparisons.entry(property).or_default().push((operator, value));
            }
        }
        Ok(so_far)
    }

    fn check_key(&self, key: &Key) -> Result<()> {
        limits::check_own_key(key)?;
        require(key.namespace == self.namespace, || format!("the key {key} is not in the query's namespace"))
    }
}

fn union<'q>(
    alternatives: impl Iterator<Item = Result<Vec<Conjunction<'q>>>>,
) -> Result<Vec<Conjunction<'q>>> {
    let mut all = Vec::new();
    for conjunctions in alternatives {
        all.extend(conjunctions?);
        require(all.len() <= CONJUNCTIONS_MAX, || {
            format!(
                "a query's `IN` and `OR` filters may multiply out to at most {CONJUNCTIONS_MAX} alternatives"
            )
        })?;
    }
    Ok(all)
}
