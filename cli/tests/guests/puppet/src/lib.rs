//! Makes the host calls that a request's body spells out, with no SDK to keep it sensible.
//!
//! A line is `[COUNT] interface.function [ARGUMENT, …]`, with the arguments as JSON of wit-bindgen's types.
//! `$` stands for the last handle that a call gave, `#` for the number of the repetition, and
//! [`template`] says how to write what is large. The answer has a line for each: the start of its last
//! result, or of its first error. A job runs the script that is its first parameter, and describes
//! itself after the one in the parameter `waiting`.

mod calls;
#[cfg(feature = "one-call")]
mod one_call;
mod template;
mod wasi_calls;

use std::fmt::{Debug, Write};

use exports::gale::platform::job_runner;
use gale::platform::job_task;
use wasip2::http::types::{Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam};

wit_bindgen::generate!({
    path: "../../../../sdk/wit",
    inline: "package gale:puppet; world puppet {
        import gale:platform/blobs@1.0.0;
        import gale:platform/datastore@1.0.0;
        import gale:platform/fetch@1.0.0;
        import gale:platform/images@1.0.0;
        import gale:platform/job-task@1.0.0;
        import gale:platform/jobs@1.0.0;
        import gale:platform/log@1.0.0;
        import gale:platform/mail@1.0.0;
        import gale:platform/memcache@1.0.0;
        import gale:platform/request-stream@1.0.0;
        import gale:platform/response-stream@1.0.0;
        import gale:platform/tables@1.0.0;
        import gale:platform/tasks@1.0.0;
        import gale:platform/users@1.0.0;
        import gale:platform/version@1.0.0;
        export gale:platform/job-runner@1.0.0;
    }",
    world: "gale:puppet/puppet",
    generate_all,
    additional_derives: [serde::Deserialize],
});

const SHOWN_BYTES_MAX: usize = 600;

struct Puppet;

#[cfg(target_family = "wasm")]
export!(Puppet);
wasip2::http::proxy::export!(Puppet);

impl wasip2::exports::http::incoming_handler::Guest for Puppet {
    fn handle(request: IncomingRequest, outparam: ResponseOutparam) {
        let body = request.consume().unwrap();
        let stream = body.stream().unwrap();
        let script: Vec<u8> = std::iter::from_fn(|| stream.blocking_read(1 << 20).ok()).flatten().collect();
        let answer = run(str::from_utf8(&script).unwrap());
        let response = OutgoingResponse::new(Fields::new());
        let body = response.body().unwrap();
        ResponseOutparam::set(outparam, Ok(response));
        let stream = body.write().unwrap();
        answer.as_bytes().chunks(4096).for_each(|chunk| stream.blocking_write_and_flush(chunk).unwrap());
        drop(stream);
        OutgoingBody::finish(body, None).unwrap();
    }
}

impl job_runner::Guest for Puppet {
    fn describe(job: job_runner::Job) -> Result<job_runner::Description, String> {
        if let Some((_, script)) = job.params.iter().find(|(name, _)| name == "waiting") {
            run(script);
        }
        let usual = r#"{"source": "Lines", "shape": {"MapReduce": 1}}"#;
        let description = job.params.get(1).map_or(usual, |(_, description)| description);
        serde_json::from_str(&template::expand(description)).map_err(|error| error.to_string())
    }

    fn run(job: job_runner::Job, orders: job_runner::Orders) -> Result<(), job_runner::Failure> {
        if !orders.is_reduce {
            run(&job.params[0].1);
        }
        while job_task::read(&[]).is_some() {}
        Ok(())
    }
}

fn run(script: &str) -> String {
    let (mut answer, mut handle) = (String::new(), String::new());
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let counted = line.split_once(' ').and_then(|(count, call)| Some((count.parse().ok()?, call)));
        let (count, call) = counted.unwrap_or((1_u64, line));
        let (name, arguments) = call.split_once(' ').unwrap_or((call, "[]"));
        let (arguments, mut shown) = (template::expand(&arguments.replace('$', &handle)), String::new());
        for repetition in 0..count {
            let numbered = arguments.contains('#').then(|| arguments.replace('#', &repetition.to_string()));
            shown = calls::make(name, numbered.as_ref().unwrap_or(&arguments), &mut handle)
                .unwrap_or_else(|error| format!("Mistake in the script: {error}"));
            if shown.starts_with("Err(") {
                break;
            }
        }
        writeln!(answer, "{shown}").unwrap();
    }
    answer
}

/// Stops early, since a result may have millions of parts.
fn show(result: &impl Debug) -> String {
    struct Start(String);

    impl Write for Start {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0 += &text[..text.floor_char_boundary(SHOWN_BYTES_MAX)];
            if self.0.len() < SHOWN_BYTES_MAX { Ok(()) } else { Err(std::fmt::Error) }
        }
    }

    let mut start = Start(String::new());
    let _ = write!(start, "{result:?}");
    start.0
}
