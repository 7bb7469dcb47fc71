//! Asks before something is lost.

use std::io::IsTerminal;

/// A script has no one to ask, and counts as having answered.
pub fn is_answered(question: &str, expected: &str) -> std::io::Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Ok(true);
    }
    eprint!("{question}");
    Ok(std::io::stdin().lines().next().transpose()?.is_some_and(|answer| answer.trim() == expected))
}
