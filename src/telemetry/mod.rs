//! What the other modules use to be seen from outside: spans, the trace that they belong to, and
//! the list of metrics.
//!
//! It installs no subscriber and no recorder. What is logged or traced may name a tenant, a task
//! and a step, and never holds what a client or another server said.

mod catalog;
mod context;
#[cfg(feature = "otlp")]
mod otel;
mod scope;

pub use catalog::declare_metrics;
pub use context::TraceContext;
pub(crate) use scope::span;
pub use scope::{SPANS, Scope, trace_headers};

/// Without OpenTelemetry a span has no place in a trace, and a request's context passes through.
#[cfg(not(feature = "otlp"))]
mod otel {
    use tracing::Span;

    use super::TraceContext;

    pub fn context_of(_: &Span) -> Option<TraceContext> {
        None
    }

    pub fn set_parent(_: &Span, _: &TraceContext) {}

    pub fn add_link(_: &Span, _: &TraceContext) {}
}
