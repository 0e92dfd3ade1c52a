//! The engine of taskhold: the task state machine, the API that agents are written against, the
//! store traits, and the supervisor that runs tasks.
//!
//! Programs use it through the `taskhold` crate, which adds the server and the databases. The
//! modules that are hidden from these docs are shared with that crate, and may change at any time.

pub mod agent;
pub mod auth;
#[doc(hidden)]
pub mod background;
mod backoff;
#[doc(hidden)]
pub mod budget;
mod metric_catalog;
pub mod push;
#[doc(hidden)]
pub mod reader;
#[doc(hidden)]
pub mod readiness;
mod run;
pub mod schedule;
#[doc(hidden)]
pub mod search;
#[doc(hidden)]
pub mod service;
mod signature;
#[cfg(test)]
mod simulation;
pub mod store;
#[doc(hidden)]
pub mod supervisor;
#[doc(hidden)]
pub mod task;
mod tenant;
mod worker;

pub use agent::{Agent, Step, TaskContext, Wait};
#[doc(hidden)]
pub use metric_catalog::declare_metrics;
pub use taskhold_protocol::model::{self, AgentCard, Artifact, Message, Part, Skill};
#[doc(hidden)]
pub use tenant::{ApiKey, Directory};
pub use tenant::{Limits, Tenant, Tenants};
pub use worker::Worker;
