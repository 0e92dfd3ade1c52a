//! A task's state machine. It does no I/O and reads no clock.
//!
//! A task *is* its log. [`Machine::decide`] turns a [`Command`] into [`Entry`] values without
//! changing anything, and [`Machine::apply`] folds an entry in, so replaying the log gives the
//! same machine. Some entries are public events, which a [`View`] folds into the task that clients
//! see. The rest are the journal, which only the agent's run reads.
//!
//! ```text
//! submitted ──start──▶ working ──end──▶ completed, failed, rejected
//!                       │   ▲
//!    park on a question ▼   │ answer, signal or deadline
//!             input required, auth required
//!
//! any of the states that are not final ──cancel──▶ canceled
//!                                      ──deadline──▶ failed
//! ```

mod call;
mod children;
mod command;
pub mod contents;
mod crash_record;
mod decide;
mod entry;
mod excerpt;
mod export;
mod failure;
mod footprint;
mod history;
mod journal;
mod log;
mod machine;
mod outputs;
mod replay;
mod retry;
pub mod snapshot;
pub mod stored;
#[cfg(test)]
mod tests;
mod timeline;
mod view;

pub use call::{Call, CallKind, Fingerprint, Policy, Retries};
pub use children::{Child, ChildStatus, Parent};
pub use command::{Command, Ending, RuntimeCall};
pub use crash_record::{CrashRecord, CrashVerdict, Trial, TrialEnd};
pub use entry::{
    Answer, CallKey, Entry, Json, Origin, Outcome, Request, Retry, RetryOf, Wait, WaitKind, quoted,
};
pub use excerpt::{excerpt, head_of, tail_of};
pub use export::{Export, Questions};
pub use failure::{Error as Failure, ErrorKind as FailureKind};
pub(crate) use footprint::Footprint;
pub use journal::{Journal, Place, Requirement, SavedCall};
pub use log::{PendingRecord, Projection, decode};
pub use machine::{Machine, Need};
pub use outputs::Outputs;
pub use replay::{MadeCall, Mismatch, Replay};
pub use retry::RetryPlan;
pub use timeline::{Item as TimelineItem, Timeline};
pub use view::{Detail, Event, View};
