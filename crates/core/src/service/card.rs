//! Builds a tenant's agent cards: the agent's own card, plus the fields that only the server knows.

use std::sync::Arc;

use taskhold_protocol::model::{AgentCard, Error, Interface};
use url::Url;

use super::{ClientCall, Service, Signer};
use crate::tenant::Tenant;

impl Service {
    /// Signs every card with `signer`, if there is one.
    pub fn signing_with(self, signer: Option<Arc<Signer>>) -> Self {
        Self { signer, ..self }
    }

    /// Sets whether cards list a gRPC interface.
    pub fn with_grpc(self, serves_grpc: bool) -> Self {
        Self { serves_grpc, ..self }
    }

    /// Identifies the key that signs cards. It is empty if cards are not signed.
    pub fn signer_fingerprint(&self) -> &[u8] {
        self.signer.as_ref().map_or(&[], |signer| &signer.fingerprint)
    }

    pub fn card(&self, tenant: &Tenant) -> AgentCard {
        self.sign(self.complete(tenant, &tenant.agent.card))
    }

    pub(super) fn extended_card(&self, call: &ClientCall<'_>) -> Result<Box<AgentCard>, Error> {
        let card = extended(&call.tenant)
            .ok_or_else(|| Error::Unsupported("This agent has no extended card".into()))?;
        Ok(Box::new(self.sign(self.complete(&call.tenant, card))))
    }

    fn sign(&self, card: AgentCard) -> AgentCard {
        let signatures = self.signer.iter().flat_map(|signer| signer.sign(&card)).collect();
        AgentCard { signatures, ..card }
    }

    fn complete(&self, tenant: &Tenant, card: &AgentCard) -> AgentCard {
        let mut card = card.clone();
        card.supported_interfaces = self.interfaces(tenant);
        self.guard.add_security_schemes(tenant, &mut card);
        // Any signature that the agent made itself would be invalid after these changes.
        card.signatures.clear();

        // Requests are checked against the public card's capabilities, so the extended card must
        // not contradict them.
        let (public, shown) = (&tenant.agent.card.capabilities, &mut card.capabilities);
        shown.streaming = public.streaming.or(Some(true));
        shown.push_notifications = Some(self.takes_push_configs(tenant));
        shown.extended_agent_card = Some(extended(tenant).is_some());
        shown.extensions.retain(|own| public.extensions.iter().all(|it| it.uri != own.uri));
        shown.extensions.iter_mut().for_each(|own| own.required = false);
        shown.extensions.splice(..0, public.extensions.iter().cloned());

        for modes in [&mut card.default_input_modes, &mut card.default_output_modes] {
            if modes.is_empty() {
                *modes = ["text/plain", "application/json", "*/*"].map(String::from).into();
            }
        }
        card
    }

    fn interfaces(&self, tenant: &Tenant) -> Vec<Interface> {
        let named = Some(tenant.id.as_str()).filter(|id| *id != Tenant::DEFAULT);
        let interface = |binding: &str, url: &str, tenant: Option<&str>| Interface {
            url: url.into(),
            protocol_binding: binding.into(),
            protocol_version: "1.0".into(),
            tenant: tenant.map(String::from),
        };
        let url = match named {
            Some(id) => format!("{}/{id}", self.public_url),
            None => self.public_url.clone(),
        };
        let grpc = grpc_address(&self.public_url).filter(|_| self.serves_grpc);
        let grpc = grpc.map(|address| interface("GRPC", &address, named));
        let http = ["JSONRPC", "HTTP+JSON"].map(|binding| interface(binding, &url, None));
        http.into_iter().chain(grpc).collect()
    }
}

/// The tenant's extended card, unless its public one switches that off.
pub(super) fn extended(tenant: &Tenant) -> Option<&AgentCard> {
    let is_off = tenant.agent.card.capabilities.extended_agent_card == Some(false);
    tenant.agent.extended_card.as_deref().filter(|_| !is_off)
}

/// The `host:port` for gRPC clients, or `None` if the public URL has a path. Those clients always
/// use fixed paths, so they cannot reach a server that is behind a path prefix.
fn grpc_address(public_url: &str) -> Option<String> {
    let url = Url::parse(public_url).ok()?;
    let (host, port) = (url.host_str()?, url.port_or_known_default()?);
    (url.path() == "/").then(|| format!("{host}:{port}"))
}
