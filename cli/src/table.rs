//! Columns for a terminal.

use std::io::Write;

use comfy_table::{Table, presets};
use jiff::Timestamp;
use jiff::tz::TimeZone;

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

pub fn print_json(listing: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(listing)?)?)
}

/// To the minute, in this machine's zone.
pub fn time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
}

pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}
