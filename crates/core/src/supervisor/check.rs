//! A check to run before a deploy. It replays an agent's unfinished tasks on the new code, to see
//! which would be held. Each replay is an ordinary run whose commands are thrown away, so no step
//! runs and nothing is stored.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use serde::Serialize;
use taskhold_protocol::model::{Error, Task, TaskId, TaskState, TenantId, Timestamp};
use tokio::{sync::Notify, time::timeout};

use super::planning::CATCH_UP_TIME;
use crate::{
    agent,
    agent::Hosted,
    reader::TaskReader,
    run::{Host, RunHandle, Setup, TaskInfo},
    store::{StoreError, TaskRow},
    task::{Command, Ending, Entry, Export, Failure, Journal},
};

const AT_ONCE: usize = 64;
/// How long the replay of one task may take.
const REPLAY_TIMEOUT: Duration = Duration::from_secs(30);

/// What new code would do with the tasks that are under way.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TaskCheck {
    /// How many unfinished tasks were replayed.
    pub checked: usize,
    /// The tasks that would be held.
    pub held: Vec<TaskFinding>,
    /// The tasks that the check cannot judge, because something would have to run first.
    pub unsure: Vec<TaskFinding>,
}

/// A task that a [`TaskCheck`] reports as held or unsure.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskFinding {
    /// The task.
    pub id: TaskId,
    /// Its tenant.
    pub tenant: TenantId,
    /// What its journal expects and what the code did instead, or why the check is unsure.
    pub text: String,
}

/// What new code would do with one task.
#[derive(Debug, Serialize)]
#[serde(tag = "verdict", content = "text", rename_all = "snake_case")]
pub enum Finding {
    Fits,
    /// The code fits the journal, and then ends with this error.
    Fails(String),
    Held(String),
    Unsure(String),
}

/// Replays each unfinished task on the agent that `candidate` gives for it, if any.
pub async fn check_tasks<'a>(
    reader: &TaskReader,
    candidate: impl Fn(&TaskRow) -> Option<&'a Hosted> + Sync,
) -> Result<TaskCheck, Error> {
    let rows = reader.unfinished(|row| candidate(row).is_some()).await?;
    let rows = Vec::from_iter(rows.into_iter().filter_map(|row| Some((candidate(&row)?, row))));

    let mut check = TaskCheck { checked: rows.len(), ..TaskCheck::default() };
    let replays =
        rows.iter().map(|(agent, row)| replay(reader, agent, row).map(move |it| (row, it)).boxed());
    let mut replays = stream::iter(Vec::from_iter(replays)).buffered(AT_ONCE);
    while let Some((row, finding)) = replays.next().await {
        let about =
            |text| TaskFinding { id: row.id.clone(), tenant: row.owner.tenant.clone(), text };
        match finding? {
            Finding::Fits | Finding::Fails(_) => {}
            Finding::Held(text) => check.held.push(about(text)),
            Finding::Unsure(text) => check.unsure.push(about(text)),
        }
    }
    Ok(check)
}

/// Replays an exported task on `agent`. The task may have finished.
pub async fn check_export(export: &Export, agent: &Hosted) -> Result<Finding, Error> {
    let Export { id, context_id, owner, origin, .. } = export;
    let (id, context_id, owner) = (id.clone(), context_id.clone(), owner.clone());
    let info = TaskInfo { id, context_id, owner, origin: origin.clone() };
    let has_failed = matches!(export.state, TaskState::Failed | TaskState::Rejected);
    Ok(match replay_journal(agent, info, export.journal()).await? {
        Finding::Fails(_) if has_failed => Finding::Fits,
        finding => finding,
    })
}

async fn replay(reader: &TaskReader, agent: &Hosted, row: &TaskRow) -> Result<Finding, Error> {
    let mut machine = match reader.machine(row).await {
        Err(StoreError::Erased) => return Ok(Finding::Fits),
        Err(error @ StoreError::Corrupt(_)) => return Ok(Finding::Held(error.to_string())),
        machine => machine?,
    };
    // The deploy will interrupt any attempt that is running.
    for entry in machine.decide(Command::Recover, Timestamp::now())? {
        machine.apply(entry);
    }
    let TaskRow { id, context_id, owner, .. } = row.clone();
    let info = TaskInfo { id, context_id, owner, origin: machine.origin };
    replay_journal(agent, info, machine.journal).await
}

async fn replay_journal(
    agent: &Hosted,
    info: TaskInfo,
    journal: Journal,
) -> Result<Finding, Error> {
    let has_commands = Arc::new(Notify::new());
    let setup = Setup {
        info,
        journal,
        host: Box::new(NoLease(has_commands.clone())),
        eager_start: true,
        is_held: false,
        has_notice: false,
        is_one_way: false,
        has_failed_attempt: false,
    };
    let run = agent.run(setup, CATCH_UP_TIME.0);
    let ending = timeout(REPLAY_TIMEOUT, until_it_ends(&run, &has_commands)).await;
    if !run.reports_claims()
        && matches!(ending, Ok(Ending::Idle { .. } | Ending::Completed(_) | Ending::Failed(_)))
    {
        let why = "The worker reports no claims, so it cannot be checked. Upgrade its SDK";
        return Err(Error::Unsupported(why.into()));
    }
    Ok(match ending {
        Ok(Ending::Held(mismatch)) => Finding::Held(mismatch.text),
        Ok(Ending::WorkerFailed { reason, .. }) => return Err(Error::Unsupported(reason)),
        Ok(_) if run.is_behind() => Finding::Unsure(
            "The check cannot see past a call that is marked as added, since it runs none.".into(),
        ),
        Ok(Ending::Failed(error)) => Finding::Fails(error.to_string()),
        Ok(_) => Finding::Fits,
        Err(_) => Finding::Unsure("The code did not come to a step, a wait or its end.".into()),
    })
}

/// Stands in for the actor. Each call that asks the actor for something gets a backoff that never
/// ends.
async fn until_it_ends(run: &RunHandle, has_commands: &Notify) -> Ending {
    loop {
        has_commands.notified().await;
        for command in run.take_commands() {
            match command {
                Command::End(ending) => return ending,
                Command::Begin { key, .. }
                | Command::Perform { key, .. }
                | Command::Wait { key, .. } => {
                    let (at, error) = (Timestamp::now(), Failure::transient("It is only a check."));
                    run.tell(vec![(
                        Entry::Retried { key, error, at, until: Some(at + Duration::MAX) },
                        0,
                    )]);
                }
                _ => {}
            }
        }
    }
}

/// No body starts without the lease, and this host never has it.
struct NoLease(Arc<Notify>);

impl Host for NoLease {
    fn pump(&self) {
        self.0.notify_one();
    }

    fn leased(&self) -> BoxFuture<'_, ()> {
        pending().boxed()
    }

    fn earlier_tasks(
        &self,
        _: &TaskInfo,
        _: usize,
    ) -> BoxFuture<'static, agent::Result<Vec<Task>>> {
        pending().boxed()
    }
}
