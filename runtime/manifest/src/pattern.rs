//! Compiles the regular expressions of `url`, `upload` and `skip_files`, within limits.

use regex::{Regex, RegexBuilder};

use crate::field::Field;
use crate::problem::{Problem, quoted};
use crate::regex_dialect::{self, BACKSLASH};

/// Room for a list of some hundred alternatives.
const PATTERN_BYTES_MAX: usize = 4 << 10;
/// Bounds one pattern's program, and each of its match caches. `[^/]{1,255}` fits.
const COMPILED_BYTES_MAX: usize = 512 << 10;

/// Matches a whole request path.
pub(crate) fn url(field: Field) -> Result<Regex, Problem> {
    compile(field, &format!("^(?:{})$", url_source(field)?))
}

/// Matches the request paths below a prefix. The last group is what follows the prefix.
pub(crate) fn url_prefix(field: Field) -> Result<Regex, Problem> {
    let source = url_source(field)?;
    let prefix = source.trim_end_matches('$').trim_end_matches('/');
    compile(field, &format!("^(?:{prefix})/(.*)$"))
}

/// Matches a whole file path.
pub(crate) fn file(field: Field) -> Result<Regex, Problem> {
    compile(field, &format!("^(?:{})$", file_source(field)?))
}

/// Matches the start of a file path.
pub(crate) fn file_start(field: Field) -> Result<Regex, Problem> {
    compile(field, &format!("^(?:{})", file_source(field)?))
}

/// The pattern as typed, without a leading `^`, which every pattern implies.
pub(crate) fn unanchored<'a>(field: Field<'a>) -> Result<&'a str, Problem> {
    Ok(field.text()?.trim().trim_start_matches('^'))
}

fn url_source(field: Field) -> Result<String, Problem> {
    let typed = unanchored(field)?;
    if !typed.starts_with(['/', '.', '(', '[', '\\']) {
        return Err(field.expected("a pattern for a path, which starts with `/`"));
    }
    translate(field, typed)
}

/// Files are matched in their normal form, which has no `./` and no backslash.
fn file_source(field: Field) -> Result<String, Problem> {
    let typed = unanchored(field)?;
    let relative = ["./", r"\./", r".\\"].iter().find_map(|here| typed.strip_prefix(here));
    match relative.unwrap_or(typed) {
        "" => Err(field.expected("a pattern for the paths of files")),
        pattern => Ok(translate(field, pattern)?.replace(BACKSLASH, "/")),
    }
}

fn translate(field: Field, pattern: &str) -> Result<String, Problem> {
    if pattern.len() > PATTERN_BYTES_MAX {
        return Err(field.problem(format_args!(
            "is over the limit of {PATTERN_BYTES_MAX} bytes; split it into several patterns"
        )));
    }
    regex_dialect::translate(pattern).map_err(|cause| invalid(field, cause))
}

fn compile(field: Field, source: &str) -> Result<Regex, Problem> {
    let compiled = RegexBuilder::new(source)
        // Otherwise a `%0A` in the path would slip past `/admin/.*` to a later handler.
        .dot_matches_new_line(true)
        .size_limit(COMPILED_BYTES_MAX)
        .dfa_size_limit(COMPILED_BYTES_MAX)
        .build();
    compiled.map_err(|error| match error {
        regex::Error::Syntax(report) => {
            // The lines above the last show the rewritten pattern, which the user never typed.
            let cause = report.lines().last().unwrap_or_default();
            invalid(field, cause.trim_start_matches("error: "))
        }
        _ => field.problem("is too complex a pattern; use `+` or `*` in place of large counts"),
    })
}

fn invalid(field: Field, cause: &str) -> Problem {
    field.problem(format_args!(
        "is {}, which Gale cannot read as a regular expression: {cause}; \
         write `.*` for any text, and `\\` before punctuation that stands for itself",
        quoted(field.text().unwrap_or_default())
    ))
}
