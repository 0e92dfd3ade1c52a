//! The transitions: which entries each command leads to, or why it is refused.
//!
//! This file covers the life cycle of the task itself. The other files cover its calls.

mod children;
mod steering;
mod steps;
mod waits;

use taskhold_protocol::model::{Chunk, Error, Message, Role, TaskState, TaskStatus, Timestamp};

use super::{
    Call, CallKey, Command, Ending, Entry, Failure, FailureKind, Machine, Mismatch, Need, Outcome,
    TrialEnd,
};

/// What the caller of a held task is told. It names no steps, because those are for operators.
const HELD: &str = "Waiting for a fix to the agent.";

impl Machine {
    /// The entries that `command` adds to the log. Only a command from outside can be refused.
    pub fn decide(&self, command: Command, now: Timestamp) -> Result<Vec<Entry>, Error> {
        let mut entries = match command {
            // These mean the same for the cancel hook as for the agent.
            Command::Signal { id: Some(id), .. } | Command::SignalWait { id, .. }
                if self.signal_ids.contains(&id) =>
            {
                Vec::new()
            }
            Command::NoteRetry(retry) => {
                let is_new = self.retried_as.iter().all(|known| known.id != retry.id);
                Vec::from_iter(is_new.then_some(Entry::RetriedAs(retry)))
            }
            Command::BeginTrial { crashes } => vec![Entry::TrialBegan { crashes }],
            Command::PassTrial => Vec::from_iter(
                self.crash_record.is_on_trial().then_some(Entry::TrialEnded(TrialEnd::Passed)),
            ),
            Command::EndTrial { crashes } => {
                Vec::from_iter(self.crash_record.trial_result(crashes).map(Entry::TrialEnded))
            }
            command if self.view.state().is_terminal() => self.decide_finished(command, now)?,

            Command::Answer { answer, seen, may_steer } => {
                self.answer(answer, seen, may_steer, now)?
            }
            Command::Cancel => vec![self.moved(TaskState::Canceled, None, now)],
            Command::Signal { id, name, payload } => self.signal(id, name, payload, now),
            Command::SignalWait { id, key, payload } => self.signal_wait(id, key, payload, now)?,
            Command::Resume { keep } => self.resume(keep, now)?,
            Command::Upgrade(version) if version == self.version => Vec::new(),
            Command::Upgrade(version) => vec![Entry::Upgraded { version, at: now }],
            Command::ChildReport { id, status } => self.child_reported(id, status, now),

            Command::Recover => self.interrupt(None, now),
            Command::Start if self.view.state() == TaskState::Submitted => {
                vec![self.moved(TaskState::Working, None, now)]
            }
            Command::Start => Vec::new(),
            Command::RevokeAllOrders => self.revoke_all_orders(),
            Command::Tick => self.tick(now),
            Command::ShowNotice(message) => Vec::from_iter(self.show_notice(message, now)),
            Command::Performed { key, call, outcome, fact } => {
                let facts = self.called(&key, call).into_iter().chain(fact.map(|it| *it));
                facts.chain(self.resolve([(key, outcome)], now)).collect()
            }

            Command::KeepChild { key, id, status } => {
                vec![
                    Entry::ChildStarted { key, id: id.clone() },
                    Entry::ChildReported { id, status },
                ]
            }
            Command::Remember { key, call } => vec![Entry::Called { key, call }],
            Command::Keep { key, outcome } => self.resolve([(key, outcome)], now),
            Command::Waive(keys) => vec![Entry::Waived(keys)],
            Command::IgnoreInput(keys) => vec![Entry::InputIgnored(keys)],

            Command::Write { chunk, step } => self.write(chunk, step, now),
            Command::Report { message, metadata, step } => {
                let status = self.status(TaskState::Working, message, now);
                vec![Entry::Reported { status, metadata, step }]
            }
            Command::Connected => {
                Vec::from_iter(self.clear_notice(now).filter(|_| self.hold.is_none()))
            }
            Command::Reclaim(keys) => vec![Entry::Reclaimed(keys)],
            Command::CaughtUp => self.release(now),
            Command::Begin { key, call, policy } => self.begin(key, call, policy, now, now),
            Command::Announce { key, call, policy, at } => self.begin(key, call, policy, at, now),
            Command::Finish { key, result } => self.finish(key, result, now),
            Command::Interrupt(key) => self.interrupt(Some(&key), now),
            Command::RevokeOrder(key) => Vec::from_iter(
                self.journal.attempts.contains_key(&key).then_some(Entry::OrderRevoked(key)),
            ),
            Command::Wait { key, call, wait } => self.wait(key, call, wait, now),
            Command::Perform { .. } => Vec::new(),
            Command::Abandon(key) => self.abandon(key, now),
            Command::End(ending) => self.end(ending, now),
        };
        self.report_unread(&mut entries);
        Ok(entries)
    }

    /// Clients never see a finished task change. But until its cancel hook has run, the journal
    /// still records the steps that were under way, so that the hook can read their results.
    fn decide_finished(&self, command: Command, now: Timestamp) -> Result<Vec<Entry>, Error> {
        let state = self.view.state();
        Ok(match command {
            Command::Answer { .. } => return Err(self.refuse("messages")),
            Command::Signal { .. } | Command::SignalWait { .. } => {
                return Err(self.refuse("signals"));
            }
            Command::Resume { .. } => return Err(not_held()),
            Command::Cancel if state != TaskState::Canceled => {
                return Err(Error::TaskNotCancelable(state));
            }
            _ if self.need() != Need::Run => Vec::new(),
            Command::Announce { key, call, policy, at } => self.begin(key, call, policy, at, now),
            Command::Finish { key, result: result @ Ok(_) } => self.finish(key, result, now),
            Command::End(Ending::WorkerFailed { broke, .. }) => {
                vec![Entry::WorkerFailed { broke, at: now }]
            }
            Command::End(Ending::CleanedUp) => vec![Entry::CleanedUp],
            Command::End(Ending::HookFailed(error)) => {
                vec![Entry::HookFailed { error, at: now }, Entry::CleanedUp]
            }
            _ => Vec::new(),
        })
    }

    fn refuse(&self, what: &str) -> Error {
        Error::Unsupported(format!("The task is {} and takes no {what}", self.view.state()))
    }

    fn write(&self, mut chunk: Chunk, step: Option<CallKey>, now: Timestamp) -> Vec<Entry> {
        let id = &chunk.artifact.artifact_id;
        if let Err(misuse) = self.journal.outputs.check(id, step.as_ref()) {
            return self.end(Ending::Failed(misuse), now);
        }
        // Some clients drop an append to an artifact that they have not seen.
        chunk.append &= self.view.artifacts.contains_key(id);
        vec![Entry::Wrote { chunk, step }]
    }

    fn end(&self, ending: Ending, now: Timestamp) -> Vec<Entry> {
        match ending {
            Ending::Completed(message) => vec![self.moved(TaskState::Completed, message, now)],
            Ending::Failed(failure) => {
                let failed = self.failed(&failure, now);
                vec![Entry::GaveUp(failure), failed]
            }
            Ending::Idle { awaited, is_behind } => self.park(awaited, is_behind, now),
            Ending::Held(mismatch) => self.hold(mismatch, now),
            Ending::WorkerFailed { broke, .. } => vec![Entry::WorkerFailed { broke, at: now }],
            Ending::Again | Ending::Stopped | Ending::CleanedUp | Ending::HookFailed(_) => {
                Vec::new()
            }
        }
    }

    fn tick(&self, now: Timestamp) -> Vec<Entry> {
        if self.origin.is_overdue(now) {
            let failure = Failure::fail("The task did not finish by its deadline.");
            return vec![Entry::Expired, self.failed(&failure, now)];
        }
        let ended = self.elapsed(now).map(|key| Entry::Resolved {
            key,
            outcome: Outcome::Elapsed,
            at: now,
        });
        let backoffs = self.journal.backoffs.iter().filter(|(_, until)| **until <= now);
        self.wake(ended.chain(backoffs.map(|(key, _)| Entry::RetryDue(key.clone()))), now)
    }

    fn hold(&self, mismatch: Mismatch, now: Timestamp) -> Vec<Entry> {
        let is_new = self.hold.as_ref().is_none_or(|(known, _)| *known != mismatch);
        let held = is_new.then_some(Entry::Held { mismatch, at: now });
        held.into_iter().chain(self.show_notice(HELD.into(), now)).collect()
    }

    fn resume(&self, keep: bool, now: Timestamp) -> Result<Vec<Entry>, Error> {
        let (Mismatch { unclaimed, unusable, .. }, _) = self.hold.clone().ok_or_else(not_held)?;
        let mut entries = self.release(now);
        // An at-most-once step keeps its outcome, whatever an operator says.
        let must_not_rerun =
            |key: &CallKey| self.journal.calls.get(key).is_some_and(|saved| saved.must_not_rerun);
        let (mut input_ignored, forgotten): (Vec<_>, _) =
            unusable.into_iter().partition(|key| keep || must_not_rerun(key));
        input_ignored.extend(unclaimed.iter().filter(|_| keep).cloned());
        entries.extend([
            Entry::Waived(unclaimed),
            Entry::InputIgnored(input_ignored),
            Entry::Forgot(forgotten),
        ]);
        Ok(entries)
    }

    /// Ends the hold, if there is one.
    fn release(&self, now: Timestamp) -> Vec<Entry> {
        match self.hold {
            Some(_) => [Entry::Released].into_iter().chain(self.clear_notice(now)).collect(),
            None => Vec::new(),
        }
    }

    fn show_notice(&self, message: Message, now: Timestamp) -> Option<Entry> {
        // Every run that meets the same problem gives the same notice, so show it only once.
        let is_shown =
            self.view.status.message.as_ref().is_some_and(|it| it.parts == message.parts);
        (!is_shown).then(|| Entry::NoticeShown(self.status(TaskState::Working, Some(message), now)))
    }

    /// Restores the status that a notice is hiding, if there is one.
    fn clear_notice(&self, now: Timestamp) -> Option<Entry> {
        Some(self.moved(TaskState::Working, self.hidden_status.clone()?.message, now))
    }

    /// Saves the details of a call, the first time that it is made.
    fn called(&self, key: &CallKey, call: Call) -> Option<Entry> {
        let is_new = call.has_details() && !self.journal.calls.contains_key(key);
        is_new.then(|| Entry::Called { key: key.clone(), call })
    }

    fn resolve(
        &self,
        outcomes: impl IntoIterator<Item = (CallKey, Outcome)>,
        now: Timestamp,
    ) -> Vec<Entry> {
        let entries = (outcomes.into_iter())
            .filter(|(key, _)| !self.journal.outcomes.contains_key(key))
            .map(|(key, outcome)| Entry::Resolved { key, outcome, at: now });
        self.wake(entries, now)
    }

    /// Returns the entries that let the agent go on. If there are any, a task that was waiting for
    /// its client also moves back to working at once.
    fn wake(&self, updates: impl Iterator<Item = Entry>, now: Timestamp) -> Vec<Entry> {
        let mut entries: Vec<_> = updates.collect();
        if !entries.is_empty() && self.view.state().is_interrupted() {
            entries.push(self.moved(TaskState::Working, None, now));
        }
        entries
    }

    fn failed(&self, failure: &Failure, now: Timestamp) -> Entry {
        let rejected = failure.kind() == FailureKind::Rejected;
        let state = if rejected { TaskState::Rejected } else { TaskState::Failed };
        self.moved(state, Some(failure.public_text().into()), now)
    }

    fn moved(&self, state: TaskState, message: Option<Message>, now: Timestamp) -> Entry {
        Entry::Moved(self.status(state, message, now))
    }

    fn status(&self, state: TaskState, message: Option<Message>, now: Timestamp) -> TaskStatus {
        let message = message.map(|message| Message {
            task_id: Some(self.view.id.clone()),
            context_id: Some(self.view.context_id.clone()),
            role: Role::Agent,
            ..message
        });
        // Task lists are paginated by status time, so it must not go back even if the clock does.
        TaskStatus { state, message, timestamp: now.max(self.view.status.timestamp) }
    }
}

fn not_held() -> Error {
    Error::Unsupported("The task is not held, so there is nothing to resume".into())
}
