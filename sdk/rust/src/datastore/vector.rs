//! Embeddings, and the search for the nearest ones.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Query, host};

/// Datastore's serializer knows a vector by this name.
pub(super) const SERDE_NAME: &str = "$gale::Vector";

/// What [`Query::nearest`] searches. No other query finds an entity by it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vector(pub Vec<f64>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Distance {
    Euclidean,
    Cosine,
    /// Here greater is nearer.
    DotProduct,
}

impl<T, R> Query<T, R> {
    /// Of all the results, the `count` whose [`Vector`] is nearest to this one, nearest first. It
    /// reads every result, so narrow a large kind with filters. At most 100, of 2,048 dimensions.
    pub fn nearest(mut self, property: &str, vector: &Vector, distance: Distance, count: usize) -> Self {
        self.raw.nearest = Some(host::Nearest {
            property: property.into(),
            vector: vector.0.clone(),
            distance: match distance {
                Distance::Euclidean => host::Distance::Euclidean,
                Distance::Cosine => host::Distance::Cosine,
                Distance::DotProduct => host::Distance::DotProduct,
            },
            count: count.try_into().unwrap_or(u32::MAX),
            distance_property: None,
            threshold: None,
        });
        self
    }

    /// After [`nearest`](Self::nearest): leaves out what is further than this.
    pub fn within(self, distance: f64) -> Self {
        self.refine(|nearest| nearest.threshold = Some(distance))
    }

    /// After [`nearest`](Self::nearest): each result gets its distance in this field.
    pub fn distance_into(self, field: &str) -> Self {
        self.refine(|nearest| nearest.distance_property = Some(field.into()))
    }

    fn refine(mut self, edit: impl FnOnce(&mut host::Nearest)) -> Self {
        match &mut self.raw.nearest {
            Some(nearest) => edit(nearest),
            None => self.note("`within` and `distance_into` must follow `nearest`".into()),
        }
        self
    }
}

impl Serialize for Vector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(SERDE_NAME, &self.0)
    }
}

impl<'de> Deserialize<'de> for Vector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self)
    }
}
