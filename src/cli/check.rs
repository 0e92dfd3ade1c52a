//! `taskhold check`: says what a server would serve, and to whom.

use std::{
    collections::BTreeSet,
    error::Error,
    io::{Write, stdout},
};

use super::Settings;
use crate::{Builder, Tenant};

pub fn run(settings: Settings) -> Result<(), Box<dyn Error>> {
    let server = settings.load()?;
    for doubt in server.doubts() {
        eprintln!("warning: {doubt}");
    }
    let mut out = stdout().lock();
    for (id, tenant) in &server.tenants {
        writeln!(out, "{id}: agent {}, for {}", tenant.agent.name, callers(&server, tenant))?;
    }
    Ok(writeln!(out, "The configuration is valid.")?)
}

fn callers(server: &Builder, tenant: &Tenant) -> String {
    if !server.authenticates(tenant) {
        return if tenant.is_open() { "everyone" } else { "anyone on this machine" }.into();
    }
    let keys: BTreeSet<_> = tenant.keys.iter().map(|(caller, _)| format!("key:{caller}")).collect();
    let tokens = server.issuers_for(tenant).map(|issuer| format!("jwt:{issuer}#*"));
    keys.into_iter().chain(tokens).collect::<Vec<_>>().join(", ")
}
