//! Creates, reads and deletes push configs for the service. A config is validated and encrypted
//! before it is stored, and decrypted when it is read.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use taskhold_protocol::{
    model::{ConfigId, Dialect, Error, PushConfig, TaskId, TenantId, Timestamp, limits},
    trace::TraceContext,
};
use uuid::Uuid;

use super::{PushService, target::Target};
use crate::store::{ConfigRow, Phase, Registration, TaskRow};

/// The number of configs is limited because each one gets its own copy of the task's events.
const MOST_PER_TASK: usize = 100;

/// A config that has been validated, and so may be registered.
pub struct CheckedConfig {
    id: ConfigId,
    host: String,
    dialect: Dialect,
    /// The part that is encrypted: the config without its id and task id, which are in the row.
    secrets: PushConfig,
}

impl CheckedConfig {
    /// The config as a client is shown it.
    pub fn on(&self, task: &TaskId) -> PushConfig {
        PushConfig {
            id: Some(self.id.clone()),
            task_id: Some(task.clone()),
            ..self.secrets.clone()
        }
    }
}

/// Derives an id from the URL, for a config that comes with a message and has no id. Clients send
/// the same config with every message, and a random id would register it again each time.
pub fn id_for(url: &str) -> ConfigId {
    let hash = Sha256::digest(url)[..16].try_into().expect("a hash has 32 bytes");
    Uuid::new_v8(hash).to_string().into()
}

impl PushService {
    /// Validates a config. It does no DNS look-up, because the name may resolve to another address
    /// by the time of a delivery.
    pub fn check(
        &self,
        id: ConfigId,
        config: PushConfig,
        dialect: Dialect,
    ) -> Result<CheckedConfig, Error> {
        limits::check_id("id", &id)?;
        if matches!(&*id, "." | "..") {
            return Err(Error::invalid("id", "cannot be part of a URL's path"));
        }
        let target = Target::of(&config)?;
        if !self.sender().policy.may_permit(&target.url) {
            let problem = "leads to a private or special address, which this server does not allow";
            return Err(Error::invalid("url", problem));
        }
        let secrets = PushConfig { id: None, task_id: None, ..config };
        Ok(CheckedConfig { id, host: target.host(), dialect, secrets })
    }

    /// Registers a config on a task, or replaces the config with the same id.
    pub async fn create(&self, task: &TaskRow, config: &CheckedConfig) -> Result<(), Error> {
        let Some(change) = self.change(task, config).await? else { return Ok(()) };
        if !self
            .node
            .push_store()?
            .put_config(task, &change, MOST_PER_TASK, Timestamp::now())
            .await?
        {
            return Err(too_many());
        }
        self.wake_dispatcher.notify_one();
        Ok(())
    }

    /// The registration to commit together with a new task, so that the config gets all its events.
    pub fn for_new_task(
        &self,
        tenant: &TenantId,
        task: &TaskId,
        config: &CheckedConfig,
    ) -> Arc<Registration> {
        self.seal(tenant, task, config, 0)
    }

    /// The registrations that give the task `retry` the webhooks of the task that it retries. A
    /// config whose receiver is gone, or that cannot be decrypted, is left out.
    pub async fn for_retry(
        &self,
        failed: &TaskRow,
        retry: &TaskId,
    ) -> Result<Vec<Arc<Registration>>, Error> {
        let Some(store) = self.node.store.push() else { return Ok(Vec::new()) };
        let copy = |row: ConfigRow| {
            let secrets = self.key().open(&row).filter(|_| row.progress.phase != Phase::Gone)?;
            let ConfigRow { id, destination, dialect, .. } = row;
            let config = CheckedConfig { id, host: destination.host, dialect, secrets };
            Some(self.for_new_task(&failed.owner.tenant, retry, &config))
        };
        Ok(store.configs(failed).await?.into_iter().filter_map(copy).collect())
    }

    /// The registration to store so that the config gets the task's future events, or its final
    /// status if it has finished. Returns `None` if the task already has an identical config that
    /// is not failing.
    pub async fn change(
        &self,
        task: &TaskRow,
        config: &CheckedConfig,
    ) -> Result<Option<Arc<Registration>>, Error> {
        let stored = self.node.push_store()?.configs(task).await?;
        let is_same_and_healthy = |row: &ConfigRow| {
            row.progress.failures == 0
                && row.dialect == config.dialect
                && self.key().open(row).as_ref() == Some(&config.secrets)
        };
        match stored.iter().find(|row| row.id == config.id) {
            Some(row) if is_same_and_healthy(row) => Ok(None),
            None if stored.len() >= MOST_PER_TASK => Err(too_many()),
            _ => {
                let cursor = task.seq - u64::from(task.state.is_terminal());
                Ok(Some(self.seal(&task.owner.tenant, &task.id, config, cursor)))
            }
        }
    }

    /// The task's configs whose ids pass `wanted`, ordered by id.
    pub async fn configs(
        &self,
        task: &TaskRow,
        wanted: impl Fn(&ConfigId) -> bool,
    ) -> Result<Vec<PushConfig>, Error> {
        let open = |row: ConfigRow| {
            let Some(secrets) = self.key().open(&row) else {
                let (tenant, task) = (&task.owner.tenant, &task.id);
                tracing::error!(%tenant, %task, "a push config was stored with another secret key");
                return Err(Error::Internal);
            };
            Ok(PushConfig { id: Some(row.id), task_id: Some(row.task_id), ..secrets })
        };
        let stored = self.node.push_store()?.configs(task).await?;
        stored.into_iter().filter(|row| wanted(&row.id)).map(open).collect()
    }

    /// Deletes a config. Once this returns, this node starts no delivery for it.
    pub async fn delete(&self, task: &TaskRow, id: &ConfigId) -> Result<(), Error> {
        self.node.push_store()?.delete_config(task, id).await?;
        let _claiming = self.claiming.lock().await;
        self.jobs.interrupt(&task.id, id);
        Ok(())
    }

    fn seal(
        &self,
        tenant: &TenantId,
        task: &TaskId,
        CheckedConfig { id, host, dialect, secrets }: &CheckedConfig,
        cursor: u64,
    ) -> Arc<Registration> {
        let sealed = self.key().seal(secrets, TraceContext::current(), tenant, task, id);
        Arc::new(Registration {
            id: id.clone(),
            host: host.clone(),
            dialect: *dialect,
            sealed,
            cursor,
        })
    }
}

fn too_many() -> Error {
    let problem = format!("the task already has {MOST_PER_TASK} push configs; delete one first");
    Error::invalid("taskId", problem)
}
