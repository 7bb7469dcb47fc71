//! Splits GQL into tokens, and keeps where each began.

use std::iter::Peekable;
use std::str::CharIndices;

use crate::{Error, Result};

const SYMBOLS: [&str; 14] = ["<=", ">=", "!=", "<>", "<", ">", "=", "(", ")", ",", "*", "+", "-", "."];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword or a name, as its place decides.
    Word(&'a str),
    /// A name in backquotes.
    Name(String),
    Text(String),
    /// Without a sign.
    Number(&'a str),
    /// Without the `@`.
    Binding(&'a str),
    Symbol(&'static str),
    End,
}

pub struct Tokens<'a> {
    text: &'a str,
    /// Each with the range of its bytes. The last is `End`.
    all: Vec<(Token<'a>, std::ops::Range<usize>)>,
    pub place: usize,
}

impl<'a> Tokens<'a> {
    pub fn of(text: &'a str) -> Result<Self> {
        let mut tokens = Self { text, all: Vec::new(), place: 0 };
        let is_space = |character: char| character.is_whitespace() || character == '\u{feff}';
        let text = text.trim_end_matches(|character| is_space(character) || character == ';');
        let mut start = 0;
        loop {
            start = text.len() - text[start..].trim_start_matches(is_space).len();
            let (token, length) =
                read_token(&text[start..]).map_err(|problem| tokens.error_at_byte(start, &problem))?;
            tokens.all.push((token, start..start + length));
            if length == 0 {
                return Ok(tokens);
            }
            start += length;
        }
    }

    pub fn peek(&self, ahead: usize) -> &Token<'a> {
        self.all.get(self.place + ahead).map_or(&Token::End, |(token, _)| token)
    }

    pub fn is_at(&self, ahead: usize, wanted: &str) -> bool {
        matches!(self.peek(ahead), Token::Word(text) | Token::Symbol(text) if text.eq_ignore_ascii_case(wanted))
    }

    /// Takes these keywords or symbols, if all of them come next.
    pub fn accept(&mut self, wanted: &[&str]) -> bool {
        let is_next = wanted.iter().enumerate().all(|(ahead, wanted)| self.is_at(ahead, wanted));
        self.place += if is_next { wanted.len() } else { 0 };
        is_next
    }

    pub fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.accept(&[wanted]) { Ok(()) } else { Err(self.expected(&format!("`{wanted}`"))) }
    }

    /// Takes the next token if `read` makes something of it.
    pub fn take<T>(&mut self, what: &str, read: impl FnOnce(&Token<'a>) -> Option<T>) -> Result<T> {
        let taken = read(self.peek(0)).ok_or_else(|| self.expected(what))?;
        self.place += 1;
        Ok(taken)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match &self.all[self.place] {
            (Token::End, _) => "the end".into(),
            (_, bytes) => format!("`{:.40}`", &self.text[bytes.clone()]),
        };
        self.error_at(self.place, &format!("expected {what}, but found {found}"))
    }

    pub fn error_at(&self, place: usize, problem: &str) -> Error {
        self.error_at_byte(self.all[place].1.start, problem)
    }

    fn error_at_byte(&self, offset: usize, problem: &str) -> Error {
        let lines = || self.text[..offset].split('\n');
        let column = lines().next_back().unwrap_or_default().chars().count() + 1;
        Error::Invalid(format!("GQL, line {}, column {column}: {problem}", lines().count()))
    }
}

/// The token that `rest` starts with, and its length.
fn read_token(rest: &str) -> std::result::Result<(Token<'_>, usize), String> {
    let Some(first) = rest.chars().next() else { return Ok((Token::End, 0)) };
    let word_end = |from: usize| {
        rest[from..].find(|character| !is_in_word(character)).map_or(rest.len(), |end| from + end)
    };
    let digits = rest.strip_prefix('.').unwrap_or(rest);
    match first {
        '\'' | '"' => read_quoted(rest, first).map(|(text, length)| (Token::Text(text), length)),
        '`' => read_quoted(rest, first).map(|(name, length)| (Token::Name(name), length)),
        '‘' | '’' | '“' | '”' => Err(format!("{first} is a curly quote; use ' or \"")),
        '@' if word_end(1) > 1 => Ok((Token::Binding(&rest[1..word_end(1)]), word_end(1))),
        _ if digits.starts_with(|digit: char| digit.is_ascii_digit()) => {
            let mut previous = ' ';
            let is_past_number = |character: char| {
                let follows_exponent = matches!(std::mem::replace(&mut previous, character), 'e' | 'E');
                !(is_in_word(character) || character == '.' || (follows_exponent && "+-".contains(character)))
            };
            let length = rest.find(is_past_number).unwrap_or(rest.len());
            Ok((Token::Number(&rest[..length]), length))
        }
        _ if is_in_word(first) => Ok((Token::Word(&rest[..word_end(0)]), word_end(0))),
        _ => match SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => Err(format!("`{first}` has no meaning here")),
        },
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || "_$".contains(character)
        || !(character.is_ascii() || character.is_whitespace())
}

/// A quote is written twice, or after a backslash, to stand for itself.
fn read_quoted(rest: &str, quote: char) -> std::result::Result<(String, usize), String> {
    let mut characters: Peekable<CharIndices> = rest.char_indices().peekable();
    let mut text = String::new();
    characters.next();
    while let Some((at, character)) = characters.next() {
        match character {
            _ if character == quote && characters.next_if(|(_, next)| *next == quote).is_none() => {
                return Ok((text, at + 1));
            }
            '\\' => match characters.next().map(|(_, escaped)| escaped) {
                Some('0') => text.push('\0'),
                Some('b') => text.push('\u{8}'),
                Some('n') => text.push('\n'),
                Some('r') => text.push('\r'),
                Some('t') => text.push('\t'),
                Some('Z') => text.push('\u{1a}'),
                Some(kept @ ('%' | '_')) => text.extend(['\\', kept]),
                Some(itself @ ('\\' | '\'' | '"' | '`')) => text.push(itself),
                Some(other) => return Err(format!("`\\{other}` is no escape; write `\\\\` for a backslash")),
                None => break,
            },
            _ => text.push(character),
        }
    }
    Err(format!("this {quote} is never closed"))
}
