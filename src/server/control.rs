//! Carries out the admin API's changes to tenants and keys.

use std::collections::HashSet;

use async_trait::async_trait;
use serde_json::{Map, Value};
use taskhold_core::{
    ApiKey, Tenant,
    push::SecretKey,
    store::{Filter, Scope},
};
use taskhold_protocol::model::{Error, TenantId, limits};

use super::{
    SettingProblem,
    live::{Live, State},
    records::{Record, SIGNING_SECRET, StoredKey},
    reload::refusal,
};
use crate::admin::{Control, KeyInfo, KeySource, NewKey, TenantDetails};

/// Every node keeps every record in memory.
const MAX_RECORD_BYTES: usize = 256 << 10;

#[async_trait]
impl Control for Live {
    async fn reload(&self) -> Result<(), Error> {
        self.reload_file().await
    }

    async fn reseal(&self) -> Result<u64, Error> {
        self.reseal_all().await
    }

    async fn details(&self, id: &TenantId) -> Result<TenantDetails, Error> {
        let state = &mut *self.state.lock().await;
        self.catch_up(state).await?;
        let tenant = self.tenant(id)?;
        let record = state.records.by_id.get(id).cloned().unwrap_or_default();
        let in_file = state.builder.tenants.get(id).into_iter().flat_map(|it| &it.keys);
        let in_file = in_file.zip(1..).map(|((caller, _), number): (_, u32)| KeyInfo {
            id: format!("file-{number}"),
            caller: caller.clone(),
            source: KeySource::File,
            created_at: None,
        });
        let stored = record.keys.iter().map(|key| KeyInfo {
            id: key.id.clone(),
            caller: key.caller.clone(),
            source: if key.is_listed { KeySource::Settings } else { KeySource::Created },
            created_at: Some(key.created_at),
        });
        Ok(TenantDetails {
            keys: in_file.chain(stored).collect(),
            has_signing_secret: tenant.is_stored.then(|| record.has_signing_secret()),
            settings: record.settings.filter(|_| tenant.is_stored),
            tenant,
        })
    }

    async fn put_tenant(&self, id: &TenantId, settings: Map<String, Value>) -> Result<(), Error> {
        let tasks = self.store().count_all(&Scope::of_tenant(id), &Filter::default()).await?;
        self.edit(id, |state, record| {
            require_not_in_file(state, id)?;
            if record.is_removed && tasks > 0 {
                return Err(refusal(
                    "A removed tenant of this id has left tasks; erase them first",
                ));
            }
            let file = state.builder.file.as_ref().ok_or_else(|| {
                refusal("Only a server that runs from a configuration file can store tenants")
            })?;
            let given = file.tenant(id, settings.clone().into()).map_err(refusal)?;
            if given.is_agent_missing {
                let agents = given.agents().map(|agent| &*agent.name);
                return Err(refusal(SettingProblem::no_such_agent(id, agents)));
            }
            // Keys that were left by a former tenant of the file are not this tenant's.
            if record.settings.is_none() {
                *record = Record::default();
            }
            let mut settings = settings.clone();
            if settings.remove("keys").is_some_and(|keys| !keys.is_null()) {
                self.replace_listed_keys(state, &given, record)?;
            }
            if let Some(secret) = settings.remove(SIGNING_SECRET) {
                record.set_signing_secret(id, &secret, &state.key);
            }
            record.settings = Some(settings);
            let tenant = state.builder.combine(id, Some(record), &state.key).map_err(refusal)?;
            tenant.iter().try_for_each(|it| state.builder.check_tenant(it)).map_err(refusal)?;
            check_size(record)
        })
        .await
    }

    async fn remove_tenant(&self, id: &TenantId) -> Result<(), Error> {
        self.edit(id, |state, record| {
            require_not_in_file(state, id)?;
            if record.settings.is_none() && record.keys.is_empty() {
                return Err(Error::MethodNotFound("The database has no such tenant".into()));
            }
            *record = Record::removed();
            Ok(())
        })
        .await
    }

    async fn create_key(&self, id: &TenantId, caller: &str) -> Result<NewKey, Error> {
        check_caller(caller)?;
        let key = SecretKey::generate().to_hex();
        let stored = StoredKey::new(caller, &ApiKey::new(&key), false);
        self.edit(id, |state, record| {
            let tenant = self.tenant(id)?;
            require_admin_key(state)?;
            if tenant.is_open() {
                return Err(refusal(
                    "This tenant is open to everyone; take `open` out of its settings or, if it is \
                     in the file, give it `keys` there first",
                ));
            }
            record.keys.push(stored.clone());
            record.needs_key = true;
            check_size(record)
        })
        .await?;
        Ok(NewKey { id: stored.id, key })
    }

    async fn revoke_key(&self, id: &TenantId, key: &str) -> Result<(), Error> {
        self.edit(id, |_, record| match record.keys.iter().position(|it| it.id == key) {
            Some(index) => {
                record.keys.remove(index);
                Ok(())
            }
            None if key.starts_with("file-") => {
                Err(refusal("This key is in the configuration file; remove it there, and reload"))
            }
            None => Err(Error::MethodNotFound("The tenant has no key with this id".into())),
        })
        .await
    }
}

impl Live {
    /// Replaces the keys that came with earlier settings. One that is listed again keeps its id.
    fn replace_listed_keys(
        &self,
        state: &State,
        given: &Tenant,
        record: &mut Record,
    ) -> Result<(), Error> {
        require_admin_key(state)?;
        let earlier: Vec<_> = record.keys.extract_if(.., |key| key.is_listed).collect();
        let mut taken: HashSet<_> = record.keys.iter().map(|key| key.digest).collect();
        taken.extend(state.builder.access.admin_key.as_ref().map(ApiKey::digest));
        for (caller, key) in &given.keys {
            check_caller(caller)?;
            let holder = self.lasting.tenants.listed_holder_of(key);
            let is_taken = !taken.insert(key.digest()) || holder.is_some_and(|it| it != given.id);
            let guessable = key.is_guessable().then_some("is short enough to guess");
            let fault =
                key.why_unusable().or(guessable).or(is_taken.then_some("is already in use"));
            if let Some(fault) = fault {
                let problem = format!("{fault}; make a key with `taskhold keygen`");
                let setting = ["tenants", &given.id, "keys", caller];
                return Err(refusal(SettingProblem::new(&setting, problem)));
            }
            let same = earlier.iter().find(|it| it.digest == key.digest() && it.caller == *caller);
            record.keys.push(same.cloned().unwrap_or_else(|| StoredKey::new(caller, key, true)));
        }
        record.needs_key = true;
        Ok(())
    }
}

fn require_not_in_file(state: &State, id: &TenantId) -> Result<(), Error> {
    match state.builder.tenants.contains_key(id) {
        true => {
            Err(refusal("This tenant is in the configuration file; change it there, and reload"))
        }
        false => Ok(()),
    }
}

/// The first key closes an admin API that has no key of its own, which would lock the operator out.
fn require_admin_key(state: &State) -> Result<(), Error> {
    match state.builder.access.admin_key {
        Some(_) => Ok(()),
        None => Err(refusal(
            "Tenants' keys need an admin key; make one with `taskhold keygen`, set it as \
             `admin_key` under `[server]`, and reload",
        )),
    }
}

fn check_caller(caller: &str) -> Result<(), Error> {
    limits::check_id("caller", caller)?;
    limits::check_id("caller", &format!("key:{caller}"))
}

fn check_size(record: &Record) -> Result<(), Error> {
    match serde_json::to_vec(record).is_ok_and(|json| json.len() <= MAX_RECORD_BYTES) {
        true => Ok(()),
        false => Err(Error::TooLarge { what: "tenant", limit: MAX_RECORD_BYTES }),
    }
}
