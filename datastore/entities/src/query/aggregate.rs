//! Counts, sums and averages over a query's results, read from indexes as a stream.

use serde::{Deserialize, Serialize};

use super::batch::Window;
use super::plan::Plan;
use crate::error::require;
use crate::view::View;
use crate::{Cost, KEY_PROPERTY, Query, Result, Value, limits};

const AGGREGATIONS_MAX: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregation {
    /// Without one it is `property_1`, `property_2` and so on.
    pub alias: Option<String>,
    pub function: Function,
}

/// A sum or average reads its property as a projection does. So an entity that lacks the property is
/// no result, for any of the query's aggregations, and an array gives one for each distinct element.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Function {
    Count { up_to: Option<u64> },
    Sum(String),
    Average(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Aggregates {
    /// In the order of the aggregations, each with its alias.
    pub values: Vec<(String, Value)>,
    pub cost: Cost,
}

#[derive(Clone, Default)]
struct Total {
    numbers: u64,
    integers: i128,
    doubles: Option<f64>,
}

/// Checks the aggregations, and gives the properties that they read.
pub fn summed_by<'a>(query: &Query, aggregations: &'a [Aggregation]) -> Result<Vec<&'a str>> {
    require((1..=AGGREGATIONS_MAX).contains(&aggregations.len()), || {
        format!("a query may have 1 to {AGGREGATIONS_MAX} aggregations")
    })?;
    require(query.nearest.is_none(), || "a search for the nearest vectors cannot be aggregated".into())?;
    let aliases = aliases(aggregations);
    for (place, alias) in aliases.iter().enumerate() {
        limits::check_name("alias", alias)?;
        limits::check_unreserved("alias", alias)?;
        require(!aliases[..place].contains(alias), || format!("the alias `{alias}` is used twice"))?;
    }
    let properties: Vec<_> = aggregations.iter().filter_map(Aggregation::property).collect();
    require(!properties.contains(&KEY_PROPERTY), || "`__key__` cannot be summed or averaged".into())?;
    properties.iter().try_for_each(|property| limits::check_name("property name", property))?;
    Ok(properties)
}

pub async fn aggregate(view: &View<'_>, plan: &Plan<'_>, aggregations: &[Aggregation]) -> Result<Aggregates> {
    let rows_needed = |aggregation: &Aggregation| match aggregation.function {
        Function::Count { up_to: Some(up_to) } => up_to,
        _ => u64::MAX,
    };
    let mut window = Window::new(view, plan, aggregations.iter().map(rows_needed).max().unwrap_or(0))?;
    let (mut count, mut totals) = (0u64, vec![Total::default(); aggregations.len()]);
    while let Some(found) = window.next().await? {
        count += 1;
        for (aggregation, total) in aggregations.iter().zip(&mut totals) {
            if let Some(property) = aggregation.property() {
                total.add(window.matches.projected(&found, property)?);
            }
        }
    }
    let values = aggregations.iter().zip(totals).map(|(aggregation, total)| match aggregation.function {
        Function::Count { .. } => Value::Integer(count.min(rows_needed(aggregation)) as i64),
        Function::Sum(_) => match (i64::try_from(total.integers), total.doubles) {
            (Ok(sum), None) => Value::Integer(sum),
            _ => Value::Double(total.as_double()),
        },
        Function::Average(_) if total.numbers == 0 => Value::Null,
        Function::Average(_) => Value::Double(total.as_double() / total.numbers as f64),
    });
    Ok(Aggregates {
        values: aliases(aggregations).into_iter().zip(values).collect(),
        cost: window.matches.cost,
    })
}

fn aliases(aggregations: &[Aggregation]) -> Vec<String> {
    let mut defaults = (1..).map(|number| format!("property_{number}"));
    aggregations
        .iter()
        .filter_map(|aggregation| aggregation.alias.clone().or_else(|| defaults.next()))
        .collect()
}

impl Aggregation {
    fn property(&self) -> Option<&str> {
        match &self.function {
            Function::Count { .. } => None,
            Function::Sum(property) | Function::Average(property) => Some(property),
        }
    }
}

impl Total {
    fn add(&mut self, value: Value) {
        match value {
            Value::Integer(number) => self.integers += i128::from(number),
            Value::Double(number) => *self.doubles.get_or_insert(0.0) += number,
            _ => return,
        }
        self.numbers += 1;
    }

    fn as_double(&self) -> f64 {
        self.integers as f64 + self.doubles.unwrap_or(0.0)
    }
}
