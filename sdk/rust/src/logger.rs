//! Sends the `log` crate's records, and panics, to the app's log. A job reports its own panics.

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::platform::log as host;

struct Logger;

pub fn install() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        let place = panic.location().map(|location| format!(" at {location}")).unwrap_or_default();
        let text = format!("panicked{place}: {message}");
        match crate::jobs::is_in_task() {
            true => crate::platform::job_task::explain(&text),
            false => host::write(host::Level::Error, &text),
        }
    }));
}

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let level = match record.level() {
            Level::Error => host::Level::Error,
            Level::Warn => host::Level::Warning,
            Level::Info => host::Level::Info,
            Level::Debug | Level::Trace => host::Level::Debug,
        };
        host::write(level, &record.args().to_string());
    }

    fn flush(&self) {}
}
