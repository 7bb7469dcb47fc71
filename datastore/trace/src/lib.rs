//! Traces, as in Dapper. A task has a current [`Context`], which goes with each call to another
//! node. Work in a sampled one leaves spans in its node's [`Collector`], and any other leaves nothing.

mod collector;
mod context;
mod ids;
mod span;
#[cfg(test)]
mod tests;

pub use collector::{Collector, Kind, SpanRecord};
pub use context::{Carried, Context, follow};
pub use ids::{Parent, SpanId, TraceId};
pub use span::{Entered, Span, enter, fail, note, traced};
