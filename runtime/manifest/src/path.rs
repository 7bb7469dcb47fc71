//! Paths inside the app's folder. The normal form is relative, with `/` between its parts, none
//! of which is empty, `.` or `..`. The folder itself is the empty path.

use crate::field::Field;
use crate::problem::Problem;

/// `None` if the path holds `..`, or a character that some system would read as more than a name.
pub(crate) fn normalise(path: &str) -> Option<String> {
    let mut normal = String::with_capacity(path.len());
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." || part.contains(['\\', '\0']) {
            return None;
        }
        if !normal.is_empty() {
            normal.push('/');
        }
        normal.push_str(part);
    }
    Some(normal)
}

/// Reads a path as typed on any system.
pub(crate) fn read(field: Field) -> Result<String, Problem> {
    inside_folder(field, &field.text()?.trim().replace('\\', "/"))
}

/// Normalises `path`, which came from `field`, or refuses it for leaving the folder.
pub(crate) fn inside_folder(field: Field, path: &str) -> Result<String, Problem> {
    let is_relative = !matches!(path.as_bytes(), [] | [b'/', ..] | [_, b':', b'/', ..]);
    normalise(path)
        .filter(|_| is_relative)
        .ok_or_else(|| field.expected("a relative path inside the app's folder, without `..`"))
}

pub(crate) fn is_under(folder: &str, file: &str) -> bool {
    folder.is_empty() || file.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

/// The folders that hold `path`, outermost first, and then `path`.
pub(crate) fn with_ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path])
}
