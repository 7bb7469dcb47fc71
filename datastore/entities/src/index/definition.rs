//! What an index holds, as `index.yaml` states it.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Direction, KEY_PROPERTY, Order, Result, limits};

const PROPERTIES_MAX: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexDefinition {
    pub kind: String,
    /// Each entity is entered under every ancestor, so that ancestor queries can use it.
    pub ancestor: bool,
    pub properties: Vec<Order>,
}

impl IndexDefinition {
    /// Leaves out an ascending key at the end, which every index has.
    pub fn new(kind: String, ancestor: bool, mut properties: Vec<Order>) -> Self {
        properties.pop_if(|last| last.is_ascending_key());
        Self { kind, ancestor, properties }
    }

    pub fn check(&self) -> Result<()> {
        limits::check_name("kind", &self.kind)?;
        limits::check_unreserved("kind", &self.kind)?;
        require(self.properties.len() <= PROPERTIES_MAX, || {
            format!("an index of {} has over {PROPERTIES_MAX} properties", self.kind)
        })?;
        self.properties.iter().try_for_each(|order| limits::check_name("property name", &order.property))
    }

    /// Whether every kind has this one without asking.
    pub fn is_built_in(&self) -> bool {
        match &self.properties[..] {
            [] => true,
            [only] => !self.ancestor && only.property != KEY_PROPERTY,
            _ => false,
        }
    }

    /// One item of the list in `index.yaml`, with `indent` before each line.
    pub fn to_yaml(&self, indent: &str) -> String {
        let mut yaml = format!("{indent}- kind: {}\n", YamlText(&self.kind));
        if self.ancestor {
            let _ = writeln!(yaml, "{indent}  ancestor: yes");
        }
        let _ = writeln!(yaml, "{indent}  properties:");
        for order in &self.properties {
            let _ = writeln!(yaml, "{indent}  - name: {}", YamlText(&order.property));
            if order.direction == Direction::Descending {
                let _ = writeln!(yaml, "{indent}    direction: desc");
            }
        }
        yaml
    }
}

/// As in `Task(ancestor, done, due desc)`.
impl fmt::Display for IndexDefinition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let columns = self.properties.iter().map(|order| match order.direction {
            Direction::Ascending => order.property.clone(),
            Direction::Descending => format!("{} desc", order.property),
        });
        let parts: Vec<_> = self.ancestor.then(|| "ancestor".into()).into_iter().chain(columns).collect();
        write!(out, "{}({})", self.kind, parts.join(", "))
    }
}

/// Quoted, unless YAML is sure to read it as this text.
struct YamlText<'a>(&'a str);

impl fmt::Display for YamlText<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_word = self.0.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && self.0.chars().all(|character| character.is_alphanumeric() || "_.-".contains(character));
        let special = ["null", "true", "false", "yes", "no", "on", "off"];
        if is_word && !special.iter().any(|word| word.eq_ignore_ascii_case(self.0)) {
            return out.write_str(self.0);
        }
        out.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(out, "\\{character}")?,
                ' '..='~' => out.write_char(character)?,
                _ if character.is_alphanumeric() => out.write_char(character)?,
                _ => write!(out, "\\U{:08X}", u32::from(character))?,
            }
        }
        out.write_char('"')
    }
}
