//! Retrying a failed task. A finished task never changes, so the retry is a new one.

use std::{slice, sync::Arc, time::Duration};

use taskhold_protocol::model::{Error, TaskId, TaskState, Timestamp};
use tokio::time::{Instant, sleep};

use super::{Service, conversation::next_turn, resend};
use crate::{
    agent::Conversation,
    store::{Assignment, Post, TaskRow, WriteExtras},
    supervisor::{Input, NewTask, Refusal, retry_on_race},
    task::{Need, Origin, Retry, RetryOf, RetryPlan},
};

/// How long a retry waits for the cancel hook of a task that failed at its deadline.
const HOOK_WAIT: Duration = Duration::from_secs(5);

impl Service {
    /// Starts a task with the failed one's message, owner and finished work, and returns its id.
    /// With `from`, it keeps only what came before the step of that name.
    ///
    /// Asking again with the same `from` returns the same task. To get another, name the latest
    /// retry as `after`: only the retries since that one then count.
    pub async fn retry(
        &self,
        failed: &TaskRow,
        from: Option<&str>,
        after: Option<&TaskId>,
    ) -> Result<TaskId, Error> {
        if failed.state != TaskState::Failed {
            let why = format!("The task is {}; only a failed one can be retried", failed.state);
            return Err(Error::Unsupported(why));
        }
        let failed = self.after_its_hook(failed.clone()).await?;
        let dedup = Some(resend::retry_dedup_key(&failed.id, from, after));
        let _resend_lock = self.resends.in_flight.lock(dedup).await;
        let failed = &self.supervisor.node().row(&failed.id).await?;
        if let Some(earlier) = self.earlier_retry(failed, from, after).await? {
            return Ok(earlier);
        }
        let note = |id: &TaskId| {
            let from = from.map(String::from);
            Input::RetriedAs(Retry { id: id.clone(), at: Timestamp::now(), from })
        };
        let id = retry_on_race(|| async {
            // Another node may have started the retry, and not have noted it yet.
            if let Some(earlier) = self.resends.first_task(dedup).await? {
                return Ok(earlier);
            }
            let mut task = self.successor(failed, from).await?;
            task.extras.dedup = dedup;
            // The note commits with the new task, so a crash cannot leave a retry without one.
            if self.store().inboxes().is_some() {
                let body = note(&task.id).encode().into();
                task.extras.posts.push(Post { task: failed.id.clone(), body });
            }
            self.create_with_webhooks(task, failed).await
        })
        .await?;
        self.supervisor.apply(&failed.id, note(&id)).await?;
        Ok(id)
    }

    /// The retry from the same step that the task has had since the retry `after`, if there is one.
    async fn earlier_retry(
        &self,
        failed: &TaskRow,
        from: Option<&str>,
        after: Option<&TaskId>,
    ) -> Result<Option<TaskId>, Error> {
        let retries = self.supervisor.node().reader.machine(failed).await?.retried_as;
        if after.is_some_and(|after| retries.iter().all(|retry| retry.id != *after)) {
            return Err(Error::invalid("after", "names no retry of this task"));
        }
        let mut since = retries.into_iter().rev().take_while(|retry| Some(&retry.id) != after);
        let Some(Retry { id, .. }) = since.find(|retry| retry.from.as_deref() == from) else {
            return Ok(None);
        };
        if self.store().rows(slice::from_ref(&id)).await?.is_empty() {
            return Err(Error::Unsupported(format!(
                "The task was retried as {id}, which has been erased. To run it once more, give \
                 that id as `after`"
            )));
        }
        Ok(Some(id))
    }

    async fn create_with_webhooks(
        &self,
        mut task: NewTask,
        failed: &TaskRow,
    ) -> Result<TaskId, Refusal> {
        let node = self.supervisor.node();
        let mut configs = self.push.for_retry(failed, &task.id).await?;
        // A commit holds one config. The others get every event too, because they start at the first.
        task.extras.config = configs.pop();
        let id = self.supervisor.create(task).await?.0.id;
        for config in configs {
            let row = node.row(&id).await?;
            node.push_store()?.put_config(&row, &config, usize::MAX, Timestamp::now()).await?;
        }
        Ok(id)
    }

    /// Waits until the task's cancel hook has ended and its assignment is idle, but no longer than
    /// `HOOK_WAIT`. Returns the latest row.
    async fn after_its_hook(&self, mut row: TaskRow) -> Result<TaskRow, Error> {
        let wait_ends = Instant::now() + HOOK_WAIT;
        while row.assignment != Assignment::Idle && Instant::now() < wait_ends {
            sleep(Duration::from_millis(20)).await;
            let mut rows = self.store().rows(slice::from_ref(&row.id)).await?;
            row = rows.pop().ok_or(Error::TaskNotFound)?;
        }
        Ok(row)
    }

    async fn successor(&self, failed: &TaskRow, from: Option<&str>) -> Result<NewTask, Error> {
        let TaskRow { owner, context_id, dialect, agent, .. } = failed.clone();
        let node = self.supervisor.node();
        let missing = || Error::Unsupported("This node does not have the task's agent".into());
        let tenant = node.tenants.get(&owner.tenant).await?.ok_or_else(missing)?;
        let hosted = tenant.agent_named(&agent).ok_or_else(missing)?;
        let turn = match hosted.conversation {
            Conversation::Parallel => None,
            _ => Some(next_turn(&self.line(&owner, &context_id).await?)?),
        };

        let (machine, mut plan) = node.reader.project::<RetryPlan>(failed).await?;
        // The cancel hook has not ended. It could undo work that the retry relies on, and the
        // result of a step may not be saved yet.
        if machine.need() == Need::Run {
            let why = "The task's cancel hook has not ended yet; retry it when it has";
            return Err(Error::Unsupported(why.into()));
        }
        from.iter().try_for_each(|step| plan.cut_before(step, &machine))?;
        let (id, old) = (TaskId::generate(), &machine.origin);
        let mut message = old.message.addressed_to(&id, &context_id);
        message.reference_task_ids.push(failed.id.clone());
        let (previous, first) = (failed.id.clone(), old.first(&failed.id).clone());
        let origin = Arc::new(Origin {
            preamble: old.preamble.iter().map(|it| it.addressed_to(&id, &context_id)).collect(),
            retries: Some(RetryOf { previous, first }),
            key_format: old.key_format,
            // The journal has calls to read messages only if the failed task took them.
            steering: old.steering,
            ..tenant.origin(hosted, message, old.request.clone())
        });
        Ok(NewTask {
            initial_commands: plan.into_commands(machine, &id),
            id,
            context_id,
            owner,
            tenant,
            agent,
            dialect,
            alias: None,
            origin,
            turn,
            extras: WriteExtras::default(),
            eager_start: false,
        })
    }
}
