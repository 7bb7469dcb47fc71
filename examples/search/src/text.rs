//! Jobs from lines to lines. They work on bytes, so a file need not be valid UTF-8.

use gale::Result;
use gale::jobs::{self, Job, Output, Params};
use regex::bytes::Regex;

/// How often each word occurs.
pub fn wordcount(_: &Params) -> Result<Job> {
    let words = jobs::map_lines(|line, out: &mut Output<Vec<u8>, u64>| {
        fields(line.bytes()).for_each(|word| out.emit(word, 1));
        Ok(())
    });
    Ok(words.reduce_by(|total, count| *total += count))
}

/// The lines that match the regular expression `pattern`, each after its file and its offset.
pub fn grep(params: &Params) -> Result<Job> {
    let pattern: Regex = params.get("pattern")?;
    let matches = jobs::map_lines(move |line, out: &mut Output<String, String>| {
        if pattern.is_match(line.bytes()) {
            out.emit(&format!("{}:{}", line.file(), line.offset()), line.lossy().into());
        }
        Ok(())
    });
    Ok(matches.without_reduce())
}

/// Every line, in the order of `LC_ALL=C sort`. The platform does the sorting.
pub fn sort(_: &Params) -> Result<Job> {
    let lines = jobs::map_lines(|line, out: &mut Output<Vec<u8>>| {
        out.emit(line.bytes(), ());
        Ok(())
    });
    Ok(lines.reduce(|line, copies, out: &mut Output<Vec<u8>>| {
        copies.for_each(|()| out.emit(&line, ()));
        Ok(())
    }))
}

/// Hits for each URL, in an access log such as Apache and nginx write by default.
pub fn urlcount(_: &Params) -> Result<Job> {
    let hits = jobs::map_lines(|line, out: &mut Output<Vec<u8>, u64>| {
        match requested_url(line.bytes()) {
            Some(url) => out.emit(url, 1),
            None => jobs::count("lines without a request", 1),
        }
        Ok(())
    });
    Ok(hits.reduce_by(|total, count| *total += count))
}

/// From `… [date] "GET /path?query HTTP/1.1" 200 …`.
fn requested_url(line: &[u8]) -> Option<&[u8]> {
    let request = &line[line.iter().position(|&byte| byte == b'"')? + 1..];
    let mut words = fields(request);
    let (method, url) = (words.next()?, words.next()?);
    // The oldest requests name no protocol.
    method.iter().all(u8::is_ascii_uppercase).then(|| url.strip_suffix(b"\"").unwrap_or(url))
}

fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).filter(|field| !field.is_empty())
}
