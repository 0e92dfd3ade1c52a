//! The tenants and keys in the database, and how they combine with those in the settings.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use taskhold_core::{
    ApiKey, Tenant,
    push::SecretKey,
    store::{self, Store, TenantRow},
};
use taskhold_protocol::model::{TenantId, Timestamp};

use super::{Builder, SettingProblem};

const READ_AT_ONCE: usize = 1000;
pub(super) const SIGNING_SECRET: &str = "signing_secret";

/// What the database holds about one tenant.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Record {
    /// As under `[tenants.ID]`, but without secrets. There are none if the tenant has been removed,
    /// or is in the file and has only keys here.
    pub settings: Option<Map<String, Value>>,
    /// The JSON of `signing_secret`, encrypted, in hex.
    signing_secret: Option<String>,
    pub keys: Vec<StoredKey>,
    /// This stays set after the last key is revoked, so that doing so never opens the tenant.
    pub needs_key: bool,
    /// Whether the last tenant of this id was removed. Any tasks of the id are then that one's.
    pub is_removed: bool,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct StoredKey {
    pub id: String,
    pub caller: String,
    #[serde(with = "hex_digest")]
    pub digest: [u8; 32],
    /// Whether it came in the `keys` of the settings, so that the next `keys` replace it.
    pub is_listed: bool,
    pub created_at: Timestamp,
}

impl StoredKey {
    pub(super) fn new(caller: &str, key: &ApiKey, is_listed: bool) -> Self {
        let (id, created_at) = (format!("{:016x}", fastrand::u64(..)), Timestamp::now());
        Self { id, caller: caller.into(), digest: key.digest(), is_listed, created_at }
    }
}

impl Record {
    pub(super) fn removed() -> Self {
        Self { is_removed: true, ..Self::default() }
    }

    pub(super) fn has_signing_secret(&self) -> bool {
        self.signing_secret.is_some()
    }

    pub(super) fn set_signing_secret(&mut self, id: &str, secret: &Value, key: &SecretKey) {
        let seal = || hex::encode(key.encrypt(secret.to_string().into(), &[SIGNING_SECRET, id]));
        self.signing_secret = secret.as_array().is_none_or(|list| !list.is_empty()).then(seal);
    }

    /// Fails if the secret was encrypted with another key.
    pub(super) fn signing_secret(
        &self,
        id: &str,
        key: &SecretKey,
    ) -> Result<Option<Value>, SettingProblem> {
        let open = |sealed: &String| {
            let text = key.decrypt(&hex::decode(sealed).ok()?, &[SIGNING_SECRET, id])?;
            serde_json::from_slice(&text).ok()
        };
        let problem = "is in the database, encrypted with a secret key that is not listed";
        let unreadable = || SettingProblem::new(&["tenants", id, SIGNING_SECRET], problem);
        self.signing_secret.as_ref().map(|sealed| open(sealed).ok_or_else(unreadable)).transpose()
    }
}

/// This node's copy of the database's records.
#[derive(Default)]
pub(super) struct Records {
    /// The number of the last change that has been read.
    pub revision: u64,
    pub by_id: BTreeMap<TenantId, Record>,
}

impl Records {
    pub(super) async fn read(store: &dyn Store) -> store::Result<Self> {
        let mut records = Self::default();
        records.unread(store).await?.iter().for_each(|row| records.apply(row));
        Ok(records)
    }

    /// Reads the changes that this copy lacks.
    pub(super) async fn unread(&self, store: &dyn Store) -> store::Result<Vec<TenantRow>> {
        let mut rows = Vec::<TenantRow>::new();
        let Some(store) = store.tenants() else { return Ok(rows) };
        loop {
            let after = rows.last().map_or(self.revision, |row| row.revision);
            let page = store.tenants_after(after, READ_AT_ONCE).await?;
            let is_last = page.len() < READ_AT_ONCE;
            rows.extend(page);
            if is_last {
                return Ok(rows);
            }
        }
    }

    pub(super) fn apply(&mut self, TenantRow { revision, id, body }: &TenantRow) {
        let record = serde_json::from_str(body).unwrap_or_else(|_| {
            tracing::error!(tenant = %id, "a tenant in the database cannot be read");
            Record { needs_key: true, ..Record::default() }
        });
        self.revision = *revision;
        self.by_id.insert(id.clone(), record);
    }
}

impl Builder {
    /// The tenant as it is served. One in the settings takes precedence over one in the database,
    /// but gets its keys too, unless it is declared open.
    pub(super) fn combine(
        &self,
        id: &TenantId,
        record: Option<&Record>,
        key: &SecretKey,
    ) -> Result<Option<Tenant>, SettingProblem> {
        let empty = Record::default();
        let record = record.unwrap_or(&empty);
        let mut tenant = match (self.tenants.get(id), &record.settings, &self.file) {
            (Some(tenant), ..) if tenant.is_open() => return Ok(Some(tenant.clone())),
            // The start-up check has made sure that only this machine can reach such a tenant.
            (Some(tenant), ..) if !self.authenticates(tenant) && !record.needs_key => {
                tenant.clone().open()
            }
            (Some(tenant), ..) => tenant.clone(),
            (None, Some(settings), Some(file)) => {
                let mut settings = settings.clone();
                let secret = record.signing_secret(id, key)?;
                settings.extend(secret.map(|secret| (SIGNING_SECRET.into(), secret)));
                file.tenant(id, settings.into())?
            }
            (None, ..) => return Ok(None),
        };
        let keys = record.keys.iter();
        tenant.keys.extend(keys.map(|key| (key.caller.clone(), ApiKey::from_digest(key.digest))));
        Ok(Some(tenant))
    }

    /// Like [`combine`](Self::combine), but one tenant's fault does not stop the others.
    pub(super) fn served(
        &self,
        id: &TenantId,
        records: &Records,
        key: &SecretKey,
    ) -> Option<Tenant> {
        self.combine(id, records.by_id.get(id), key).unwrap_or_else(|problem| {
            tracing::error!(tenant = %id, "a tenant cannot be served: {problem}");
            None
        })
    }

    pub(super) fn all_served(&self, records: &Records, key: &SecretKey) -> Vec<Tenant> {
        let ids = BTreeSet::from_iter(self.tenants.keys().chain(records.by_id.keys()));
        let mut tenants = Vec::from_iter(ids.iter().filter_map(|id| self.served(id, records, key)));
        if let ([only], None) = (&mut tenants[..], &self.access.resolver) {
            only.limits.running.get_or_insert(self.node.max_running);
            only.limits.connections.get_or_insert(usize::MAX);
            only.limits.buffered_bytes.get_or_insert(usize::MAX);
        }
        tenants
    }

    /// Refuses settings that would lose a stored secret, or would give one key to two holders.
    pub(super) fn check_records(
        &self,
        records: &Records,
        key: &SecretKey,
    ) -> Result<(), SettingProblem> {
        let own = BTreeMap::from_iter(self.keys().map(|(setting, key)| (key.digest(), setting)));
        for (id, record) in &records.by_id {
            record.signing_secret(id, key)?;
            let mut same = record.keys.iter().filter_map(|key| own.get(&key.digest));
            if let Some(setting) = same.find(|it| !it.starts_with(&["tenants", id])) {
                let problem = format!("is a key of the tenant {id:?} too; each needs its own");
                return Err(SettingProblem::new(setting, problem));
            }
        }
        Ok(())
    }
}

mod hex_digest {
    use hex::FromHex;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(digest: &[u8; 32], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&hex::encode(digest))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<[u8; 32], D::Error> {
        FromHex::from_hex(String::deserialize(from)?).map_err(D::Error::custom)
    }
}
