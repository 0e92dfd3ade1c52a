//! What `taskhold dev` needs to know about an agent's language.

use std::{fmt::Display, net::SocketAddr, str::FromStr};

use tokio::process::Command;

use super::{
    node::{Node, Script},
    python::{App, Python},
};
use crate::cli::failure::{Failure, Result};

/// An agent, and the interpreter that runs it. It is displayed to say what is running.
pub(super) trait Language: Display + Send + Sync {
    /// The agent's key, unless taskhold.toml has one for it.
    fn name(&self) -> String;

    /// The program that a [`Watcher`](super::reloader::Watcher) reads.
    fn watcher(&self) -> Command;

    /// A program that serves the agent on `address`, or says why it cannot and exits.
    fn worker(&self, address: SocketAddr) -> Command;

    /// The error for an interpreter that cannot run these commands.
    fn advice_on_installing(&self) -> Failure;
}

/// Where an agent is, as the command line gives it.
#[derive(Clone)]
pub(super) enum Source {
    Python(App),
    Node(Script),
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Script::named(text) {
            Some(script) => Ok(Self::Node(script)),
            None => text.parse().map(Self::Python),
        }
    }
}

impl Source {
    pub(super) fn language(self) -> Result<Box<dyn Language>> {
        match self {
            Self::Python(app) => Ok(Box::new(Python::find(app)?)),
            Self::Node(script) => Ok(Box::new(Node::find(script)?)),
        }
    }
}
