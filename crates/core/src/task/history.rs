//! The messages of a task, oldest first.

use std::collections::HashSet;

use taskhold_protocol::model::{Message, MessageId};

/// The first messages are left out of the index, so that most tasks never allocate one.
const UNINDEXED: usize = 32;

/// Finds out that a message is new in the same time however long it has grown.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct History {
    messages: Vec<Message>,
    later_ids: HashSet<MessageId>,
}

impl History {
    pub(super) fn push(&mut self, message: Message) {
        if self.messages.len() >= UNINDEXED {
            self.later_ids.insert(message.message_id.clone());
        }
        self.messages.push(message);
    }

    pub(super) fn contains(&self, message: &Message) -> bool {
        let reach =
            if self.later_ids.contains(&message.message_id) { usize::MAX } else { UNINDEXED };
        self.messages.iter().take(reach).rev().any(|earlier| earlier == message)
    }

    /// The newest `count` messages, or all if there are fewer.
    pub(super) fn newest(&self, count: usize) -> &[Message] {
        &self.messages[self.messages.len().saturating_sub(count)..]
    }
}

impl From<Vec<Message>> for History {
    fn from(messages: Vec<Message>) -> Self {
        let later_ids = messages.iter().skip(UNINDEXED).map(|it| it.message_id.clone()).collect();
        Self { messages, later_ids }
    }
}

impl From<History> for Vec<Message> {
    fn from(history: History) -> Self {
        history.messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_found_wherever_it_is_and_only_with_its_content() {
        let messages = Vec::from_iter((0..3 * UNINDEXED).map(|it| Message::agent(it.to_string())));
        let mut history = History::default();
        for message in &messages {
            assert!(!history.contains(message));
            history.push(message.clone());
        }
        assert_eq!(history, messages.clone().into());
        for message in messages {
            assert!(history.contains(&message));
            assert!(!history.contains(&Message { parts: Vec::new(), ..message }));
        }
    }
}
