//! Shows others' text so that it cannot drive the terminal.

use std::borrow::Cow;
use std::io::Write;

/// A control character, or one that makes the rest of its line run the other way.
pub fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

/// Of the control characters it lets only tabs and line ends pass.
pub fn inert_lines(text: &str) -> String {
    let lines = text.split('\n').map(|line| line.split('\t').map(inert).collect::<Vec<_>>().join("\t"));
    lines.collect::<Vec<_>>().join("\n")
}

/// Standard output, for an app's bytes, through [`inert_lines`].
pub struct InertTerminal;

impl Write for InertTerminal {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let text = inert_lines(&String::from_utf8_lossy(bytes));
        std::io::stdout().write_all(text.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stdout().flush()
    }
}

/// The same JSON, with the control characters escaped that the standard lets stand.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    let is_left = |character: char| is_active(character) && character >= '\x7f';
    if !json.contains(is_left) {
        return json.into();
    }
    let escape = |character| {
        if is_left(character) { format!("\\u{:04x}", u32::from(character)) } else { character.into() }
    };
    json.chars().map(escape).collect()
}

/// A node's refusal may quote an app's output.
pub fn print_error(error: &anyhow::Error) {
    let lines: Vec<_> = format!("{error:#}").lines().map(|line| inert(&line.replace('\t', "    "))).collect();
    eprintln!("error: {}", lines.join("\n"));
}
