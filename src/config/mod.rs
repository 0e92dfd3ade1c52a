//! taskhold.toml, turned into a [`Builder`].
//!
//! Every setting in the file is a setting of the builder, and the builder checks them. This module
//! adds the number of the line that each error is on.

mod agents;
mod card;
mod dev;
mod http;
mod jwt;
mod kept;
mod llm;
#[cfg(feature = "mcp")]
mod mcp;
mod push;
mod remote;
mod schedules;
mod server;
mod source;
mod tenants;
mod values;

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, sync::Arc};

pub(crate) use dev::DevWorker;
use serde::{Deserialize, de::IgnoredAny};
pub(crate) use source::Error;
use taskhold_core::{Tenant, push::SecretKey};

use self::{
    agents::Agents,
    kept::Kept,
    source::Source,
    values::{Chain, Many, Written},
};
use crate::{
    Builder, Server,
    server::{ConfigFile, SettingProblem},
};

/// The file that is read if it is there and no other is named.
const DEFAULT_FILE: &str = "taskhold.toml";

/// The settings from flags and environment variables. Each overrides the file.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    pub file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub database: Option<String>,
    pub public_url: Option<String>,
    /// A key for the default tenant.
    pub api_key: Option<String>,
    pub secret_key: Option<String>,
    pub dev_worker: Option<DevWorker>,
}

impl Overrides {
    /// The error for a bad value that came from a flag or a variable, and so has no line in the
    /// file. Returns `None` for any other value.
    fn error_for(&self, invalid: &SettingProblem) -> Option<Error> {
        let origin = match invalid.setting.join(".").as_str() {
            "server.database" if self.database.is_some() => "--database or TASKHOLD_DATABASE",
            "server.public_url" if self.public_url.is_some() => {
                "--public-url or TASKHOLD_PUBLIC_URL"
            }
            _ => return None,
        };
        Some(Error(format!("{origin} {}", invalid.problem)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    server: server::Section,
    push: push::Section,
    jwt: Many<jwt::Section>,
    tenants: BTreeMap<String, tenants::Section>,
    schedules: BTreeMap<String, schedules::Section>,
    /// An agent's settings depend on its kind, so [`Agents`] reads each one separately.
    agents: BTreeMap<String, IgnoredAny>,
}

/// What a running server keeps of its file.
struct Loaded {
    overrides: Overrides,
    agents: Agents,
    kept: Kept,
    /// Whether the file had no tenants, so that the demo agent is served.
    is_demo: bool,
}

impl ConfigFile for Loaded {
    fn read_again(&self) -> Result<Builder, String> {
        if self.overrides.dev_worker.is_some() {
            return Err("`taskhold dev` reads its file only when it starts; restart it".into());
        }
        // A file that is being written may be empty. That must not turn a server into an open demo.
        read(&self.overrides, self.kept.for_reload(), self.is_demo).map_err(|error| error.0)
    }

    fn tenant(&self, id: &str, settings: serde_json::Value) -> Result<Tenant, SettingProblem> {
        let section: tenants::Section =
            serde_path_to_error::deserialize(settings).map_err(|it| {
                source::problem_at(&["tenants", id], it.path(), &it.inner().to_string(), &[])
            })?;
        section.build_stored(id, &self.agents)
    }
}

/// Loads the configuration, and runs every check that needs no port and no database.
pub(crate) fn load(overrides: &Overrides) -> Result<Builder, Error> {
    read(overrides, Kept::default(), true)
}

fn read(overrides: &Overrides, mut kept: Kept, may_be_demo: bool) -> Result<Builder, Error> {
    let default_file = || Some(PathBuf::from(DEFAULT_FILE)).filter(|path| path.exists());
    let path = overrides.file.clone().or_else(default_file);
    let text = path.as_deref().map(source::text_of).transpose()?.unwrap_or_default();
    let source = Source::parse(path.as_deref(), &text, |file| {
        if let Some(worker) = &overrides.dev_worker {
            worker.rewrite(file);
        }
    })?;
    let locate = |invalid| overrides.error_for(&invalid).unwrap_or_else(|| source.locate(invalid));
    let File { server, push, jwt, mut tenants, schedules, agents } = source.read(&[])?;
    let agents = Agents::read(&source, agents.keys(), &mut kept)?;

    let mut builder = (server.apply(Server::builder(), &source).map_err(locate)?)
        .maybe(overrides.listen, Builder::listen)
        .maybe(overrides.database.as_ref(), Builder::database)
        .maybe(overrides.public_url.as_ref(), Builder::public_url)
        .maybe(overrides.secret_key.as_deref().map(secret_key).transpose()?, Builder::secret_key)
        .push_policy(push.build().map_err(locate)?);
    let is_demo = may_be_demo && tenants.is_empty() && agents.are_all_built_in();
    if is_demo {
        tenants.insert(Tenant::DEFAULT.into(), tenants::Section::demo());
    }
    if tenants.is_empty() {
        let problem = "is missing; add `[tenants.default]`, with the `agent` that it runs";
        return Err(locate(SettingProblem::new(&["tenants"], problem)));
    }
    if let Some(key) = overrides.api_key.clone() {
        tenants::protect_default(&mut tenants, key)?;
    }
    for (id, section) in tenants {
        builder = builder.tenant(section.build(&id, &agents).map_err(locate)?);
    }
    for (name, section) in schedules {
        builder = builder.schedule(&name, section.build(&name).map_err(locate)?);
    }
    for (index, section) in jwt.into_iter().enumerate() {
        let settings = source.fingerprint("jwt", &["jwt", &index.to_string()])?;
        builder = builder.jwt(kept.issuers.keep(settings, section.build()));
    }
    builder.check().map_err(locate)?;

    kept.drop_unused();
    let overrides = Overrides { file: path.clone(), ..overrides.clone() };
    builder.file = Some(Arc::new(Loaded { overrides, agents, kept, is_demo }));
    Ok(builder)
}

fn secret_key(text: &str) -> Result<SecretKey, Error> {
    SecretKey::parse(text)
        .ok_or_else(|| Error(format!("TASKHOLD_SECRET_KEY must be {}", SecretKey::FORM)))
}
