//! Reads a `multipart/form-data` body in bounded memory, and writes the form that the app gets.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use gale_machine::random_id;
use gale_services::blobs::BlobInfo;
use http::HeaderValue;
use http_body_util::BodyExt;
use multer::Multipart;
use parking_lot::Mutex;

use crate::front::{IncomingBody, Problem};

const STALL_MAX: Duration = Duration::from_secs(60);
/// What may come before a boundary, or as one part's headers.
const UNPARSED_BYTES_MAX: usize = 64 << 10;

/// The parser takes all that its stream has ready and sets no limit on a part's headers, so it is
/// given a piece only when it cannot go on.
pub struct Feeder<'a> {
    body: &'a mut IncomingBody,
    /// `None` marks the end.
    pieces: Arc<Mutex<VecDeque<Option<Bytes>>>>,
}

/// App Engine's form, in which each file is a part that names its blob.
pub struct Forwarded {
    boundary: String,
    body: Vec<u8>,
}

impl<'a> Feeder<'a> {
    pub fn new(body: &'a mut IncomingBody, boundary: String) -> (Self, Multipart<'static>) {
        let pieces = Arc::<Mutex<VecDeque<Option<Bytes>>>>::default();
        let fed = pieces.clone();
        let next = move |_: &mut std::task::Context| match fed.lock().pop_front() {
            Some(piece) => Poll::Ready(piece.map(Ok::<_, Infallible>)),
            None => Poll::Pending,
        };
        (Self { body, pieces }, Multipart::new(stream::poll_fn(next), boundary))
    }

    /// Runs one call of the parser's.
    pub async fn feed<T>(&mut self, step: impl Future<Output = multer::Result<T>>) -> Result<T, Problem> {
        let (mut step, mut fed_bytes, mut has_ended) = (pin!(step), 0, false);
        loop {
            if let Some(outcome) = step.as_mut().now_or_never() {
                return outcome
                    .map_err(|error| Problem::Malformed(format!("The form cannot be read: {error}.")));
            } else if fed_bytes > UNPARSED_BYTES_MAX || has_ended {
                return Err(Problem::bad_request("The form does not have the boundary that its type names."));
            }
            let frame = tokio::time::timeout(STALL_MAX, self.body.frame())
                .await
                .map_err(|_| Problem::BodyIncomplete)?;
            let frame = frame.transpose().map_err(|_| Problem::BodyIncomplete)?;
            let piece = frame.map(|frame| frame.into_data().unwrap_or_default());
            (fed_bytes, has_ended) = (fed_bytes + piece.as_ref().map_or(0, Bytes::len), piece.is_none());
            self.pieces.lock().push_back(piece);
        }
    }
}

impl Forwarded {
    /// The client cannot know the boundary, so none of its text can pass for a part.
    pub fn new() -> Self {
        Self { boundary: format!("{:016x}{:016x}", random_id(), random_id()), body: Vec::new() }
    }

    pub fn size_bytes(&self) -> usize {
        self.body.len()
    }

    pub fn begin_text(&mut self, name: &str) {
        self.begin_part(&format!("name=\"{}\"", escaped(name)));
    }

    pub fn push(&mut self, contents: &[u8]) {
        self.body.extend_from_slice(contents);
    }

    pub fn add_blob(&mut self, name: &str, blob: &BlobInfo) {
        let filename = escaped(blob.description.filename.as_deref().unwrap_or_default());
        let disposition = format!("name=\"{}\"; filename=\"{filename}\"", escaped(name));
        self.begin_part(&format!(
            "{disposition}\r\nContent-Type: message/external-body; blob-key=\"{}\"; access-type=\"X-AppEngine-BlobKey\"",
            blob.key
        ));
        let headers = format!(
            "Content-Type: {}\r\nContent-Length: {}\r\nContent-MD5: {}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n",
            blob.description.content_type,
            blob.size_bytes,
            base64::Engine::encode(&base64::prelude::BASE64_STANDARD, blob.md5),
        );
        self.push(headers.as_bytes());
    }

    /// Gives the form's type, and the form.
    pub fn finish(mut self) -> (HeaderValue, Bytes) {
        self.push_boundary("--\r\n");
        let media_type = format!("multipart/form-data; boundary={}", self.boundary);
        (media_type.try_into().expect("it is plain text"), self.body.into())
    }

    fn begin_part(&mut self, disposition: &str) {
        self.push_boundary(&format!("\r\nContent-Disposition: form-data; {disposition}\r\n\r\n"));
    }

    fn push_boundary(&mut self, then: &str) {
        let start = if self.body.is_empty() { "" } else { "\r\n" };
        self.body.extend_from_slice(format!("{start}--{}{then}", self.boundary).as_bytes());
    }
}

/// As a browser does it, and a backslash too, which some parsers take for an escape.
fn escaped(text: &str) -> String {
    let escape = |c: char| {
        if c.is_ascii_control() || matches!(c, '"' | '\\') { format!("%{:02X}", c as u8) } else { c.into() }
    };
    text.chars().map(escape).collect()
}
