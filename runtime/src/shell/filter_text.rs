//! HBase's filter language, such as `PrefixFilter('a') AND ValueFilter(=, 'substring:b')`.

use std::ops::Bound::{Excluded, Included, Unbounded};

use gale_services::Result;
use gale_services::tables::limits::{FILTER_BYTES_MAX, FILTER_DEPTH_MAX};
use gale_services::tables::{Filter, RowRange};

use super::arguments::{self, refusal};
use super::reads::only_at;
use crate::api::Term;

const KNOWN: &str = "PrefixFilter(p), ColumnPrefixFilter(p), MultipleColumnPrefixFilter(p, …), KeyOnlyFilter(), \
    FirstKeyOnlyFilter(), ColumnCountGetFilter(n), ColumnPaginationFilter(n, offset), TimestampsFilter(t, …), \
    RowFilter, FamilyFilter, QualifierFilter and ValueFilter(operator, comparator), and \
    SingleColumnValueFilter(family, qualifier, operator, comparator)";

struct Parser<'a> {
    rest: &'a [u8],
    /// That comes last, so that other filters still see the values.
    strips_values: bool,
}

pub fn parse(text: &[u8]) -> Result<Filter> {
    if text.len() > FILTER_BYTES_MAX {
        return Err(refusal(format!("a FILTER may have at most {FILTER_BYTES_MAX} bytes")));
    }
    let mut parser = Parser { rest: text, strips_values: false };
    let filter = parser.either(0)?;
    if !parser.rest.trim_ascii().is_empty() {
        return Err(parser.lacks("AND, OR or the end"));
    }
    Ok(if parser.strips_values { Filter::Chain(vec![filter, Filter::StripValue]) } else { filter })
}

impl Parser<'_> {
    fn either(&mut self, depth: usize) -> Result<Filter> {
        self.joined("OR", Filter::Interleave, |parser| {
            parser.joined("AND", Filter::Chain, |parser| parser.one(depth))
        })
    }

    fn joined(
        &mut self,
        word: &str,
        join: fn(Vec<Filter>) -> Filter,
        part: impl Fn(&mut Self) -> Result<Filter>,
    ) -> Result<Filter> {
        let mut parts = vec![part(self)?];
        while self.takes(word) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn one(&mut self, depth: usize) -> Result<Filter> {
        if depth > FILTER_DEPTH_MAX {
            return Err(refusal(format!("filters may be nested at most {FILTER_DEPTH_MAX} deep")));
        } else if self.takes("(") {
            let inner = self.either(depth + 1)?;
            return if self.takes(")") { Ok(inner) } else { Err(self.lacks(")")) };
        }
        let (name, mut arguments) = (self.bare(), Vec::new());
        if !self.takes("(") {
            return Err(self.lacks("a filter, with its arguments in ( )"));
        }
        while !self.takes(")") {
            if !arguments.is_empty() && !self.takes(",") {
                return Err(self.lacks("a comma or )"));
            }
            arguments.push(if self.takes("'") { self.quoted()? } else { self.bare() });
        }
        self.build(&String::from_utf8_lossy(&name), &arguments)
    }

    fn build(&mut self, name: &str, arguments: &[Vec<u8>]) -> Result<Filter> {
        let count = |digits: &Vec<u8>| arguments::number("a filter's count", Term::Text(digits.clone()));
        let starting = |prefix: &[u8]| format!(r"{}\C*", quote(prefix));
        Ok(match (name, arguments) {
            ("PrefixFilter", [prefix]) => Filter::KeyPattern(starting(prefix).into()),
            ("ColumnPrefixFilter", [_]) | ("MultipleColumnPrefixFilter", [_, ..]) => {
                Filter::QualifierPattern(
                    arguments.iter().map(|it| starting(it)).collect::<Vec<_>>().join("|").into(),
                )
            }
            ("KeyOnlyFilter", []) => {
                self.strips_values = true;
                Filter::PassAll
            }
            ("PageFilter", _) => return Err(refusal("use LIMIT in place of PageFilter")),
            ("FirstKeyOnlyFilter", []) => Filter::FirstInRow(1),
            ("ColumnCountGetFilter", [limit]) => Filter::FirstInRow(count(limit)?),
            ("ColumnPaginationFilter", [limit, offset]) => Filter::Chain(vec![
                Filter::NewestInColumn(1),
                Filter::SkipInRow(count(offset)?),
                Filter::FirstInRow(count(limit)?),
            ]),
            ("TimestampsFilter", times) => {
                let at = |time: &Vec<u8>| {
                    arguments::time("a filter's timestamp", Term::Text(time.clone()))
                        .map(only_at)
                        .map(Filter::Times)
                };
                Filter::Interleave(times.iter().map(at).collect::<Result<_>>()?)
            }
            ("RowFilter", [operator, comparator]) if operator == b"!=" => {
                choice(Filter::KeyPattern(equal(b"=", comparator)?.into()), Filter::BlockAll, Filter::PassAll)
            }
            ("RowFilter", [operator, comparator]) => Filter::KeyPattern(equal(operator, comparator)?.into()),
            ("QualifierFilter", [operator, comparator]) => {
                Filter::QualifierPattern(equal(operator, comparator)?.into())
            }
            ("FamilyFilter", [operator, comparator]) => {
                Filter::FamilyPattern(String::from_utf8_lossy(&equal(operator, comparator)?).into())
            }
            ("ValueFilter", [operator, comparator]) => by_value(operator, comparator)?,
            ("SingleColumnValueFilter", [family, qualifier, operator, comparator, flags @ ..])
                if flags.len() <= 2 =>
            {
                let family = String::from_utf8_lossy(family).into();
                let column = Filter::Columns { family, qualifiers: RowRange::only(qualifier) };
                let holds = Filter::Chain(vec![
                    column.clone(),
                    Filter::NewestInColumn(1),
                    by_value(operator, comparator)?,
                ]);
                // As in HBase, a row that lacks the column passes unless the first flag is true.
                let must_have_column = flags.first().is_some_and(|flag| flag.eq_ignore_ascii_case(b"true"));
                let if_absent = if must_have_column { Filter::BlockAll } else { Filter::PassAll };
                choice(holds, Filter::PassAll, choice(column, Filter::BlockAll, if_absent))
            }
            _ => {
                return Err(refusal(format!(
                    "there is no {name:.60} with {} arguments; there are {KNOWN}",
                    arguments.len()
                )));
            }
        })
    }

    fn takes(&mut self, word: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let found = self
            .rest
            .split_at_checked(word.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.rest = rest).is_some()
    }

    fn bare(&mut self) -> Vec<u8> {
        let length = self.rest.iter().take_while(|byte| !b"(),' \t\n".contains(byte)).count();
        self.rest.split_off(..length).unwrap_or_default().into()
    }

    /// Two quotes stand for one.
    fn quoted(&mut self) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            match self.rest.split_off_first() {
                Some(b'\'') if self.rest.first() != Some(&b'\'') => return Ok(text),
                Some(b'\'') => text.extend(self.rest.split_off_first()),
                Some(byte) => text.push(*byte),
                None => return Err(self.lacks("a closing quote")),
            }
        }
    }

    fn lacks(&self, wanted: &str) -> gale_services::Error {
        match String::from_utf8_lossy(self.rest.trim_ascii()) {
            rest if rest.is_empty() => refusal(format!("the FILTER ends where it needs {wanted}")),
            rest => refusal(format!("the FILTER needs {wanted} at `{rest:.30}`")),
        }
    }
}

fn choice(predicate: Filter, then: Filter, otherwise: Filter) -> Filter {
    Filter::Condition(Box::new([predicate, then, otherwise]))
}

fn by_value(operator: &[u8], comparator: &[u8]) -> Result<Filter> {
    let between = |start, end| Filter::Values(RowRange::between(start, end));
    Ok(match (operator, comparator.strip_prefix(b"binary:")) {
        (b"<", Some(value)) => between(Unbounded, Excluded(value)),
        (b"<=", Some(value)) => between(Unbounded, Included(value)),
        (b">", Some(value)) => between(Excluded(value), Unbounded),
        (b">=", Some(value)) => between(Included(value), Unbounded),
        (b"!=", Some(value)) => {
            Filter::Interleave(vec![between(Unbounded, Excluded(value)), between(Excluded(value), Unbounded)])
        }
        _ => Filter::ValuePattern(equal(operator, comparator)?.into()),
    })
}

/// The pattern for what the comparator finds equal.
fn equal(operator: &[u8], comparator: &[u8]) -> Result<Vec<u8>> {
    if operator != b"=" {
        return Err(refusal(
            "only a value can be compared with another operator than =, and only by binary:",
        ));
    }
    let mut parts = comparator.splitn(2, |byte| *byte == b':');
    Ok(match (parts.next(), parts.next()) {
        (Some(b"binary"), Some(text)) => quote(text).into(),
        (Some(b"binaryprefix"), Some(text)) => format!(r"{}\C*", quote(text)).into(),
        (Some(b"substring"), Some(text)) => format!(r"(?i)\C*{}\C*", quote(text)).into(),
        (Some(b"regexstring"), Some(pattern)) => [br"(?s)\C*(", pattern, br")\C*"].concat(),
        _ => {
            return Err(refusal(
                "a comparator starts with binary:, binaryprefix:, substring: or regexstring:",
            ));
        }
    })
}

fn quote(text: &[u8]) -> String {
    let quote = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!(r"\x{byte:02X}") }
    };
    text.iter().map(quote).collect::<Vec<String>>().concat()
}
