//! How an actor takes in the items of its task's [inbox](crate::supervisor::inbox).

use std::slice;

use super::TaskActor;
use crate::{
    store::InboxStore,
    supervisor::{Input, Refusal, live::LiveTask},
};

impl TaskActor {
    /// Takes the items in the task's inbox into its log, many in each commit.
    ///
    /// Returns false if another node is running the task, in which case the items are left for it.
    pub(super) async fn read_inbox(&mut self) -> Result<bool, Refusal> {
        let store = self.node.store.clone();
        let Some(inboxes) = store.inboxes() else { return Ok(true) };
        loop {
            self.pump().await?;
            // The row is read before the items. If another node takes them in the meantime, the
            // commit is then stale, and they do not count twice.
            let host = self.host();
            let row = match &self.task {
                Some(task) => Some(task.row.clone()),
                None => store.rows(slice::from_ref(&self.id)).await?.pop(),
            };
            // An item that cannot be decoded is from a newer version, and is left for a newer node.
            let items = inboxes.inbox(&self.id).await?.into_iter();
            let items =
                Vec::from_iter(items.filter_map(|it| Some((it.number, Input::decode(&it.body)?))));
            let Some(row) = row else {
                match items.into_iter().next() {
                    Some((number, input)) => self.create_from(inboxes, number, input).await?,
                    None => return Ok(true),
                }
                continue;
            };
            if items.is_empty() || self.node.another_runs(&row) {
                return Ok(items.is_empty());
            }
            let copies = self.node.copies_among(&items).await?;
            let mut task = match self.task.take() {
                Some(task) => task,
                None => self.load(row, None, host).await?,
            };
            for (number, input) in items {
                if copies.contains(&number) {
                    task.extras().taken.push(number);
                    continue;
                }
                task.take_input(number, input);
                // A commit can hold only one dedup record.
                if task.extras().dedup.is_some() {
                    break;
                }
            }
            let ignored = task.take_ignored_items();
            self.task = Some(task);
            for number in ignored {
                inboxes.remove_from_inbox(&self.id, number).await?;
            }
        }
    }

    /// Handles an item for a task that does not exist. Unless the item creates the task, the task
    /// has been erased.
    async fn create_from(
        &mut self,
        inboxes: &dyn InboxStore,
        number: u64,
        input: Input,
    ) -> Result<(), Refusal> {
        let new = match input {
            Input::Create(creation) => creation.into_task(&self.node, &self.id, number).await?,
            // Another node may have created the task between the reads of its row and of its inbox.
            _ if !self.node.store.rows(slice::from_ref(&self.id)).await?.is_empty() => {
                return Ok(());
            }
            _ => None,
        };
        match new {
            Some(new) => self.task = Some(LiveTask::create(new, self.host())?),
            None => inboxes.remove_from_inbox(&self.id, number).await?,
        }
        Ok(())
    }
}
