//! `[agents.KEY]`: the agents that tenants can point at.
//!
//! To add a kind of agent, give it a variant of [`Kind`] and an arm in [`AgentTable::agent`].

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use taskhold_agents::{Demo, LocalAgent, Remote, Toolset};
use taskhold_core::agent::{Conversation, Hosted};
use taskhold_protocol::model::AgentCard;

use super::{
    Error, Source, card, http,
    kept::{Fingerprint, Kept},
    llm, remote,
    values::Chain,
};

/// The key of the demo agent, which exists without an entry in the file.
pub(super) const DEMO: &str = "demo";

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Demo,
    A2a,
    Http,
    Llm,
    #[cfg(feature = "mcp")]
    Mcp,
}

/// The settings of a kind that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// How an agent's tasks are run, whatever its kind.
#[derive(Deserialize)]
struct Running {
    conversation: Option<Conversation>,
    steering: Option<bool>,
    max_running: Option<usize>,
}

impl Running {
    const KEYS: &[&str] = &["conversation", "steering", "max_running"];
}

/// Each agent by its key, which is also the name that its tasks record.
pub(super) struct Agents(BTreeMap<String, Hosted>);

impl Agents {
    pub(super) fn read<'a>(
        source: &Source,
        keys: impl Iterator<Item = &'a String>,
        kept: &mut Kept,
    ) -> Result<Self, Error> {
        let mut agents = BTreeMap::from([(DEMO.into(), Hosted::from(Demo))]);
        let entries: Vec<_> =
            keys.map(|key| AgentTable::new(source, key)).collect::<Result<_, _>>()?;
        let mut toolsets = Toolsets::new();
        for entry in &entries {
            let toolset = entry.toolset()?;
            toolsets.insert(entry.key, kept.toolsets.keep(entry.fingerprint()?, toolset));
        }
        for entry in &entries {
            let Some(mut agent) = entry.read(&toolsets)? else { continue };
            // An LLM agent is always built again, because its tools may have changed.
            if !matches!(entry.kind, Kind::Llm) {
                agent = kept.agents.keep(entry.fingerprint()?, agent);
            }
            agents.insert(entry.key.into(), agent);
        }
        Ok(Self(agents))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Hosted> {
        self.0.get(key)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Hosted> {
        self.0.values()
    }

    pub(super) fn are_all_built_in(&self) -> bool {
        self.0.keys().all(|key| key == DEMO)
    }
}

/// The entries that an LLM agent can have as its tools, by key.
type Toolsets<'a> = BTreeMap<&'a str, Toolset>;

/// One agent's table. It holds the agent's kind, that kind's settings, and the fields of its card.
struct AgentTable<'a> {
    source: &'a Source<'a>,
    key: &'a str,
    kind: Kind,
}

impl<'a> AgentTable<'a> {
    fn new(source: &'a Source<'a>, key: &'a str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Head {
            kind: Kind,
        }

        let Head { kind } = source.read(&["agents", key])?;
        Ok(Self { source, key, kind })
    }

    fn fingerprint(&self) -> Result<Fingerprint, Error> {
        self.source.fingerprint(self.key, &["agents", self.key])
    }

    /// Builds the entry's agent. Returns `None` for an entry that only provides tools.
    fn agent(&self, toolsets: &Toolsets) -> Result<Option<Hosted>, Error> {
        let locate = |invalid| self.source.locate(invalid);
        Ok(Some(match self.kind {
            Kind::Demo => self.settings().map(|Nothing {}| Hosted::from(Demo))?,
            Kind::A2a => Hosted::from(self.remote()?),
            Kind::Http => {
                let section: http::Section = self.settings()?;
                section.build(self.key).map_err(locate)?
            }
            Kind::Llm => {
                let section: llm::Section = self.settings()?;
                Hosted::from(section.build(self.key, self.source, toolsets).map_err(locate)?)
            }
            #[cfg(feature = "mcp")]
            Kind::Mcp => return Ok(None),
        }))
    }

    fn toolset(&self) -> Result<Toolset, Error> {
        Ok(match self.kind {
            Kind::A2a => self.remote()?.into(),
            #[cfg(feature = "mcp")]
            Kind::Mcp => {
                // An MCP server has no card, so a card's fields are unknown keys here.
                let section: super::mcp::Section = self.part(|key| key != "kind", &["kind"])?;
                let server = section.build(self.key, self.source);
                server.map_err(|invalid| self.source.locate(invalid))?.into()
            }
            Kind::Demo | Kind::Http | Kind::Llm => {
                let card = self
                    .card_fields()?
                    .over(AgentCard::new(self.key, format!("The agent {}.", self.key)));
                LocalAgent::new(self.key, card.description).into()
            }
        })
    }

    fn remote(&self) -> Result<Remote, Error> {
        remote::read(self.source, self.key, self.settings()?)
    }

    fn read(&self, toolsets: &Toolsets) -> Result<Option<Hosted>, Error> {
        let Some(mut agent) = self.agent(toolsets)? else { return Ok(None) };
        let fields = self.card_fields()?;
        let own = AgentCard { name: self.key.into(), ..AgentCard::clone(&agent.card) };
        agent.card = fields.over(own).into();
        // Tasks record the key, because a card's name is only for display and may change while
        // tasks are unfinished.
        agent.name = self.key.into();
        let running: Running = self.part(|key| Running::KEYS.contains(&key), &[])?;
        Ok(Some(
            agent
                .maybe(running.conversation, Hosted::conversation)
                .maybe(running.steering, Hosted::steering)
                .maybe(running.max_running, Hosted::max_running),
        ))
    }

    fn card_fields(&self) -> Result<card::Section, Error> {
        self.part(|key| card::Section::KEYS.contains(&key), &[])
    }

    /// The settings that only this kind has. `T` should deny unknown fields.
    fn settings<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let shared = [&["kind"], Running::KEYS, card::Section::KEYS].concat();
        self.part(|key| !shared.contains(&key), &shared)
    }

    fn part<T: DeserializeOwned>(
        &self,
        includes: impl Fn(&str) -> bool,
        also_known: &[&str],
    ) -> Result<T, Error> {
        self.source.read_part(&["agents", self.key], includes, also_known)
    }
}
