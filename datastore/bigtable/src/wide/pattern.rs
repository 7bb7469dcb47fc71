//! RE2 expressions over raw bytes, matched against the whole of a key, name or value.

use std::fmt::Write;

use bytes::Bytes;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, Input, MatchKind};
use regex_syntax::hir::{Hir, HirKind, Look};

use super::limits::PATTERNS_MAX;
use super::require;
use crate::{Error, Result};

/// Of all the patterns of a filter, once their repetitions are spelled out.
const COMPILED_BYTES_MAX: usize = 2 << 20;
const CACHE_BYTES: usize = 128 << 10;
/// Bounds the time that one match spends on building states.
const CACHE_REFILLS_MAX: usize = 64;

pub enum Pattern {
    Literal(Bytes),
    Automaton(Box<(DFA, Cache)>),
}

/// What a filter's patterns have taken so far.
#[derive(Default)]
pub struct Spent {
    automata: usize,
    compiled_bytes: usize,
}

impl Pattern {
    pub fn new(source: &[u8], spent: &mut Spent) -> Result<Self> {
        if source.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') {
            return Ok(Self::Literal(Bytes::copy_from_slice(source)));
        }
        let refusal = |cause: String| {
            let shown = source[..source.len().min(100)].escape_ascii().to_string().replace(r"\\", r"\");
            Error::Invalid(format!("the regular expression `{shown}` is not valid: {cause}"))
        };
        let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).nest_limit(50).build();
        let hir = parser.parse(&translate(source)).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => refusal(error.kind().to_string()),
            regex_syntax::Error::Translate(error) => refusal(error.kind().to_string()),
            error => refusal(error.to_string()),
        })?;
        if let HirKind::Literal(literal) = hir.kind() {
            return Ok(Self::Literal(Bytes::copy_from_slice(&literal.0)));
        }
        spent.automata += 1;
        require(spent.automata <= PATTERNS_MAX, || {
            format!("a filter may have at most {PATTERNS_MAX} regular expressions that are not plain text")
        })?;
        let room = COMPILED_BYTES_MAX.saturating_sub(spent.compiled_bytes);
        let config = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
        let nfa = thompson::Compiler::new()
            .configure(config.nfa_size_limit(Some(room)))
            .build_from_hir(&Hir::concat(vec![hir, Hir::look(Look::End)]))
            .map_err(|_| refusal("it repeats too much".into()))?;
        spent.compiled_bytes += nfa.memory_usage();
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(CACHE_BYTES)
            .skip_cache_capacity_check(true)
            .minimum_cache_clear_count(Some(CACHE_REFILLS_MAX));
        let dfa = DFA::builder()
            .configure(config)
            .build_from_nfa(nfa)
            .map_err(|error| refusal(error.to_string()))?;
        let cache = dfa.create_cache();
        Ok(Self::Automaton(Box::new((dfa, cache))))
    }

    /// Adds to `bytes_handled` as much as it took.
    pub fn matches(&mut self, text: &[u8], bytes_handled: &mut usize) -> Result<bool> {
        let (dfa, cache) = match self {
            Self::Literal(literal) => return Ok(literal == text),
            Self::Automaton(automaton) => &mut **automaton,
        };
        let found = dfa.try_search_fwd(cache, &Input::new(text).anchored(Anchored::Yes).earliest(true));
        *bytes_handled += text.len() + cache.clear_count() * CACHE_BYTES * 8;
        if cache.clear_count() > 0 {
            cache.reset(dfa);
        }
        let too_hard = |_| {
            let length = text.len();
            Error::Invalid(format!(
                "a regular expression needs too many states for {length} bytes; simplify it"
            ))
        };
        Ok(found.map_err(too_hard)?.is_some())
    }
}

/// From RE2's syntax in Latin-1 to that of `regex_syntax` without Unicode.
fn translate(mut rest: &[u8]) -> String {
    let mut out = String::new();
    // Where in `out` the members of the open class begin.
    let mut class_start = None;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match (byte, class_start) {
            (b'\\', _) => rest = translate_escape(rest, class_start.is_some(), &mut out),
            (b'[', None) => {
                let is_negated = rest.first() == Some(&b'^');
                out += if is_negated { "[^" } else { "[" };
                (rest, class_start) = (&rest[usize::from(is_negated)..], Some(out.len()));
            }
            (b']' | b'-', Some(start)) if start == out.len() => push_literal(byte, &mut out),
            (b']', Some(_)) => {
                out.push(']');
                class_start = None;
            }
            (b'[', Some(_)) if let Some(length) = named_class_length(rest) => {
                out.push('[');
                out.extend(rest[..length].iter().map(|&byte| char::from(byte)));
                rest = &rest[length..];
            }
            // These would nest classes, or combine them.
            (b'[' | b'&' | b'~', Some(_)) => push_literal(byte, &mut out),
            (b'-', Some(_)) if out.ends_with('-') => push_literal(byte, &mut out),
            (b'{', None) if !starts_count(rest) => push_literal(byte, &mut out),
            (0x80.., _) => push_literal(byte, &mut out),
            _ => out.push(byte.into()),
        }
    }
    out
}

/// Takes what follows a backslash, and gives what is left of it.
fn translate_escape<'a>(rest: &'a [u8], is_in_class: bool, out: &mut String) -> &'a [u8] {
    let number = |digits: &[u8], radix| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    match rest {
        [b'C', after @ ..] if !is_in_class => {
            *out += "(?s:.)";
            after
        }
        [b'Q', after @ ..] if !is_in_class => {
            let end = after.windows(2).position(|pair| pair == br"\E").unwrap_or(after.len());
            after[..end].iter().for_each(|&byte| push_literal(byte, out));
            after.get(end + 2..).unwrap_or_default()
        }
        [b'x', b'{', after @ ..]
            if let Some(end) = after.iter().take(9).position(|&byte| byte == b'}')
                && let Some(byte) = number(&after[..end], 16) =>
        {
            push_literal(byte, out);
            &after[end + 1..]
        }
        // One digit alone, but for zero, would be a back-reference.
        [b'0', ..] | [b'1'..=b'7', b'0'..=b'7', ..]
            if let length = rest.iter().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count()
                && let Some(byte) = number(&rest[..length], 8) =>
        {
            push_literal(byte, out);
            &rest[length..]
        }
        [byte, after @ ..] if !byte.is_ascii_alphanumeric() => {
            push_literal(*byte, out);
            after
        }
        _ => {
            out.push('\\');
            rest
        }
    }
}

fn push_literal(byte: u8, out: &mut String) {
    let _ = write!(out, r"\x{byte:02X}");
}

/// Of `:alpha:]`.
fn named_class_length(rest: &[u8]) -> Option<usize> {
    let name = rest.strip_prefix(b":")?.iter().take_while(|byte| byte.is_ascii_lowercase() || **byte == b'^');
    let length = name.count() + 1;
    rest[length..].starts_with(b":]").then_some(length + 2)
}

/// Whether it is like `2}`, `2,}` or `2,5}`.
fn starts_count(rest: &[u8]) -> bool {
    let length = rest.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b',').count();
    let commas = rest[..length].iter().filter(|byte| **byte == b',').count();
    rest.first().is_some_and(u8::is_ascii_digit) && commas <= 1 && rest.get(length) == Some(&b'}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &[u8], text: &[u8]) -> Result<bool> {
        Pattern::new(pattern, &mut Spent::default())?.matches(text, &mut 0)
    }

    #[test]
    fn patterns_mean_what_they_do_in_re2() {
        let cases: &[(&[u8], &[u8], &[u8])] = &[
            (b"a|ab", b"ab", b"abc"),
            (b"b", b"b", b"abc"),
            (b"", b"", b"a"),
            (b".", b"\xff", b"\n"),
            (br"\C\C", b"\n\xff", b"\n"),
            (b"\xc3\xa9+", b"\xc3\xa9\xa9", b"\xc3\xa9\xc3\xa9"),
            (b"\\\xff\\ \\<\\\0", b"\xff <\0", b"\xff"),
            (br"\x{e9}\xE9\351\0", b"\xe9\xe9\xe9\0", b"\xc3\xa9"),
            (br"\Qa.[\E+", b"a.[[", b"ab["),
            (b"a{b{,2}c{2}", b"a{b{,2}cc", b"a{bcc"),
            (b"[]a&&b[~~]+", b"]&[~", b"c"),
            (b"[^]a]", b"b", b"]"),
            (b"[--/][+--]", b".,", b"a,"),
            (b"[[:digit:]x]+", b"1x", b":"),
            (br"(?i)\bab\d", b"AB1", b"ab"),
        ];
        for (pattern, matching, other) in cases {
            let shown = pattern.escape_ascii();
            assert_eq!(
                (matches(pattern, matching), matches(pattern, other)),
                (Ok(true), Ok(false)),
                "{shown}"
            );
        }
    }

    #[test]
    fn what_re2_lacks_or_would_take_too_long_is_refused() {
        for pattern in ["(", "[a", r"(a)\1", "(?=a)", "a\\", r"[\C]", "((a{1000}){1000}){1000}"] {
            assert!(matches!(matches(pattern.as_bytes(), b"a"), Err(Error::Invalid(_))), "{pattern}");
        }
        let mut random = fastrand::Rng::with_seed(1);
        let text: Vec<u8> = (0..1 << 20).map(|_| random.u8(b'a'..=b'b')).collect();
        assert!(matches!(matches(b".*a.{30}", &text), Err(Error::Invalid(_))));
        assert_eq!(matches(br"\C*ab\C*", &text), Ok(true));
    }
}
