//! One request and its response, over `wasi:http`.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use axum::http::header::CONTENT_LENGTH;
use axum::http::{self, HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use bytes::Bytes;
use http_body::Body;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, HeaderError, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions,
    Scheme,
};

use super::{Request, Response};
use crate::executor::poll_ready;
use crate::incoming_body::Incoming;
use crate::{Error, ErrorKind, Result};

/// The host's limits. Past the first, building the headers could trap.
const HEAD_BYTES_MAX: usize = 16 << 10;
const RESPONSE_BYTES_MAX: usize = 32 << 20;

pub struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
    response: IncomingResponse,
    upload: Upload,
}

/// What is left to send of the request's body. A server may answer before it has read it all, and then
/// either go on reading or not.
struct Upload(Option<Pin<Box<dyn Future<Output = Option<()>> + Send>>>);

impl Upload {
    async fn beside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.0.take_if(|upload| upload.as_mut().poll(context).is_ready());
            work.as_mut().poll(context)
        })
        .await
    }
}

pub async fn send(request: &Request, url: &Uri) -> Result<Head> {
    let failed = |code| failure(code, url);
    let outgoing = prepare(request, url).map_err(failed)?;
    let body = (!request.body.is_empty()).then(|| outgoing.body().expect("the body is taken once"));
    let (options, wait) = (RequestOptions::new(), Some(request.timeout.as_nanos() as u64));
    options
        .set_first_byte_timeout(wait)
        .and(options.set_between_bytes_timeout(wait))
        .expect("the host has timeouts");
    let pending = outgoing_handler::handle(outgoing, Some(options)).map_err(failed)?;
    let mut upload = Upload(body.map(|body| Box::pin(upload(body, request.body.clone())) as _));
    let answered = Arc::new(pending.subscribe());
    upload.beside(poll_fn(|context| poll_ready(&answered, context))).await;
    drop(answered);
    let response = pending.get().expect("it is ready").expect("it is taken once").map_err(failed)?;
    let header = |(name, value): (String, Vec<u8>)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
    };
    let headers = response.headers().entries().into_iter().filter_map(header).collect();
    Ok(Head { status: StatusCode::from_u16(response.status())?, headers, response, upload })
}

impl Head {
    pub async fn read_body(mut self, request: &Request, url: &Uri) -> Result<Response> {
        let size_max = request.size_max.unwrap_or(usize::MAX).min(RESPONSE_BYTES_MAX);
        let mut incoming = Incoming::new(self.response.consume().expect("the body is taken once"));
        let (mut body, mut is_truncated) = (Vec::new(), false);
        while !is_truncated && let Some(frame) = self.upload.beside(next_frame(&mut incoming)).await {
            match frame {
                Ok(piece) => body.extend_from_slice(&piece),
                Err(ErrorCode::HttpResponseBodySize(_)) => is_truncated = true,
                Err(code) => return Err(failure(code, url)),
            }
            is_truncated |= body.len() > size_max;
        }
        if is_truncated && !request.truncates {
            let host = url.host().unwrap_or_default();
            return Err(Error::of(
                ErrorKind::TooLarge,
                format!("the response of {host} has over {size_max} bytes"),
            ));
        }
        body.truncate(size_max);
        Ok(Response { status: self.status, headers: self.headers, body, url: url.to_string(), is_truncated })
    }
}

/// It yields before each piece, so that a fast server holds up neither the timer nor other requests.
async fn next_frame(incoming: &mut Incoming) -> Option<Result<bytes::Bytes, ErrorCode>> {
    let mut has_yielded = false;
    let frame = poll_fn(|context| {
        if !std::mem::replace(&mut has_yielded, true) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Pin::new(&mut *incoming).poll_frame(context)
    });
    Some(frame.await?.map(|frame| frame.into_data().unwrap_or_default()))
}

fn prepare(request: &Request, url: &Uri) -> Result<OutgoingRequest, ErrorCode> {
    if request.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
        > HEAD_BYTES_MAX
    {
        return Err(ErrorCode::HttpRequestHeaderSectionSize(None));
    }
    let fields = Fields::new();
    let has_length = !request.body.is_empty()
        || matches!(request.method, http::Method::POST | http::Method::PUT | http::Method::PATCH);
    let length = has_length.then(|| HeaderValue::from(request.body.len()));
    let own = request.headers.iter().filter(|(name, _)| *name != CONTENT_LENGTH);
    for (name, value) in own.chain(length.iter().map(|length| (&CONTENT_LENGTH, length))) {
        match fields.append(name.as_str(), value.as_bytes()) {
            // Such a header describes the connection, which is the host's business.
            Ok(()) | Err(HeaderError::Forbidden) => (),
            Err(_) => return Err(ErrorCode::HttpProtocolError),
        }
    }
    let outgoing = OutgoingRequest::new(fields);
    outgoing
        .set_method(&Method::Other(request.method.to_string()))
        .map_err(|()| ErrorCode::HttpRequestMethodInvalid)?;
    (outgoing.set_scheme(Some(if url.scheme_str() == Some("http") {
        &Scheme::Http
    } else {
        &Scheme::Https
    })))
    .and(outgoing.set_authority(url.authority().map(|authority| authority.as_str())))
    .and(outgoing.set_path_with_query(url.path_and_query().map(|target| target.as_str())))
    .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
    Ok(outgoing)
}

/// If it fails, the response says why.
async fn upload(body: OutgoingBody, contents: Bytes) -> Option<()> {
    let mut data = &contents[..];
    {
        let stream = body.write().expect("the stream is taken once");
        let writable = Arc::new(stream.subscribe());
        while !data.is_empty() {
            poll_fn(|context| poll_ready(&writable, context)).await;
            let room = stream.check_write().ok()?.min(data.len() as u64) as usize;
            stream.write(data.split_off(..room)?).ok()?;
        }
    }
    OutgoingBody::finish(body, None).ok()
}

fn failure(code: ErrorCode, url: &Uri) -> Error {
    use ErrorCode::*;
    let (kind, cause) = match code {
        DestinationIpProhibited => (ErrorKind::NotAllowed, "its address is not public"),
        HttpRequestDenied => (ErrorKind::NotAllowed, "its port is not allowed"),
        LoopDetected => (ErrorKind::NotAllowed, "apps are calling each other in a loop"),
        HttpRequestBodySize(_) => (ErrorKind::TooLarge, "the body has over 10 MiB"),
        HttpRequestHeaderSectionSize(_) => (ErrorKind::TooLarge, "the headers have over 16 KiB"),
        HttpRequestMethodInvalid | HttpRequestUriInvalid => {
            (ErrorKind::Invalid, "its method or its URL is not allowed")
        }
        ConnectionTimeout | ConnectionReadTimeout => (ErrorKind::TimedOut, "it did not answer in time"),
        ConnectionLimitReached => (ErrorKind::Unavailable, "too many connections are open"),
        DnsError(_) => (ErrorKind::Upstream, "its name cannot be resolved"),
        ConnectionRefused => (ErrorKind::Upstream, "it refused the connection"),
        TlsCertificateError => (ErrorKind::Upstream, "its certificate is not trusted for that name"),
        TlsProtocolError => (ErrorKind::Upstream, "TLS failed"),
        _ => (ErrorKind::Upstream, "the connection failed"),
    };
    Error::of(kind, format!("cannot fetch from {}: {cause}", url.host().unwrap_or_default()))
}
