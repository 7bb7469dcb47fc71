//! The columns that a query's results are sorted by: its orders, and then whatever else it must
//! read from an index.

use std::ops::Range;

use super::terms::Terms;
use crate::error::require;
use crate::{Direction, IndexDefinition, KEY_PROPERTY, Query, Result, Select, limits};

const COLUMNS_MAX: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Column<'q> {
    pub property: &'q str,
    pub direction: Direction,
    /// An entity gives a result for each of its values here, not only for the first.
    pub is_projected: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Shape<'q> {
    pub columns: Vec<Column<'q>>,
    /// How many leading columns `distinct_on` covers.
    pub distinct_columns: Option<usize>,
    /// Runs of columns whose order and directions the query leaves open.
    open_runs: [Range<usize>; 3],
}

impl<'q> Shape<'q> {
    /// `summed` are read from the index as projected properties are.
    pub fn of(query: &'q Query, terms: &Terms<'q>, summed: &[&'q str]) -> Result<Self> {
        let projected = check_names(query, terms)?;
        let is_distinct = |property: &str| query.distinct_on.iter().any(|name| name == property);
        let distinct = || query.distinct_on.iter().map(String::as_str);
        let mut shape = Self { columns: Vec::new(), distinct_columns: None, open_runs: Default::default() };

        shape.add_open_run(distinct().filter(|property| terms.holds_constant(property)));
        let mut orders =
            query.orders.iter().filter(|order| !terms.holds_constant(&order.property)).peekable();
        if let (Some(first), Some(ranged)) = (orders.peek(), terms.ranged.first()) {
            require(terms.ranged.contains(&*first.property), || {
                format!(
                    "a query with an inequality on `{ranged}` must sort by it first, not by `{}`",
                    first.property
                )
            })?;
        }
        orders.for_each(|order| shape.add(&order.property, order.direction));
        shape.open_runs[0] = shape.add_open_run(distinct());
        if !query.distinct_on.is_empty() {
            let leading = shape.columns.iter().take_while(|column| is_distinct(column.property)).count();
            require(!shape.columns[leading..].iter().any(|column| is_distinct(column.property)), || {
                "a query must sort by its distinct properties before any other".into()
            })?;
            shape.distinct_columns = Some(leading);
        }
        // A range of keys needs a column only if no other range leads.
        let ranged =
            terms.ranged.iter().copied().filter(|name| *name != KEY_PROPERTY || terms.ranged.len() == 1);
        shape.open_runs[1] = shape.add_open_run(ranged);
        let projected = || projected.iter().map(String::as_str).chain(summed.iter().copied());
        shape.open_runs[2] = shape.add_open_run(projected());
        for column in &mut shape.columns {
            column.is_projected = projected().any(|property| property == column.property);
        }
        // The path ends every position.
        shape.columns.pop_if(|last| last.property == KEY_PROPERTY && last.direction == Direction::Ascending);
        Ok(shape)
    }

    /// The same, with what is open settled as this index has it.
    pub fn fitted_to(&self, index: &IndexDefinition) -> Self {
        let place =
            |column: &Column| index.properties.iter().rposition(|order| order.property == column.property);
        let mut fitted = self.clone();
        for run in &self.open_runs {
            let Some(columns) = fitted.columns.get_mut(run.clone()) else { continue };
            columns.sort_by_key(place);
            for column in columns {
                column.direction =
                    place(column).map_or(column.direction, |place| index.properties[place].direction);
            }
        }
        fitted
    }

    fn add(&mut self, property: &'q str, direction: Direction) {
        if !self.columns.iter().any(|column| column.property == property) {
            self.columns.push(Column { property, direction, is_projected: false });
        }
    }

    fn add_open_run(&mut self, properties: impl Iterator<Item = &'q str>) -> Range<usize> {
        let start = self.columns.len();
        properties.for_each(|property| self.add(property, Direction::Ascending));
        self.columns[start..].sort_by_key(|column| column.property);
        start..self.columns.len()
    }
}

/// Gives the projected properties.
fn check_names<'q>(query: &'q Query, terms: &Terms) -> Result<&'q [String]> {
    limits::check_namespace(&query.namespace)?;
    query.kind.iter().try_for_each(|kind| limits::check_name("kind", kind))?;
    let projected = match &query.select {
        Select::Properties(names) => &names[..],
        Select::Entities | Select::Keys => &[],
    };
    require(query.orders.len().max(projected.len()).max(query.distinct_on.len()) <= COLUMNS_MAX, || {
        format!("a query may sort by, project or be distinct on at most {COLUMNS_MAX} properties")
    })?;
    let mut named =
        query.orders.iter().map(|order| &order.property).chain(projected).chain(&query.distinct_on);
    named.try_for_each(|name| limits::check_name("property name", name))?;
    for (place, name) in projected.iter().enumerate() {
        require(!projected[..place].contains(name), || format!("the property `{name}` is projected twice"))?;
        require(
            !terms.conjunctions.iter().all(|conjunction| conjunction.equalities.contains_key(&**name)),
            || format!("the property `{name}` has an equality filter, so it cannot be projected"),
        )?;
    }
    Ok(projected)
}
