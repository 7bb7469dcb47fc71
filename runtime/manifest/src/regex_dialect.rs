//! Rewrites the POSIX and Python regular expressions of `app.yaml` for the `regex` crate, which
//! refuses some of their spellings and gives others another meaning.

use std::str::Chars;

/// How a literal backslash comes out.
pub(crate) const BACKSLASH: &str = r"\x{5c}";

/// The result is safe to wrap in a group, and a `$` or `/` at its end is never an escaped one.
pub(crate) fn translate(pattern: &str) -> Result<String, &'static str> {
    let mut out = String::new();
    let mut chars = pattern.chars();
    let mut open_groups = 0_usize;
    while let Some(c) = chars.next() {
        match c {
            '\\' => escape(&mut chars, &mut out)?,
            '[' => class(&mut chars, &mut out)?,
            '{' => brace(chars.as_str(), &mut out),
            '(' => {
                open_groups += 1;
                out.push(c);
            }
            ')' => {
                open_groups = open_groups.checked_sub(1).ok_or("a `)` closes no group")?;
                out.push(c);
            }
            _ => out.push(c),
        }
    }
    Ok(out)
}

fn escape(chars: &mut Chars, out: &mut String) -> Result<(), &'static str> {
    match chars.next().ok_or("it ends in a lone backslash")? {
        // ASCII, as on App Engine. The Unicode classes also compile to a hundred times the size.
        'd' => out.push_str("[[:digit:]]"),
        'D' => out.push_str("[[:^digit:]]"),
        's' => out.push_str("[[:space:]]"),
        'S' => out.push_str("[[:^space:]]"),
        'w' => out.push_str("[[:word:]]"),
        'W' => out.push_str("[[:^word:]]"),
        'Z' => out.push('$'),
        '/' => out.push('/'),
        c if c.is_ascii_alphanumeric() => out.extend(['\\', c]),
        c => literal(c, out),
    }
    Ok(())
}

/// Copies a `[…]` class. Its `[`, `&&` and `~~` are plain characters, not set operations.
fn class(chars: &mut Chars, out: &mut String) -> Result<(), &'static str> {
    out.push('[');
    if let Some(rest) = chars.as_str().strip_prefix('^') {
        out.push('^');
        *chars = rest.chars();
    }
    let empty_len = out.len();
    loop {
        if let Some((name, rest)) = posix_class(chars.as_str()) {
            out.extend(["[:", name, ":]"]);
            *chars = rest.chars();
            continue;
        }
        match chars.next().ok_or("a `[` is never closed")? {
            ']' if out.len() > empty_len => break,
            '\\' => escape(chars, out)?,
            c @ ('[' | ']' | '&' | '~') => literal(c, out),
            c => out.push(c),
        }
    }
    out.push(']');
    Ok(())
}

fn posix_class(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.strip_prefix("[:")?.split_once(":]")?;
    name.chars().all(|c| c.is_ascii_lowercase()).then_some((name, rest))
}

/// A `{` starts a count only before digits and commas, and `{,n}` counts from zero.
fn brace(rest: &str, out: &mut String) {
    match rest.split_once('}') {
        Some((count, _)) if !count.is_empty() && count.chars().all(|c| c.is_ascii_digit() || c == ',') => {
            out.push_str(if count.starts_with(',') { "{0" } else { "{" });
        }
        _ => literal('{', out),
    }
}

fn literal(c: char, out: &mut String) {
    out.push_str(&format!(r"\x{{{:x}}}", u32::from(c)));
}
