//! Chooses the indexes that answer a query.

use std::sync::Arc;

use gale_machine::Micros;

use super::cursor::Cursors;
use super::metadata::Metadata;
use super::route::{Map, Route};
use super::shape::{Column, Shape};
use super::terms::Terms;
use crate::error::require;
use crate::index::{Index, IndexSet, IndexedValues, State};
use crate::rows::{Layout, damaged_row};
use crate::{Error, IndexDefinition, KEY_PROPERTY, Query, Result, ordered};

pub struct Plan<'q> {
    pub(super) query: &'q Query,
    pub(super) terms: Terms<'q>,
    pub(super) shape: Shape<'q>,
    /// One for each conjunction.
    pub(super) routes: Vec<Route>,
    pub(super) cursors: Cursors,
    /// An index is not erased while a set that has it is held.
    _indexes: Arc<IndexSet>,
}

impl<'q> Plan<'q> {
    pub fn of(
        query: &'q Query,
        summed: &[&'q str],
        layout: &Layout,
        indexes: &Arc<IndexSet>,
        at: Micros,
    ) -> Result<Self> {
        let terms = Terms::of(query)?;
        let shape = Shape::of(query, &terms, summed)?;
        if query.kind.is_none() || Metadata::of(query).is_some() {
            let is_by_key =
                shape.columns.is_empty() && terms.conjunctions.iter().all(|all| all.equalities.is_empty());
            require(is_by_key, || {
                let what = query.kind.as_ref().map_or("with no kind".into(), |kind| format!("of `{kind}`"));
                format!(
                    "a query {what} may only filter by `{KEY_PROPERTY}`, and sort by it in ascending order"
                )
            })?;
        }
        let of_kind = || {
            (indexes.all.iter()).filter(|index| {
                Some(&index.definition.kind) == query.kind.as_ref() && index.state != State::Deleting
            })
        };
        let usable: Vec<_> = of_kind().filter(|index| obstacle(index, at).is_none()).collect();
        let lacking = match choose(query, layout, &terms, &shape, &usable) {
            Ok((shape, routes)) => {
                let cursors = Cursors::of(query, &terms, &shape);
                return Ok(Self { query, terms, shape, routes, cursors, _indexes: indexes.clone() });
            }
            Err(lacking) => lacking,
        };
        let (_, routes) = choose(query, layout, &terms, &shape, &of_kind().collect::<Vec<_>>())
            .map_err(Error::NeedsIndex)?;
        let mut wanted =
            routes.iter().flat_map(|route| &route.sources).filter_map(|source| indexes.find(&source.index));
        let unready = wanted
            .find_map(|index| Some(Error::IndexNotReady(index.definition.clone(), obstacle(index, at)?)));
        Err(unready.unwrap_or(Error::NeedsIndex(lacking)))
    }

    pub fn indexes_used(&self) -> Vec<IndexDefinition> {
        let mut used = Vec::new();
        for source in self.routes.iter().flat_map(|route| &route.sources) {
            if !used.contains(&source.index) {
                used.push(source.index.clone());
            }
        }
        used
    }

    /// Where each column's part of a row's position ends. The path follows the last.
    pub(super) fn part_ends(&self, position: &[u8]) -> Result<Vec<usize>> {
        let mut end = 0;
        let measure = |column: &Column| {
            end += ordered::value_length(&position[end..], column.direction).ok_or_else(damaged_row)?;
            Ok(end)
        };
        self.shape.columns.iter().map(measure).collect()
    }

    /// The first position at which an entity matches with the projected values that `parts` have.
    pub(super) fn first_position(&self, values: &IndexedValues, parts: &[&[u8]]) -> Option<Vec<u8>> {
        let path = *parts.last()?;
        let first_on = |(conjunction, route): (&super::terms::Conjunction, &Route)| {
            let has = |property, wanted: &Vec<u8>| {
                values.get(property).binary_search_by(|(value, _)| value.cmp(wanted)).is_ok()
            };
            let has_all = conjunction
                .equalities
                .iter()
                .all(|(property, wanted)| wanted.iter().all(|wanted| has(property, wanted)));
            let mut position = (has_all && route.allowed.last()?.contains(path)).then(Vec::new)?;
            for ((column, allowed), part) in self.shape.columns.iter().zip(&route.allowed).zip(parts) {
                if column.is_projected {
                    position.extend_from_slice(allowed.contains(part).then_some(part)?);
                } else {
                    let candidates = values
                        .get(column.property)
                        .iter()
                        .map(|(value, _)| ordered::along(column.direction, value));
                    position.extend(candidates.filter(|value| allowed.contains(value)).min()?);
                }
            }
            position.extend_from_slice(path);
            Some(position)
        };
        self.terms.conjunctions.iter().zip(&self.routes).filter_map(first_on).min()
    }
}

/// Why the index cannot serve a read at this time.
fn obstacle(index: &Index, at: Micros) -> Option<String> {
    match &index.state {
        State::Ready { complete_since } if *complete_since <= at => None,
        State::Ready { .. } => Some("it was built after the time that the query reads at".into()),
        State::Building => Some("it is still being built; `gale indexes list` shows how far it is".into()),
        State::Failed(cause) => Some(format!("building it failed: {cause}")),
        State::Deleting => Some("it is being deleted".into()),
    }
}

/// Where the query leaves its order open, an index that exists settles it. Fails with one to add.
fn choose<'q>(
    query: &Query,
    layout: &Layout,
    terms: &Terms,
    shape: &Shape<'q>,
    composites: &[&Index],
) -> std::result::Result<(Shape<'q>, Vec<Route>), IndexDefinition> {
    let route = |shape: Shape<'q>| {
        let map = Map { query, layout, columns: &shape.columns, composites };
        let routes = terms.conjunctions.iter().map(|conjunction| map.route(conjunction));
        routes.collect::<std::result::Result<Vec<_>, _>>().map(|routes| (shape, routes))
    };
    // A new index must not change the order under someone who is paging.
    let suits_cursors = |shape: &Shape| {
        query
            .after
            .iter()
            .chain(&query.until)
            .all(|cursor| Cursors::of(query, terms, shape).decode(cursor).is_ok())
    };
    let preferred = route(shape.clone());
    if preferred.is_ok() && suits_cursors(shape) {
        return preferred;
    }
    let fitted =
        composites.iter().map(|index| shape.fitted_to(&index.definition)).filter(|fitted| fitted != shape);
    fitted.filter(suits_cursors).find_map(|fitted| route(fitted).ok()).map_or(preferred, Ok)
}
