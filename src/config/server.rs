//! `[server]`.

use std::{fs, net::SocketAddr, path::PathBuf, time::Duration};

use serde::Deserialize;
use taskhold_core::push::SecretKey;

use super::{
    Source,
    values::{Chain, Many, Parsed},
};
use crate::{Builder, Tls, server::SettingProblem};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Section {
    listen: Option<Parsed<SocketAddr>>,
    database: Option<String>,
    public_url: Option<String>,
    admin_key: Option<String>,
    secret_key: Option<Many<Parsed<SecretKey>>>,
    allowed_hosts: Many<String>,
    cors_origins: Many<String>,
    tls: Option<TlsFiles>,
    sign_cards: Option<CardKey>,
    older_dialects: Option<bool>,
    advertise_grpc: Option<bool>,
    search: Option<bool>,
    max_running: Option<usize>,
    max_request_bytes: Option<usize>,
    max_connections: Option<usize>,
    max_buffered_bytes: Option<usize>,
    max_task_bytes: Option<usize>,
    drain_timeout: Option<Parsed<Duration>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TlsFiles {
    cert: PathBuf,
    key: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CardKey {
    key: PathBuf,
    key_id: String,
}

impl Section {
    pub(super) fn apply(
        self,
        builder: Builder,
        source: &Source,
    ) -> Result<Builder, SettingProblem> {
        let card_key = self.sign_cards.map(|key| key.load(source)).transpose()?;
        let secret_key = self.secret_key.map(|keys| {
            let empty = || SettingProblem::new(&["server", "secret_key"], "lists no key; add one");
            keys.into_iter().map(Parsed::get).reduce(SecretKey::or).ok_or_else(empty)
        });
        Ok(builder
            .maybe(self.listen.map(Parsed::get), Builder::listen)
            .maybe(self.database, Builder::database)
            .maybe(self.public_url, Builder::public_url)
            .maybe(self.admin_key, Builder::admin_key)
            .maybe(secret_key.transpose()?, Builder::secret_key)
            .each(self.allowed_hosts, Builder::allowed_host)
            .each(self.cors_origins, Builder::cors_origin)
            .maybe(self.tls.map(|files| files.load(source)).transpose()?, Builder::tls)
            .maybe(card_key, |builder, (pem, id)| builder.sign_cards(pem, &id))
            .maybe(self.older_dialects, Builder::older_dialects)
            .maybe(self.advertise_grpc, Builder::advertise_grpc)
            .maybe(self.search, Builder::search)
            .maybe(self.max_running, Builder::max_running)
            .maybe(self.max_request_bytes, Builder::max_request_bytes)
            .maybe(self.max_connections, Builder::max_connections)
            .maybe(self.max_buffered_bytes, Builder::max_buffered_bytes)
            .maybe(self.max_task_bytes, Builder::max_task_bytes)
            .maybe(self.drain_timeout.map(Parsed::get), Builder::drain_timeout))
    }
}

impl TlsFiles {
    fn load(self, source: &Source) -> Result<Tls, SettingProblem> {
        Tls::from_files(source.resolve(&self.cert), source.resolve(&self.key)).map_err(|error| {
            SettingProblem::new(&["server", "tls"], format!("cannot be used: {error}"))
        })
    }
}

impl CardKey {
    fn load(self, source: &Source) -> Result<(Vec<u8>, String), SettingProblem> {
        let pem = fs::read(source.resolve(&self.key)).map_err(|error| {
            SettingProblem::new(
                &["server", "sign_cards", "key"],
                format!("must name a PEM file: {error}"),
            )
        })?;
        Ok((pem, self.key_id))
    }
}
