//! The clauses of a statement.

use super::tokens::Token;
use super::{Binding, Parser, Statement};
use crate::{Aggregation, Direction, Filter, Function, Order, Query, Result, Select, Value};

/// As names these need backquotes, or a missing name would go unnoticed.
const RESERVED: [&str; 8] = ["SELECT", "FROM", "WHERE", "AND", "OR", "NULL", "TRUE", "FALSE"];

/// A name, in the parts that dots divide it into.
pub(super) struct Path(Vec<String>);

impl Path {
    /// A property may be named with its kind before it, as in `Task.done`.
    pub(super) fn within(self, kind: Option<&str>) -> String {
        let is_qualified = self.0.len() > 1 && Some(&*self.0[0]) == kind;
        self.0[usize::from(is_qualified)..].join(".")
    }
}

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        let statement = if self.tokens.accept(&["AGGREGATE"]) {
            let aggregations = self.list(Self::aggregation)?;
            self.tokens.expect("OVER")?;
            self.tokens.expect("(")?;
            let start = self.tokens.place;
            let inner = self.select()?;
            if !inner.aggregations.is_empty() {
                return Err(self.tokens.error_at(start, "the query inside `OVER` cannot aggregate"));
            }
            self.tokens.expect(")")?;
            Statement { aggregations: resolve(aggregations, &inner.query), query: inner.query }
        } else {
            self.select()?
        };
        self.tokens.take("the end of the query", |token| (*token == Token::End).then_some(statement))
    }

    fn select(&mut self) -> Result<Statement> {
        self.tokens.expect("SELECT")?;
        let (mut aggregations, mut projected, mut distinct) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_all_distinct = false;
        if self.tokens.is_at(1, "(") && !self.tokens.is_at(0, "DISTINCT") {
            aggregations = self.list(Self::aggregation)?;
        } else {
            if self.tokens.accept(&["DISTINCT", "ON", "("]) {
                distinct = self.list(Self::path)?;
                self.tokens.expect(")")?;
            } else {
                is_all_distinct = self.tokens.accept(&["DISTINCT"]);
            }
            if is_all_distinct || !self.tokens.accept(&["*"]) {
                projected = self.list(Self::path)?;
            }
        }
        let kind = self.tokens.accept(&["FROM"]).then(|| self.name("a kind")).transpose()?;
        let names =
            |paths: Vec<Path>| paths.into_iter().map(|path| path.within(kind.as_deref())).collect::<Vec<_>>();
        let projected = names(projected);
        let mut query = Query {
            namespace: self.gql.namespace.into(),
            distinct_on: if is_all_distinct { projected.clone() } else { names(distinct) },
            select: Select::of(projected),
            ..Query::default()
        };
        if self.tokens.accept(&["WHERE"]) {
            query.filters = match self.condition(kind.as_deref(), 0)? {
                Filter::All(filters) => filters,
                filter => vec![filter],
            };
        }
        if self.tokens.accept(&["ORDER"]) {
            self.tokens.expect("BY")?;
            query.orders = self.list(|parser| parser.order(kind.as_deref()))?;
        }
        query.kind = kind;
        self.limit_and_offset(&mut query)?;
        Ok(Statement { aggregations: resolve(aggregations, &query), query })
    }

    fn order(&mut self, kind: Option<&str>) -> Result<Order> {
        let property = self.path()?.within(kind);
        let is_descending = !self.tokens.accept(&["ASC"]) && self.tokens.accept(&["DESC"]);
        Ok(Order {
            property,
            direction: if is_descending { Direction::Descending } else { Direction::Ascending },
        })
    }

    fn limit_and_offset(&mut self, query: &mut Query) -> Result<()> {
        if self.tokens.accept(&["LIMIT", "FIRST", "("]) {
            self.place(&mut query.limit, &mut query.until)?;
            self.tokens.expect(",")?;
            self.place(&mut query.limit, &mut query.until)?;
            self.tokens.expect(")")?;
        } else if self.tokens.accept(&["LIMIT"]) {
            self.place(&mut query.limit, &mut query.until)?;
        }
        if self.tokens.accept(&["OFFSET"]) {
            let mut offset = None;
            self.place(&mut offset, &mut query.after)?;
            if self.tokens.accept(&["+"]) {
                self.place(&mut offset, &mut query.after)?;
            }
            query.offset = offset.unwrap_or(0);
        }
        Ok(())
    }

    /// A count or a cursor, of which a clause may have one each.
    fn place(&mut self, count: &mut Option<u32>, cursor: &mut Option<Vec<u8>>) -> Result<()> {
        let start = self.tokens.place;
        let is_second = match self.binding_or_literal()? {
            Binding::Cursor(bound) => cursor.replace(bound).is_some(),
            Binding::Value(Value::Integer(number)) if (0..=i32::MAX.into()).contains(&number) => {
                count.replace(number as u32).is_some()
            }
            _ => {
                return Err(self
                    .tokens
                    .error_at(start, "expected a bound cursor, or a count from 0 to 2147483647"));
            }
        };
        if is_second {
            Err(self.tokens.error_at(start, "one of the two must be a count, and the other a cursor"))
        } else {
            Ok(())
        }
    }

    fn aggregation(&mut self) -> Result<Unresolved> {
        let mut path = None;
        let function = if self.tokens.accept(&["COUNT", "("]) {
            self.tokens.expect("*")?;
            Function::Count { up_to: None }
        } else if self.tokens.accept(&["COUNT_UP_TO", "("]) {
            let start = self.tokens.place;
            match self.value()? {
                Value::Integer(up_to @ 0..) => Function::Count { up_to: Some(up_to as u64) },
                _ => return Err(self.tokens.error_at(start, "expected a count")),
            }
        } else if self.tokens.accept(&["SUM", "("]) {
            path = Some(self.path()?);
            Function::Sum(String::new())
        } else if self.tokens.accept(&["AVG", "("]) {
            path = Some(self.path()?);
            Function::Average(String::new())
        } else {
            return Err(self.tokens.expected("`COUNT`, `COUNT_UP_TO`, `SUM` or `AVG`"));
        };
        self.tokens.expect(")")?;
        let alias = self.tokens.accept(&["AS"]).then(|| self.name("an alias")).transpose()?;
        Ok((Aggregation { alias, function }, path))
    }

    pub(super) fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.tokens.accept(&[","]) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn path(&mut self) -> Result<Path> {
        let mut names = vec![self.name("a property")?];
        while self.tokens.accept(&["."]) {
            names.push(self.name("a property")?);
        }
        Ok(Path(names))
    }

    pub(super) fn name(&mut self, what: &str) -> Result<String> {
        self.tokens.take(what, |token| match token {
            Token::Word(word) if !RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word)) => {
                Some((*word).into())
            }
            Token::Name(name) => Some(name.clone()),
            _ => None,
        })
    }
}

/// An aggregation whose property awaits the kind, which comes later in the text.
type Unresolved = (Aggregation, Option<Path>);

fn resolve(aggregations: Vec<Unresolved>, query: &Query) -> Vec<Aggregation> {
    let resolve = |(mut aggregation, path): Unresolved| {
        if let (Function::Sum(property) | Function::Average(property), Some(path)) =
            (&mut aggregation.function, path)
        {
            *property = path.within(query.kind.as_deref());
        }
        aggregation
    };
    aggregations.into_iter().map(resolve).collect()
}
