//! `wasi:http/incoming-handler`, for a request whose body is large or still arriving.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::HOST;
use axum::response::Response;
use wasip2::http::types::{
    Fields, HeaderError, IncomingRequest, Method, OutgoingBody, OutgoingResponse, ResponseOutparam,
};
use wasip2::io::streams::{OutputStream, StreamError};

use super::{App, Entry, pump, report, respond};
use crate::incoming_body::Incoming;

impl<A: App> wasip2::exports::http::incoming_handler::Guest for Entry<A> {
    fn handle(request: IncomingRequest, outparam: ResponseOutparam) {
        report(send(respond::<A>(convert(&request)), outparam));
    }
}

fn convert(incoming: &IncomingRequest) -> Request {
    let method = incoming.method();
    let method = match &method {
        Method::Get => "GET",
        Method::Head => "HEAD",
        Method::Post => "POST",
        Method::Put => "PUT",
        Method::Delete => "DELETE",
        Method::Connect => "CONNECT",
        Method::Options => "OPTIONS",
        Method::Trace => "TRACE",
        Method::Patch => "PATCH",
        Method::Other(name) => name,
    };
    let mut request =
        Request::builder().method(method).uri(incoming.path_with_query().unwrap_or_else(|| "/".into()));
    let host = incoming.authority().map(|authority| (HOST.to_string(), authority.into_bytes()));
    for (name, value) in host.into_iter().chain(incoming.headers().entries()) {
        request = request.header(name, value);
    }
    let body = Incoming::new(incoming.consume().expect("the body is taken once"));
    request.body(Body::new(body)).expect("the host has parsed the request")
}

fn send(response: Response, outparam: ResponseOutparam) -> Result<(), String> {
    let (head, body) = response.into_parts();
    let fields = Fields::new();
    for (name, value) in &head.headers {
        match fields.append(name.as_str(), value.as_bytes()) {
            // Such a header describes the connection, which is the host's business.
            Ok(()) | Err(HeaderError::Forbidden) => (),
            Err(error) => return Err(format!("the header `{name}` is refused: {error}")),
        }
    }
    let response = OutgoingResponse::new(fields);
    response.set_status_code(head.status.as_u16()).map_err(|()| "the status is invalid")?;
    let outgoing = response.body().map_err(|()| "the `content-length` is invalid")?;
    ResponseOutparam::set(outparam, Ok(response));
    let stream = outgoing.write().expect("the stream is taken once");
    pump(body, |data| write_all(&stream, &data).map_err(describe))?;
    drop(stream);
    OutgoingBody::finish(outgoing, None).map_err(|error| error.to_string())
}

fn write_all(stream: &OutputStream, mut data: &[u8]) -> Result<(), StreamError> {
    while !data.is_empty() {
        match stream.check_write()?.min(data.len() as u64) as usize {
            0 => stream.subscribe().block(),
            room => {
                stream.write(&data[..room])?;
                data = &data[room..];
            }
        }
    }
    Ok(())
}

fn describe(error: StreamError) -> String {
    match error {
        StreamError::Closed => "the client has left".into(),
        StreamError::LastOperationFailed(error) => error.to_debug_string(),
    }
}
