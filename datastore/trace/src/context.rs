//! The trace and the span that the current task works under.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::futures::TaskLocalFuture;

use crate::{Collector, Parent, SpanRecord};

/// Of one request or call, on one node.
pub(crate) const SPANS_MAX: u32 = 1000;

tokio::task_local! {
    pub(crate) static CURRENT: RefCell<Context>;
}

/// The default is that of work outside any trace.
#[derive(Clone, Default)]
pub struct Context(pub(crate) Option<Arc<Place>>);

pub(crate) struct Place {
    pub parent: Parent,
    /// The caller's `tracestate`, which is passed on as it came.
    pub state: Option<Arc<str>>,
    pub sink: Option<Sink>,
    /// Until the span has ended, if it is this node's.
    pub record: Mutex<Option<SpanRecord>>,
}

#[derive(Clone)]
pub(crate) struct Sink {
    pub collector: Arc<Collector>,
    pub owner: u64,
    pub spans_left: Arc<AtomicU32>,
}

/// What a call to another node takes along.
#[derive(Serialize, Deserialize)]
pub struct Carried {
    parent: Parent,
    owner: u64,
}

/// Keeps `work` in the current trace, though another task runs it.
pub fn follow<F: Future>(work: F) -> TaskLocalFuture<RefCell<Context>, F> {
    Context::current().cover(work)
}

impl Context {
    pub fn current() -> Self {
        CURRENT.try_with(|current| current.borrow().clone()).unwrap_or_default()
    }

    /// Goes on from a span that another node or program has. `owner` is that of the app.
    pub fn under(parent: Parent, state: Option<&str>, collector: &Arc<Collector>, owner: u64) -> Self {
        let sink = || Sink { collector: collector.clone(), owner, spans_left: Arc::new(SPANS_MAX.into()) };
        let (state, sink) = (state.map(Arc::from), parent.is_sampled.then(sink));
        Self(Some(Arc::new(Place { parent, state, sink, record: None.into() })))
    }

    pub fn cover<F: Future>(self, work: F) -> TaskLocalFuture<RefCell<Self>, F> {
        CURRENT.scope(self.into(), work)
    }

    pub fn parent(&self) -> Option<Parent> {
        Some(self.0.as_ref()?.parent)
    }

    pub fn state(&self) -> Option<&str> {
        self.0.as_ref()?.state.as_deref()
    }

    pub fn is_sampled(&self) -> bool {
        self.0.as_ref().is_some_and(|place| place.sink.is_some())
    }

    pub fn carried(&self) -> Option<Carried> {
        let place = self.0.as_ref()?;
        Some(Carried { parent: place.parent, owner: place.sink.as_ref()?.owner })
    }

    /// It does nothing once the span has ended, like [`fail`](Self::fail).
    pub fn note(&self, name: &str, value: impl std::fmt::Display) {
        self.edit(|record| record.notes.push((name.into(), clipped(value))));
    }

    pub fn fail(&self, cause: impl std::fmt::Display) {
        self.edit(|record| record.failure = Some(clipped(cause)));
    }

    fn edit(&self, edit: impl FnOnce(&mut SpanRecord)) {
        if let Some(place) = &self.0
            && let Some(record) = &mut *place.record.lock()
        {
            edit(record);
        }
    }
}

impl Carried {
    pub fn arrive(self, collector: &Arc<Collector>) -> Context {
        Context::under(self.parent, None, collector, self.owner)
    }
}

pub(crate) fn clipped(text: impl std::fmt::Display) -> String {
    const BYTES_MAX: usize = 256;
    let mut text = text.to_string();
    text.truncate(text.floor_char_boundary(BYTES_MAX));
    text.shrink_to_fit();
    text
}
