//! What is wrong with a manifest, in words for the person who wrote it.

/// The most of the user's text that a message repeats.
const QUOTED_CHARS_MAX: usize = 80;

/// An error, a warning or an obstacle. The message names the cause and the next step.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.in_file_named("app.yaml"))]
pub struct Problem {
    /// Counted from 1. `None` when the file as a whole is at fault.
    pub line: Option<u64>,
    pub message: String,
}

impl Problem {
    pub fn in_file_named(&self, file: impl std::fmt::Display) -> String {
        let line = self.line.map(|line| format!(" line {line}")).unwrap_or_default();
        format!("{file}{line}: {}", self.message)
    }

    pub(crate) fn at(line: u64, message: impl Into<String>) -> Self {
        Self { line: Some(line), message: message.into() }
    }

    pub(crate) fn in_file(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into() }
    }
}

/// The problems that do not stop the reading.
#[derive(Default)]
pub(crate) struct Findings {
    pub warnings: Vec<Problem>,
    pub obstacles: Vec<Problem>,
}

/// The user's text in backticks, cut short, with invisible characters spelled out.
pub(crate) fn quoted(text: &str) -> String {
    let mut shown = String::from("`");
    let mut chars = text.chars();
    for c in chars.by_ref().take(QUOTED_CHARS_MAX) {
        match c {
            '\\' | '\'' | '"' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    if chars.next().is_some() {
        shown.push('…');
    }
    shown + "`"
}
