//! What one tenant may use of one node.

/// What one tenant may use of one node. A request over a limit gets 429 or `RESOURCE_EXHAUSTED`.
#[derive(Clone, Debug)]
pub struct Limits {
    #[doc(hidden)]
    pub running: Option<usize>,
    pub(crate) queued: usize,
    pub(crate) streams: usize,
    #[doc(hidden)]
    pub rate: Option<u32>,
    #[doc(hidden)]
    pub burst: Option<u32>,
    #[doc(hidden)]
    pub connections: Option<usize>,
    #[doc(hidden)]
    pub buffered_bytes: Option<usize>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            running: None,
            queued: 100_000,
            streams: 20_000,
            rate: None,
            burst: None,
            connections: None,
            buffered_bytes: None,
        }
    }
}

impl Limits {
    /// The most tasks that run at once. Others queue on disk, and parked tasks do not count.
    ///
    /// By default it is a quarter of the server's `Builder::max_running`, or all of that on a
    /// server with no other tenant.
    pub fn max_running(self, running: usize) -> Self {
        Self { running: Some(running), ..self }
    }

    /// The most tasks that queue before new ones are refused; 100,000 by default.
    pub fn max_queued(self, queued: usize) -> Self {
        Self { queued, ..self }
    }

    /// The most streams that are open at once; 20,000 by default.
    pub fn max_streams(self, streams: usize) -> Self {
        Self { streams, ..self }
    }

    /// The most connections that have a request or a stream under way.
    ///
    /// By default it is a quarter of the server's `Builder::max_connections`, or nearly all of that
    /// on a server with no other tenant.
    pub fn max_connections(self, connections: usize) -> Self {
        Self { connections: Some(connections), ..self }
    }

    /// The most memory that requests and replies take at once.
    ///
    /// By default it is a quarter of the server's `Builder::max_buffered_bytes`, or all of that on
    /// a server with no other tenant.
    pub fn max_buffered_bytes(self, bytes: usize) -> Self {
        Self { buffered_bytes: Some(bytes), ..self }
    }

    /// The sustained rate of requests, for all the tenant's callers together. Unlimited by default.
    pub fn requests_per_second(self, rate: u32) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// How many requests may arrive at once after an idle period; one second's worth by default.
    pub fn burst(self, burst: u32) -> Self {
        Self { burst: Some(burst), ..self }
    }

    /// The most tasks that the tenant may run at once on a node that has `capacity` slots.
    pub(crate) fn running_within(&self, capacity: usize) -> usize {
        self.running.unwrap_or(capacity.div_ceil(4))
    }
}
