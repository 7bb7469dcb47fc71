//! A place on Earth.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Datastore's serializer knows a point by this name.
pub(super) const SERDE_NAME: &str = "$gale::GeoPoint";

/// In degrees. Points sort by latitude, and then by longitude.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GeoPoint {
    pub latitude: f64,
    pub longitude: f64,
}

impl Serialize for GeoPoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let parts = BTreeMap::from([("latitude", self.latitude), ("longitude", self.longitude)]);
        serializer.serialize_newtype_struct(SERDE_NAME, &parts)
    }
}

impl<'de> Deserialize<'de> for GeoPoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parts = BTreeMap::<String, f64>::deserialize(deserializer)?;
        let part = |name| parts.get(name).copied().ok_or_else(|| de::Error::missing_field(name));
        Ok(Self { latitude: part("latitude")?, longitude: part("longitude")? })
    }
}
