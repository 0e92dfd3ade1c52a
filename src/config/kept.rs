//! Keeps what a reload would otherwise build again from the same settings, so that a worker keeps
//! its breaker, an MCP server its sessions, and an issuer its cached keys.

use std::collections::HashMap;

use taskhold_agents::Toolset;
use taskhold_core::agent::Hosted;

use crate::auth::Jwt;

/// A hash of the settings that a thing was built from.
pub(super) type Fingerprint = [u8; 32];

#[derive(Default)]
pub(super) struct Kept {
    pub agents: Cache<Hosted>,
    pub toolsets: Cache<Toolset>,
    pub issuers: Cache<Jwt>,
}

impl Kept {
    /// What the next reading of the file starts with.
    pub(super) fn for_reload(&self) -> Self {
        let Self { agents, toolsets, issuers } = self;
        Self { agents: agents.aged(), toolsets: toolsets.aged(), issuers: issuers.aged() }
    }

    /// Drops what the file no longer has.
    pub(super) fn drop_unused(&mut self) {
        self.agents.earlier.clear();
        self.toolsets.earlier.clear();
        self.issuers.earlier.clear();
    }
}

pub(super) struct Cache<T> {
    earlier: HashMap<Fingerprint, T>,
    used: HashMap<Fingerprint, T>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { earlier: HashMap::new(), used: HashMap::new() }
    }
}

impl<T: Clone> Cache<T> {
    fn aged(&self) -> Self {
        Self { earlier: self.used.clone(), used: HashMap::new() }
    }

    /// Returns what was built from the same settings before, or else `new`.
    pub(super) fn keep(&mut self, settings: Fingerprint, new: T) -> T {
        let kept = self.earlier.remove(&settings).unwrap_or(new);
        self.used.entry(settings).or_insert(kept).clone()
    }
}
