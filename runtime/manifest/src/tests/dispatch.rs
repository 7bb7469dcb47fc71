use super::lines;
use crate::DispatchFile;

fn parse(urls: &[&str]) -> Result<DispatchFile, crate::Problem> {
    let rules: String =
        (0..).zip(urls).map(|(n, url)| format!("- {{url: '{url}', service: s{n}}}\n")).collect();
    DispatchFile::parse(&format!("dispatch:\n{rules}"))
}

#[test]
fn the_first_rule_that_matches_the_host_and_the_path_applies() {
    let file = parse(&["*/exact", "Shop.example.com/*", "*.example.com/a*", "*/api/*"]).unwrap();
    let service =
        |host, path| file.rules.iter().find(|rule| rule.matches(host, path)).map(|rule| &*rule.service);
    assert_eq!(service("shop.example.com", "/exact"), Some("s0"));
    assert_eq!(service("SHOP.example.com", "/exact/more"), Some("s1"));
    assert_eq!(service("workshop.example.com", "/api/x"), Some("s2"));
    assert_eq!(service("example.com", "/api/"), Some("s3"));
    assert_eq!(service("é", "/api"), None);
    assert_eq!(file.warnings, []);
}

#[test]
fn a_rule_that_an_earlier_one_hides_is_a_warning() {
    assert_eq!(lines(&parse(&["*/a", "*/a*", "x.example/a/b*", "*/*", "*/b"]).unwrap().warnings), [4, 6]);
}

#[test]
fn a_url_that_would_not_match_as_meant_is_refused() {
    for (url, cause) in [
        ("/api/*", "a host and then a path"),
        ("example.com", "a host and then a path"),
        ("https://example.com/*", "no scheme"),
        ("example.com:8080/*", "no port"),
        ("*/*/edit", "only at the start"),
        ("*/api/.*", "no regular expression"),
        ("*/find?q=1", "no query"),
        ("a_b/*", "letters"),
        (&format!("*/{}", "x".repeat(99)), "over 100"),
    ] {
        let problem = parse(&[url]).unwrap_err();
        assert!(problem.message.contains(cause) && problem.line == Some(2), "{url}: {problem}");
    }
    assert!(parse(&["*/a"; 21]).unwrap_err().message.contains("limit of 20"));
    assert!(
        DispatchFile::parse("dispatch:\n- url: '*/a'").unwrap_err().message.contains("`service` is missing")
    );
}
