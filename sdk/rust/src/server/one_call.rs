//! `gale:platform/handler`: the whole request in one call, and a small response as its result.

use std::cell::RefCell;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode, Uri};
use bytes::Bytes;
use http_body::Body as _;

use super::{App, Entry, pump, report, respond, router};
use crate::__private::bindings::exports::gale::platform::handler;
use crate::platform::response_stream;

/// A longer body is streamed in pieces of this size, so that the host never copies much at once.
const PIECE_BYTES: usize = 256 << 10;
const HEADERS_EXPECTED: usize = 24;

thread_local! {
    /// The starts of blocks that have been seen, each with its headers.
    static CONSTANT_HEADERS: RefCell<Vec<(&'static [u8], HeaderMap)>> = const { RefCell::new(Vec::new()) };
}

impl<A: App> handler::Guest for Entry<A> {
    fn prepare() {
        drop(router::<A>());
    }

    fn handle(method: String, target: String, headers: Vec<u8>, body: Vec<u8>) -> Option<handler::Response> {
        let mut request = Request::new(if body.is_empty() { Body::empty() } else { body.into() });
        *request.method_mut() =
            Method::from_bytes(method.as_bytes()).expect("the host has parsed the method");
        *request.uri_mut() = Uri::try_from(target).expect("the host has parsed the target");
        *request.headers_mut() = unpack(headers);
        let is_head_request = request.method() == Method::HEAD;

        let (head, body) = respond::<A>(request).into_parts();
        let (status, headers) = (head.status.as_u16(), pack(&head.headers));
        let is_as_declared = |size: u64| match head.headers.get(CONTENT_LENGTH) {
            _ if is_head_request || head.status == StatusCode::NOT_MODIFIED => true,
            Some(declared) => declared.to_str().is_ok_and(|declared| declared.parse() == Ok(size)),
            None => true,
        };
        if let Some(size) =
            body.size_hint().exact().filter(|&size| size <= PIECE_BYTES as u64 && is_as_declared(size))
        {
            let mut whole = Vec::with_capacity(size as usize);
            let gathered = pump(body, |data| {
                whole.extend_from_slice(&data);
                Ok(())
            });
            let response = gathered.is_ok().then_some(handler::Response { status, headers, body: whole });
            report(gathered);
            return response;
        }
        response_stream::start(status, &headers);
        let written = pump(body, |data| data.chunks(PIECE_BYTES).try_for_each(response_stream::write));
        report(written.and_then(|()| response_stream::finish()));
        None
    }
}

fn unpack(block: Vec<u8>) -> HeaderMap {
    let (mut headers, constant_bytes) = CONSTANT_HEADERS.with_borrow_mut(|known| {
        let place = known.iter().position(|(start, _)| starts_with(&block, start)).unwrap_or_else(|| {
            known.push(parse_constant(&block));
            known.len() - 1
        });
        (known[place].1.clone(), known[place].0.len())
    });
    let block = Bytes::from(block);
    for (name, value) in lines(&block[constant_bytes..]) {
        if let (Ok(name), Ok(value)) =
            (HeaderName::from_lowercase(name), HeaderValue::from_maybe_shared(block.slice_ref(value)))
        {
            headers.append(name, value);
        }
    }
    headers
}

/// WebAssembly's `memcmp` goes a byte at a time.
fn starts_with(block: &[u8], start: &[u8]) -> bool {
    let Some(block) = block.get(..start.len()) else { return false };
    let ((words, rest), (expected_words, expected_rest)) = (block.as_chunks(), start.as_chunks());
    rest == expected_rest
        && words
            .iter()
            .zip(expected_words)
            .all(|(word, expected)| u64::from_ne_bytes(*word) == u64::from_ne_bytes(*expected))
}

/// Leaks the text, so that copying its headers costs no allocation. A sandbox meets few of them.
fn parse_constant(block: &[u8]) -> (&'static [u8], HeaderMap) {
    let size = lines(block).map(|(name, value)| name.len() + value.len() + 2).sum::<usize>() + 1;
    let start: &'static [u8] = block[..size].to_vec().leak();
    let mut headers = HeaderMap::with_capacity(HEADERS_EXPECTED);
    for (name, value) in lines(start) {
        let name = HeaderName::from_static(str::from_utf8(name).expect("the host has parsed the name"));
        headers.append(
            name,
            HeaderValue::from_maybe_shared(Bytes::from_static(value)).expect("the host has parsed the value"),
        );
    }
    (start, headers)
}

/// Stops at an empty line.
fn lines(block: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    block.split(|&byte| byte == b'\n').map_while(|line| {
        let colon = line.iter().position(|&byte| byte == b':')?;
        Some((&line[..colon], &line[colon + 1..]))
    })
}

fn pack(headers: &HeaderMap) -> Vec<u8> {
    let size = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 2).sum();
    let mut block = Vec::with_capacity(size);
    for (name, value) in headers {
        block.extend_from_slice(name.as_str().as_bytes());
        block.push(b':');
        block.extend_from_slice(value.as_bytes());
        block.push(b'\n');
    }
    block
}
