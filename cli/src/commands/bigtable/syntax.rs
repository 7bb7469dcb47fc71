//! The part of Ruby that HBase's commands are written in: `verb 'text', 12, [list], {KEY => value}`.

use std::fmt;

use gale_runtime::api::{Statement, Term};

use super::escapes::escaped_byte;

const NESTING_MAX: usize = 8;

#[derive(Debug, PartialEq)]
pub enum Fault {
    /// More lines may complete it.
    Unfinished,
    Wrong(String),
}

type Result<T> = std::result::Result<T, Fault>;

pub struct Parser<'a> {
    text: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, rest: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text) }
    }

    /// Each with the offset at which it starts.
    pub fn statements(&mut self) -> Result<Vec<(usize, Statement)>> {
        let mut all = Vec::new();
        loop {
            self.skip_space(true);
            match self.rest.first() {
                None => return Ok(all),
                Some(b';') => self.rest = &self.rest[1..],
                Some(_) => all.push((self.offset(), self.statement()?)),
            }
        }
    }

    pub fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn statement(&mut self) -> Result<Statement> {
        let verb = super::help::usual_name(&self.word().to_ascii_lowercase()).to_owned();
        if verb.is_empty() {
            return Err(self.lacks("a command"));
        }
        self.skip_space(false);
        let arguments = match self.takes("(") {
            true => self.items(Some(")"), 0)?,
            false if self.is_at_end() => vec![],
            false => self.items(None, 0)?,
        };
        self.skip_space(false);
        if self.is_at_end() {
            Ok(Statement { verb, arguments, resume: None })
        } else {
            Err(self.lacks("a comma"))
        }
    }

    /// Pairs that follow one another are one map, with braces or without.
    fn items(&mut self, closer: Option<&str>, depth: usize) -> Result<Vec<Term>> {
        let (mut items, mut pairs) = (Vec::new(), Vec::new());
        loop {
            self.skip_space(true);
            if closer.is_some_and(|closer| self.takes(closer)) {
                break;
            }
            match self.item(depth)? {
                (Some(key), value) => pairs.push((key, value)),
                (None, _) if closer == Some("}") => return Err(self.lacks("=>")),
                (None, item) => {
                    items.extend((!pairs.is_empty()).then(|| Term::Map(std::mem::take(&mut pairs))));
                    items.push(item);
                }
            }
            self.skip_space(closer.is_some());
            match closer {
                _ if self.takes(",") => {}
                Some(closer) if !self.takes(closer) => {
                    return Err(self.lacks(&format!("a comma or {closer}")));
                }
                _ => break,
            }
        }
        items.extend((!pairs.is_empty() || closer == Some("}")).then_some(Term::Map(pairs)));
        Ok(items)
    }

    /// With its key, if it is a pair.
    fn item(&mut self, depth: usize) -> Result<(Option<String>, Term)> {
        let before = self.rest;
        let key = match self.rest.first() {
            Some(b'\'' | b'"') => String::from_utf8_lossy(&self.quoted()?).into(),
            _ => self.word(),
        };
        self.skip_space(false);
        let is_pair = !key.is_empty() && (self.takes("=>") || self.takes(":"));
        if is_pair {
            self.skip_space(true);
        } else {
            self.rest = before;
        }
        Ok((is_pair.then_some(key), self.term(depth)?))
    }

    fn term(&mut self, depth: usize) -> Result<Term> {
        if depth > NESTING_MAX {
            return Err(Fault::Wrong(format!("lists and maps may be nested at most {NESTING_MAX} deep")));
        } else if self.takes("[") {
            return self.items(Some("]"), depth + 1).map(Term::List);
        } else if self.takes("{") {
            return Ok(self.items(Some("}"), depth + 1)?.remove(0));
        } else if let Some(b'\'' | b'"') = self.rest.first() {
            return self.quoted().map(Term::Text);
        }
        let (before, word) = (self.rest, self.word());
        let is_number = word.starts_with(|first: char| first.is_ascii_digit() || first == '-');
        match (word.parse(), word.replace('_', "").parse()) {
            (Ok(flag), _) => Ok(Term::Flag(flag)),
            (_, Ok(number)) if is_number => Ok(Term::Number(number)),
            _ if is_number && word.parse::<f64>().is_ok() => Ok(Term::Text(word.into())),
            _ => {
                self.rest = before;
                Err(self.lacks("text in straight quotes, a number, a list or a map"))
            }
        }
    }

    /// As in Ruby, single quotes know only `\\` and `\'`.
    fn quoted(&mut self) -> Result<Vec<u8>> {
        let (quote, mut text) = (*self.rest.split_off_first().ok_or(Fault::Unfinished)?, Vec::new());
        loop {
            let (byte, length) = match (self.rest, quote) {
                ([] | [b'\\'], _) => return Err(Fault::Unfinished),
                ([first, rest @ ..], _) if *first == quote => {
                    self.rest = rest;
                    return Ok(text);
                }
                ([b'\\', byte, ..], _) if *byte == quote || *byte == b'\\' => (*byte, 2),
                ([b'\\', b'n', ..], b'"') => (b'\n', 2),
                ([b'\\', b't', ..], b'"') => (b'\t', 2),
                ([b'\\', b'r', ..], b'"') => (b'\r', 2),
                ([b'\\', ..], b'"') => {
                    (escaped_byte(self.rest).ok_or_else(|| self.lacks(r#"\xNN, \n, \r, \t, \" or \\"#))?, 4)
                }
                ([b'\r', b'\n', ..], _) => (b'\n', 2),
                ([byte, ..], _) => (*byte, 1),
            };
            text.push(byte);
            self.rest = &self.rest[length..];
        }
    }

    fn word(&mut self) -> String {
        let length =
            self.rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte)).count();
        String::from_utf8_lossy(self.rest.split_off(..length).unwrap_or_default()).into()
    }

    /// With comments.
    fn skip_space(&mut self, crosses_lines: bool) {
        loop {
            self.rest = match self.rest {
                [b' ' | b'\t', rest @ ..] | [0xc2, 0xa0, rest @ ..] => rest,
                [b'\\', b'\n', rest @ ..] | [b'\\', b'\r', b'\n', rest @ ..] => rest,
                [b'\n' | b'\r', rest @ ..] if crosses_lines => rest,
                [b'#', rest @ ..] => &rest[rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count()..],
                _ => return,
            };
        }
    }

    fn takes(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn is_at_end(&self) -> bool {
        matches!(self.rest.first(), None | Some(b'\n' | b'\r' | b';'))
    }

    fn lacks(&self, wanted: &str) -> Fault {
        let Some(line) = self.rest.split(|byte| *byte == b'\n').next().filter(|_| !self.rest.is_empty())
        else {
            return Fault::Unfinished;
        };
        Fault::Wrong(format!("expected {wanted} at `{:.30}`", super::escapes::escape(line.trim_ascii_end())))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unfinished => {
                out.write_str("the last command is not finished; a quote or a bracket may be open")
            }
            Self::Wrong(cause) => out.write_str(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(text: &str) -> Result<Vec<Vec<Term>>> {
        Ok(Parser::new(text.as_bytes()).statements()?.into_iter().map(|(_, it)| it.arguments).collect())
    }

    #[test]
    fn the_ways_to_write_a_command_agree() {
        let text = |text: &str| Term::Text(text.into());
        let options =
            vec![("NAME".into(), text("a'b")), ("SPLITS".into(), Term::List(vec![Term::Number(-1000)]))];
        for written in [
            r"create 't', {NAME => 'a\'b', SPLITS => [-1000]}",
            r#"create("t",'NAME'=>"a\x27b",SPLITS=>[-1_000,]);"#,
            "\u{feff}# a table\r\nCREATE 't', # and\r\n  {\r\n NAME =>\r\n \"a'b\", SPLITS => [\n-1000\n] }\r\n\r\n",
        ] {
            assert_eq!(
                arguments(written),
                Ok(vec![vec![text("t"), Term::Map(options.clone())]]),
                "{written}"
            );
        }
        assert_eq!(arguments("# old Mac\rlist\r; get 'a\\x41#'"), Ok(vec![vec![], vec![text(r"a\x41#")]]));
    }

    #[test]
    fn an_open_command_differs_from_a_wrong_one() {
        for open in ["put 'a", "put 'a',", "scan 'a', {LIMIT =>", "scan 'a', [1,\n", "put \"\\"] {
            assert_eq!(arguments(open), Err(Fault::Unfinished), "{open}");
        }
        let deep = format!("get {}", "[".repeat(100_000));
        for wrong in ["put 'a' 'b'", "scan test", "put ‘a’", "scan {'a'}", "'a'", r#"put "\q""#, &deep] {
            assert!(matches!(arguments(wrong), Err(Fault::Wrong(_))), "{wrong:.30}");
        }
    }
}
