//! Waits for the task of a blocking send to end or to ask a question.

use std::{pin::pin, time::Duration};

use futures_util::FutureExt;
use taskhold_protocol::model::{Error, TaskId, TaskState};
use tokio::time::timeout;

use super::{ClientCall, Service};
use crate::{
    budget::{FREE_BYTES, cost_of_reading},
    supervisor::Subscription,
    task::{Footprint, View},
};

/// The task is in memory once as a view, and once more as the encoded reply.
const COPIES: usize = 2;
/// How long a send keeps its part of the budget while its task is silent.
const HOLD_FOR: Duration = Duration::from_secs(1);

impl Service {
    /// The task as it is when it has settled. Its message has been accepted, so this is never
    /// refused for lack of room.
    pub(super) async fn settle(
        &self,
        call: &ClientCall<'_>,
        mut view: View,
        mut subscription: Subscription,
    ) -> Result<View, Error> {
        let (mut bytes, mut has_room) = (view.footprint(), true);
        while has_room && !view.state().is_settled() {
            let event = {
                let mut next = pin!(subscription.next());
                match next.as_mut().now_or_never() {
                    Some(event) => Some(event),
                    None => {
                        // The wait may be long, and needs none of the room for parsing and storing.
                        call.visit.shrink_to(COPIES * bytes);
                        match COPIES * bytes > FREE_BYTES {
                            true => Box::pin(timeout(HOLD_FOR, next)).await.ok(),
                            false => Some(next.await),
                        }
                    }
                }
            };
            let Some(event) = event.transpose()? else { break };
            bytes += event.response.footprint();
            view.follow(&event);
            has_room = call.visit.try_reserve(COPIES * bytes).is_ok();
        }
        let settled_at = view.state().is_settled().then_some(view.seq);
        if settled_at.is_some() && has_room {
            return Ok(view);
        }
        let id = view.id.clone();
        drop(view);
        Box::pin(self.settle_on_disk(call, id, settled_at, subscription)).await
    }

    /// Waits with nothing in memory, and then reads the settled task once there is room for it.
    async fn settle_on_disk(
        &self,
        call: &ClientCall<'_>,
        id: TaskId,
        mut settled_at: Option<u64>,
        subscription: Subscription,
    ) -> Result<View, Error> {
        call.visit.shrink_to(0);
        let mut subscription = subscription.within(call.visit.another_room());
        let seq = loop {
            if let Some(seq) = settled_at {
                break seq;
            }
            let event = subscription.next().await?;
            settled_at = event.state().is_some_and(TaskState::is_settled).then_some(event.seq);
        };
        drop(subscription);
        let row = self.store().find(&call.owner, &id).await?.ok_or(Error::TaskNotFound)?;
        call.visit.reserve(cost_of_reading(row.bytes), Duration::MAX).await?;
        Ok(self.supervisor.node().reader.view_at(&row, seq).await?)
    }
}
