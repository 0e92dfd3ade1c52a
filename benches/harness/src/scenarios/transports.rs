//! Blocking sends over each interface, with a JWT and over TLS, each turn on a new server.

use anyhow::{Context, Result};

use super::in_turns;
use crate::client::{Caller, Transport};
use crate::credentials::{Issuer, Keys};
use crate::plan::BUSY;
use crate::report::Bound::AtLeast;
use crate::report::{Report, Samples, Unit};
use crate::rig::{Contender, Rig};
use crate::{load, work};

const WITH_MCP: &str = "tenants.default = { agent = 'demo', mcp = true }";

#[derive(Clone, Copy)]
enum Route {
    Plain(Transport),
    Jwt,
    Tls,
}

/// The first is what the others are held against.
const ROUTES: [(&str, Route); 7] = [
    ("JSON-RPC", Route::Plain(Transport::JsonRpc)),
    ("REST", Route::Plain(Transport::Rest)),
    ("gRPC", Route::Plain(Transport::Grpc)),
    ("A2A 0.3", Route::Plain(Transport::OlderDialect)),
    ("MCP", Route::Plain(Transport::Mcp)),
    ("JSON-RPC with a JWT", Route::Jwt),
    ("JSON-RPC with TLS", Route::Tls),
];

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let keys = Keys::create(rig.directory()?)?;
    let issuer = Issuer::start(&keys).await?;
    let rates: [Samples; _] = in_turns(rig, &ROUTES, async |&(name, route)| {
        rate(rig, route, &keys, &issuer).await.context(name)
    })
    .await?;

    let ratios = rates.each_ref().map(|route| route.median() / rates[0].median());
    let rows = ROUTES.iter().zip(&rates).zip(ratios).map(|(((name, _), rates), ratio)| {
        [name.to_string(), Unit::Count.spread(rates), Unit::Ratio.show(ratio)]
    });
    let title = format!("Blocking sends on {BUSY} connections, by interface");
    report.table(&title, ["Interface", "Sends a second", "Ratio"], rows);
    for ((name, _), ratio) in ROUTES.iter().zip(ratios).skip(1) {
        let what = format!("Sends over {name}, to plain JSON-RPC");
        report.aim(&what, ratio, [0.7, 0.9].map(AtLeast));
    }
    Ok(())
}

async fn rate(rig: &Rig, route: Route, keys: &Keys, issuer: &Issuer) -> Result<f64> {
    let start =
        async |config| rig.start_with(config, &rig.database(Contender::TASKHOLD).await?).await;
    let (server, transport) = match route {
        Route::Plain(transport) => (start(WITH_MCP).await?, transport),
        Route::Jwt => (start(&issuer.config).await?, Transport::JsonRpc),
        Route::Tls => (rig.start_with_tls(keys).await?, Transport::JsonRpc),
    };
    let endpoint = match route {
        Route::Plain(Transport::Grpc) => server.endpoint.over_http2(),
        Route::Jwt => server.endpoint.with_caller(Caller::default().with_token(&issuer.token)?),
        Route::Plain(_) | Route::Tls => server.endpoint.clone(),
    };
    let job = async |client: &mut _| work::echo_over(client, transport).await;
    Ok(load::warmed_up(&endpoint, BUSY, rig.plan.turn, job).await?.rate())
}
