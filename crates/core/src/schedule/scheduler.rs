//! Fires the schedules.
//!
//! Every node runs this, and none is the leader. Each change to a schedule is a compare-and-set on
//! its row, and a firing commits its task together with that change. So of the nodes that find a
//! schedule due, only one fires it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use metrics::counter;
use parking_lot::Mutex;
use serde::Serialize;
use taskhold_protocol::model::{
    ContextId, Error, Message, MessageId, Owner, Role, TaskId, TenantId, Timestamp,
};
use tokio::time::{sleep, timeout};

use super::{Overlap, Schedule};
use crate::{
    auth::ANONYMOUS,
    background::Loops,
    store::{ScheduleRow, ScheduleStore, StoreError},
    supervisor::{Creation, Input, Refusal, Supervisor, retry_on_race},
    task::Request,
};

/// The longest time between two reads of the rows, which another node's operator may have changed.
const POLL_EVERY: Duration = Duration::from_secs(1);

type Schedules = BTreeMap<String, Schedule>;

/// Fires a node's schedules, and carries out operators' commands on them.
pub struct Scheduler {
    supervisor: Supervisor,
    schedules: Mutex<Arc<Schedules>>,
}

/// A schedule as operators see it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    name: String,
    tenant: TenantId,
    timing: String,
    message: String,
    overlap: Overlap,
    paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_task_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_fired_at: Option<Timestamp>,
}

impl Scheduler {
    /// Starts firing `schedules` in the background.
    pub fn start(
        supervisor: Supervisor,
        schedules: BTreeMap<String, Schedule>,
        loops: &mut Loops,
    ) -> Arc<Self> {
        let scheduler = Arc::new(Self { supervisor, schedules: Mutex::new(schedules.into()) });
        loops.spawn("schedules", &scheduler, Self::keep_firing);
        scheduler
    }

    /// Fires these schedules from now on, in place of the earlier ones.
    pub fn replace(&self, schedules: BTreeMap<String, Schedule>) {
        *self.schedules.lock() = schedules.into();
    }

    fn current(&self) -> Arc<Schedules> {
        self.schedules.lock().clone()
    }

    /// The schedules that this node has, by name.
    pub async fn list(&self) -> Result<Vec<ScheduleStatus>, Error> {
        let status = |(schedule, row): (&Schedule, ScheduleRow)| {
            let (last_task_id, last_fired_at) = row.last_task.unzip();
            ScheduleStatus {
                name: row.name,
                tenant: schedule.tenant.clone(),
                timing: schedule.timing.to_string(),
                message: schedule.message.text(),
                overlap: schedule.overlap,
                paused: row.is_paused,
                next_at: schedule.timing.next_after(row.checked_at).filter(|_| !row.is_paused),
                last_task_id,
                last_fired_at,
            }
        };
        Ok(self.read(&self.current()).await?.into_iter().map(status).collect())
    }

    /// Pauses or resumes a schedule. The times that pass during a pause are not made up for.
    pub async fn set_paused(&self, name: &str, is_paused: bool) -> Result<(), Error> {
        retry_on_race(|| async {
            let (_, row) = self.find(name).await?;
            if row.is_paused == is_paused {
                return Ok(());
            }
            let checked_at = row.checked_at.max(Timestamp::now());
            self.save(ScheduleRow { is_paused, checked_at, ..row }, None).await
        })
        .await
    }

    /// Starts a task now, even if the schedule is paused or its last task is unfinished.
    pub async fn fire_now(&self, name: &str) -> Result<TaskId, Error> {
        let id = retry_on_race(|| async {
            let (schedule, row) = self.find(name).await?;
            self.fire(&schedule, row, Timestamp::now()).await
        })
        .await?;
        // The task is created from its inbox a moment later, and the operator will want to look at it.
        _ = timeout(Duration::from_secs(5), async {
            while self.supervisor.node().row(&id).await.is_err() {
                sleep(Duration::from_millis(5)).await;
            }
        })
        .await;
        Ok(id)
    }

    async fn keep_firing(self: Arc<Self>) {
        let mut schedules = Arc::default();
        while !self.supervisor.node().is_draining() {
            let current = self.current();
            if !Arc::ptr_eq(&current, &schedules) {
                // An error needs no report here, because the heartbeat logs an outage of the store.
                while retry_on_race(|| self.register(&current)).await.is_err() {
                    sleep(POLL_EVERY).await;
                }
                schedules = current;
            }
            let mut wake_at = Timestamp::now() + POLL_EVERY;
            for (schedule, row) in self.read(&schedules).await.unwrap_or_default() {
                let now = Timestamp::now();
                let due = schedule.timing.next_after(row.checked_at).filter(|_| !row.is_paused);
                if let Some(due) = due.filter(|due| *due <= now) {
                    _ = self
                        .fire_or_skip(schedule, ScheduleRow { checked_at: now, ..row }, due)
                        .await;
                }
                wake_at = wake_at.min(schedule.timing.next_after(now).unwrap_or(wake_at));
            }
            sleep(wake_at.since(Timestamp::now()).min(POLL_EVERY)).await;
        }
    }

    /// Saves each schedule that is new or has a new timing, so that it counts from now. This is done
    /// only at a start or a reload, or the old and the new nodes of a deploy would keep undoing each
    /// other.
    async fn register(&self, schedules: &Schedules) -> Result<(), Refusal> {
        for (schedule, row) in self.read(schedules).await? {
            let timing = schedule.timing.to_string();
            if row.revision == 0 || row.timing != timing {
                let checked_at = row.checked_at.max(Timestamp::now());
                self.save(ScheduleRow { timing, checked_at, ..row }, None).await?;
            }
        }
        Ok(())
    }

    async fn fire_or_skip(
        &self,
        schedule: &Schedule,
        row: ScheduleRow,
        due: Timestamp,
    ) -> Result<(), Refusal> {
        let name = row.name.clone();
        if schedule.overlap == Overlap::Allow || !self.has_unfinished_task(&row).await? {
            return self.fire(schedule, row, due).await.map(drop);
        }
        self.save(row, None).await?;
        tracing::debug!(schedule = name, "skipping a firing, because the last task is unfinished");
        counter!("taskhold_schedule_firings_total", "outcome" => "skipped").increment(1);
        Ok(())
    }

    async fn has_unfinished_task(&self, row: &ScheduleRow) -> Result<bool, Error> {
        let (Some((id, _)), node) = (&row.last_task, self.supervisor.node()) else {
            return Ok(false);
        };
        // The task moves from the inbox to a row in one commit, so the inbox must be read first.
        let is_coming = match node.store.inboxes() {
            Some(inboxes) => !inboxes.inbox(id).await?.is_empty(),
            None => false,
        };
        match node.row(id).await {
            Err(Error::TaskNotFound) => Ok(is_coming),
            task => Ok(!task?.state.is_terminal()),
        }
    }

    async fn fire(
        &self,
        schedule: &Schedule,
        row: ScheduleRow,
        due: Timestamp,
    ) -> Result<TaskId, Refusal> {
        let tenant = self.supervisor.node().tenants.get(&schedule.tenant).await?;
        let tenant = tenant
            .ok_or_else(|| Error::Unsupported("This node lacks the schedule's tenant".into()))?;
        let caller = schedule.caller.clone().unwrap_or_else(|| match tenant.is_open() {
            true => ANONYMOUS.into(),
            false => format!("schedule:{}", row.name).into(),
        });
        let (id, context_id) = (TaskId::generate(), ContextId::generate());
        let mut message = Message {
            message_id: MessageId::generate(),
            role: Role::User,
            ..schedule.message.addressed_to(&id, &context_id)
        };
        message.metadata.insert("schedule".into(), row.name.as_str().into());
        message.metadata.insert("scheduledFor".into(), due.to_string().into());
        let request = Request { method: "schedule".into(), ..Request::default() };
        let creation = Creation {
            owner: Owner { tenant: tenant.id.clone(), caller },
            context_id,
            agent: tenant.agent.name.clone(),
            origin: Arc::new(tenant.origin(&tenant.agent, message, request)),
        };
        let last_task = Some((id.clone(), Timestamp::now()));
        self.save(ScheduleRow { last_task, ..row }, Some(&Input::Create(creation).encode()))
            .await?;
        counter!("taskhold_schedule_firings_total", "outcome" => "fired").increment(1);
        self.supervisor.read_inbox_of(id.clone());
        Ok(id)
    }

    /// Each schedule with its row. One that has no row yet gets a new one, at revision 0.
    async fn read<'a>(
        &self,
        schedules: &'a Schedules,
    ) -> Result<Vec<(&'a Schedule, ScheduleRow)>, Error> {
        if schedules.is_empty() {
            return Ok(Vec::new());
        }
        let rows = self.store()?.schedules().await?;
        let mut rows = BTreeMap::from_iter(rows.into_iter().map(|row| (row.name.clone(), row)));
        let new = |name: &String, schedule: &Schedule| ScheduleRow {
            name: name.clone(),
            revision: 0,
            timing: schedule.timing.to_string(),
            checked_at: Timestamp::now(),
            is_paused: false,
            last_task: None,
        };
        Ok(schedules
            .iter()
            .map(|(name, it)| (it, rows.remove(name).unwrap_or_else(|| new(name, it))))
            .collect())
    }

    async fn find(&self, name: &str) -> Result<(Schedule, ScheduleRow), Error> {
        let schedules = self.current();
        let found = self.read(&schedules).await?.into_iter().find(|(_, row)| row.name == name);
        let found = found.map(|(schedule, row)| (schedule.clone(), row));
        found.ok_or_else(|| Error::MethodNotFound("This node has no such schedule".into()))
    }

    async fn save(&self, row: ScheduleRow, item: Option<&str>) -> Result<(), Refusal> {
        let next = ScheduleRow { revision: row.revision + 1, ..row };
        if self.store()?.save_schedule(&next, item).await? { Ok(()) } else { Err(Refusal::Raced) }
    }

    fn store(&self) -> Result<&dyn ScheduleStore, StoreError> {
        self.supervisor.node().store.scheduler().ok_or(StoreError::Unsupported("keep schedules"))
    }
}
