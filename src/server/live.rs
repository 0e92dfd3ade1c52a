//! The settings of a running server, and how a change to them takes effect.
//!
//! A change is checked in full before any of it is applied. Requests that have begun finish on the
//! routes that they began on.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use taskhold_core::{
    Tenant,
    background::Loops,
    push::SecretKey,
    schedule::Scheduler,
    service::Service,
    store::{Store, TenantRow},
    supervisor::{Refusal, retry_on_race},
};
use taskhold_protocol::model::{Error, TenantId};
use tokio::{sync::Mutex, time::sleep};

use super::{
    Builder, StartError,
    access::KeyUse,
    front::{Front, Lasting},
    records::{Record, Records},
};

/// How often other nodes' changes are read, and how often waiting requests are checked again. A
/// revoked key's streams end within twice this time.
const POLL_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Live {
    pub front: Front,
    pub lasting: Lasting,
    pub scheduler: Arc<Scheduler>,
    pub state: Mutex<State>,
    /// Held for a whole reload, whose slow checks run without `state`.
    pub reloading: Mutex<()>,
    service: parking_lot::Mutex<Arc<Service>>,
    store: Arc<dyn Store>,
    /// The routes refer back to this, and must not keep it alive.
    this: Weak<Self>,
}

pub(super) struct State {
    pub builder: Builder,
    pub key: SecretKey,
    pub records: Records,
    /// What the present routes were built for.
    pub keys: KeyUse,
}

impl Live {
    pub(super) fn start(
        lasting: Lasting,
        service: Arc<Service>,
        scheduler: Arc<Scheduler>,
        state: State,
        loops: &mut Loops,
    ) -> Result<Arc<Self>, StartError> {
        let live = Arc::new_cyclic(|this| Self {
            front: Front::default(),
            lasting,
            scheduler,
            state: Mutex::new(state),
            reloading: Mutex::default(),
            store: service.supervisor.node().store.clone(),
            service: service.into(),
            this: this.clone(),
        });
        live.build_front(&mut live.state.try_lock().expect("nobody else has it yet"))?;
        loops.spawn("tenants", &live, async |live| {
            loop {
                sleep(POLL_EVERY).await;
                // An error needs no report here, because the heartbeat logs an outage of the store.
                _ = live.catch_up(&mut *live.state.lock().await).await;
            }
        });
        loops.spawn("revocations", &live, async |live| {
            loop {
                sleep(POLL_EVERY).await;
                live.service().end_revoked().await;
            }
        });
        Ok(live)
    }

    pub(super) fn service(&self) -> Arc<Service> {
        self.service.lock().clone()
    }

    pub(super) fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Builds all the tenants and the routes again.
    pub(super) fn rebuild(&self, state: &mut State) {
        self.lasting.tenants.replace(state.builder.all_served(&state.records, &state.key));
        self.build_front(state).expect("the URL has been checked");
    }

    fn build_front(&self, state: &mut State) -> Result<(), StartError> {
        state.keys = KeyUse::of(&self.lasting.tenants, &state.records);
        let (router, service) =
            state.builder.routes(&self.lasting, &self.service(), state.keys, self.this.clone())?;
        self.front.replace(router, state.builder.access.tls.clone());
        *self.service.lock() = service;
        Ok(())
    }

    /// Applies the changes that other nodes have saved.
    pub(super) async fn catch_up(&self, state: &mut State) -> taskhold_core::store::Result<()> {
        for row in state.records.unread(self.store()).await? {
            self.apply(state, &row);
        }
        Ok(())
    }

    /// Builds only the tenant that has changed, unless the change affects the whole server.
    fn apply(&self, state: &mut State, row: &TenantRow) {
        let tenants = &self.lasting.tenants;
        let was_shared = tenants.count() > 1;
        state.records.apply(row);
        match state.builder.served(&row.id, &state.records, &state.key) {
            Some(tenant) => tenants.put(tenant),
            None => tenants.remove(&row.id),
        }
        // A tenant that is alone has a larger share of `max_running`.
        let is_or_was_alone = !was_shared || tenants.count() <= 1;
        if is_or_was_alone || state.keys != KeyUse::of(tenants, &state.records) {
            self.rebuild(state);
        }
    }

    /// Changes a tenant's record, for all nodes. `change` sees every change that came before.
    pub(super) async fn edit(
        &self,
        id: &TenantId,
        change: impl Fn(&State, &mut Record) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let unsupported = || Error::Unsupported("This store cannot keep tenants or keys".into());
        let store = self.store().tenants().ok_or_else(unsupported)?;
        retry_on_race(|| async {
            let state = &mut *self.state.lock().await;
            self.catch_up(state).await?;
            let mut record = state.records.by_id.get(id).cloned().unwrap_or_default();
            change(state, &mut record)?;
            let body = serde_json::to_string(&record).expect("a record is plain data");
            let row = TenantRow { revision: state.records.revision + 1, id: id.clone(), body };
            if !store.save_tenant(&row).await? {
                return Err(Refusal::Raced);
            }
            self.apply(state, &row);
            Ok(())
        })
        .await
    }

    pub(super) fn tenant(&self, id: &TenantId) -> Result<Arc<Tenant>, Error> {
        let unknown = || Error::MethodNotFound("There is no such tenant".into());
        self.lasting.tenants.listed(id).ok_or_else(unknown)
    }
}
