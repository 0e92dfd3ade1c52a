//! Which tasks an operator means: the filters and the search of a list, or of a command for many.

use serde::Deserialize;
use taskhold_core::store::{Filter, Scope};
use taskhold_protocol::model::{
    CallerId, ContextId, Error, TaskState, TenantId, Timestamp, limits,
};

use super::Admin;

const QUERY_BYTES: usize = 1000;

/// The filters, as an operator writes them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Written {
    tenant: Option<TenantId>,
    caller: Option<CallerId>,
    context_id: Option<ContextId>,
    state: Option<TaskState>,
    since: Option<Timestamp>,
    webhooks: Option<Webhooks>,
    held: Option<Held>,
    pub q: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Webhooks {
    Failing,
}

/// Only `held=true` is a filter. `false` is refused rather than taken for "any".
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Held {
    True,
}

#[derive(Clone)]
pub(super) struct Selection {
    pub scope: Scope,
    pub filter: Filter,
    pub search: Option<String>,
}

impl Admin {
    pub(super) async fn select(&self, written: Written) -> Result<Selection, Error> {
        let Written { tenant, caller, context_id, state, since, webhooks, held, q } = written;
        tenant.iter().try_for_each(|id| limits::check_id("tenant", id))?;
        caller.iter().try_for_each(|id| limits::check_id("caller", id))?;
        context_id.iter().try_for_each(|id| limits::check_id("contextId", id))?;
        if q.as_ref().is_some_and(|q| q.len() > QUERY_BYTES) {
            return Err(Error::invalid("q", format!("is longer than {QUERY_BYTES} bytes")));
        }
        let caller = match caller {
            Some(name) => Some(self.caller_meant_by(name, &tenant).await?),
            None => None,
        };
        Ok(Selection {
            scope: Scope {
                tenant,
                caller,
                failing_webhooks: webhooks.is_some(),
                held: held.is_some(),
            },
            filter: Filter { context_id, state, since },
            search: q.filter(|q| !q.trim().is_empty()),
        })
    }

    /// The config calls a key's caller `web`, and its tasks call it `key:web`. So a name that has no
    /// tasks of its own stands for that of a key.
    pub(super) async fn caller_meant_by(
        &self,
        name: CallerId,
        tenant: &Option<TenantId>,
    ) -> Result<CallerId, Error> {
        let scope =
            Scope { tenant: tenant.clone(), caller: Some(name.clone()), ..Scope::default() };
        let has_tasks = self.node().store.count_all(&scope, &Filter::default()).await? > 0;
        Ok(if has_tasks || name.contains(':') { name } else { format!("key:{name}").into() })
    }
}
