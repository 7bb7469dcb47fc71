//! The results whose vectors are nearest to a given one. It reads every result of the query.

use serde::{Deserialize, Serialize};

use super::batch::Window;
use super::matches::Match;
use super::metadata::Metadata;
use super::plan::Plan;
use crate::error::require;
use crate::limits::{self, COMMIT_BYTES_MAX};
use crate::value::pace;
use crate::view::View;
use crate::{Datum, More, Properties, Query, Result, Results, Row, VECTOR_MEANING, Value};

const DIMENSIONS_MAX: usize = 2048;
const NEIGHBOURS_MAX: u32 = 100;
/// The answer is one batch. Its footprint counts a vector's numbers at 24 times their size.
const ANSWER_FOOTPRINT_BYTES_MAX: usize = 6 * COMMIT_BYTES_MAX;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nearest {
    /// Entities in which it is no vector of the same length are left out.
    pub property: String,
    pub vector: Vec<f64>,
    pub distance: Distance,
    pub limit: u32,
    /// Each result gets its distance as this property.
    pub distance_property: Option<String>,
    /// Leaves out what is further than this.
    pub threshold: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distance {
    Euclidean,
    Cosine,
    /// Here greater is nearer.
    DotProduct,
}

pub async fn search(view: &View<'_>, query: &Query, plan: &Plan<'_>, nearest: &Nearest) -> Result<Results> {
    nearest.check(query)?;
    let sign = if nearest.distance == Distance::DotProduct { -1.0 } else { 1.0 };
    let mut window = Window::new(view, plan, u64::MAX)?;
    let mut best: Vec<(f64, Match)> = Vec::new();
    while let Some(found) = window.next().await? {
        let bare = found.bare();
        let stored = window.matches.entity(found).await?;
        let is_near =
            |distance: &f64| sign * distance <= nearest.threshold.map_or(f64::INFINITY, |most| sign * most);
        if let Some(distance) = nearest.distance_to(&stored.entity.properties).filter(is_near) {
            best.insert(best.partition_point(|(known, _)| sign * known <= sign * distance), (distance, bare));
            best.truncate(nearest.limit as usize);
        }
        pace(stored.footprint_bytes()).await;
    }
    let (mut rows, mut size_bytes) = (Vec::new(), 0);
    for (distance, found) in best {
        let mut found = window.matches.load(found).await?;
        if let Some(name) = &nearest.distance_property {
            found.entity.properties.retain(|(known, _)| known != name);
            found.entity.properties.push((name.clone(), Value::Double(distance).indexed()));
        }
        size_bytes += found.footprint_bytes();
        require(size_bytes <= ANSWER_FOOTPRINT_BYTES_MAX, || {
            "the nearest entities are too large for one answer; ask for fewer, or for their keys".into()
        })?;
        rows.push(Row { found, cursor: Vec::new() });
    }
    let (cursor, cost) = (plan.cursors.encode(&window.matches.unseen), window.matches.cost);
    Ok(Results { rows, skipped: 0, skipped_cursor: None, cursor, more: More::None, cost })
}

impl Nearest {
    fn check(&self, query: &Query) -> Result<()> {
        require(Metadata::of(query).is_none(), || "metadata has no vectors".into())?;
        for name in [&self.property].into_iter().chain(&self.distance_property) {
            limits::check_name("property name", name)?;
            limits::check_unreserved("property name", name)?;
        }
        require((1..=DIMENSIONS_MAX).contains(&self.vector.len()), || {
            format!("the vector to search `{}` for must have 1 to {DIMENSIONS_MAX} numbers", self.property)
        })?;
        require((1..=NEIGHBOURS_MAX).contains(&self.limit), || {
            format!("a search may ask for the 1 to {NEIGHBOURS_MAX} nearest entities")
        })
    }

    fn distance_to(&self, properties: &Properties) -> Option<f64> {
        let elements =
            find_vector(properties, &self.property).filter(|elements| elements.len() == self.vector.len())?;
        let (mut product, mut squared_gap, mut own_square, mut other_square) = (0.0, 0.0, 0.0, 0.0);
        for (own, element) in self.vector.iter().zip(elements) {
            let Value::Double(other) = element.value else { return None };
            product += own * other;
            squared_gap += (own - other) * (own - other);
            own_square += own * own;
            other_square += other * other;
        }
        Some(match self.distance {
            Distance::Euclidean => f64::sqrt(squared_gap),
            Distance::Cosine => 1.0 - product / f64::sqrt(own_square * other_square),
            Distance::DotProduct => product,
        })
    }
}

fn find_vector<'a>(properties: &'a Properties, path: &str) -> Option<&'a [Datum]> {
    properties.iter().find_map(|(name, datum)| match (path.strip_prefix(&**name)?, &datum.value) {
        ("", Value::Array(elements)) if datum.meaning == VECTOR_MEANING => Some(&elements[..]),
        (rest, Value::Entity { properties, .. }) => find_vector(properties, rest.strip_prefix('.')?),
        _ => None,
    })
}
