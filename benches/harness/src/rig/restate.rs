//! Restate on one node, tuned for throughput, with every write still synced to disk.

use std::env::consts::ARCH;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use super::server::Settings;
use super::{Contender, Rig, Sdk, Server, free_address, in_benches};
use crate::client::Endpoint;
use crate::wait::until;
use crate::work::Program;

/// On a small machine, one partition is faster than the default 24. Statistics are off for speed.
const TUNING: &str = r#"
default-num-partitions = 1
log-filter = "warn"
disable-telemetry = true
rocksdb-perf-level = "disable"
worker.storage.rocksdb-disable-statistics = true
log-server.rocksdb-disable-statistics = true
log-server.rocksdb-disable-wal-fsync = false
"#;

const RETRY: Duration = Duration::from_millis(200);

pub async fn start(rig: &Rig, sdk: Sdk) -> Result<Server> {
    let worker = rig.start(Contender::RestateWorker(sdk)).await?;
    let (node, admin) = (free_address()?, free_address()?);
    let config = format!(
        "{TUNING}\
         listen-mode = 'tcp'\n\
         bind-address = '{node}'\n\
         advertised-address = 'http://{node}/'\n\
         admin.bind-address = '{admin}'\n"
    );
    let database = rig.database(Contender::Restate).await?;
    let mut server =
        Server::start(rig, Contender::Restate, &database, Settings::Config(&config)).await?;

    // It listens before it has set up its cluster, and refuses calls until then.
    let deployment = json!({ "uri": format!("http://{}", worker.address) });
    retry("Restate to register its worker", async || {
        let mut client = Endpoint::new(admin).connect().await?;
        client.exchange(Method::POST, "/deployments", &deployment).await.map(|IgnoredAny| ())
    })
    .await?;
    retry("Restate's first run", async || {
        Program::Pipeline.run(&mut server.endpoint.connect().await?, Contender::Restate).await
    })
    .await?;
    server.worker = Some(Box::new(worker));
    Ok(server)
}

async fn retry(what: &str, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
    let mut last = Ok(());
    let waited = until(what, RETRY, async || {
        last = attempt().await;
        Ok(last.is_ok())
    })
    .await;
    last.with_context(|| format!("waiting for {what}")).and(waited)
}

/// The server's program. It looks for a new release whenever it starts, whatever its settings, so
/// it is only handed out where it cannot reach a network.
pub fn binary() -> Result<PathBuf> {
    let ipv4 = fs::read_to_string("/proc/net/route")?;
    let ipv6 = fs::read_to_string("/proc/net/ipv6_route").unwrap_or_default();
    ensure!(
        ipv4.lines().nth(1).is_none() && ipv6.lines().all(|route| route.ends_with(" lo")),
        "Restate only runs in a network namespace that has nothing but loopback; \
         use benches/run, on a machine that allows `unshare --net`"
    );
    let arch = if ARCH == "aarch64" { "arm64" } else { "x64" };
    let package = format!("peers/typescript/node_modules/@restatedev/restate-server-linux-{arch}");
    Ok(in_benches(&package).join("bin/restate-server"))
}
