//! Webhooks: a task's events, posted to each of its push configs at least once and in order.
//!
//! A [`Policy`] says where deliveries may go, a [`SecretKey`] encrypts the stored configs, and a
//! tenant's [`SigningSecret`] lets its receivers verify what they get.

// Delivery only reads what tasks have already committed, so it can never delay a task. The
// `dispatcher` claims due configs from the store, as many as the `limiter` allows, and starts a
// `job` for each. In a job, the `reader` finds the events after the config's cursor, the `sender`
// posts them, and `retry` decides what happens after a failure.

mod active_jobs;
mod address;
mod configs;
mod dispatcher;
mod job;
mod key;
mod limiter;
mod policy;
mod reader;
mod retry;
mod rotation;
mod sender;
mod service;
mod status;
mod target;

#[doc(hidden)]
pub use configs::{CheckedConfig, id_for};
pub use key::{InvalidSecretKey, SecretKey};
pub use policy::{AddressRange, HostPattern, InvalidRule, Policy};
#[doc(hidden)]
pub use service::PushService;
#[doc(hidden)]
pub use status::DeliveryStatus;

pub use crate::signature::{InvalidSigningSecret, SigningSecret};
