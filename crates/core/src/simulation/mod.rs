//! A seeded simulation of several nodes, workers and clients, in virtual time.
//!
//! Each [`node`] is the real service, supervisor and executors, in a [`process`] that the [`world`]
//! can pause or crash. The nodes share a [`store`] in memory. [`client`]s send them tasks whose
//! random [`program`]s run on the [`rust_agent`] or in a [`worker`], while the world injects
//! [`faults`]. The [`ledger`] records what really happened, and checks the guarantees against it.
//!
//! A second workload, the [`scenarios`], runs on the same nodes and store in place of those jobs. It
//! covers conversations, children, steering, schedules and `max_running`.
//!
//! Everything runs on one thread and uses one random number generator, so a seed always gives the
//! same result.
//!
//! ```sh
//! # A few seeds.
//! cargo test -p taskhold-core --lib simulation
//! # One seed. If it fails, this prints the history of the task.
//! SIMULATION_SEEDS=17 cargo test -p taskhold-core --lib every_promise
//! SIMULATION_SEEDS=17 cargo test -p taskhold-core --lib every_scenario
//! # The long runs, each of over 10,000 faults.
//! SIMULATION_SEEDS=0..200 cargo test -p taskhold-core --lib every_promise -- --nocapture
//! SIMULATION_SEEDS=0..200 cargo test -p taskhold-core --lib every_scenario -- --nocapture
//! ```

mod client;
mod counter;
mod faults;
mod interpreter;
mod ledger;
mod node;
mod process;
mod program;
mod requests;
mod rust_agent;
mod scenarios;
mod store;
mod tests;
mod worker;
mod world;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicBool},
};

use parking_lot::Mutex;
use tokio::runtime::Handle;

/// The state that all the processes of one simulation share.
pub(crate) struct Shared {
    workload: world::Workload,
    ledger: Arc<ledger::Ledger>,
    observer: Arc<scenarios::Observer>,
    database: Arc<Mutex<store::Database>>,
    /// The nodes that accept requests.
    addresses: Mutex<Vec<node::Address>>,
    workers: BTreeMap<&'static str, Arc<Mutex<worker::WorkerProcess>>>,
    /// Runs the clients and the workers.
    outside: Handle,
    operator_resumes: AtomicBool,
    injected: Mutex<BTreeMap<faults::Fault, usize>>,
}
