//! What `taskhold dev` makes of taskhold.toml.
//!
//! The file may describe production, with its database, its keys and its schedules. So only its
//! agents are kept, and the default tenant's agent is pointed at the worker that `dev` runs.

use std::net::SocketAddr;

use taskhold_core::Tenant;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

#[derive(Clone)]
pub(crate) struct DevWorker {
    /// The agent's key, unless the file gives the default tenant an agent of the kind `http`.
    pub name: String,
    pub address: SocketAddr,
    pub secret: String,
}

impl DevWorker {
    pub(super) fn rewrite(&self, file: &mut DeTable) {
        let is_worker = |key: &&str| string_at(file, &["agents", key, "kind"]) == Some("http");
        let named = string_at(file, &["tenants", Tenant::DEFAULT, "agent"]).filter(is_worker);
        let key = named.unwrap_or(&self.name).to_owned();

        *file = file.remove_entry("agents").into_iter().collect();
        set(file, &["tenants", Tenant::DEFAULT], "agent", &key);
        let agent = ["agents", &key];
        set(file, &agent, "kind", "http");
        set(file, &agent, "url", &format!("http://{}/", self.address));
        set(file, &agent, "secret", &self.secret);
        if let Some(agent) = table_at(file, &agent) {
            agent.remove("former_versions");
        }
    }
}

fn string_at<'a>(table: &'a DeTable, path: &[&str]) -> Option<&'a str> {
    let (first, rest) = path.split_first()?;
    let value = table.get(*first)?.get_ref();
    if rest.is_empty() { value.as_str() } else { string_at(value.as_table()?, rest) }
}

/// The table at `path`, which is made if it is missing. If something else is in its place, that is
/// left for the usual checks to report.
fn table_at<'a, 'i>(table: &'a mut DeTable<'i>, path: &[&str]) -> Option<&'a mut DeTable<'i>> {
    path.iter().try_fold(table, |table, key| {
        let entry = table.entry(unwritten(key.to_string().into()));
        match entry.or_insert_with(|| unwritten(DeValue::Table(DeTable::new()))).get_mut() {
            DeValue::Table(table) => Some(table),
            _ => None,
        }
    })
}

fn set(file: &mut DeTable, path: &[&str], key: &'static str, text: &str) {
    if let Some(table) = table_at(file, path) {
        let literal = text.replace("${", "$${");
        table.insert(unwritten(key.into()), unwritten(DeValue::String(literal.into())));
    }
}

/// A key or a value that has no line in the file.
fn unwritten<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}
