//! The operations of the protocol, written once for all transports.
//!
//! A transport turns its request into an [`Operation`], and turns the [`Reply`] into its response.
//! Everything in between happens here, including authentication and validation.

mod call;
mod card;
mod conversation;
mod extensions;
mod list;
mod locks;
mod operation;
mod push;
mod resend;
mod retry;
mod revocation;
mod send;
mod settle;
mod signer;
mod stream;
mod telemetry;

use std::{pin::pin, sync::Arc};

pub use call::{ClientCall, RequestInfo};
pub use extensions::ActiveExtensions;
pub use list::PageToken;
pub use operation::{Operation, Reply, SendRequest};
pub use signer::Signer;
pub use stream::{EventStream, Item};
use taskhold_protocol::model::{Alias, ContextId, Dialect, Error, GetTask, Owner, TaskId, limits};

use self::{
    locks::Locks, resend::Resends, revocation::Waiters, stream::Until, telemetry::CallTelemetry,
};
use crate::{
    auth::Guard,
    budget::{Budgets, Capacity},
    push::PushService,
    store::{Store, TaskRow},
    supervisor::Supervisor,
};

pub struct Service {
    pub supervisor: Supervisor,
    pub push: Arc<PushService>,
    pub budgets: Budgets,
    guard: Guard,
    resends: Arc<Resends>,
    waiters: Arc<Waiters>,
    /// Makes the messages of one conversation join its line in the order of their arrival.
    joining: Arc<Locks<(Owner, ContextId)>>,
    /// The URL that agent cards advertise, with no trailing slash.
    public_url: String,
    signer: Option<Arc<Signer>>,
    serves_grpc: bool,
}

impl Service {
    pub fn new(
        supervisor: Supervisor,
        push: Arc<PushService>,
        guard: Guard,
        public_url: String,
    ) -> Self {
        let resends = Resends::new(supervisor.node().store.clone()).into();
        Self {
            supervisor,
            push,
            guard,
            budgets: Budgets::new(Capacity::UNLIMITED),
            resends,
            waiters: Arc::default(),
            joining: Arc::default(),
            public_url,
            signer: None,
            serves_grpc: false,
        }
    }

    /// The service that takes this one's place after a reload. The two share their counts and their
    /// locks, because requests are still running on this one.
    pub fn replacement(&self, guard: Guard, public_url: String) -> Self {
        Self {
            supervisor: self.supervisor.clone(),
            push: self.push.clone(),
            guard,
            budgets: self.budgets.clone(),
            resends: self.resends.clone(),
            waiters: self.waiters.clone(),
            joining: self.joining.clone(),
            public_url,
            signer: None,
            serves_grpc: false,
        }
    }

    /// Keeps requests within `budgets`. Without this, only the tenants' own limits apply.
    pub fn within(self, budgets: Budgets) -> Self {
        Self { budgets, ..self }
    }

    pub async fn execute(
        &self,
        call: &ClientCall<'_>,
        operation: Operation,
    ) -> Result<Reply, Error> {
        let telemetry = CallTelemetry::start(call, &operation);
        let work = pin!(self.perform(call, operation));
        let mut result = telemetry.scope.around(work).await;
        if let Ok(Reply::Stream(stream, _)) = &mut result {
            stream.fail_with(self.revocation(call));
        }
        telemetry.end(result.as_ref().err());
        result
    }

    async fn perform(&self, call: &ClientCall<'_>, operation: Operation) -> Result<Reply, Error> {
        // Each arm is boxed. Otherwise the future of every request would be as large as that of the
        // largest operation.
        match operation {
            Operation::Send(sending) => Box::pin(self.send(call, *sending)).await,
            Operation::Stream(sending) => {
                self.with_stream_permit(call, Box::pin(self.send_streaming(call, *sending))).await
            }
            Operation::Get(request) => Box::pin(self.get(call, request)).await,
            Operation::List(request) => Box::pin(self.list(call, request)).await.map(Reply::Tasks),
            Operation::Cancel(id) => Box::pin(self.cancel(call, &id)).await,
            Operation::Subscribe { id, after } => {
                self.with_stream_permit(call, Box::pin(self.subscribe(call, &id, after))).await
            }
            Operation::CreatePushConfig(new) => Box::pin(self.create_push_config(call, new)).await,
            Operation::GetPushConfig(name) => Box::pin(self.get_push_config(call, name)).await,
            Operation::ListPushConfigs(page) => Box::pin(self.list_push_configs(call, page)).await,
            Operation::DeletePushConfig(old) => Box::pin(self.delete_push_config(call, old)).await,
            Operation::ExtendedCard => self.extended_card(call).map(Reply::Card),
        }
    }

    async fn get(&self, call: &ClientCall<'_>, request: GetTask) -> Result<Reply, Error> {
        let length = history_length("historyLength", request.history_length)?;
        let row = self.require(call, "id", &request.id).await?;
        call.visit.reserve_read(row.bytes).await?;
        Ok(Reply::Task(self.supervisor.node().reader.task(&row, length).await?, row.dialect))
    }

    async fn cancel(&self, call: &ClientCall<'_>, id: &TaskId) -> Result<Reply, Error> {
        let row = self.require(call, "id", id).await?;
        call.visit.reserve_read(row.bytes).await?;
        Ok(Reply::Task(self.supervisor.cancel(&row.id).await?.into(), row.dialect))
    }

    async fn subscribe(
        &self,
        call: &ClientCall<'_>,
        id: &TaskId,
        after: Option<u64>,
    ) -> Result<Reply, Error> {
        call.require_streaming()?;
        let row = self.require(call, "id", id).await?;
        call.visit.reserve_read(row.bytes).await?;
        let finished = |state| {
            Error::Unsupported(format!(
                "The task is {state}, and has no more events; get it instead"
            ))
        };
        let (view, subscription) = match after {
            Some(seq) if seq > row.seq => {
                let problem = format!("is past the task's last event, which is {}", row.seq);
                return Err(Error::invalid("Last-Event-ID", problem));
            }
            Some(seq) => self.supervisor.replay(&row, seq).await?,
            None if row.state.is_terminal() => return Err(finished(row.state)),
            None => self.supervisor.follow(&row).await?,
        };
        if after.is_none() && view.state().is_terminal() {
            return Err(finished(view.state()));
        }
        let stream = EventStream::of_task(call, view, None, subscription, Until::Terminal);
        Ok(Reply::Stream(stream, row.dialect))
    }

    /// Finds the caller's task with this id or alias. Every operation on a task starts here, so
    /// someone else's task gives the same error as a task that does not exist.
    async fn require(
        &self,
        call: &ClientCall<'_>,
        field: &str,
        id: &TaskId,
    ) -> Result<TaskRow, Error> {
        limits::check_id(field, id)?;
        let row = self.find(call, id).await?.ok_or(Error::TaskNotFound)?;
        telemetry::note_task(&row.id);
        Ok(row)
    }

    async fn find(&self, call: &ClientCall<'_>, name: &str) -> Result<Option<TaskRow>, Error> {
        let (id, alias) = (TaskId::from(name), Alias::from(name));
        let mut lookups =
            [self.store().find(&call.owner, &id), self.store().find_by_alias(&call.owner, &alias)];
        // An alias can equal the id of an earlier task. A 1.0 client means the id, and a client of
        // an older dialect means the alias, so each tries its own kind of name first.
        if call.dialect != Dialect::V1_0 {
            lookups.reverse();
        }
        for lookup in lookups {
            if let Some(row) = lookup.await? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn store(&self) -> &dyn Store {
        &*self.supervisor.node().store
    }
}

fn history_length(field: &str, length: Option<i32>) -> Result<Option<usize>, Error> {
    length
        .map(usize::try_from)
        .transpose()
        .map_err(|_| Error::invalid(field, "must not be negative"))
}
