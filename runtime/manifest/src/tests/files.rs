//! What a deploy asks about the app's files.

use super::{assert_refused, lines, parse};
use crate::ErrorKind;

const SITE: &str = r"handlers:
- {url: /s, static_dir: static}
- {url: /(.*), static_files: img/\1, upload: img/.*\.png}
error_handlers:
- file: ./errors/any.html
- {file: errors/slow.txt, error_code: timeout, mime_type: text/plain}";

#[test]
fn only_named_files_are_published() {
    let manifest = parse(SITE);
    for file in ["static/a/b.css", "img/a.png", "errors/any.html"] {
        assert!(manifest.publishes(file), "{file}");
    }
    for file in ["static", "static2/a", "img/a.png~", "old/img/a.png", "app.yaml"] {
        assert!(!manifest.publishes(file), "{file}");
    }
}

#[test]
fn absent_files_are_reported_where_they_are_named() {
    let manifest = parse(SITE);
    assert_eq!(lines(&manifest.absent_files(&["img/a.gif"])), [3, 4, 6, 7]);
    let files = ["static/a", "img/a.png", "errors/slow.txt"];
    assert_eq!(lines(&manifest.absent_files(&files)), [6]);
}

#[test]
fn error_page_falls_back_to_the_default_page() {
    let manifest = parse(SITE);
    let timeout = manifest.error_page(ErrorKind::Timeout).unwrap();
    assert_eq!(timeout.file, "errors/slow.txt");
    assert_eq!(timeout.mime_type.as_ref().unwrap(), "text/plain");
    assert_eq!(manifest.error_page(ErrorKind::OverQuota).unwrap().file, "errors/any.html");
}

#[test]
fn page_for_an_error_that_gale_never_answers_is_dropped() {
    let manifest = parse("error_handlers:\n- {file: a, error_code: dos_api_denial}");
    assert!(manifest.error_pages().is_empty());
    assert_eq!(lines(&manifest.warnings), [3]);
}

#[test]
fn bad_error_pages_are_refused() {
    assert_refused("error_handlers:\n- file: a\n- file: b", 4, "on line 3");
    assert_refused("error_handlers:\n- {file: a, error_code: 404}", 3, "`timeout`");
    assert_refused("error_handlers:\n- error_code: timeout", 3, "`file` is missing");
}

#[test]
fn skip_files_matches_from_the_start_of_a_path_or_its_folders() {
    let manifest = parse("skip_files:\n- ^(.*/)?#.*#$\n- logs/\n- ^tmp$\n- ./notes");
    for file in ["a/#b#", "logs/a.txt", "tmp", "tmp/a/b", "notes.txt"] {
        assert!(manifest.skips(file), "{file}");
    }
    for file in ["a/logs/b", "logs.txt", "tmpl/a", "#a"] {
        assert!(!manifest.skips(file), "{file}");
    }
    assert!(parse(r"skip_files: .*\.bak$").skips("a/b.bak"));
    assert_refused("skip_files: ['']", 2, "a pattern");
    assert_refused("skip_files: ['*.bak']", 2, "write `.*`");
}
