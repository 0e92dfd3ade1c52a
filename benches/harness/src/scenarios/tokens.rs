//! Tokens per second from streaming Python agents: stored by taskhold, and unsaved on `a2a-sdk`.

use anyhow::Result;

use super::{in_turns, rate_in_turn};
use crate::load::Load;
use crate::plan::BUSY;
use crate::report::Bound::AtLeast;
use crate::report::{Report, Samples, Unit};
use crate::rig::{Contender, Rig, Sdk, Server};
use crate::work;

/// The length of a short reply, so that each agent ends several in a turn.
const TOKENS: usize = 50;

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let start = async |contender| rig.start_agent(contender, Sdk::Python).await;
    let servers = [start(Contender::TASKHOLD).await?, start(Contender::OfficialPython).await?];
    let rate = async |server: &Server, load, tokens| {
        let job = async |client: &mut _| work::stream(client, tokens).await;
        anyhow::Ok(rate_in_turn(server, load, job).await? * tokens as f64)
    };
    for server in &servers {
        rate(server, Load::counted(BUSY, BUSY), 2).await?;
    }
    let load = Load::timed(BUSY, rig.plan.turn);
    let rates: [Samples; 2] =
        in_turns(rig, &servers, async |server| rate(server, load, TOKENS).await).await?;

    let rows = servers.iter().zip(&rates);
    let rows =
        rows.map(|(server, rates)| [server.contender.to_string(), Unit::Count.spread(rates)]);
    let title = format!("{BUSY} Python agents at once, each streaming replies of {TOKENS} tokens");
    report.table(&title, ["Server", "Tokens a second"], rows);
    let what = "Tokens from Python agents, stored, to the same unsaved on `a2a-sdk`";
    report.aim(what, rates[0].median() / rates[1].median(), [2.0, 4.0].map(AtLeast));
    Ok(())
}
