//! The value of `static_files`: a path in which `\1`, `\2`… stand for the groups of `url`.

use regex::{Captures, Regex};

use crate::field::Field;
use crate::path;
use crate::problem::Problem;

/// The longest path on Linux.
const TEMPLATE_BYTES_MAX: usize = 4 << 10;
/// Far more than any path needs; each use copies a part of the request's path.
const GROUP_USES_MAX: usize = 32;

#[derive(Debug, Clone)]
pub(crate) struct FileTemplate {
    /// Each group, after the text that precedes it.
    groups: Vec<(String, usize)>,
    tail: String,
}

impl FileTemplate {
    pub fn read(field: Field, url: &Regex) -> Result<Self, Problem> {
        let typed = field.text()?.trim();
        if typed.len() > TEMPLATE_BYTES_MAX {
            return Err(field.expected(format_args!("at most {TEMPLATE_BYTES_MAX} bytes long")));
        }
        let template = Self::parse(typed);
        if template.groups.len() > GROUP_USES_MAX {
            return Err(field.expected(format_args!("a path with at most {GROUP_USES_MAX} groups")));
        }
        let mut groups = template.groups.iter().map(|(_, group)| *group);
        if let Some(group) = groups.find(|group| *group >= url.captures_len()) {
            return Err(field.problem(format_args!(
                "uses `\\{group}`, but `url` has no group {group}; \
                 put that part of `url` in parentheses"
            )));
        }
        path::inside_folder(field, &template.fill(|_| "group"))?;
        Ok(template)
    }

    fn parse(typed: &str) -> Self {
        let mut groups = Vec::new();
        let mut pieces = typed.split('\\');
        let mut tail = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            if let Some((group, rest)) = split_group(piece) {
                groups.push((std::mem::replace(&mut tail, rest.to_owned()), group));
            } else if piece.starts_with(['.', '-', '/']) && !piece.starts_with("..") {
                // An escape carried over from the pattern beside it, as in `favicon\.ico`.
                tail.push_str(piece);
            } else {
                tail.extend(["/", piece]);
            }
        }
        Self { groups, tail }
    }

    /// The path, if it is the same for every request.
    pub fn fixed(&self) -> Option<String> {
        path::normalise(&self.tail).filter(|_| self.groups.is_empty())
    }

    /// The path for one request, not yet normalised.
    pub fn expand(&self, url: &Captures) -> String {
        self.fill(|group| url.get(group).map_or("", |found| found.as_str()))
    }

    fn fill<'a>(&self, text_of: impl Fn(usize) -> &'a str) -> String {
        let mut file = String::new();
        for (before, group) in &self.groups {
            file.extend([before.as_str(), text_of(*group)]);
        }
        file + &self.tail
    }
}

/// Reads the `1`, `12` or `g<1>` after a backslash, as Python does.
fn split_group(text: &str) -> Option<(usize, &str)> {
    let (number, rest) = match text.strip_prefix("g<") {
        Some(bracketed) => bracketed.split_once('>')?,
        None => text.split_at(text.bytes().take(2).take_while(u8::is_ascii_digit).count()),
    };
    Some((number.parse().ok()?, rest))
}
