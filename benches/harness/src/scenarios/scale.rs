//! Whether taskhold slows down as its store grows: sends into a large store and an empty one.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;

use super::in_turns;
use crate::plan::BUSY;
use crate::report::{Bound, Report, Samples, Unit, count};
use crate::rig::{Contender, Engine, Rig};
use crate::{load, work};

pub async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let stored = format!("{} tasks stored", count(rig.plan.stored_tasks));
    let mut rows = Vec::new();
    for engine in Engine::BOTH {
        let taskhold = Contender::Taskhold(engine);
        let large = rig.large_store(taskhold).await?;
        let (config, stores) = (large.config(), [None, Some(&large.database)]);
        // Dropping a Postgres database forces a checkpoint, after which the large store would log
        // every page that it touches in full. So the empty ones are kept until the last turn.
        let used = RefCell::new(Vec::new());
        let [empty, large]: [Samples; 2] = in_turns(rig, &stores, async |store| {
            let store = match store {
                Some(large) => Rc::clone(large),
                None => rig.database(taskhold).await?,
            };
            used.borrow_mut().push(store.clone());
            let server = rig.start_with(&config, &store).await?;
            let sends = load::warmed_up(&server.endpoint, BUSY, rig.plan.turn, work::echo).await?;
            server.stop().await?;
            Ok(sends.rate())
        })
        .await?;

        rows.push([taskhold.to_string(), Unit::Count.spread(&empty), Unit::Count.spread(&large)]);
        let what = format!("Sends with {stored}, to an empty store's, {engine}");
        report.target(&what, Unit::Ratio, large.median() / empty.median(), Bound::AtLeast(0.7));
    }
    report.table("Sends per second, by the size of the store", ["Server", "Empty", &stored], rows);
    Ok(())
}
