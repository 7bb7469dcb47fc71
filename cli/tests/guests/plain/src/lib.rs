//! A `wasi:http` component made without Gale's SDK, for the tests to deploy.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use wasip2::filesystem::types::{DescriptorFlags, OpenFlags, PathFlags};
use wasip2::http::types::{
    Fields, IncomingRequest, Method, OutgoingBody, OutgoingRequest, OutgoingResponse, RequestOptions,
    ResponseOutparam, Scheme,
};
use wasip2::sockets::network::IpAddressFamily;

struct Plain;

wasip2::http::proxy::export!(Plain);

static REQUESTS: AtomicU32 = AtomicU32::new(0);

impl wasip2::exports::http::incoming_handler::Guest for Plain {
    fn handle(request: IncomingRequest, outparam: ResponseOutparam) {
        let target = request.path_with_query().unwrap();
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let text = match path {
            "/count" => (REQUESTS.fetch_add(1, Relaxed) + 1).to_string(),
            "/headers" => return copy_headers(&request, outparam),
            "/large" => "x".repeat((2 << 20) + 1),
            "/short" => {
                let body = begin(outparam, &[("content-length", b"10")], b"12345");
                return print(&format!("finish gave {:?}\n", OutgoingBody::finish(body, None)));
            }
            "/endless" => {
                let _body = begin(outparam, &[], b"the start");
                return wasip2::clocks::monotonic_clock::subscribe_duration(u64::MAX / 2).block();
            }
            "/trap-midway" => {
                let _body = begin(outparam, &[], b"the start");
                wasip2::clocks::monotonic_clock::subscribe_duration(1_000_000).block();
                panic!();
            }
            "/nothing" => return,
            "/answer-first" => {
                let response = OutgoingResponse::new(Fields::new());
                response.set_status_code(204).unwrap();
                ResponseOutparam::set(outparam, Ok(response));
                wasip2::clocks::monotonic_clock::subscribe_duration(100_000_000).block();
                return print("went on working");
            }
            "/leak" => loop {
                std::mem::forget(Fields::from_list(&[("x-leak".into(), vec![b'x'; 60_000])]).unwrap());
                wasip2::clocks::monotonic_clock::subscribe_duration(100_000).block();
            },
            "/user" => user(&request),
            "/fetch" => fetch(query, 0, None),
            "/post" => fetch(query, 12_000_000, None),
            "/post-briefly" => {
                let options = RequestOptions::new();
                options.set_first_byte_timeout(Some(1_000_000_000)).unwrap();
                fetch(query, 10_000_000, Some(options))
            }
            "/socket" => format!(
                "{:?}",
                wasip2::sockets::tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).map(drop)
            ),
            "/read" => open(query, DescriptorFlags::READ),
            "/write" => open(query, DescriptorFlags::WRITE),
            _ => "plain".into(),
        };
        OutgoingBody::finish(begin(outparam, &[], text.as_bytes()), None).unwrap();
    }
}

fn begin(outparam: ResponseOutparam, headers: &[(&str, &[u8])], start: &[u8]) -> OutgoingBody {
    let headers: Vec<_> = headers.iter().map(|(name, value)| (name.to_string(), value.to_vec())).collect();
    let response = OutgoingResponse::new(Fields::from_list(&headers).unwrap());
    let body = response.body().unwrap();
    ResponseOutparam::set(outparam, Ok(response));
    let stream = body.write().unwrap();
    start.chunks(4096).for_each(|chunk| stream.blocking_write_and_flush(chunk).unwrap());
    drop(stream);
    body
}

fn copy_headers(request: &IncomingRequest, outparam: ResponseOutparam) {
    let values = request.headers().get("x-a");
    let cookies: Vec<_> = values.iter().map(|value| ("set-cookie", &value[..])).collect();
    OutgoingBody::finish(begin(outparam, &cookies, b""), None).unwrap();
}

fn print(text: &str) {
    wasip2::cli::stdout::get_stdout().blocking_write_and_flush(text.as_bytes()).unwrap();
}

fn user(request: &IncomingRequest) -> String {
    let value = |name| request.headers().get(&format!("x-appengine-{name}")).concat();
    let values = ["user-email", "user-nickname", "auth-domain", "user-is-admin", "user-id"].map(value);
    String::from_utf8(values.join(&b' ')).unwrap().trim().into()
}

fn fetch(authority: &str, body_bytes: usize, options: Option<RequestOptions>) -> String {
    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).unwrap();
    request.set_authority(Some(authority)).unwrap();
    request.set_path_with_query(Some("/")).unwrap();
    let body = (body_bytes > 0).then(|| request.set_method(&Method::Post).and(request.body()).unwrap());
    let response = wasip2::http::outgoing_handler::handle(request, options).unwrap();
    if let Some(body) = body {
        let stream = body.write().unwrap();
        let written = (0..body_bytes / 4000).try_for_each(|_| stream.blocking_write_and_flush(&[0; 4000]));
        drop(stream);
        let _ = written.map(|()| OutgoingBody::finish(body, None));
    }
    response.subscribe().block();
    format!("{:?}", response.get().unwrap().unwrap().map(|response| response.status()))
}

fn open(path: &str, flags: DescriptorFlags) -> String {
    let (root, _) = wasip2::filesystem::preopens::get_directories().remove(0);
    match root.open_at(PathFlags::SYMLINK_FOLLOW, path, OpenFlags::empty(), flags) {
        Ok(file) => String::from_utf8(file.read(100, 0).unwrap().0).unwrap(),
        Err(_) => "refused".into(),
    }
}
