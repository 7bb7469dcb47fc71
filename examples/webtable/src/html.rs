//! The text and the links of a page.

use html5gum::{DefaultEmitter, EndTag, StartTag, Token, Tokenizer};

/// Tags that may stand inside a word.
const INLINE: &str = "a abbr b code em i mark s small span strong sub sup u wbr";

#[derive(Default)]
pub struct Page {
    pub text: String,
    /// Each address as it is written, with the link's text.
    pub links: Vec<(String, String)>,
}

pub fn read(html: &[u8]) -> Page {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut page, mut open_link, mut is_code) = (Page::default(), None, false);
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        if let Token::StartTag(StartTag { name, .. }) | Token::EndTag(EndTag { name, .. }) = &token
            && !INLINE.split(' ').any(|inline| inline.as_bytes() == &name[..])
        {
            page.text.push(' ');
        }
        match token {
            Token::StartTag(tag) if *tag.name == b"a" => {
                let address =
                    tag.attributes.get(&b"href"[..]).map(|href| String::from_utf8_lossy(href).into_owned());
                open_link = address.map(|address| (address, page.text.len()));
            }
            Token::EndTag(tag) if *tag.name == b"a" => {
                page.links
                    .extend(open_link.take().map(|(address, start)| (address, tidy(&page.text[start..]))));
            }
            Token::StartTag(tag) => is_code = matches!(&tag.name[..], b"script" | b"style"),
            Token::EndTag(_) => is_code = false,
            Token::String(text) if !is_code => page.text += &String::from_utf8_lossy(&text),
            _ => {}
        }
    }
    Page { text: tidy(&page.text), ..page }
}

fn tidy(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
