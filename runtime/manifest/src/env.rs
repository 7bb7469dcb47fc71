//! `env_variables`.

use crate::field::Field;
use crate::problem::Problem;

/// Names and values together. Every instance gets a copy, and a few PEM keys fit easily.
const ENV_BYTES_MAX: usize = 128 << 10;

pub(crate) fn read(field: Field) -> Result<Vec<(String, String)>, Problem> {
    let env: Vec<_> = field.entries()?.into_iter().map(variable).collect::<Result<_, _>>()?;
    let env_bytes: usize = env.iter().map(|(name, value)| name.len() + value.len()).sum();
    if env_bytes > ENV_BYTES_MAX {
        return Err(field.problem(format_args!(
            "is over the limit of {} KiB; move large values into files of their own",
            ENV_BYTES_MAX >> 10
        )));
    }
    Ok(env)
}

/// Whether an environment variable can have this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn variable(field: Field) -> Result<(String, String), Problem> {
    let name = field.key;
    if !is_variable_name(name) {
        return Err(field
            .problem("cannot name a variable; use letters, digits and `_`, and do not start with a digit"));
    }
    if name.starts_with("GAE") {
        return Err(field.problem("starts with `GAE`, which is reserved; rename it"));
    }
    let value = field.text()?;
    if value.contains('\0') {
        return Err(field.problem("holds a NUL character; encode the value, as base64 for one"));
    }
    Ok((name.to_owned(), value.to_owned()))
}
