//! A name and an address.

use crate::platform::mail as host;

/// It is made from `"zoe@example.com"`, `"Zoë <zoe@example.com>"` or `("Zoë", "zoe@example.com")`.
/// Use the pair for a name that someone typed, which may hold any character.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mailbox {
    /// It may be empty.
    pub name: String,
    pub address: String,
}

impl Mailbox {
    pub(super) fn for_host(self) -> host::Mailbox {
        host::Mailbox { name: self.name, address: self.address }
    }
}

/// What could be a list is left whole as the address, which the host then refuses.
impl From<&str> for Mailbox {
    fn from(text: &str) -> Self {
        let split = || {
            let (name, address) = text.trim_matches(' ').strip_suffix('>')?.rsplit_once('<')?;
            let name = name.trim_matches(' ');
            let name = match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
                Some(quoted) => unescape(quoted)?,
                None if name.contains('<') || (name.contains('@') && name.contains([',', ';'])) => {
                    return None;
                }
                None => name.into(),
            };
            Some(Self { name, address: address.into() })
        };
        split().unwrap_or_else(|| Self { name: String::new(), address: text.into() })
    }
}

impl From<&String> for Mailbox {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Mailbox {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<N: Into<String>, A: Into<String>> From<(N, A)> for Mailbox {
    fn from((name, address): (N, A)) -> Self {
        Self { name: name.into(), address: address.into() }
    }
}

fn unescape(quoted: &str) -> Option<String> {
    let (mut characters, mut name) = (quoted.chars(), String::new());
    while let Some(character) = characters.next() {
        match character {
            '"' => return None,
            '\\' => name.push(characters.next()?),
            _ => name.push(character),
        }
    }
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_one_mailbox_or_is_left_for_the_host_to_refuse() {
        assert_eq!(Mailbox::from("Grün, Zoë <z@a.example>"), ("Grün, Zoë", "z@a.example").into());
        assert_eq!(Mailbox::from(r#""A \"<B>\"" <z@a.example> "#), (r#"A "<B>""#, "z@a.example").into());
        for text in ["z@a.example", "a@x, B <b@y>", "A <a@x>, B <b@y>", r#""A" <a@x>, "B" <b@y>"#] {
            assert_eq!(Mailbox::from(text), ("", text).into());
        }
    }
}
