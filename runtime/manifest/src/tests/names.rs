use super::assert_refused;
use crate::{check_app_id, check_service, check_version};

#[test]
fn names_must_join_into_one_unambiguous_host_label() {
    let too_long = "a".repeat(64);
    for check in [check_app_id, check_service, check_version] {
        for good in ["a", "2", "my-app", "dotty", "polka-dots", &too_long[1..]] {
            assert_eq!(check(good), Ok(()));
        }
        for (bad, cause) in [
            ("", "empty"),
            ("My", "`M`"),
            ("a_b", "`_`"),
            ("café", "`é`"),
            ("-a", "hyphen"),
            ("a-", "hyphen"),
            ("a-dot-b", "-dot-"),
            ("dot-x", "-dot-"),
            ("x-dot", "-dot-"),
            (&too_long, "63"),
        ] {
            assert!(check(bad).unwrap_err().contains(cause), "{bad}");
        }
    }
}

#[test]
fn only_versions_have_reserved_names() {
    for name in ["default", "latest", "ah-builtin"] {
        assert!(check_version(name).unwrap_err().contains("reserved"));
        assert_eq!(check_service(name), Ok(()));
    }
}

#[test]
fn names_in_the_file_are_checked() {
    assert_refused("application: My App", 2, "app id");
    assert_refused("module: a.b", 2, "service name");
    assert_refused("version: latest", 2, "reserved");
    assert_refused("service: a\nmodule: b", 3, "conflicts with `service`");
}
