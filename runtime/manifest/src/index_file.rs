//! `index.yaml`: the composite indexes that an app's queries need.

use gale_entities::{Direction, IndexDefinition, Order};

use crate::field::Field;
use crate::problem::{Findings, Problem};
use crate::yaml;

const INDEXES_MAX: usize = 1000;
const PROPERTIES_MAX: usize = 100;
const DIRECTIONS: &[(&str, Direction)] = &[
    ("asc", Direction::Ascending),
    ("desc", Direction::Descending),
    ("ascending", Direction::Ascending),
    ("descending", Direction::Descending),
];

#[derive(Debug, Default)]
pub struct IndexFile {
    /// Each once, and none that is built in.
    pub indexes: Vec<IndexDefinition>,
    pub warnings: Vec<Problem>,
}

impl IndexFile {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let Some(root) = yaml::load(text)? else { return Ok(Self::default()) };
        let (mut indexes, mut findings) = (Vec::new(), Findings::default());
        let top = Field::new("index.yaml", &root).section(&["indexes"], &["application"], &mut findings)?;
        for item in top.read("indexes", |list| list.items(INDEXES_MAX))?.unwrap_or_default() {
            let index = read_index(item, &mut findings)?;
            if index.is_built_in() {
                findings.warnings.push(Problem::at(
                    item.line,
                    format!("the index {index} is built in; you can remove it"),
                ));
            } else if !indexes.contains(&index) {
                indexes.push(index);
            }
        }
        Ok(Self { indexes, warnings: findings.warnings })
    }

    /// The file's text with one more index at its end, in its own indentation and line endings.
    /// `None` if the file has that index.
    pub fn with_added(text: &str, index: &IndexDefinition) -> Result<Option<String>, Problem> {
        let before = Self::parse(text)?.indexes;
        if before.contains(index) {
            return Ok(None);
        }
        let unix = text.replace("\r\n", "\n");
        let first_item = unix.lines().find_map(|line| {
            line.split_once('-').filter(|(start, rest)| start.trim().is_empty() && !rest.starts_with("--"))
        });
        let item = index.to_yaml(first_item.map_or("", |(indent, _)| indent));
        let body = unix.replacen("indexes: []", "indexes:", 1);
        let body = if body.is_empty() || body.ends_with('\n') { body } else { body + "\n" };
        let expected = [before, vec![index.clone()]].concat();
        let added = [format!("{body}\n{item}"), format!("{body}indexes:\n\n{item}")]
            .into_iter()
            .find(|added| Self::parse(added).is_ok_and(|file| file.indexes == expected))
            .ok_or_else(|| Problem::in_file("it does not end in a list to which an index can be added"))?;
        Ok(Some(if text.contains("\r\n") { added.replace('\n', "\r\n") } else { added }))
    }
}

fn read_index(item: Field, findings: &mut Findings) -> Result<IndexDefinition, Problem> {
    let index = item.section(&["kind", "ancestor", "properties"], &[], findings)?;
    let kind = index.require("kind", "Task")?.text()?;
    let ancestor = index.read("ancestor", Field::boolean)?.unwrap_or(false);
    let mut properties = Vec::new();
    for item in index.read("properties", |list| list.items(PROPERTIES_MAX))?.unwrap_or_default() {
        let property = item.section(&["name", "direction"], &["mode"], findings)?;
        properties.push(Order {
            property: property.require("name", "created")?.text()?.into(),
            direction: property
                .read("direction", |field| field.choice(DIRECTIONS))?
                .unwrap_or(Direction::Ascending),
        });
    }
    let definition = IndexDefinition::new(kind.into(), ancestor, properties);
    definition.check().map_err(|error| Problem::at(item.line, error.to_string()))?;
    Ok(definition)
}
