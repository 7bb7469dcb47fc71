//! How one conjunction is answered: the indexes that are walked in step, and what is allowed in each
//! part of a position.

use super::intervals::Intervals;
use super::metadata::Metadata;
use super::shape::Column;
use super::template::{Slot, Template};
use super::terms::Conjunction;
use crate::index::Index;
use crate::rows::Layout;
use crate::{Direction, IndexDefinition, KEY_PROPERTY, Key, Operator, Order, Query, Value, ordered};

pub struct Route {
    /// Their rows end alike, and an entity matches where all have a row.
    pub sources: Vec<Source>,
    pub template: Template,
    /// For each column, and last for the path.
    pub allowed: Vec<Intervals>,
    /// For each column, a source that has its flags, and its place there.
    pub flags: Vec<Option<(usize, usize)>>,
    /// A property has both an equality and a range. Only the entity can show that both hold.
    pub is_unsure: bool,
    /// The one entity that can match, if the rows are not in key order. Its values say where to look.
    pub only_key: Option<Key>,
}

pub struct Source {
    pub prefix: Vec<u8>,
    pub index: IndexDefinition,
}

/// What routes are made from.
pub struct Map<'a> {
    pub query: &'a Query,
    pub layout: &'a Layout,
    pub columns: &'a [Column<'a>],
    pub composites: &'a [&'a Index],
}

/// A property, and an encoded value that it must have.
type Equality<'a> = (&'a str, &'a [u8]);

impl Map<'_> {
    /// Fails with the index that it lacks.
    pub fn route(&self, conjunction: &Conjunction) -> Result<Route, IndexDefinition> {
        let (mut slots, mut allowed, mut walked) = (Vec::new(), Vec::new(), Vec::new());
        for &Column { property, direction, .. } in self.columns {
            let mut intervals = Intervals::all();
            let comparisons = conjunction.comparisons.get(property);
            if let (Some(values), None) = (conjunction.equalities.get(property), comparisons) {
                let first =
                    values.iter().map(|value| ordered::along(direction, value)).min().unwrap_or_default();
                intervals.narrow(Operator::Equal, first.clone());
                // No index can be declared that ends in an ascending key.
                if !walked.last().is_some_and(Order::is_ascending_key) {
                    slots.push(Slot::Fixed(first));
                    allowed.push(intervals);
                    continue;
                }
            }
            for &(operator, value) in comparisons.into_iter().flatten() {
                let operator = if direction == Direction::Ascending { operator } else { operator.mirrored() };
                intervals.narrow(operator, ordered::along(direction, &ordered::value(value)));
            }
            slots.push(Slot::Value(direction));
            walked.push(Order { property: property.into(), direction });
            allowed.push(intervals);
        }
        slots.push(Slot::Rest);
        allowed.push(self.allowed_paths(conjunction));
        if let Some(metadata) = Metadata::of(self.query) {
            let sources = vec![self.source(metadata.rows(self.layout, &self.query.namespace), Vec::new())];
            return Ok(Route {
                sources,
                template: metadata.template(),
                allowed,
                flags: Vec::new(),
                is_unsure: false,
                only_key: None,
            });
        }

        let (unsure, sure): (Vec<_>, Vec<_>) = conjunction
            .equalities
            .iter()
            .partition(|(property, _)| conjunction.comparisons.contains_key(*property));
        let equalities = sure
            .into_iter()
            .flat_map(|(property, values)| values.iter().map(|value| (*property, &value[..])));
        let only_key = conjunction.only_key().filter(|_| !walked.is_empty()).cloned();
        let sources = self.sources(conjunction, &equalities.collect::<Vec<_>>(), walked)?;
        let find_flags = |column: &Column| {
            sources.iter().enumerate().find_map(|(number, source)| {
                Some((
                    number,
                    source.index.properties.iter().rposition(|order| order.property == column.property)?,
                ))
            })
        };
        let flags = self.columns.iter().map(find_flags).collect();
        Ok(Route {
            sources,
            template: Template(slots),
            allowed,
            flags,
            is_unsure: !unsure.is_empty(),
            only_key,
        })
    }

    fn allowed_paths(&self, conjunction: &Conjunction) -> Intervals {
        let mut paths = Intervals::all();
        if let Some(ancestor) = conjunction.ancestor {
            let mut lineage = Vec::new();
            ordered::push_lineage(&Metadata::stored_path(self.query, ancestor), &mut lineage);
            paths.narrow(Operator::Equal, lineage);
        }
        for (operator, value) in conjunction.comparisons.get(KEY_PROPERTY).into_iter().flatten() {
            if let Value::Key(key) = value {
                paths.narrow(*operator, ordered::path(&Metadata::stored_path(self.query, key)));
            }
        }
        paths
    }

    /// Indexes that end in the `walked` columns, and between them hold every equality.
    fn sources(
        &self,
        conjunction: &Conjunction,
        equalities: &[Equality],
        walked: Vec<Order>,
    ) -> Result<Vec<Source>, IndexDefinition> {
        let Self { query: Query { namespace, kind, .. }, layout, .. } = self;
        let Some(kind) = kind else { return Ok(vec![self.source(layout.entities(namespace), walked)]) };
        match (&walked[..], equalities, conjunction.ancestor) {
            ([], [], _) => return Ok(vec![self.source(layout.kind_index(namespace, kind), walked)]),
            ([only], [], None) if only.property != KEY_PROPERTY => {
                let prefix = layout.property_index(namespace, kind, &only.property, only.direction);
                return Ok(vec![self.source(prefix, walked)]);
            }
            _ => (),
        }
        let (mut sources, mut uncovered) = (Vec::new(), equalities.to_vec());
        while sources.is_empty() || !uncovered.is_empty() {
            let offers = self
                .composites
                .iter()
                .filter_map(|index| self.offer(index, conjunction, &uncovered, &walked));
            let useful = offers.filter(|(_, left)| left.len() < uncovered.len() || uncovered.is_empty());
            if let Some((source, left)) = useful.min_by_key(|(_, left)| left.len()) {
                sources.push(source);
                uncovered = left;
            } else if let (true, Some((property, value))) = (walked.is_empty(), uncovered.pop()) {
                let prefix =
                    [&layout.property_index(namespace, kind, property, Direction::Ascending)[..], value]
                        .concat();
                sources.push(self.source(prefix, vec![ascending(property)]));
            } else {
                let mut properties: Vec<_> =
                    equalities.iter().map(|(property, _)| ascending(property)).collect();
                properties.dedup();
                properties.extend(walked);
                return Err(IndexDefinition {
                    kind: kind.clone(),
                    ancestor: conjunction.ancestor.is_some(),
                    properties,
                });
            }
        }
        Ok(sources)
    }

    /// If the index can be walked for this conjunction: how, and the equalities that it leaves.
    fn offer<'e>(
        &self,
        index: &Index,
        conjunction: &Conjunction,
        uncovered: &[Equality<'e>],
        walked: &[Order],
    ) -> Option<(Source, Vec<Equality<'e>>)> {
        let leading = index.definition.properties.strip_suffix(walked)?;
        let mut prefix = self.layout.composite_index(index.id);
        ordered::push_text(&self.query.namespace, &mut prefix);
        match (index.definition.ancestor, conjunction.ancestor) {
            (true, Some(ancestor)) => ordered::push_path(&ancestor.path, &mut prefix),
            (false, None) => (),
            // Rows that end in their paths alone have each ancestor's descendants together.
            (false, Some(_)) if walked.is_empty() => (),
            _ => return None,
        }
        let mut left = uncovered.to_vec();
        for order in leading {
            let value = match left.iter().position(|(property, _)| *property == order.property) {
                Some(place) => left.remove(place).1,
                None => conjunction.equalities.get(&*order.property)?.first()?,
            };
            ordered::push_along(order.direction, value, &mut prefix);
        }
        Some((Source { prefix, index: index.definition.clone() }, left))
    }

    fn source(&self, prefix: Vec<u8>, properties: Vec<Order>) -> Source {
        let kind = self.query.kind.clone().unwrap_or_default();
        Source { prefix, index: IndexDefinition { kind, ancestor: false, properties } }
    }
}

impl Route {
    /// If not, every row in its span matches.
    pub fn may_jump(&self) -> bool {
        let parts = self.template.0.iter().zip(&self.allowed);
        let mut walked = parts.filter(|(slot, _)| matches!(slot, Slot::Value(_) | Slot::Rest));
        self.sources.len() > 1
            || walked.next().is_some_and(|(_, leading)| leading.has_gaps())
            || walked.any(|(_, later)| *later != Intervals::all())
    }

    /// Bounds the endings of the rows that may match. `None` if none can.
    pub fn span(&self) -> Option<std::ops::Range<&[u8]>> {
        let spans = self.allowed.iter().map(Intervals::span).collect::<Option<Vec<_>>>()?;
        let leading =
            self.template.0.iter().zip(spans).find(|(slot, _)| matches!(slot, Slot::Value(_) | Slot::Rest));
        Some(leading.map_or(&[][..]..ordered::END, |(_, span)| span))
    }
}

fn ascending(property: &str) -> Order {
    Order { property: property.into(), direction: Direction::Ascending }
}
