//! The names of apps, services and versions, which join into the host name
//! `VERSION-dot-SERVICE-dot-APP`.

use crate::problem::quoted;

/// The length of a DNS label.
const NAME_CHARS_MAX: usize = 63;

/// The node's own host, where people sign in.
pub const SIGN_IN_LABEL: &str = "sign-in";

/// Checks an app id. The error is a sentence that names the cause.
pub fn check_app_id(id: &str) -> Result<(), String> {
    if id == SIGN_IN_LABEL {
        return Err(format!("the app id `{id}` is reserved for the node's own pages; choose another"));
    }
    check("app id", id)
}

/// Checks a service's name. The error is a sentence that names the cause.
pub fn check_service(name: &str) -> Result<(), String> {
    check("service name", name)
}

/// Checks a version's name. The error is a sentence that names the cause.
pub fn check_version(name: &str) -> Result<(), String> {
    check("version name", name)?;
    if matches!(name, "default" | "latest") || name.starts_with("ah-") {
        return Err(format!(
            "the version name `{name}` is reserved; choose one other than `default`, `latest` \
             or `ah-…`"
        ));
    }
    Ok(())
}

fn check(kind: &str, name: &str) -> Result<(), String> {
    let stray = name.matches(|c| !matches!(c, 'a'..='z' | '0'..='9' | '-')).next();
    let fault = if name.is_empty() {
        "is empty; use lower-case letters, digits and hyphens".to_owned()
    } else if let Some(stray) = stray {
        format!("holds {}; use only lower-case letters, digits and hyphens", quoted(stray))
    } else if name.len() > NAME_CHARS_MAX {
        format!("has {} characters; shorten it to {NAME_CHARS_MAX}", name.len())
    } else if name.starts_with('-') || name.ends_with('-') {
        "starts or ends with a hyphen; remove that hyphen".to_owned()
    } else if name.split('-').any(|word| word == "dot") {
        "holds the word `dot`, and `-dot-` separates the parts of a host name; use another word".to_owned()
    } else {
        return Ok(());
    };
    Err(format!("the {kind} {} {fault}", quoted(name)))
}
