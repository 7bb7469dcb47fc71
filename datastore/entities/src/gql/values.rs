//! Literals, and the values that are bound in their place.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::tokens::Token;
use super::{Binding, Parser};
use crate::limits::COMMIT_BYTES_MAX;
use crate::{Id, Key, Result, Value};

const CONSTANTS: [(&str, Value); 3] =
    [("NULL", Value::Null), ("TRUE", Value::Boolean(true)), ("FALSE", Value::Boolean(false))];

impl Parser<'_> {
    pub(super) fn is_at_value(&self) -> bool {
        match self.tokens.peek(0) {
            Token::Word(_) => {
                self.tokens.is_at(1, "(") || CONSTANTS.iter().any(|(word, _)| self.tokens.is_at(0, word))
            }
            Token::Text(_) | Token::Number(_) | Token::Binding(_) | Token::Symbol("-" | "+") => true,
            _ => false,
        }
    }

    pub(super) fn value(&mut self) -> Result<Value> {
        let start = self.tokens.place;
        match self.binding_or_literal()? {
            Binding::Value(value) => Ok(value),
            Binding::Cursor(_) => {
                Err(self.tokens.error_at(start, "a cursor may only follow `LIMIT` or `OFFSET`"))
            }
        }
    }

    /// `ARRAY(1, 2)`, `(1, 2)`, or a bound array.
    pub(super) fn values(&mut self) -> Result<Value> {
        if !self.tokens.accept(&["ARRAY", "("]) && !self.tokens.accept(&["("]) {
            return self.value();
        }
        let elements = self.list(|parser| parser.value().map(Value::indexed))?;
        self.tokens.expect(")").map(|()| Value::Array(elements))
    }

    pub(super) fn binding_or_literal(&mut self) -> Result<Binding> {
        let start = self.tokens.place;
        let Token::Binding(name) = *self.tokens.peek(0) else {
            let literal = self.literal()?;
            let refusal =
                || self.tokens.error_at(start, "literals are not allowed; bind the value, or allow them");
            return self.gql.allows_literals.then_some(Binding::Value(literal)).ok_or_else(refusal);
        };
        self.tokens.place += 1;
        let bound = match name.parse::<usize>().map(|number| number.wrapping_sub(1)) {
            Ok(place) => self.gql.positional.get(place).inspect(|_| self.is_used[place] = true),
            Err(_) => self.gql.named.get(name),
        };
        let bound =
            bound.ok_or_else(|| self.tokens.error_at(start, &format!("nothing is bound to @{name:.40}")))?;
        self.bound_bytes += match bound {
            Binding::Value(value) => value.footprint_bytes(),
            Binding::Cursor(cursor) => cursor.len(),
        };
        if self.bound_bytes > COMMIT_BYTES_MAX {
            return Err(self
                .tokens
                .error_at(start, &format!("the bound values pass {} MiB", COMMIT_BYTES_MAX >> 20)));
        }
        Ok(bound.clone())
    }

    fn literal(&mut self) -> Result<Value> {
        if let Some((_, value)) = CONSTANTS.into_iter().find(|(word, _)| self.tokens.accept(&[word])) {
            return Ok(value);
        }
        let inside = self.tokens.place + 2;
        let value = if self.tokens.accept(&["KEY", "("]) {
            Value::Key(self.key()?.into())
        } else if self.tokens.accept(&["BLOB", "("]) {
            let bytes = URL_SAFE_NO_PAD.decode(self.text()?);
            Value::Blob(
                bytes
                    .map_err(|_| self.tokens.error_at(inside, "a blob is base64url, with no padding"))?
                    .into(),
            )
        } else if self.tokens.accept(&["DATETIME", "("]) {
            let problem = "expected a time with its zone, such as '2030-01-31T12:00:00Z'";
            Value::Timestamp(micros_of(&self.text()?).ok_or_else(|| self.tokens.error_at(inside, problem))?)
        } else if let Token::Text(_) = self.tokens.peek(0) {
            return self.text().map(Value::Text);
        } else {
            return self.number("a value");
        };
        self.tokens.expect(")").map(|()| value)
    }

    fn key(&mut self) -> Result<Key> {
        let project =
            self.key_option("PROJECT")?.filter(|project| project != self.gql.project).unwrap_or_default();
        let namespace = self.key_option("NAMESPACE")?.unwrap_or_else(|| self.gql.namespace.into());
        let mut key = Key { project, namespace, ..Key::default() };
        loop {
            let kind =
                if let Token::Text(_) = self.tokens.peek(0) { self.text()? } else { self.name("a kind")? };
            self.tokens.expect(",")?;
            let start = self.tokens.place;
            let id = match self.tokens.peek(0) {
                Token::Text(_) => Id::Name(self.text()?),
                _ => match self.number("an id or a quoted name")? {
                    Value::Integer(number) => Id::Number(number),
                    _ => return Err(self.tokens.error_at(start, "an id is a whole number")),
                },
            };
            key = key.child(&kind, id);
            if !self.tokens.accept(&[","]) {
                return Ok(key);
            }
        }
    }

    fn key_option(&mut self, keyword: &str) -> Result<Option<String>> {
        if !self.tokens.accept(&[keyword, "("]) {
            return Ok(None);
        }
        let text = self.text()?;
        self.tokens.expect(")")?;
        self.tokens.expect(",").map(|()| Some(text))
    }

    fn text(&mut self) -> Result<String> {
        self.tokens.take("a quoted string", |token| {
            if let Token::Text(text) = token { Some(text.clone()) } else { None }
        })
    }

    fn number(&mut self, what: &str) -> Result<Value> {
        let start = self.tokens.place;
        let sign = if !self.tokens.accept(&["+"]) && self.tokens.accept(&["-"]) { "-" } else { "" };
        let digits = self
            .tokens
            .take(what, |token| if let Token::Number(digits) = token { Some(*digits) } else { None })?;
        let number = format!("{sign}{digits}");
        let value = if digits.bytes().all(|digit| digit.is_ascii_digit()) {
            number.parse().ok().map(Value::Integer)
        } else {
            number.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Double)
        };
        value.ok_or_else(|| self.tokens.error_at(start, &format!("`{number:.40}` is no 64-bit number")))
    }
}

/// In pieces, since a `jiff::Timestamp` stops a day short of the year 9999's end.
fn micros_of(text: &str) -> Option<i64> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    let since_epoch =
        pieces.date().to_datetime(pieces.time()?).duration_since(jiff::civil::date(1970, 1, 1).into());
    let offset_micros = i64::from(pieces.to_numeric_offset()?.seconds()) * 1_000_000;
    Some(since_epoch.as_nanos().div_euclid(1000) as i64 - offset_micros)
}
