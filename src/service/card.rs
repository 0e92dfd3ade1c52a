//! The card that a tenant shows: its agent's own, with what only the server knows filled in.

use super::Service;
use crate::{
    model::{AgentCard, Interface},
    tenant::Tenant,
};

impl Service {
    pub fn card(&self, tenant: &Tenant) -> AgentCard {
        let mut card = AgentCard::clone(&tenant.agent.card);
        let url = match tenant.id.as_str() {
            Tenant::DEFAULT => self.public_url.clone(),
            id => format!("{}/{id}", self.public_url),
        };
        let interface = |binding: &str| Interface {
            url: url.clone(),
            protocol_binding: binding.into(),
            protocol_version: "1.0".into(),
            tenant: None,
        };
        card.supported_interfaces = ["JSONRPC", "HTTP+JSON"].map(interface).into();
        card.capabilities.streaming.get_or_insert(true);
        card.capabilities.push_notifications = Some(false);
        card.capabilities.extended_agent_card = Some(false);
        for modes in [&mut card.default_input_modes, &mut card.default_output_modes] {
            if modes.is_empty() {
                *modes = ["text/plain", "application/json", "*/*"].map(String::from).into();
            }
        }
        card
    }
}
