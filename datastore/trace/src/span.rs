//! A span that is under way. It ends when it is dropped.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use futures_util::FutureExt;

use crate::context::{CURRENT, Place, clipped};
use crate::{Collector, Context, Kind, Parent, SpanId, SpanRecord, TraceId};

/// Stands for the parent of a trace's first span.
const NO_SPAN: SpanId = SpanId(0);

#[derive(Default)]
pub struct Span {
    /// That of the work inside it.
    pub context: Context,
    /// `None` if nothing is recorded.
    began: Option<Instant>,
}

/// While it lives, its span is the task's current one.
pub struct Entered(Option<Box<(Span, Context)>>);

/// Gives `work` a span under the current one.
pub fn traced<F: Future>(name: &str, work: F) -> impl Future<Output = F::Output> + use<F> {
    Context::current().begin(Kind::Work, name).cover(work)
}

/// As [`traced`], for the rest of a function. Its task must do nothing else meanwhile.
pub fn enter(name: &str) -> Entered {
    let swap = |current: &RefCell<Context>| {
        if !current.borrow().is_sampled() {
            return None;
        }
        let span = Some(current.borrow().begin(Kind::Work, name)).filter(|span| span.began.is_some())?;
        let outer = current.replace(span.context.clone());
        Some(Box::new((span, outer)))
    };
    Entered(CURRENT.try_with(swap).ok().flatten())
}

/// On the current span.
pub fn note(name: &str, value: impl Display) {
    let _ = CURRENT.try_with(|current| current.borrow().note(name, value));
}

/// On the current span.
pub fn fail(cause: impl Display) {
    let _ = CURRENT.try_with(|current| current.borrow().fail(cause));
}

impl Context {
    /// A sampled trace that has no span yet.
    pub fn of_new_trace(collector: &Arc<Collector>, owner: u64) -> Self {
        let parent = Parent { trace: TraceId(fastrand::u128(1..)), span: NO_SPAN, is_sampled: true };
        Self::under(parent, None, collector, owner)
    }

    pub fn begin(&self, kind: Kind, name: impl Display) -> Span {
        let Some((outer, sink)) = self.0.as_ref().and_then(|outer| Some((outer, outer.sink.as_ref()?)))
        else {
            return Span { context: self.clone(), began: None };
        };
        let (Parent { trace, span, .. }, state) = (outer.parent, outer.state.clone());
        if sink.spans_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            sink.collector.dropped.fetch_add(1, Relaxed);
            let place = Place { parent: outer.parent, state, sink: None, record: None.into() };
            return Span { context: Self(Some(place.into())), began: None };
        }
        let record = SpanRecord {
            trace,
            id: SpanId(fastrand::u64(1..)),
            parent: (span != NO_SPAN).then_some(span),
            kind,
            name: clipped(name),
            began: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64,
            duration_micros: 0,
            notes: Vec::new(),
            failure: None,
        };
        let parent = Parent { span: record.id, ..outer.parent };
        let place = Place { parent, state, sink: Some(sink.clone()), record: Some(record).into() };
        Span { context: Self(Some(place.into())), began: Some(Instant::now()) }
    }
}

impl Span {
    /// It ends with `work`.
    pub fn cover<F: Future>(self, work: F) -> impl Future<Output = F::Output> + use<F> {
        self.context.clone().cover(work).map(move |output| (output, drop(self)).0)
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if let (Some(began), Some(place)) = (self.began, &self.context.0)
            && let (Some(sink), Some(record)) = (&place.sink, place.record.lock().take())
        {
            let duration_micros = began.elapsed().as_micros() as u64;
            sink.collector.add(sink.owner, SpanRecord { duration_micros, ..record });
        }
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let Some((span, outer)) = self.0.take().map(|entered| *entered) else { return };
        // A sandbox that is dropped in the middle of a call may be dropped by any task.
        let _ = CURRENT.try_with(|current| {
            if current.borrow().parent() == span.context.parent() {
                current.replace(outer);
            }
        });
    }
}
