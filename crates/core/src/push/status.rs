//! What an operator can do with push configs: see their delivery status, and retry them.

use serde::Serialize;
use taskhold_protocol::model::{ConfigId, Error, Timestamp};

use super::{PushService, target::Target};
use crate::store::{Attempt, ConfigRow, Progress, TaskRow};

/// The delivery status of one config. Of the encrypted fields, it shows only the URL's host and
/// port.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryStatus {
    id: ConfigId,
    /// Unknown if the config was stored with another secret key.
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    phase: &'static str,
    delivered: u64,
    pending: u64,
    skipped: u64,
    failures: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    failing_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<String>,
    attempts: Vec<AttemptStatus>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct AttemptStatus {
    started_at: Timestamp,
    duration_ms: u64,
    event: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl From<Attempt> for AttemptStatus {
    fn from(Attempt { started_at, millis, event, error }: Attempt) -> Self {
        Self { started_at, duration_ms: millis, event, error }
    }
}

impl PushService {
    /// The delivery status of each of the task's configs, ordered by id.
    pub async fn status(&self, task: &TaskRow) -> Result<Vec<DeliveryStatus>, Error> {
        let status_of = |row: ConfigRow| {
            let target = self.key().open(&row).and_then(|config| Target::of(&config).ok());
            let Progress { cursor, phase, failures, failing_since, skipped, .. } = row.progress;
            let pending = task.seq.saturating_sub(cursor);
            DeliveryStatus {
                id: row.id,
                host: target.map(|target| target.authority()),
                phase: phase.name(),
                delivered: cursor,
                pending,
                skipped,
                failures,
                failing_since,
                next_at: row.due_at.filter(|_| pending > 0),
                last_error: row.progress.last_error,
                attempts: row.progress.attempts.into_iter().map(AttemptStatus::from).collect(),
            }
        };
        let Some(store) = self.node.store.push() else { return Ok(Vec::new()) };
        Ok(store.configs(task).await?.into_iter().map(status_of).collect())
    }

    /// Retries a config's deliveries at once, even if the config has stopped. See
    /// [`PushStore::restart_config`] for which events it gets.
    ///
    /// [`PushStore::restart_config`]: crate::store::PushStore::revive_config
    pub async fn redeliver(
        &self,
        task: &TaskRow,
        id: &ConfigId,
        from_start: bool,
    ) -> Result<(), Error> {
        if !self.node.push_store()?.restart_config(task, id, from_start, Timestamp::now()).await? {
            return Err(Error::TaskNotFound);
        }
        self.wake_dispatcher.notify_one();
        Ok(())
    }
}
