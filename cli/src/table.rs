//! Columns for a terminal.

use std::borrow::Cow;
use std::io::Write;

use comfy_table::{Table, presets};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

/// The first row is the heading. Control characters are spelled out, so that no cell can drive the
/// terminal or pass for a row.
pub fn print(rows: impl IntoIterator<Item: IntoIterator<Item: AsRef<str>>>) -> std::io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(row.into_iter().map(|cell| inert(cell.as_ref())));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    writeln!(std::io::stdout(), "{}", table.trim_fmt())
}

/// What a listing command prints. `if_empty` goes to standard error.
pub fn list<T: Serialize, const N: usize>(
    items: Vec<T>,
    as_json: bool,
    if_empty: &str,
    heading: [&str; N],
    row: impl Fn(T) -> [String; N],
) -> anyhow::Result<()> {
    match items.is_empty() {
        _ if as_json => print_json(&items)?,
        true => eprintln!("{if_empty}"),
        false => print([heading.map(String::from)].into_iter().chain(items.into_iter().map(row)))?,
    }
    Ok(())
}

pub fn print_json(listing: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", inert_json(&serde_json::to_string_pretty(listing)?))?)
}

/// A node's refusal may quote an app's output.
pub fn print_error(error: &anyhow::Error) {
    let lines: Vec<_> = format!("{error:#}").lines().map(|line| inert(&line.replace('\t', "    "))).collect();
    eprintln!("error: {}", lines.join("\n"));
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

pub fn second(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

/// To the minute, in this machine's zone.
pub fn time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
}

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

/// Standard output, for an app's bytes. Of the control characters it lets only tabs and line ends pass.
pub struct InertTerminal;

impl Write for InertTerminal {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        let lines = text.split('\n').map(|line| line.split('\t').map(inert).collect::<Vec<_>>().join("\t"));
        std::io::stdout().write_all(lines.collect::<Vec<_>>().join("\n").as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stdout().flush()
    }
}
