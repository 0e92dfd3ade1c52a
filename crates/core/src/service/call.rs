//! Who is calling, and which tenant serves them.

use std::{net::SocketAddr, sync::Arc};

use http::{HeaderMap, request::Parts};
use taskhold_protocol::{
    model::{AgentCard, Dialect, Error, Metadata, Owner},
    trace::TraceContext,
};

use super::{ActiveExtensions, Service, card, telemetry::note_refusal};
use crate::{agent::Request, auth::CheckedHead, budget::Visit, tenant::Tenant};

/// What a transport knows about a request, apart from the operation's parameters.
#[derive(Clone, Copy)]
pub struct RequestInfo<'a> {
    /// The result of [`Service::check_head`].
    pub checked: &'a CheckedHead,
    pub visit: &'a Arc<Visit>,
    /// HTTP headers, or gRPC metadata.
    pub headers: &'a HeaderMap,
    pub peer: Option<SocketAddr>,
    /// The method or route, as the transport names it.
    pub method: &'a str,
    pub dialect: Dialect,
    /// The tenant that the path names.
    pub path_tenant: Option<&'a str>,
    /// The tenant that the parameters name.
    pub body_tenant: Option<&'a str>,
}

/// A request that has passed authentication and the rate limit.
pub struct ClientCall<'a> {
    pub owner: Owner,
    pub tenant: Arc<Tenant>,
    pub dialect: Dialect,
    pub extensions: ActiveExtensions,
    /// Set by a transport that has no other way to a result than to follow the task. Its streams
    /// open whatever the card says, start their tasks eagerly, and go on past a question.
    pub follows_to_the_end: bool,
    pub(super) visit: Arc<Visit>,
    pub(super) headers: &'a HeaderMap,
    peer: Option<SocketAddr>,
    method: &'a str,
}

impl Service {
    /// Checks a request's headers and the tenant in its path. A transport calls this before it
    /// reads the body. It cannot skip the check, because an [`RequestInfo`] needs the result.
    pub async fn check_head(
        &self,
        head: &Parts,
        tenant: Option<&str>,
    ) -> Result<CheckedHead, Error> {
        self.guard.check_head(head, tenant).await.inspect_err(note_refusal)
    }

    /// Makes a request count against the tenant that its head leads to, before its body is read.
    pub async fn enter(
        &self,
        visit: &Visit,
        checked: &CheckedHead,
        tenant: Option<&str>,
    ) -> Result<(), Error> {
        let admitted = self.guard.admit(checked, tenant).await.ok();
        visit.enter(&self.budgets, admitted.as_ref().map(|(tenant, _)| tenant))
    }

    /// Counts a request that was answered before it could be admitted, such as a malformed one,
    /// against the rate limit of the tenant that its head leads to.
    pub async fn count_stray(
        &self,
        visit: &Visit,
        head: &Parts,
        tenant: Option<&str>,
    ) -> Result<(), Error> {
        if !visit.has_entered()
            && let Ok(checked) = self.guard.check_head(head, tenant).await
        {
            self.enter(visit, &checked, tenant).await?;
        }
        visit.count().inspect_err(note_refusal)
    }

    pub async fn admit<'a>(&self, request_info: RequestInfo<'a>) -> Result<ClientCall<'a>, Error> {
        self.try_admit(request_info).await.inspect_err(note_refusal)
    }

    async fn try_admit<'a>(&self, request_info: RequestInfo<'a>) -> Result<ClientCall<'a>, Error> {
        let named = match (request_info.path_tenant, request_info.body_tenant) {
            (Some(path), Some(body)) if path != body => {
                return Err(Error::invalid("tenant", "differs from the tenant in the path"));
            }
            (path, body) => path.or(body),
        };
        let (tenant, owner) = self.guard.admit(request_info.checked, named).await?;
        // Count the request only after authentication, so that unauthenticated requests cannot use
        // up a tenant's rate limit.
        let visit = request_info.visit.clone();
        visit.enter(&self.budgets, Some(&tenant))?;
        visit.count()?;
        let extensions = ActiveExtensions::by(request_info.headers, &tenant)?;
        let RequestInfo { dialect, headers, peer, method, .. } = request_info;
        let follows_to_the_end = false;
        Ok(ClientCall {
            owner,
            tenant,
            dialect,
            extensions,
            follows_to_the_end,
            visit,
            headers,
            peer,
            method,
        })
    }

    /// The tenant whose public card a request asks for.
    pub async fn tenant_for_card(
        &self,
        head: &Parts,
        tenant: Option<&str>,
    ) -> Result<Arc<Tenant>, Error> {
        self.guard.tenant_for_card(head, tenant).await
    }
}

impl<'a> ClientCall<'a> {
    /// A request that an operator makes on behalf of `owner`.
    pub fn by_operator(tenant: Arc<Tenant>, owner: Owner, headers: &'a HeaderMap) -> Self {
        let (dialect, extensions) = (Dialect::V1_0, ActiveExtensions(Vec::new()));
        let (follows_to_the_end, peer, method) = (false, None, "admin");
        let visit = Arc::default();
        Self {
            owner,
            tenant,
            dialect,
            extensions,
            follows_to_the_end,
            visit,
            headers,
            peer,
            method,
        }
    }

    /// The fullest card that the caller may see, without the fields that the server adds.
    pub fn card(&self) -> &AgentCard {
        card::extended(&self.tenant).unwrap_or(&self.tenant.agent.card)
    }

    /// The details of this request that the agent can see.
    pub(super) fn request(
        &self,
        metadata: Metadata,
        accepted_output_modes: Vec<String>,
    ) -> Request {
        let Self { headers, peer, method, .. } = *self;
        let chosen = self.tenant.agent.headers().iter().filter_map(|name| {
            let value = headers.get(name)?;
            Some((name.clone(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
        });
        Request {
            method: method.into(),
            peer,
            headers: chosen.collect(),
            extensions: self.extensions.0.clone(),
            accepted_output_modes,
            metadata,
            trace: TraceContext::current(),
        }
    }

    pub(super) fn trace_parent(&self) -> Option<TraceContext> {
        TraceContext::for_call(self.headers)
    }

    pub(super) fn require_streaming(&self) -> Result<(), Error> {
        match self.tenant.agent.card.capabilities.streaming {
            Some(false) if !self.follows_to_the_end => {
                Err(Error::Unsupported("This agent does not support streaming".into()))
            }
            _ => Ok(()),
        }
    }
}
