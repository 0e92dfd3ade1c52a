//! The tenants, callers and messages of a large store, as a shop's support desk might have them.
//!
//! Each message has an order number of its own, a common word, and two words of middling frequency.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use anyhow::Result;
use hyper::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::client::{Caller, Endpoint, Message, State, random_id};
use crate::load::Load;
use crate::plan::BUSY;
use crate::work;

const CALLERS_PER_TENANT: usize = 5;
/// More than a busy client's, because larger batches fill the store sooner.
const CONNECTIONS: usize = 4 * BUSY;
const FIRST_ORDER_NUMBER: usize = 700_000_000;
/// One in this many of the small tenants' tasks fails.
const FAILS: usize = 100;
/// About how many of them are kept as a sample.
const SAMPLE: usize = 500;

const COMMON_WORDS: [&str; 4] = ["refund", "delivery", "invoice", "warranty"];
const SYLLABLES: [&str; 10] = ["ba", "do", "fi", "gu", "ka", "lo", "mi", "nu", "po", "zu"];

/// A task of one of the small tenants.
pub struct Order {
    pub number: usize,
    pub common_word: &'static str,
    pub middling_word: String,
    pub task: String,
    pub caller: Caller,
}

/// A word that a quarter of the messages hold.
fn common_word() -> &'static str {
    COMMON_WORDS[fastrand::usize(..COMMON_WORDS.len())]
}

/// One of a thousand words, so that one message in 500 holds it.
fn middling_word() -> String {
    (0..3).map(|_| SYLLABLES[fastrand::usize(..SYLLABLES.len())]).collect()
}

/// Returns the callers of all the new tenants.
pub(super) async fn create_tenants(admin: &Endpoint, tenants: usize) -> Result<Vec<Caller>> {
    let created = Cell::new(0);
    let callers = Load::counted(BUSY, tenants).collect(admin, async |client| {
        let tenant = format!("shop-{}", created.replace(created.get() + 1));
        let keys: HashMap<_, _> =
            (0..CALLERS_PER_TENANT).map(|n| (format!("{tenant}-clerk-{n}"), random_id())).collect();
        let settings = json!({ "agent": "demo", "keys": keys });
        let IgnoredAny =
            client.exchange(Method::PUT, &format!("/admin/tenants/{tenant}"), settings).await?;
        let caller = Caller::at(&format!("/{tenant}"))?;
        keys.values().map(|key| caller.clone().with_token(key)).collect::<Result<Vec<_>>>()
    });
    Ok(callers.await?.concat())
}

/// Sends `own` tasks to the default tenant, mixed with `spread` tasks from `callers` in turn.
/// Returns a sample of the latter.
pub(super) async fn send(
    server: &Endpoint,
    own: usize,
    callers: &[Caller],
    spread: usize,
) -> Result<Vec<Order>> {
    let (sent, sample) = (Cell::new(0), RefCell::new(Vec::new()));
    let total = own + spread;
    // The small tenants' tasks among the first `count` of all.
    let share = |count| count * spread / total;
    Load::counted(CONNECTIONS, total)
        .run(server, async |client| {
            let index = sent.replace(sent.get() + 1);
            let is_spread = share(index + 1) > share(index);
            client.caller = match is_spread {
                true => callers[share(index) % callers.len()].clone(),
                false => Caller::default(),
            };
            if is_spread && share(index) % FAILS == 1 {
                return client.send(Message::new("fail")).await?.expect(State::Failed);
            }
            let number = FIRST_ORDER_NUMBER + index;
            let (topic, item, other) = (common_word(), middling_word(), middling_word());
            let text = format!("About the {topic} for order {number}: one {item} and one {other}");
            let task = work::echo_of(client, Message::new(&text)).await?.id;
            if is_spread && fastrand::usize(..spread) < SAMPLE {
                sample.borrow_mut().push(Order {
                    number,
                    common_word: topic,
                    middling_word: item,
                    task,
                    caller: client.caller.clone(),
                });
            }
            Ok(())
        })
        .await?;
    Ok(sample.take())
}
