//! `[agents.KEY]`: the agents that tenants can point at.
//!
//! To add a kind of agent, give it a variant of [`Kind`] and an arm in [`Entry::agent`].

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};

use super::{Error, Source, card, remote};
use crate::{AgentCard, agent::Hosted, agents::Demo};

/// The key of the agent that needs no entry.
pub const DEMO: &str = "demo";

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Demo,
    A2a,
}

/// The settings of a kind that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// Each agent by its key, which is also the name that its tasks record.
pub struct Agents(BTreeMap<String, Hosted>);

impl Agents {
    pub fn read<'a>(
        source: &Source,
        keys: impl Iterator<Item = &'a String>,
    ) -> Result<Self, Error> {
        let mut agents = BTreeMap::from([(DEMO.into(), Hosted::new(Demo))]);
        for key in keys {
            agents.insert(key.clone(), Entry { source, key }.read()?);
        }
        Ok(Self(agents))
    }

    pub fn get(&self, key: &str) -> Option<&Hosted> {
        self.0.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Hosted> {
        self.0.values()
    }

    pub fn are_all_built_in(&self) -> bool {
        self.0.keys().all(|key| key == DEMO)
    }
}

/// One agent's table. It holds the agent's kind, that kind's settings, and the fields of its card.
struct Entry<'a> {
    source: &'a Source<'a>,
    key: &'a str,
}

impl Entry<'_> {
    fn agent(&self, kind: Kind) -> Result<Hosted, Error> {
        match kind {
            Kind::Demo => self.settings().map(|Nothing {}| Hosted::new(Demo)),
            Kind::A2a => remote::read(self.source, self.key, self.settings()?).map(Hosted::new),
        }
    }

    fn read(&self) -> Result<Hosted, Error> {
        #[derive(Deserialize)]
        struct Head {
            kind: Kind,
        }

        let Head { kind } = self.source.read(&["agents", self.key])?;
        let mut agent = self.agent(kind)?;
        let fields: card::Section = self.part(|key| card::Section::KEYS.contains(&key), &[])?;
        let own = AgentCard { name: self.key.into(), ..AgentCard::clone(&agent.card) };
        agent.card = fields.over(own).into();
        // The key, since a card's name is for show and may change while tasks are under way.
        agent.name = self.key.into();
        Ok(agent)
    }

    /// The settings that only this kind has. `T` should deny unknown fields.
    fn settings<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let shared = [&["kind"], card::Section::KEYS].concat();
        self.part(|key| !shared.contains(&key), &shared)
    }

    fn part<T: DeserializeOwned>(
        &self,
        holds: impl Fn(&str) -> bool,
        also_known: &[&str],
    ) -> Result<T, Error> {
        self.source.read_part(&["agents", self.key], holds, also_known)
    }
}
