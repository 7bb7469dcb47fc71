//! Paths to properties, such as `address.city`, and sets of them that a read or write keeps to.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Datum, Error, KEY_PROPERTY, NESTING_MAX, Properties, Result, Value, limits};

const PATHS_MAX: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mask(BTreeMap<String, Part>);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Part {
    Whole,
    Inside(Mask),
}

/// The names in a path. A backslash makes the next character, such as a dot, part of a name.
pub(crate) fn parse_path(path: &str) -> Result<Vec<String>> {
    let (mut names, mut name) = (Vec::new(), String::new());
    let mut characters = path.chars();
    while let Some(character) = characters.next() {
        match character {
            '.' => names.push(std::mem::take(&mut name)),
            '\\' => name.push(characters.next().ok_or_else(|| {
                Error::Invalid(format!("the property path `{path:.120}` ends in a backslash"))
            })?),
            _ => name.push(character),
        }
        require(names.len() <= NESTING_MAX, || {
            format!("the property path `{path:.120}` is nested over {NESTING_MAX} deep")
        })?;
    }
    names.push(name);
    for name in &names {
        limits::check_name("property name", name)?;
        limits::check_unreserved("property name", name)?;
    }
    Ok(names)
}

impl Mask {
    pub fn parse(paths: &[String]) -> Result<Self> {
        require(paths.len() <= PATHS_MAX, || format!("a property mask may have at most {PATHS_MAX} paths"))?;
        let mut mask = Self::default();
        for path in paths.iter().filter(|path| *path != KEY_PROPERTY) {
            mask.add(&parse_path(path)?);
        }
        Ok(mask)
    }

    fn add(&mut self, names: &[String]) {
        match names {
            [] => (),
            [name] => drop(self.0.insert(name.clone(), Part::Whole)),
            [name, inner @ ..] => {
                if let Part::Inside(mask) =
                    self.0.entry(name.clone()).or_insert(Part::Inside(Self::default()))
                {
                    mask.add(inner);
                }
            }
        }
    }

    /// Drops what lies outside the mask.
    pub fn keep(&self, properties: &mut Properties) {
        properties.retain_mut(|(name, datum)| match (self.0.get(name), &mut datum.value) {
            (Some(Part::Whole), _) => true,
            (Some(Part::Inside(mask)), Value::Entity { properties, .. }) => {
                mask.keep(properties);
                !properties.is_empty()
            }
            _ => false,
        });
    }

    /// Makes `stored` agree with `given` inside the mask, so what `given` lacks there is deleted.
    pub(crate) fn write(&self, given: &Properties, stored: &mut Properties) -> Result<()> {
        let given: HashMap<&str, &Datum> = given.iter().map(|(name, datum)| (&**name, datum)).collect();
        let places: HashMap<String, usize> = (stored.iter().enumerate())
            .filter(|(_, (name, _))| self.0.contains_key(name))
            .map(|(place, (name, _))| (name.clone(), place))
            .collect();
        for (name, part) in &self.0 {
            let (given, place) = (given.get(&**name).copied(), places.get(name).copied());
            let written = match part {
                Part::Whole => given.cloned(),
                Part::Inside(mask) => {
                    mask.write_inside(name, given, place.map(|place| &mut stored[place].1))?
                }
            };
            match (written, place) {
                (Some(datum), Some(place)) => stored[place].1 = datum,
                (Some(datum), None) => stored.push((name.clone(), datum)),
                (None, _) => (),
            }
        }
        stored.retain(|(name, _)| {
            !matches!(self.0.get(name), Some(Part::Whole)) || given.contains_key(&**name)
        });
        Ok(())
    }

    /// Changes an embedded entity in place, or gives the one that is to take the place of `stored`.
    fn write_inside(
        &self,
        name: &str,
        given: Option<&Datum>,
        stored: Option<&mut Datum>,
    ) -> Result<Option<Datum>> {
        let none = Properties::new();
        let given_inside = match given.map(|datum| &datum.value) {
            Some(Value::Entity { properties, .. }) => properties,
            Some(Value::Array(_)) => {
                return Err(Error::Invalid(format!(
                    "a property mask cannot reach inside the array `{name}`"
                )));
            }
            _ => &none,
        };
        if let Some(Datum { value: Value::Entity { properties, .. }, .. }) = stored {
            return self.write(given_inside, properties).map(|()| None);
        }
        let mut properties = Properties::new();
        self.write(given_inside, &mut properties)?;
        Ok(given.filter(|_| !properties.is_empty()).map(|&Datum { indexed, meaning, .. }| Datum {
            value: Value::Entity { key: None, properties },
            indexed,
            meaning,
        }))
    }

    pub(crate) fn footprint_bytes(&self) -> usize {
        let part_bytes = |part: &Part| match part {
            Part::Whole => 0,
            Part::Inside(mask) => mask.footprint_bytes(),
        };
        self.0.iter().map(|(name, part)| name.len() + 128 + part_bytes(part)).sum()
    }
}
