use super::{assert_refused, parse};
use crate::{MANIFEST_BYTES_MAX, Manifest};

#[test]
fn file_size_is_bounded() {
    let mut text = "runtime: wasm\n#".to_owned();
    text += &"x".repeat(MANIFEST_BYTES_MAX - text.len());
    assert!(Manifest::parse(&text).is_ok());
    let problem = Manifest::parse(&(text + "x")).unwrap_err();
    assert!(problem.message.contains("256 KiB"), "{problem}");
}

#[test]
fn aliases_cannot_multiply_the_file() {
    let levels: String =
        (1..12).map(|level| format!(", &a{level} [{}]", format!("*a{}, ", level - 1).repeat(9))).collect();
    assert_refused(&format!("zones: [&a0 x{levels}]"), 2, "expand");
    let wide = format!("zones: [&a {}{}]", "x".repeat(100_000), ", *a".repeat(100));
    assert_refused(&wide, 2, "expand");
}

#[test]
fn nesting_is_bounded_through_aliases_too() {
    assert_refused(&format!("zones:\n{}x", "- ".repeat(100_000)), 3, "nested");
    assert_refused(&format!("zones: {}", "[".repeat(100_000)), 2, "limit");
    let chain: String = (1..100).map(|n| format!(", &a{n} [*a{}]", n - 1)).collect();
    assert_refused(&format!("zones: [&a0 x{chain}]"), 2, "nested");
}

#[test]
fn lists_are_bounded() {
    let handlers = |count| format!("handlers:\n{}", "- {url: /a, script: auto}\n".repeat(count));
    assert_eq!(parse(&handlers(100)).handlers.len(), 100);
    assert_refused(&handlers(101), 2, "limit of 100");
    assert_refused(&format!("skip_files: [{}]", "a, ".repeat(201)), 2, "limit of 200");
}

#[test]
fn parts_of_a_handler_are_bounded() {
    let long = "a".repeat(9000);
    let headers: String = (0..65).map(|n| format!("X-{n}: a, ")).collect();
    let groups = r"\1".repeat(33);
    for (keys, cause) in [
        (format!("url: /{long}, script: auto"), "4096 bytes"),
        ("url: '/(.{999}){999}', script: auto".to_owned(), "too complex"),
        (format!("url: /, static_files: {long}, upload: a"), "4096 bytes"),
        (format!("url: /(.*), static_files: {groups}, upload: a"), "32 groups"),
        (format!("url: /, static_dir: s, http_headers: {{{headers}}}"), "64 headers"),
        (format!("url: /, static_dir: s, http_headers: {{A: {long}}}"), "8192 bytes"),
    ] {
        assert_refused(&format!("handlers:\n- {{{keys}}}"), 3, cause);
    }
}

#[test]
fn environment_is_bounded() {
    let env = |bytes| format!("env_variables:\n  A: {}", "x".repeat(bytes));
    assert_eq!(parse(&env(100_000)).env[0].1.len(), 100_000);
    assert_refused(&env(128 << 10), 2, "128 KiB");
}

#[test]
fn message_does_not_repeat_a_long_value() {
    let problem = Manifest::parse(&"x".repeat(100_000)).unwrap_err();
    assert!(problem.message.len() < 200, "{problem}");
}
