//! Takes a command's arguments and options one by one, and refuses any that are left.

use std::collections::VecDeque;

use gale_machine::Micros;
use gale_services::{Code, Error, Result};

use crate::api::Term;

pub struct Arguments(VecDeque<Term>);

/// `{NAME => value, …}`.
#[derive(Default)]
pub struct Options {
    given: Vec<(String, Term)>,
    asked_for: Vec<&'static str>,
}

/// `family:qualifier`, or a family alone.
pub struct ColumnName {
    pub family: String,
    pub qualifier: Option<Vec<u8>>,
}

pub fn refusal(cause: impl Into<String>) -> Error {
    Code::Invalid.because(cause)
}

impl Arguments {
    pub fn of(terms: Vec<Term>) -> Self {
        Self(terms.into())
    }

    pub fn next(&mut self) -> Option<Term> {
        self.0.pop_front()
    }

    pub fn bytes(&mut self, what: &str) -> Result<Vec<u8>> {
        bytes(what, self.next().ok_or_else(|| refusal(format!("the command needs {what}")))?)
    }

    pub fn name(&mut self, what: &str) -> Result<String> {
        self.bytes(what).and_then(|name| text(what, Term::Text(name)))
    }

    pub fn column(&mut self) -> Result<ColumnName> {
        self.bytes("a column, as 'family:qualifier'").map(|name| ColumnName::of(&name))
    }

    /// Those at the end, if there are any.
    pub fn options(&mut self) -> Options {
        match self.0.pop_back_if(|term| matches!(term, Term::Map(_))) {
            Some(Term::Map(given)) => Options::of(given),
            _ => Options::default(),
        }
    }

    pub fn end(&self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(refusal("the command has too many arguments")) }
    }
}

impl Options {
    pub fn of(given: Vec<(String, Term)>) -> Self {
        Self { given, asked_for: vec![] }
    }

    /// By any of its names, the first of which is the usual one.
    pub fn take<T>(
        &mut self,
        names: &[&'static str],
        read: impl Fn(&str, Term) -> Result<T>,
    ) -> Result<Option<T>> {
        self.asked_for.push(names[0]);
        let is_named =
            |(key, _): &mut (String, Term)| names.iter().any(|name| name.eq_ignore_ascii_case(key));
        let mut found: Vec<_> = self.given.extract_if(.., is_named).collect();
        match (found.pop(), found.is_empty()) {
            (Some((_, term)), true) => read(names[0], term).map(Some),
            (Some(_), false) => Err(refusal(format!("{} is given twice", names[0]))),
            (None, _) => Ok(None),
        }
    }

    /// HBase has these for its own tuning.
    pub fn ignore(&mut self, names: &[&str]) {
        self.given.retain(|(key, _)| !names.iter().any(|name| name.eq_ignore_ascii_case(key)));
    }

    pub fn end(self) -> Result<()> {
        let Some((key, _)) = self.given.first() else { return Ok(()) };
        let key: String = key.chars().take(40).collect();
        Err(refusal(format!("there is no option {key:?} here; there are {}", self.asked_for.join(", "))))
    }
}

impl ColumnName {
    pub fn of(name: &[u8]) -> Self {
        let mut parts = name.splitn(2, |byte| *byte == b':');
        let family = String::from_utf8_lossy(parts.next().unwrap_or_default()).into();
        Self { family, qualifier: parts.next().map(Vec::from) }
    }
}

/// A number is its digits, as in HBase.
pub fn bytes(what: &str, term: Term) -> Result<Vec<u8>> {
    match term {
        Term::Text(bytes) => Ok(bytes),
        Term::Number(number) => Ok(number.to_string().into()),
        Term::Flag(flag) => Ok(flag.to_string().into()),
        _ => Err(refusal(format!("{what} must be text, in quotes"))),
    }
}

pub fn text(what: &str, term: Term) -> Result<String> {
    String::from_utf8(bytes(what, term)?).map_err(|_| refusal(format!("{what} must be UTF-8")))
}

pub fn word(what: &str, term: Term) -> Result<String> {
    text(what, term).map(|text| text.to_ascii_uppercase())
}

pub fn number<T: std::str::FromStr>(what: &str, term: Term) -> Result<T> {
    let number = text(what, term).ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| refusal(format!("{what} is not a whole number in the range that it may have")))
}

pub fn flag(what: &str, term: Term) -> Result<bool> {
    let flag = text(what, term).ok().and_then(|text| text.to_ascii_lowercase().parse().ok());
    flag.ok_or_else(|| refusal(format!("{what} must be true or false")))
}

/// From milliseconds, as in HBase. In quotes it may have three decimals.
pub fn time(what: &str, term: Term) -> Result<Micros> {
    let text = text(what, term).unwrap_or_default();
    let (whole, decimals) = text.split_once('.').unwrap_or((&text, ""));
    let micros = format!("{whole}{decimals:0<3}").parse().ok().filter(|micros| *micros >= 0);
    let micros = micros.filter(|_| !whole.is_empty() && decimals.len() <= 3);
    micros.ok_or_else(|| refusal(format!("{what} must be milliseconds since 1970")))
}

/// One alone is a list of one.
pub fn list<T>(what: &str, term: Term, read: impl Fn(&str, Term) -> Result<T>) -> Result<Vec<T>> {
    let terms = if let Term::List(terms) = term { terms } else { vec![term] };
    terms.into_iter().map(|term| read(what, term)).collect()
}
