//! What follows `WHERE`.

use super::Parser;
use crate::{FILTER_NESTING_MAX, Filter, KEY_PROPERTY, Operator, Result, Value};

const COMPARISONS: [(&str, Operator); 7] = [
    ("=", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<>", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
];

impl Parser<'_> {
    /// `AND` binds more tightly than `OR`.
    pub(super) fn condition(&mut self, kind: Option<&str>, depth: usize) -> Result<Filter> {
        self.joined("OR", Filter::Any, |parser| {
            parser.joined("AND", Filter::All, |parser| parser.operand(kind, depth))
        })
    }

    fn joined(
        &mut self,
        keyword: &str,
        join: fn(Vec<Filter>) -> Filter,
        mut part: impl FnMut(&mut Self) -> Result<Filter>,
    ) -> Result<Filter> {
        let mut parts = vec![part(self)?];
        while self.tokens.accept(&[keyword]) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn operand(&mut self, kind: Option<&str>, depth: usize) -> Result<Filter> {
        if depth > FILTER_NESTING_MAX {
            let problem = format!("the conditions are nested over {FILTER_NESTING_MAX} deep");
            return Err(self.tokens.error_at(self.tokens.place, &problem));
        }
        if self.tokens.accept(&["("]) {
            let inner = self.condition(kind, depth + 1)?;
            return self.tokens.expect(")").map(|()| inner);
        }
        if self.is_at_value() { self.value_first(kind) } else { self.property_first(kind) }
    }

    fn property_first(&mut self, kind: Option<&str>) -> Result<Filter> {
        let start = self.tokens.place;
        let property = self.path()?.within(kind);
        let (operator, value) = if self.tokens.accept(&["IS"]) {
            self.tokens.expect("NULL")?;
            (Operator::Equal, Value::Null)
        } else if self.tokens.accept(&["HAS"]) {
            self.tokens.expect("ANCESTOR")?;
            let ancestor = self.value()?;
            return self.ancestor(start, &property, ancestor);
        } else if self.tokens.accept(&["CONTAINS"]) {
            (Operator::Equal, self.value()?)
        } else if self.tokens.accept(&["IN"]) {
            (Operator::In, self.values()?)
        } else if self.tokens.accept(&["NOT"]) {
            self.tokens.expect("IN")?;
            (Operator::NotIn, self.values()?)
        } else {
            (self.comparison()?, self.value()?)
        };
        Ok(Filter::Compare { property, operator, value })
    }

    fn value_first(&mut self, kind: Option<&str>) -> Result<Filter> {
        let start = self.tokens.place;
        let value = self.value()?;
        if self.tokens.accept(&["HAS"]) {
            self.tokens.expect("DESCENDANT")?;
            let property = self.path()?.within(kind);
            return self.ancestor(start, &property, value);
        }
        let operator =
            if self.tokens.accept(&["IN"]) { Operator::Equal } else { self.comparison()?.mirrored() };
        Ok(Filter::Compare { property: self.path()?.within(kind), operator, value })
    }

    fn comparison(&mut self) -> Result<Operator> {
        let found = COMPARISONS.into_iter().find(|(symbol, _)| self.tokens.accept(&[symbol]));
        found
            .map(|(_, operator)| operator)
            .ok_or_else(|| self.tokens.expected("a comparison, such as `=`, `<` or `IN`"))
    }

    fn ancestor(&self, start: usize, property: &str, value: Value) -> Result<Filter> {
        match (property, value) {
            (KEY_PROPERTY, Value::Key(key)) => Ok(Filter::Ancestor(*key)),
            _ => Err(self
                .tokens
                .error_at(start, "an ancestor is given as `__key__ HAS ANCESTOR KEY(Kind, id)`")),
        }
    }
}
