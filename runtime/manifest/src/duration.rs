//! Lengths of time, written `500ms`, `1.5s`, `4d 5h`, or as a bare number of seconds.

use std::time::Duration;

use crate::field::Field;
use crate::problem::Problem;

pub(crate) fn read(field: Field) -> Result<Duration, Problem> {
    parse(&field.text()?.to_ascii_lowercase())
        .ok_or_else(|| field.expected("a time such as `500ms`, `30s`, `2m` or `4d 5h`"))
}

fn parse(text: &str) -> Option<Duration> {
    let mut total = Duration::ZERO;
    let mut rest = text;
    loop {
        let (number, after_number) = take(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, after_unit) = take(after_number, |c| c.is_ascii_alphabetic());
        rest = after_unit;
        let unit_ms = match unit {
            "ms" => 1.0,
            "s" => 1e3,
            // Only the last number may be bare, or `1 000` would be one second.
            "" if rest.is_empty() => 1e3,
            "m" => 60e3,
            "h" => 3_600e3,
            "d" => 86_400e3,
            _ => return None,
        };
        // The cast saturates, which leaves a huge number to the caller's limit.
        let term_ms = (number.parse::<f64>().ok()? * unit_ms).round() as u64;
        total = total.saturating_add(Duration::from_millis(term_ms));
        if rest.is_empty() {
            return Some(total);
        }
    }
}

/// Splits off the leading run of `wanted` characters, and drops the spaces around it.
fn take(text: &str, wanted: fn(char) -> bool) -> (&str, &str) {
    let text = text.trim_start();
    let (run, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
    (run, rest.trim_start())
}
