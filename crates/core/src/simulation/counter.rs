//! Reads one of the engine's counters, to show that a simulation has reached the code behind it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

/// How much `work` adds to the counter `name` on this thread.
pub(super) fn count(name: &'static str, work: impl FnOnce()) -> u64 {
    let recorder = OneCounter { name, value: Arc::default() };
    metrics::with_local_recorder(&recorder, work);
    recorder.value.load(Ordering::Relaxed)
}

struct OneCounter {
    name: &'static str,
    value: Arc<AtomicU64>,
}

impl Recorder for OneCounter {
    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        match key.name() == self.name {
            true => Counter::from_arc(self.value.clone()),
            false => Counter::noop(),
        }
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }

    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}
