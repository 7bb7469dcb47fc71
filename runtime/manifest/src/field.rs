//! Typed reading of the YAML tree. Every refusal names the key and its line.

use std::fmt::Display;
use std::ops::RangeBounds;
use std::str::FromStr;

use crate::problem::{Findings, Problem, quoted};
use crate::yaml::{Node, Value};

/// Longer than any known key; more would only slow the search for the nearest one.
const COMPARED_CHARS_MAX: usize = 64;

/// A value, with the key that it stands under.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub key: &'a str,
    pub line: u64,
    value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn new(key: &'a str, node: &'a Node) -> Self {
        Self { key, line: node.line, value: &node.value }
    }

    /// `predicate` goes on from the key, as in "`url` must start with `/`".
    pub fn problem(self, predicate: impl Display) -> Problem {
        Problem::at(self.line, format!("{} {predicate}", quoted(self.key)))
    }

    /// Says what the value is, and what it should be.
    pub fn expected(self, what: impl Display) -> Problem {
        let found = match self.value {
            Value::Scalar { text, .. } if text.is_empty() => "empty".to_owned(),
            Value::Scalar { text, .. } => quoted(text),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        self.problem(format_args!("is {found}, but must be {what}"))
    }

    pub fn ignored(self) -> Problem {
        self.problem("has no effect in Gale; you can remove it")
    }

    pub fn text(self) -> Result<&'a str, Problem> {
        match self.value {
            Value::Scalar { text, .. } => Ok(text),
            _ => Err(self.expected("a single value, in quotes if it starts with `[` or `{`")),
        }
    }

    /// `parse` gives a whole sentence as its error.
    pub fn parsed<T>(self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Problem> {
        parse(self.text()?.trim()).map_err(|cause| Problem::at(self.line, cause))
    }

    pub fn boolean(self) -> Result<bool, Problem> {
        match self.text()?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" | "1" => Ok(true),
            "false" | "no" | "n" | "off" | "0" => Ok(false),
            _ => Err(self.expected("`true` or `false`")),
        }
    }

    pub fn number<T>(self, range: impl RangeBounds<T>, what: &str) -> Result<T, Problem>
    where
        T: FromStr + PartialOrd,
    {
        let number = self.text()?.trim().parse().ok();
        number.filter(|number| range.contains(number)).ok_or_else(|| self.expected(what))
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, Problem> {
        let text = self.text()?.trim();
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            Some(&(_, choice)) => Ok(choice),
            None => {
                let names: Vec<_> = choices.iter().map(|(name, _)| quoted(name)).collect();
                Err(self.expected(format_args!("one of {}", names.join(", "))))
            }
        }
    }

    /// The items of a list, without the empty ones. A lone scalar counts as a list of one.
    pub fn items(self, count_max: usize) -> Result<Vec<Field<'a>>, Problem> {
        let items: Vec<_> = match self.value {
            Value::Scalar { .. } => vec![self],
            Value::List(items) => {
                items.iter().map(|item| Field::new(self.key, item)).filter(|item| !item.is_null()).collect()
            }
            Value::Map(_) => return Err(self.expected("a list, with `- ` before each item")),
        };
        if items.len() > count_max {
            let count = items.len();
            return Err(self.problem(format_args!(
                "has {count} items, over the limit of {count_max}; combine or remove some"
            )));
        }
        Ok(items)
    }

    /// The entries of a map whose keys are the user's to choose.
    pub fn entries(self) -> Result<Vec<Field<'a>>, Problem> {
        match self.value {
            Value::Map(map) => Ok(map.iter().map(|(key, node)| Field::new(key, node)).collect()),
            _ => Err(self.expected("made of `key: value` lines, with a space after each colon")),
        }
    }

    /// A map with fixed keys: those that the caller reads, and those that only earn a warning.
    pub fn section(
        self,
        read: &[&str],
        ignored: &[&str],
        findings: &mut Findings,
    ) -> Result<Section<'a>, Problem> {
        let mut fields = self.entries()?;
        for field in &fields {
            if ignored.contains(&field.key) {
                findings.warnings.push(field.ignored());
            } else if !read.contains(&field.key) {
                return Err(field.problem(format_args!(
                    "is not a key of {}; the nearest known key is `{}`",
                    quoted(self.key),
                    nearest(field.key, read.iter().chain(ignored).copied())
                )));
            }
        }
        fields.retain(|field| !field.is_null());
        Ok(Section { whole: self, fields })
    }

    fn is_null(self) -> bool {
        matches!(self.value, Value::Scalar { is_null: true, .. })
    }
}

/// A map whose keys are all known. A key with no value counts as absent.
pub(crate) struct Section<'a> {
    pub whole: Field<'a>,
    fields: Vec<Field<'a>>,
}

impl<'a> Section<'a> {
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.fields.iter().copied().find(|field| field.key == key)
    }

    /// Applies `reader` to the key's value, if there is one.
    pub fn read<T>(
        &self,
        key: &str,
        reader: impl FnOnce(Field<'a>) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        self.get(key).map(reader).transpose()
    }

    pub fn require(&self, key: &str, example: &str) -> Result<Field<'a>, Problem> {
        self.get(key).ok_or_else(|| {
            let message = format!("`{key}` is missing; add it, as in `{key}: {example}`");
            Problem::at(self.whole.line, message)
        })
    }

    pub fn at_most_one_of(&self, keys: &[&str]) -> Result<Option<Field<'a>>, Problem> {
        let mut present = self.fields.iter().filter(|field| keys.contains(&field.key));
        match (present.next(), present.next()) {
            (Some(first), Some(second)) => Err(second.problem(format_args!(
                "conflicts with `{}` on line {}; keep only one",
                first.key, first.line
            ))),
            (first, _) => Ok(first.copied()),
        }
    }
}

fn nearest<'k>(key: &str, known: impl Iterator<Item = &'k str>) -> &'k str {
    let key: String = key.to_lowercase().chars().take(COMPARED_CHARS_MAX).collect();
    known
        .map(|known| (strsim::normalized_damerau_levenshtein(&key, known), known))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or("", |(_, known)| known)
}
