//! Carries out the calls that need the runtime: reading and writing the conversation's state,
//! reading the steering messages, and starting children.
//!
//! Whatever such a call changes outside the task's log is added to the same commit as its outcome.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::value::RawValue;
use taskhold_protocol::model::{AgentName, ContextId, Message, Role, TaskId, limits};

use super::{
    inbox::{Creation, Input},
    live::LiveTask,
};
use crate::{
    run::check_message,
    store::{self, Post, WriteExtras},
    task::{
        Call, CallKey, Command, Entry, Failure, Json, Outcome, Parent, Request, RuntimeCall, quoted,
    },
};

/// A conversation's state. Only the task whose turn it is can change it, so that task reads it from
/// the store once.
pub(super) struct ConversationState {
    values: BTreeMap<String, Arc<str>>,
    bytes: usize,
}

/// A call's result, the entry that records what the call did, and what it changes outside the log.
type Done = Result<(Json, Entry, WriteExtras), Failure>;

impl LiveTask {
    /// Reads the conversation's state from the store, if `command` is the first to need it.
    pub(super) async fn prepare_for(&mut self, command: &Command) -> store::Result<()> {
        let Command::Perform {
            request: RuntimeCall::GetState { .. } | RuntimeCall::SetState { .. },
            ..
        } = command
        else {
            return Ok(());
        };
        if self.state.is_none() {
            let stored = match self.host.node.store.conversations() {
                Some(store) => store.state(&self.row.owner, &self.row.context_id).await?,
                None => Vec::new(),
            };
            let bytes = stored.iter().map(|(key, value)| key.len() + value.len()).sum();
            let values = stored.into_iter().map(|(key, value)| (key, value.into())).collect();
            self.state = Some(ConversationState { values, bytes });
        }
        Ok(())
    }

    pub(super) fn perform(&mut self, key: CallKey, call: Call, request: RuntimeCall) {
        if self.view().state().is_terminal() || self.machine.journal.outcomes.contains_key(&key) {
            return;
        }
        let done = match request {
            RuntimeCall::GetState { key: name } => self.get_state(&key, name),
            RuntimeCall::SetState { key: name, value } => self.set_state(&key, name, &value),
            RuntimeCall::ReadMessages => Ok((
                json(&self.machine.unread_messages),
                Entry::MessagesRead,
                WriteExtras::default(),
            )),
            RuntimeCall::StartChild { agent, message } => {
                self.start_child(&key, &call, agent, &message)
            }
        };
        let (outcome, fact, extras) = match done {
            Ok((value, fact, extras)) => (Outcome::Value(value), Some(Box::new(fact)), extras),
            Err(failure) => (Outcome::Error(failure), None, WriteExtras::default()),
        };
        match self.execute(Command::Performed { key, call, outcome, fact }) {
            Ok(()) => {
                self.extras().posts.extend(extras.posts);
                self.extras().state.extend(extras.state);
            }
            Err(too_large) => self.fail(&format!("{too_large}.")),
        }
    }

    fn get_state(&self, call: &CallKey, name: String) -> Done {
        check_key(&name)?;
        let value = self.state.as_ref().and_then(|state| state.values.get(&name));
        let value: Option<&RawValue> = value.map(|text| serde_json::from_str(text)).transpose()?;
        Ok((
            json(&value),
            Entry::StateUsed { key: call.clone(), name, wrote: false },
            WriteExtras::default(),
        ))
    }

    fn set_state(&mut self, call: &CallKey, name: String, value: &Json) -> Done {
        check_key(&name)?;
        let state = self.state.as_mut().filter(|_| self.row.turn.is_some()).ok_or_else(|| {
            Failure::misuse(
                "Setting state would lose updates in a parallel conversation. Set the agent's \
                 `conversation` to \"queue\" or \"interrupt\".",
            )
        })?;
        let value = Some(value.text()).filter(|text| *text != "null").map(Arc::<str>::from);
        let size = |value: Option<&Arc<str>>| value.map_or(0, |text| name.len() + text.len());
        let bytes = state.bytes - size(state.values.get(&name)) + size(value.as_ref());
        if bytes > limits::STATE_BYTES {
            return Err(Failure::fail(format!(
                "The conversation's state would be larger than the limit of {} bytes.",
                limits::STATE_BYTES
            )));
        }
        state.bytes = bytes;
        match &value {
            Some(text) => state.values.insert(name.clone(), text.clone()),
            None => state.values.remove(&name),
        };
        let extras =
            WriteExtras { state: [(name.clone(), value)].into(), ..WriteExtras::default() };
        Ok((json(&()), Entry::StateUsed { key: call.clone(), name, wrote: true }, extras))
    }

    fn start_child(&self, key: &CallKey, call: &Call, agent: AgentName, message: &Message) -> Done {
        if self.host.node.store.inboxes().is_none() {
            return Err(Failure::misuse("This server's store cannot keep child tasks."));
        }
        let tenant = self.tenant.as_ref().expect("a task that runs has its tenant");
        let hosted = tenant.agent_named(&agent).ok_or_else(|| {
            Failure::misuse(format!(
                "The child {key} is for {}, and there is no such agent.",
                quoted(&agent)
            ))
        })?;
        let depth = self.machine.origin.parent.as_ref().map_or(0, |parent| parent.depth) + 1;
        if depth > limits::CHILD_DEPTH {
            let most = limits::CHILD_DEPTH;
            return Err(Failure::fail(format!("Children may be nested only {most} deep.")));
        }
        if self.machine.children.len() >= limits::CHILDREN {
            let most = limits::CHILDREN;
            return Err(Failure::fail(format!("A task may start only {most} children.")));
        }
        check_message(message)?;

        let id = TaskId::generate();
        let context_id = ContextId::from(format!("{}{id}", Parent::CONTEXT_PREFIX));
        let message = Message { role: Role::User, ..message.addressed_to(&id, &context_id) };
        let trace = self.machine.origin.request.trace.clone();
        let request = Request { method: "child".into(), trace, ..Request::default() };
        let mut origin = tenant.origin(hosted, message, request);
        let seed = self.info().idempotency_key(key, call).into();
        origin.parent = Some(Parent { id: self.row.id.clone(), depth, seed });
        let (owner, origin) = (self.row.owner.clone(), Arc::new(origin));
        let body = Input::Create(Creation { owner, context_id, agent, origin }).encode().into();
        let extras =
            WriteExtras { posts: vec![Post { task: id.clone(), body }], ..WriteExtras::default() };
        Ok((json(&id), Entry::ChildStarted { key: key.clone(), id }, extras))
    }
}

fn check_key(key: &str) -> Result<(), Failure> {
    if (1..=limits::STATE_KEY_BYTES).contains(&key.len()) && !key.contains('\0') {
        return Ok(());
    }
    let most = limits::STATE_KEY_BYTES;
    Err(Failure::misuse(format!("A key of the state needs 1 to {most} bytes, with no NUL.")))
}

fn json(value: &impl serde::Serialize) -> Json {
    Json::encode(value).expect("it is plain data")
}
