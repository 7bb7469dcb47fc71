//! A guest's messages, from `gale:platform/log` and from its standard output and error.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use gale_services::logs::{AppLog, Event, Level, RequestId, Source};
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::Host;
use super::bindings::gale::platform::log;

const MESSAGE_BYTES_MAX: usize = 16 << 10;
const OUTPUT_WRITE_BYTES_MAX: usize = 64 << 10;

#[derive(Clone)]
pub struct SandboxLog(Arc<Mutex<State>>);

struct State {
    log: AppLog,
    source: Source<'static>,
    request: RequestId,
    /// What standard output and standard error have of their last lines.
    unfinished_lines: [Vec<u8>; 2],
}

/// Standard output, or standard error.
#[derive(Clone)]
pub struct Output {
    log: SandboxLog,
    level: Level,
}

pub fn clip(text: &str) -> Cow<'_, str> {
    match text.len() > MESSAGE_BYTES_MAX {
        true => {
            format!("{}… ({} bytes)", &text[..text.floor_char_boundary(MESSAGE_BYTES_MAX)], text.len()).into()
        }
        false => text.into(),
    }
}

impl SandboxLog {
    pub fn new(log: AppLog, source: Source<'static>, request: RequestId) -> Self {
        Self(Arc::new(Mutex::new(State { log, source, request, unfinished_lines: Default::default() })))
    }

    pub fn output(&self, level: Level) -> Output {
        Output { log: self.clone(), level }
    }

    pub fn write(&self, level: Level, text: &str) {
        self.0.lock().write(level, text);
    }

    pub fn begin_request(&self, request: RequestId) {
        self.0.lock().request = request;
    }

    pub fn end_request(&self) {
        self.0.lock().finish_lines();
    }
}

impl State {
    fn write(&self, level: Level, text: &str) {
        self.log.write(&self.source, self.request, Event::Message { level, text: clip(text) });
    }

    fn line(&mut self, level: Level) -> &mut Vec<u8> {
        &mut self.unfinished_lines[usize::from(level == Level::Error)]
    }

    fn finish_line(&mut self, level: Level) {
        let line = std::mem::take(self.line(level));
        if !line.trim_ascii().is_empty() {
            self.write(level, String::from_utf8_lossy(&line).trim_end());
        }
    }

    fn finish_lines(&mut self) {
        self.finish_line(Level::Info);
        self.finish_line(Level::Error);
    }
}

/// A guest that traps may have been in the middle of saying why.
impl Drop for State {
    fn drop(&mut self) {
        self.finish_lines();
    }
}

impl log::Host for Host {
    fn write(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            log::Level::Debug => Level::Debug,
            log::Level::Info => Level::Info,
            log::Level::Warning => Level::Warning,
            log::Level::Error => Level::Error,
        };
        self.log.write(level, &message);
        Ok(())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > OUTPUT_WRITE_BYTES_MAX {
            return Err(wasmtime_wasi::p2::StreamError::trap(
                "a write was longer than `check-write` allowed",
            ));
        }
        let mut state = self.log.0.lock();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            state.line(self.level).extend_from_slice(piece);
            if piece.ends_with(b"\n") || state.line(self.level).len() >= MESSAGE_BYTES_MAX {
                state.finish_line(self.level);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(OUTPUT_WRITE_BYTES_MAX)
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
