//! Sending a message: to start a task, to answer one, or to get a direct reply.

use std::sync::Arc;

use taskhold_protocol::model::{
    AgentCard, Alias, Artifact, ContextId, Dialect, Error, Message, MessageId, Role, SendMessage,
    Task, TaskId, limits,
};

use super::{
    ClientCall, EventStream, Reply, SendRequest, Service, conversation, history_length, resend,
    stream::Until, telemetry::note_task,
};
use crate::{
    agent::{Conversation, Incoming},
    push::CheckedConfig,
    store::{DedupKey, Line, Post, TaskRow, WriteExtras},
    supervisor::{Answering, NewTask, Refusal, Subscription, retry_on_race},
    task::{Answer, Command, Ending, Origin, Parent, Request, View},
};

/// A send that has been validated.
struct CheckedSend {
    message: Message,
    request: Request,
    preamble: Vec<Message>,
    alias: Option<Alias>,
    dedup: Option<DedupKey>,
    webhook: Option<CheckedConfig>,
    /// Whether the client waits for the task's result, and has no need to see it begin.
    blocking: bool,
    needs_task: bool,
    question: Option<MessageId>,
    history: Option<usize>,
}

/// The result of accepting a message: a direct reply, or the task that it went to.
#[expect(clippy::large_enum_variant, reason = "the large one is the common one")]
enum Accepted {
    Direct(Message),
    Task(View, Subscription, Dialect),
}

impl Service {
    pub(super) async fn send(
        &self,
        call: &ClientCall<'_>,
        sending: SendRequest,
    ) -> Result<Reply, Error> {
        let blocking = !sending.request.configuration.return_immediately;
        let (accepted, history) = self.accept(call, sending, blocking).await?;
        let (view, subscription, dialect) = match accepted {
            Accepted::Direct(message) => return Ok(Reply::Message(message)),
            Accepted::Task(view, subscription, dialect) => (view, subscription, dialect),
        };
        let view = match blocking {
            false => view,
            true => tokio::select! {
                biased;
                settled = self.settle(call, view, subscription) => settled?,
                refusal = self.revocation(call) => return Err(refusal),
            },
        };
        let mut task = Task::from(view);
        task.trim_history(history);
        Ok(Reply::Task(task, dialect))
    }

    pub(super) async fn send_streaming(
        &self,
        call: &ClientCall<'_>,
        sending: SendRequest,
    ) -> Result<Reply, Error> {
        call.require_streaming()?;
        let until = if call.follows_to_the_end { Until::Terminal } else { Until::Settled };
        Ok(match self.accept(call, sending, call.follows_to_the_end).await? {
            (Accepted::Direct(message), _) => {
                Reply::Stream(EventStream::of_message(message), call.dialect)
            }
            (Accepted::Task(view, subscription, dialect), history) => Reply::Stream(
                EventStream::of_task(call, view, history, subscription, until),
                dialect,
            ),
        })
    }

    /// Validates a message and starts or answers a task with it, unless it is a resend. Also
    /// returns how many messages of history the reply may include.
    async fn accept(
        &self,
        call: &ClientCall<'_>,
        sending: SendRequest,
        blocking: bool,
    ) -> Result<(Accepted, Option<usize>), Error> {
        validate(&sending, &call.tenant.agent.card)?;
        let SendRequest { request, preamble, alias, needs_task, question } = sending;
        let SendMessage { message, configuration, metadata } = request;
        let history = history_length("configuration.historyLength", configuration.history_length)?;
        let webhook = configuration.task_push_notification_config;
        let webhook = webhook.map(|config| self.check_inline(call, config)).transpose()?;

        let deduplicate = call.tenant.agent.deduplicates() && alias.is_none();
        let dedup =
            deduplicate.then(|| resend::dedup_key(&call.owner, &preamble, &message, &metadata));
        let request = call.request(metadata, configuration.accepted_output_modes);
        let send = CheckedSend {
            message,
            request,
            preamble,
            alias,
            dedup,
            webhook,
            blocking,
            needs_task,
            question,
            history,
        };

        let _resend_lock = self.resends.in_flight.lock(dedup).await;
        let joins_a_line = call.tenant.agent.conversation != Conversation::Parallel
            && send.message.task_id.is_none();
        let context_id = send.message.context_id.as_ref().filter(|_| joins_a_line);
        let _in_order =
            self.joining.lock(context_id.map(|id| (call.owner.clone(), id.clone()))).await;
        let accepted = retry_on_race(|| async {
            if let Some(first) = self.find_original(call, &send).await? {
                return Ok(first);
            }
            match self.deliver(call, &send).await {
                // An answer is refused if another node has just accepted a copy of it. So check
                // again whether this message is a resend.
                Err(refusal @ Refusal::Error(Error::Unsupported(_))) => {
                    self.find_original(call, &send).await?.ok_or(refusal)
                }
                result => result,
            }
        });
        let accepted = accepted.await?;
        if let Accepted::Task(view, ..) = &accepted {
            note_task(&view.id);
        }
        Ok((accepted, history))
    }

    /// If this message is a resend, returns the task that its first copy went to.
    async fn find_original(
        &self,
        call: &ClientCall<'_>,
        send: &CheckedSend,
    ) -> Result<Option<Accepted>, Error> {
        let Some(id) = self.resends.first_task(send.dedup).await? else { return Ok(None) };
        let row = self.store().find(&call.owner, &id).await?.ok_or(Error::TaskNotFound)?;
        call.visit.reserve_read(row.bytes).await?;
        // The push config is not part of the dedup key, so a resend may bring a new one.
        if let Some(webhook) = &send.webhook {
            Box::pin(self.push.create(&row, webhook)).await?;
        }
        let (view, subscription) = self.supervisor.follow(&row).await?;
        Ok(Some(Accepted::Task(view, subscription, row.dialect)))
    }

    async fn deliver(
        &self,
        call: &ClientCall<'_>,
        send: &CheckedSend,
    ) -> Result<Accepted, Refusal> {
        if let Some(id) = &send.message.task_id {
            return self.answer(call, &self.require(call, "message.taskId", id).await?, send).await;
        }
        let predecessor = match &send.alias {
            Some(alias) => self.find(call, alias).await?,
            None => None,
        };
        match predecessor {
            Some(row) if !row.state.is_terminal() => match self.answer(call, &row, send).await {
                // The task has just finished. Try again, so that the message starts a new task
                // under the same alias.
                Err(Refusal::Error(Error::Unsupported(_))) if self.has_finished(&row).await? => {
                    Err(Refusal::Raced)
                }
                result => result,
            },
            finished => self.start(call, send, finished).await,
        }
    }

    async fn has_finished(&self, row: &TaskRow) -> Result<bool, Error> {
        Ok(self.store().find(&row.owner, &row.id).await?.is_some_and(|now| now.state.is_terminal()))
    }

    async fn answer(
        &self,
        call: &ClientCall<'_>,
        row: &TaskRow,
        send: &CheckedSend,
    ) -> Result<Accepted, Refusal> {
        if send.message.context_id.as_ref().is_some_and(|id| *id != row.context_id) {
            return Err(Error::invalid("message.contextId", "is not the task's context").into());
        }
        call.visit.reserve_read(row.bytes).await?;
        let message = send.message.addressed_to(&row.id, &row.context_id);
        let answer = Answer { message, request: send.request.clone() };
        let config = match &send.webhook {
            Some(webhook) => self.push.change(row, webhook).await?,
            None => None,
        };
        let extras = WriteExtras { dedup: send.dedup, config, ..WriteExtras::default() };
        // A message with only a context id is not meant for the task unless it answers it.
        let names_task = send.message.task_id.is_some() || send.alias.is_some();
        let may_steer = names_task && send.question.is_none();
        let how = Answering { may_steer, question: send.question.clone(), history: send.history };
        let (view, subscription) = self.supervisor.answer(row, answer, how, extras).await?;
        Ok(Accepted::Task(view, subscription, row.dialect))
    }

    /// Starts a new task, unless the agent replies directly. `predecessor` is the finished task
    /// that had the message's alias.
    async fn start(
        &self,
        call: &ClientCall<'_>,
        send: &CheckedSend,
        predecessor: Option<TaskRow>,
    ) -> Result<Accepted, Refusal> {
        let CheckedSend {
            message,
            request,
            preamble,
            alias,
            dedup,
            webhook,
            blocking,
            needs_task,
            ..
        } = send;
        if call.tenant.is_agent_missing {
            return Err(Error::Unavailable.into());
        }
        let (inherited, former_alias) = predecessor.map(|row| (row.context_id, row.alias)).unzip();
        let (context_id, agent) = (message.context_id.clone().or(inherited), &call.tenant.agent);
        if context_id.as_ref().is_some_and(|id| id.starts_with(Parent::CONTEXT_PREFIX)) {
            let problem = "is that of a child task, whose conversation belongs to another agent";
            return Err(Error::invalid("message.contextId", problem).into());
        }
        let line = match (agent.conversation, &context_id) {
            (Conversation::Parallel, _) => None,
            (_, Some(context_id)) => Some(Box::pin(self.line(&call.owner, context_id)).await?),
            (_, None) => Some(Line::default()),
        };
        // A client that names its tasks with aliases means a new task by a new alias.
        if let Some(line) = line.as_ref().filter(|_| alias.is_none())
            && let Some(asking) = Box::pin(self.asking_task(line)).await?
        {
            return match Box::pin(self.answer(call, asking, send)).await {
                // The question has just closed, so look at the line again.
                Err(Refusal::Error(Error::Unsupported(_))) => Err(Refusal::Raced),
                result => result,
            };
        }

        let context_id = context_id.unwrap_or_else(ContextId::generate);
        let reply = agent.reply(Incoming { message, request, owner: &call.owner }).await;
        reply.iter().try_for_each(Message::validate).map_err(|_| Error::InvalidAgentResponse)?;
        if !needs_task && let Some(reply) = reply {
            let context_id = Some(context_id);
            return Ok(Accepted::Direct(Message {
                context_id,
                task_id: None,
                role: Role::Agent,
                ..reply
            }));
        }

        let id = TaskId::generate();
        let preamble =
            preamble.iter().map(|earlier| earlier.addressed_to(&id, &context_id)).collect();
        let message = message.addressed_to(&id, &context_id);
        let origin = Origin { preamble, ..call.tenant.origin(agent, message, request.clone()) };
        let generation = match former_alias.flatten() {
            Some((former, generation)) if Some(&former) == alias.as_ref() => generation + 1,
            _ => 0,
        };
        let seal = |webhook| self.push.for_new_task(&call.owner.tenant, &id, webhook);
        let posts = match line.as_ref().filter(|_| agent.conversation == Conversation::Interrupt) {
            Some(line) => Box::pin(self.interruptions(line)).await?,
            None => Vec::new(),
        };
        let (dedup, config) = (*dedup, webhook.as_ref().map(seal));
        let extras = WriteExtras { dedup, config, posts: posts.clone(), ..WriteExtras::default() };
        let task = NewTask {
            id,
            context_id,
            owner: call.owner.clone(),
            tenant: call.tenant.clone(),
            agent: agent.name.clone(),
            dialect: call.dialect,
            alias: alias.clone().map(|alias| (alias, generation)),
            origin: Arc::new(origin),
            turn: line.as_ref().map(conversation::next_turn).transpose()?,
            extras,
            eager_start: *blocking,
            initial_commands: reply.map(completion).unwrap_or_default(),
        };
        let (view, subscription) = self.supervisor.create(task).await?;
        for Post { task, .. } in posts {
            // The cancel is on disk already. This only makes sure that it shows before the reply.
            _ = Box::pin(self.supervisor.cancel(&task)).await;
        }
        Ok(Accepted::Task(view, subscription, call.dialect))
    }
}

/// The commands that save a direct reply as a completed task. The reply is written both as an
/// artifact and as the status message, because some clients read only one of them.
fn completion(reply: Message) -> Vec<Command> {
    let chunk = Artifact::new("reply", reply.parts.clone()).last();
    vec![Command::Write { chunk, step: None }, Command::End(Ending::Completed(Some(reply)))]
}

fn validate(
    SendRequest { request, preamble, alias, .. }: &SendRequest,
    card: &AgentCard,
) -> Result<(), Error> {
    for message in preamble.iter().chain([&request.message]) {
        message.validate().map_err(|error| error.within("message"))?;
    }
    limits::check_metadata("metadata", &request.metadata)?;
    alias.iter().try_for_each(|alias| limits::check_id("id", alias))?;

    let modes = &card.default_input_modes;
    let accepted = modes.iter().chain(card.skills.iter().flat_map(|skill| &skill.input_modes));
    let is_refused = |media_type| !accepted.clone().any(|mode| covers(mode, media_type));
    let mut parts = request.message.parts.iter().enumerate();
    match parts.find(|(_, part)| is_refused(part.effective_media_type())) {
        Some((index, part)) if !modes.is_empty() => {
            let file = part.filename.as_ref().map(|name| format!(" ({name:.100})"));
            Err(Error::ContentTypeNotSupported(format!(
                "message.parts[{index}]{} is {:.100}, and this agent takes only {}",
                file.unwrap_or_default(),
                part.effective_media_type(),
                modes.join(", ")
            )))
        }
        _ => Ok(()),
    }
}

/// Whether a mode such as `image/*` covers a media type. This is parsed by hand, because cards from
/// before 1.0 have modes such as `text`, which a media type parser would reject.
fn covers(mode: &str, media_type: &str) -> bool {
    fn halves(text: &str) -> impl Iterator<Item = &str> {
        text.split(';').take(1).flat_map(|essence| essence.trim().splitn(2, '/'))
    }
    halves(mode).zip(halves(media_type)).all(|(a, b)| a == "*" || a.eq_ignore_ascii_case(b))
}
