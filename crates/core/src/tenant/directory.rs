//! Finding tenants: those that the server lists itself, and those that a program looks up for it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    ops::Bound,
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::RwLock;
use taskhold_protocol::model::{AgentName, Error, TenantId};

use super::{ApiKey, Tenant};
use crate::agent::Hosted;

/// Looks up tenants while the server runs. It is asked a few times for each request, and for each
/// task that wakes, so it should answer from memory.
///
/// A tenant that it returns refuses all callers unless the tenant has [keys](Tenant::key), is
/// guarded by an [`Authenticator`](crate::auth::Authenticator), or is declared
/// [open](Tenant::open).
#[async_trait]
pub trait Tenants: Send + Sync + 'static {
    /// Returns the tenant with this id, or `None` if there is none. While a tenant is missing, its
    /// tasks wait.
    async fn get(&self, id: &TenantId) -> Result<Option<Arc<Tenant>>, Error>;

    /// Returns the tenant that has this API key. The answer only says where to look: the key is
    /// still checked against that tenant's keys.
    ///
    /// If you do not implement this, a key works only at a path that names its tenant, and so it
    /// does not work over gRPC.
    async fn holder_of(&self, _key: &str) -> Result<Option<TenantId>, Error> {
        Ok(None)
    }

    /// Whether any tenant may be [open](Tenant::open).
    ///
    /// If this returns false, a request with no credential is refused before its body is read. So
    /// if you do not implement it, an open tenant can be reached only at a path that names it, and
    /// not over gRPC.
    fn any_open(&self) -> bool {
        false
    }
}

/// All of a server's tenants. One that is listed here, from the settings or from the database, takes
/// precedence over one with the same id that the resolver has.
#[doc(hidden)]
pub struct Directory {
    listed: RwLock<Listed>,
    resolver: Option<Arc<dyn Tenants>>,
}

/// The listed tenants, with the indexes that save visiting them all.
#[derive(Default)]
struct Listed {
    tenants: BTreeMap<TenantId, Arc<Tenant>>,
    holders: HashMap<[u8; 32], TenantId>,
    open: usize,
    with_retention: BTreeSet<TenantId>,
    agents: BTreeMap<AgentName, Hosted>,
}

impl Listed {
    fn of(tenants: Vec<Tenant>) -> Self {
        let mut listed = Self::default();
        tenants.into_iter().for_each(|tenant| listed.put(tenant));
        listed
    }

    fn put(&mut self, tenant: Tenant) {
        let id = &tenant.id;
        self.remove(id);
        self.holders.extend(tenant.keys.iter().map(|(_, key)| (key.digest(), id.clone())));
        self.open += usize::from(tenant.is_open());
        self.with_retention.extend(tenant.retention.map(|_| id.clone()));
        for agent in tenant.agents() {
            self.agents.entry(agent.name.clone()).or_insert_with(|| agent.clone());
        }
        self.tenants.insert(id.clone(), tenant.into());
    }

    fn remove(&mut self, id: &TenantId) {
        let Some(tenant) = self.tenants.remove(id) else { return };
        for (_, key) in &tenant.keys {
            // The key may have moved to another tenant, whose change came first.
            if self.holders.get(&key.digest()) == Some(id) {
                self.holders.remove(&key.digest());
            }
        }
        self.open -= usize::from(tenant.is_open());
        self.with_retention.remove(id);
    }
}

impl Directory {
    pub fn new(listed: Vec<Tenant>, resolver: Option<Arc<dyn Tenants>>) -> Self {
        Self { listed: RwLock::new(Listed::of(listed)), resolver }
    }

    /// Replaces all the listed tenants at once.
    pub fn replace(&self, tenants: Vec<Tenant>) {
        let new = Listed::of(tenants);
        // The old ones are dropped after the lock is released, since there may be many.
        let _old = mem::replace(&mut *self.listed.write(), new);
    }

    pub fn put(&self, tenant: Tenant) {
        self.listed.write().put(tenant);
    }

    pub fn remove(&self, id: &TenantId) {
        self.listed.write().remove(id);
    }

    pub async fn get(&self, id: &TenantId) -> Result<Option<Arc<Tenant>>, Error> {
        match (self.listed(id), &self.resolver) {
            (None, Some(resolver)) => resolver.get(id).await,
            (tenant, _) => Ok(tenant),
        }
    }

    pub fn listed(&self, id: &TenantId) -> Option<Arc<Tenant>> {
        self.listed.read().tenants.get(id).cloned()
    }

    /// The listed tenant that has this key.
    pub fn listed_holder_of(&self, key: &ApiKey) -> Option<TenantId> {
        self.listed.read().holders.get(&key.digest()).cloned()
    }

    /// Whether there may be tenants that are not listed.
    pub fn has_resolver(&self) -> bool {
        self.resolver.is_some()
    }

    /// Whether any listed tenant has a key.
    pub fn has_keys(&self) -> bool {
        !self.listed.read().holders.is_empty()
    }

    /// How many tenants are listed.
    pub fn count(&self) -> usize {
        self.listed.read().tenants.len()
    }

    /// The first `limit` listed tenants whose ids start with `prefix` and are above `after`.
    pub fn page(&self, prefix: &str, after: Option<&str>, limit: usize) -> Vec<Arc<Tenant>> {
        let start = match after {
            Some(after) if after >= prefix => Bound::Excluded(after),
            _ => Bound::Included(prefix),
        };
        let listed = self.listed.read();
        let rest = listed.tenants.range::<str, _>((start, Bound::Unbounded));
        let matching = rest.take_while(|(id, _)| id.starts_with(prefix));
        matching.take(limit).map(|(_, tenant)| tenant.clone()).collect()
    }

    /// The listed tenants that have a retention.
    pub fn with_retention(&self) -> BTreeSet<TenantId> {
        self.listed.read().with_retention.clone()
    }

    /// The agents of the listed tenants.
    pub fn agents(&self) -> BTreeMap<AgentName, Hosted> {
        self.listed.read().agents.clone()
    }
}

#[async_trait]
impl Tenants for Directory {
    async fn get(&self, id: &TenantId) -> Result<Option<Arc<Tenant>>, Error> {
        Directory::get(self, id).await
    }

    async fn holder_of(&self, key: &str) -> Result<Option<TenantId>, Error> {
        match (self.listed_holder_of(&ApiKey::new(key)), &self.resolver) {
            (None, Some(resolver)) => resolver.holder_of(key).await,
            (holder, _) => Ok(holder),
        }
    }

    fn any_open(&self) -> bool {
        self.listed.read().open > 0 || self.resolver.as_ref().is_some_and(|it| it.any_open())
    }
}
