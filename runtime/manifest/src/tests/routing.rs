use http::StatusCode;

use super::{assert_refused, lines, parse, targets};
use crate::{Route, Secure, StaticOptions};

fn url_matches(url: &str, path: &str) -> bool {
    let manifest = parse(&format!("handlers:\n- url: '{url}'\n  script: auto"));
    manifest.routes(path).next().is_some()
}

fn options(top: &str, keys: &str) -> StaticOptions {
    let manifest = parse(&format!("{top}\nhandlers:\n- url: /s\n  static_dir: s\n  {keys}"));
    match manifest.routes("/s/a").next() {
        Some(Route::Static { options, .. }) => options.clone(),
        other => panic!("not static: {other:?}"),
    }
}

#[test]
fn matching_handlers_come_in_order() {
    let manifest = parse(
        "handlers:
- {url: /api/.*, script: auto}
- {url: /api/docs, static_dir: docs}",
    );
    assert_eq!(targets(&manifest, "/api/docs/a.html"), ["app", "docs/a.html"]);
    assert_eq!(targets(&manifest, "/other"), [""; 0]);
}

#[test]
fn app_takes_the_rest_when_no_handler_leads_to_it() {
    assert_eq!(targets(&parse(""), "/a"), ["app"]);
    let manifest = parse("handlers: [{url: /s, static_dir: s}]");
    assert_eq!(targets(&manifest, "/s/a"), ["s/a", "app"]);
    assert_eq!(targets(&manifest, "/s"), ["app"]);
    assert_eq!(targets(&manifest, "/sa/b"), ["app"]);
}

#[test]
fn urls_match_the_whole_path_in_python_and_posix_spellings() {
    for (url, hit, miss) in [
        ("/a", "/a", "/a/b"),
        ("/a|/b", "/b", "/ab"),
        ("^/a$", "/a", "/a\n"),
        ("/admin/.*", "/admin/\n", "/x/admin/"),
        (r"\/a\-b\_c\ \é\Z", "/a-b_c é", "/a"),
        (r"/\<a\>\$", "/<a>$", "/a"),
        (r"/[\w-]{1,255}", "/a-1", "/é"),
        (r"/[\w\-\.]+/\d+\S", "/a.b/1x", "/a.b/x"),
        ("/[^/]{1,255}", "/é", "/a/b"),
        ("/[[:alpha:][:digit:]]+", "/a1", "/:"),
        ("/[][a&&b]+", "/[&]", "/c"),
        ("/[^]]", "/a", "/]"),
        ("/{id}/a{,2}", "/{id}/", "/{id}/aaa"),
        ("(?i)/a", "/A", "/B"),
    ] {
        assert!(url_matches(url, hit), "{url} {hit}");
        assert!(!url_matches(url, miss), "{url} {miss}");
    }
}

#[test]
fn static_dir_is_a_prefix_however_it_is_written() {
    for (url, dir) in [
        ("/css", "web/css"),
        ("/css/", "./web/css/"),
        (r"^\/css\/$", r"web\css"),
        ("/(css|styles)", "web//css"),
    ] {
        let manifest = parse(&format!("handlers:\n- url: {url}\n  static_dir: {dir}"));
        assert_eq!(targets(&manifest, "/css/a/b.css")[0], "web/css/a/b.css");
    }
    assert_eq!(targets(&parse("handlers: [{url: /, static_dir: .}]"), "/a")[0], "a");
}

#[test]
fn static_files_substitutes_groups() {
    for (template, upload, file) in [
        (r"web/\2/\1.png", "web/.*", "web/b/$1.png"),
        (r"./web/\g<2>0\3\.png", r"./web/.*\.png$", "web/b0.png"),
        (r".\web\\2", r"web\\.*", "web/b"),
        (r"web\favicon.ico", r"web\favicon.ico", "web/favicon.ico"),
    ] {
        let manifest = parse(&format!(
            "handlers:\n- url: /(.*)/(b)(c)?\n  static_files: {template}\n  upload: {upload}"
        ));
        assert_eq!(targets(&manifest, "/$1/b")[0], file);
    }
}

#[test]
fn request_never_names_an_unpublished_file() {
    let manifest = parse(
        r"handlers:
- {url: /s, static_dir: s}
- {url: /f/(.*), static_files: \1, upload: .*\.png}",
    );
    assert_eq!(targets(&manifest, "/s/./a//b")[0], "s/a/b");
    assert_eq!(targets(&manifest, "/f//etc/a.png")[0], "etc/a.png");
    for path in [
        "/s/../app.yaml",
        r"/s/..\app.yaml",
        "/s/",
        "/s/.",
        "/s/a/",
        "/s/a\0",
        "/f/app.yaml",
        "/f/a.png.bak",
        "/f/../a.png",
    ] {
        assert_eq!(targets(&manifest, path)[0], "nothing", "{path}");
    }
}

#[test]
fn secure_and_its_status_reach_the_route() {
    let manifest = parse(
        "handlers:
- {url: /a, script: auto, secure: always, redirect_http_response_code: '301'}
- {url: /a, script: auto, secure: never}
- {url: .*, script: auto}",
    );
    let settings = manifest.routes("/a").map(|route| {
        let (Route::App { handler } | Route::Static { handler, .. }) = route;
        (handler.secure, handler.redirect_status)
    });
    assert_eq!(
        settings.collect::<Vec<_>>(),
        [
            (Secure::Always, StatusCode::MOVED_PERMANENTLY),
            (Secure::Never, StatusCode::FOUND),
            (Secure::Optional, StatusCode::FOUND),
        ]
    );
}

#[test]
fn expiration_falls_back_to_the_default_then_to_ten_minutes() {
    let seconds = |top, keys| options(top, keys).expiration.as_secs();
    assert_eq!(seconds("default_expiration: 1h", "expiration: 4d 5h 30m 15s"), 365_415);
    assert_eq!(seconds("default_expiration: 1h", "expiration: 0"), 0);
    assert_eq!(seconds("default_expiration: 1h", ""), 3600);
    assert_eq!(seconds("", ""), 600);
}

#[test]
fn static_options_reach_the_route() {
    let typed = options("", "mime_type: text/css; charset=utf-8\n  require_matching_file: on");
    assert_eq!(typed.mime_type.unwrap(), "text/css; charset=utf-8");
    assert!(typed.require_matching_file);

    let headed = options("", "http_headers:\n    Content-Type: a/b\n    X-A: >\n      1\n      2\n");
    assert_eq!(headed.mime_type.unwrap(), "a/b");
    assert_eq!(headed.headers.len(), 1);
    assert_eq!(headed.headers["x-a"], "1 2");
    assert!(!headed.require_matching_file);
}

#[test]
fn bad_handlers_are_refused() {
    for (handler, cause) in [
        ("script: auto", "`url` is missing"),
        ("url: /", "leads nowhere"),
        ("url: api, script: auto", "starts with `/`"),
        ("url: /(a, script: auto", "unclosed group"),
        ("url: /a)|(b, script: auto", "closes no group"),
        ("url: /(?!a).*, script: auto", "look-around"),
        ("url: /, script: auto, static_dir: s", "conflicts with `script`"),
        ("url: /, script: auto, expiration: 1d", "does not apply"),
        ("url: /, script: auto, secure: true", "`always`"),
        ("url: /, script: auto, login: yes", "`required`"),
        ("url: /, script: auto, redirect_http_response_code: 200", "`301`"),
        ("url: /, static_dir: ../s", "inside the app's folder"),
        ("url: /, static_dir: s, upload: s", "does not apply"),
        ("url: /, static_files: a", "`upload` is missing"),
        (r"url: /(a), static_files: \2, upload: a", "no group 2"),
        (r"url: /(a), static_files: a\..\\1, upload: a", "inside the app's folder"),
    ] {
        assert_refused(&format!("handlers:\n- {{{handler}}}"), 3, cause);
    }
    assert_refused("handlers:\n  url: /\n  script: auto", 2, "`- ` before each item");
}

#[test]
fn bad_static_options_are_refused() {
    for (keys, cause) in [
        ("mime_type: html", "media type"),
        ("mime_type: a/b, http_headers: {content-type: a/c}", "conflicts"),
        ("http_headers: {X A: 1}", "cannot name a header"),
        (r#"http_headers: {X-A: "1\r\nX-B: 2"}"#, "one line"),
        ("http_headers: {X-A: é}", "ASCII"),
        ("http_headers: {Content-Length: 1}", "only Gale"),
        ("http_headers: {X-AppEngine-Country: ZZ}", "only Gale"),
        ("expiration: 99999999999999999999d", "at most"),
    ] {
        assert_refused(&format!("handlers:\n- {{url: /, static_dir: s, {keys}}}"), 3, cause);
    }
}

#[test]
fn likely_slips_in_static_handlers_are_warnings() {
    let manifest = parse(
        "handlers:
- {url: /s/.*, static_dir: s}
- {url: /, static_files: index.html, upload: web/.*}
- {url: /, static_files: web/index.html, upload: web/.*}",
    );
    assert_eq!(lines(&manifest.warnings), [3, 4]);
    let exposed = parse("handlers: [{url: /, static_dir: .}]");
    assert!(exposed.warnings[0].message.contains("whole folder"));
}
