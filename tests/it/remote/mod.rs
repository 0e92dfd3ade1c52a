//! Remote agents: behind a tenant, as tools, and across a crash.

mod durable;
mod front;
mod tools;

use std::time::Duration;

use taskhold::{
    agents::Remote,
    model::{Task, TaskPage},
};

use crate::support::{Embedded, eventually};

fn remote(url: &str) -> Remote {
    Remote::new("librarian", url).poll_every(Duration::from_millis(10))
}

async fn tasks(server: &Embedded) -> Vec<Task> {
    let page = server.client().call("ListTasks", serde_json::json!({})).await.unwrap();
    serde_json::from_value::<TaskPage>(page).unwrap().tasks
}

/// Waits until the server has a task, which must be its only one.
async fn only_task(server: &Embedded) -> Task {
    let probe = async || Some(tasks(server).await).filter(|tasks| !tasks.is_empty());
    let [task] = eventually("a remote task", probe).await.try_into().expect("just one task");
    task
}
