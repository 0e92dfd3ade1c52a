//! The calls that a run has open, and the stage that each is at.

use std::{collections::BTreeMap, mem, ops::Deref, time::Duration};

use taskhold_protocol::model::Timestamp;

use super::{Begin, telemetry::StepTelemetry};
use crate::task::CallKey;

/// A task stays in memory during a backoff shorter than this, as parking would cost more than it
/// saves.
const LONG_BACKOFF: Duration = Duration::from_secs(1);

pub(super) struct Open {
    /// `None` for a step that a worker was ordered to run, until the worker reports reaching it.
    pub begin: Option<Begin>,
    pub stage: Stage,
}

pub(super) enum Stage {
    /// The call may not start yet, because it is new and the run is behind, or because the run is
    /// draining or stopping.
    Deferred,
    /// The actor has been asked for an order, or for an outcome that it may have at once.
    Asked,
    /// The attempt with this number may start. `None` is a first attempt, which the actor has not
    /// been told about yet.
    Ordered(Option<u32>),
    Running(u32, StepTelemetry),
    /// The body has returned, and its result is being committed.
    Saving,
    Backoff {
        is_long: bool,
    },
    /// The call is a wait, which only an answer, a signal or a timer can end.
    Waiting,
    /// The call is a wait for a child that has not ended.
    AwaitingChild,
}

/// The groups of stages that matter for whether a run is idle.
#[derive(Clone, Copy)]
pub(super) enum Group {
    Deferred,
    /// The call will move on in a moment.
    Imminent,
    Running,
    Saving,
    /// The call may take long, which its executor cannot tell from its kind.
    Delayed,
    Waiting,
}

impl Stage {
    pub(super) fn backoff(until: Timestamp) -> Self {
        Self::Backoff { is_long: until.since(Timestamp::now()) >= LONG_BACKOFF }
    }

    fn group(&self) -> Group {
        match self {
            Self::Deferred => Group::Deferred,
            Self::Asked | Self::Ordered(_) | Self::Backoff { is_long: false } => Group::Imminent,
            Self::Running(..) => Group::Running,
            Self::Saving => Group::Saving,
            Self::Backoff { is_long: true } | Self::AwaitingChild => Group::Delayed,
            Self::Waiting => Group::Waiting,
        }
    }
}

/// Keeps counts beside the calls, since an executor asks about them after each of its moves, and
/// thousands may be open.
#[derive(Default)]
pub(super) struct OpenCalls {
    calls: BTreeMap<CallKey, Open>,
    in_group: [usize; Group::Waiting as usize + 1],
    unreached: usize,
}

impl OpenCalls {
    pub(super) fn any(&self, group: Group) -> bool {
        self.in_group[group as usize] > 0
    }

    /// Whether a worker has orders for steps that it has not come to.
    pub(super) fn has_unreached(&self) -> bool {
        self.unreached > 0
    }

    pub(super) fn insert(&mut self, key: CallKey, open: Open) {
        self.remove(&key);
        self.in_group[open.stage.group() as usize] += 1;
        self.unreached += usize::from(open.begin.is_none());
        self.calls.insert(key, open);
    }

    pub(super) fn remove(&mut self, key: &CallKey) -> Option<Open> {
        let open = self.calls.remove(key)?;
        self.in_group[open.stage.group() as usize] -= 1;
        self.unreached -= usize::from(open.begin.is_none());
        Some(open)
    }

    /// Notes that the agent has come to a call that is open already.
    pub(super) fn reach(&mut self, begin: Begin) {
        if let Some(open) = self.calls.get_mut(&begin.key) {
            self.unreached -= usize::from(open.begin.replace(begin).is_none());
        }
    }

    /// Returns the stage that the call was at, if it is open.
    pub(super) fn set_stage(&mut self, key: &CallKey, stage: Stage) -> Option<Stage> {
        let open = self.calls.get_mut(key)?;
        self.in_group[open.stage.group() as usize] -= 1;
        self.in_group[stage.group() as usize] += 1;
        Some(mem::replace(&mut open.stage, stage))
    }

    /// The keys of the calls whose stage passes `test`.
    pub(super) fn keys_at(&self, test: impl Fn(&Stage) -> bool) -> Vec<CallKey> {
        self.iter().filter(|(_, open)| test(&open.stage)).map(|(key, _)| key.clone()).collect()
    }
}

impl Deref for OpenCalls {
    type Target = BTreeMap<CallKey, Open>;

    fn deref(&self) -> &Self::Target {
        &self.calls
    }
}
