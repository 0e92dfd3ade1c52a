//! `kind = "http"`: a worker.

use std::{collections::BTreeMap, time::Duration};

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use taskhold_core::{Worker, agent::Hosted};
use url::Url;

use super::values::{Chain, Parsed};
use crate::server::SettingProblem;

/// A shorter secret gets a warning, since anyone who sees one signed request can test guesses
/// against it offline.
const MIN_SECRET_BYTES: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    url: Parsed<Url>,
    secret: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    duplex: Option<bool>,
    shared: Option<bool>,
    timeout: Option<Parsed<Duration>>,
    #[serde(default)]
    former_versions: BTreeMap<String, Parsed<Url>>,
}

impl Section {
    pub(super) fn build(self, key: &str) -> Result<Hosted, SettingProblem> {
        let invalid = |setting, problem| SettingProblem::new(&["agents", key, setting], problem);
        let timeout = self.timeout.map(Parsed::get);
        if self.secret.is_empty() {
            return Err(invalid("secret", "is empty; make one with `taskhold keygen`"));
        }
        if self.secret.len() < MIN_SECRET_BYTES {
            tracing::warn!(
                "`agents.{key}.secret` is short enough to guess; make one with `taskhold keygen`"
            );
        }
        if timeout.is_some_and(|timeout| timeout < Duration::from_secs(1)) {
            return Err(invalid("timeout", "must be at least a second"));
        }
        let headers = headers(key, &self.headers)?;
        let worker = Worker::new(self.url.get(), self.secret)
            .name(key)
            .headers(headers.clone())
            .maybe(self.duplex, Worker::duplex)
            .maybe(self.shared, Worker::shared)
            .maybe(timeout, Worker::timeout);
        Ok(Hosted::from(worker.clone()).each(self.former_versions, |agent, (version, url)| {
            agent.former_version(&version, worker.at(url.get()).headers(headers.clone()))
        }))
    }
}

fn headers(key: &str, written: &BTreeMap<String, String>) -> Result<HeaderMap, SettingProblem> {
    let read = |(name, value): (&String, &String)| {
        let invalid = |problem| SettingProblem::new(&["agents", key, "headers", name], problem);
        match (HeaderName::try_from(name), HeaderValue::try_from(value.trim())) {
            (Ok(name), _) if Worker::sets_header(&name) => Err(invalid("is set by taskhold")),
            (Ok(name), Ok(value)) => Ok((name, value)),
            _ => Err(invalid("must have a header's name, and a value on one line")),
        }
    };
    written.iter().map(read).collect()
}
