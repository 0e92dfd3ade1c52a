//! Reads the configuration file again, and moves stored secrets to a new secret key.

use std::{io, sync::Arc};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;
use taskhold_core::{Tenant, push::SecretKey, store::StoreError};
use taskhold_protocol::model::Error;
use tokio::task::spawn_blocking;

use super::{Builder, SettingProblem, live::Live, records::Records};

/// The file that a server's settings came from, as it was when it was read.
pub(crate) trait ConfigFile: Send + Sync {
    /// The settings that the file has now, or what is wrong with them.
    fn read_again(&self) -> Result<Builder, String>;

    /// Builds a tenant for the database, from settings as under `[tenants.ID]`. It is no error if
    /// its agent is missing.
    fn tenant(&self, id: &str, settings: Value) -> Result<Tenant, SettingProblem>;
}

impl Live {
    pub(super) async fn reload_file(&self) -> Result<(), Error> {
        let reloaded = self.try_reload().await;
        match &reloaded {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => tracing::error!("the configuration was not reloaded: {error}"),
        }
        reloaded
    }

    async fn try_reload(&self) -> Result<(), Error> {
        let _reloading = self.reloading.lock().await;
        let file: Option<Arc<dyn ConfigFile>> = self.state.lock().await.builder.file.clone();
        let file = file.ok_or_else(|| refusal("This server has no configuration file"))?;
        let read = spawn_blocking(move || file.read_again()).await;
        let builder = read.map_err(|_| Error::Internal)?.map_err(refusal)?;
        self.state.lock().await.builder.check_can_become(&builder).map_err(refusal)?;
        builder.advertised_url(&self.lasting.own_url).map_err(refusal)?;
        let key = self.next_key(&builder).await?;

        let state = &mut *self.state.lock().await;
        self.catch_up(state).await?;
        builder.check_records(&state.records, &key).map_err(refusal)?;
        self.check_nothing_opens(&builder, &state.records, &key).map_err(refusal)?;

        let service = self.service();
        builder.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        service.push.reconfigure(&builder.push, key.clone());
        (state.builder, state.key) = (builder, key);
        self.rebuild(state);
        self.scheduler.replace(state.builder.schedules.clone());
        // If this fails, each held task still tries again after its own pause.
        _ = service.supervisor.wake_waiting().await;
        Ok(())
    }

    /// Refuses settings that take away a tenant's authentication without saying `open`. They may be
    /// those of a file that is only half written.
    fn check_nothing_opens(
        &self,
        builder: &Builder,
        records: &Records,
        key: &SecretKey,
    ) -> Result<(), SettingProblem> {
        for Tenant { id, declared_open, .. } in builder.tenants.values() {
            let is_guarded = self.lasting.tenants.listed(id).is_some_and(|now| !now.is_open());
            let will_be_open = builder.served(id, records, key).is_some_and(|next| next.is_open());
            if is_guarded && will_be_open && !declared_open {
                let problem = "would lose its authentication; give it `keys`, or set `open = true`";
                return Err(SettingProblem::new(&["tenants", id], problem));
            }
        }
        Ok(())
    }

    /// The secret key of the new settings, unless it drops one that is still needed.
    async fn next_key(&self, builder: &Builder) -> Result<SecretKey, Error> {
        let push = self.service().push.clone();
        let next = match SecretKey::for_store(builder.secret_key.clone(), self.store()).await {
            Err(StoreError::Setup(_)) if builder.secret_key.is_some() => None,
            Err(StoreError::Setup(problem)) => return Err(refusal(problem)),
            next => Some(next?),
        };
        // The key that encrypts now must stay, since it may encrypt more during the search.
        let present = push.key();
        if let Some(next) = next.filter(|next| next.includes(&present.first()))
            && (next.includes(&present) || !push.would_lose_configs(&next).await?)
        {
            return Ok(next);
        }
        Err(refusal(
            "`server.secret_key` drops a key that is still needed; list the new key and then the \
             old one, reload each node, and run `taskhold reseal` before you drop it",
        ))
    }

    /// Encrypts with the first secret key all that another one encrypted.
    pub(super) async fn reseal_all(&self) -> Result<u64, Error> {
        let push = self.service().push.clone();
        let stale: Vec<_> = {
            let state = &mut *self.state.lock().await;
            self.catch_up(state).await?;
            let (first, records) = (state.key.first(), state.records.by_id.iter());
            let stale = records.filter(|(id, record)| record.signing_secret(id, &first).is_err());
            stale.map(|(id, _)| id.clone()).collect()
        };
        for id in &stale {
            self.edit(id, |state, record| {
                if let Some(secret) = record.signing_secret(id, &state.key).map_err(refusal)? {
                    record.set_signing_secret(id, &secret, &state.key);
                }
                Ok(())
            })
            .await?;
        }
        Ok(stale.len() as u64 + push.reseal().await?)
    }

    /// Reloads at each of the signals, and never returns.
    pub(super) async fn reload_on(&self, mut hangups: BoxStream<'_, ()>) {
        while hangups.next().await.is_some() {
            if let Err(error) = self.lasting.admin.record("SIGHUP", self.reload_file()).await {
                tracing::error!(%error, "SIGHUP was ignored, because it could not be recorded");
            }
        }
        std::future::pending().await
    }
}

/// Listens for SIGHUP from now on, if it is `wanted` and the system has it.
pub(super) fn hangups(wanted: bool) -> io::Result<BoxStream<'static, ()>> {
    match wanted {
        #[cfg(unix)]
        true => {
            use tokio::signal::unix::{SignalKind, signal};
            let mut hangups = signal(SignalKind::hangup())?;
            Ok(stream::poll_fn(move |cx| hangups.poll_recv(cx)).boxed())
        }
        _ => Ok(stream::empty().boxed()),
    }
}

impl Builder {
    /// Refuses new settings that change what a running server cannot.
    fn check_can_become(&self, new: &Self) -> Result<(), SettingProblem> {
        let changes = [
            ("server", "listen", self.listen != new.listen),
            ("server", "database", self.database.url() != new.database.url()),
            ("server", "tls", self.access.tls.is_some() != new.access.tls.is_some()),
            ("server", "max_running", self.node.max_running != new.node.max_running),
            ("server", "max_task_bytes", self.node.max_task_bytes != new.node.max_task_bytes),
            ("server", "max_request_bytes", self.max_request_bytes != new.max_request_bytes),
            ("server", "max_connections", self.max_connections != new.max_connections),
            ("server", "max_buffered_bytes", self.max_buffered_bytes != new.max_buffered_bytes),
            ("server", "search", self.node.search != new.node.search),
            ("server", "drain_timeout", self.drain_timeout != new.drain_timeout),
            ("push", "max_per_host", self.push.per_host != new.push.per_host),
        ];
        let problem = "has a change that needs a restart; restart the server, or undo the change";
        match changes.into_iter().find(|(.., has_changed)| *has_changed) {
            Some((section, name, _)) => Err(SettingProblem::new(&[section, name], problem)),
            None => Ok(()),
        }
    }
}

pub(super) fn refusal(cause: impl ToString) -> Error {
    Error::Unsupported(cause.to_string())
}
