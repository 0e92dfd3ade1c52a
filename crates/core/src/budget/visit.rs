//! What one request holds of the budgets, from its head to the last byte of its reply.

use std::{mem, sync::Arc, time::Duration};

use metrics::counter;
use parking_lot::Mutex;
use taskhold_protocol::model::Error;

use super::{Budgets, Grant, Link, Room, cost_of_reading, room::SMALL_BYTES, wait_for_room};
use crate::tenant::Tenant;

/// How long a request waits for room before it is refused.
const PATIENCE: Duration = Duration::from_secs(2);
/// A request whose body has arrived waits longer, because a refusal would waste its upload.
const PATIENCE_AFTER_UPLOAD: Duration = Duration::from_secs(10);

/// One request. Nothing is counted for it until it [enters](Self::enter).
#[derive(Default)]
pub struct Visit {
    link: Option<Arc<Link>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tenant: Option<Arc<Tenant>>,
    /// The grants for the request and for its connection.
    place: Option<(Grant, Option<Arc<Grant>>)>,
    room: Room,
    is_counted: bool,
    is_turned_away: bool,
}

impl Visit {
    /// `link` is `None` if the host program owns the listener.
    pub fn new(link: Option<Arc<Link>>) -> Self {
        Self { link, state: Mutex::default() }
    }

    pub fn link(&self) -> Option<&Arc<Link>> {
        self.link.as_ref()
    }

    /// Makes the request and its connection count against a tenant, in place of any earlier one.
    /// Requests with no known tenant share one account.
    pub fn enter(&self, budgets: &Budgets, tenant: Option<&Arc<Tenant>>) -> Result<(), Error> {
        let (state, id) = (&mut *self.state.lock(), tenant.map(|tenant| &tenant.id));
        if state.place.is_some() && state.tenant.as_ref().map(|tenant| &tenant.id) == id {
            return Ok(());
        }
        let account = budgets.account(tenant.map(|tenant| &**tenant));
        let place = account.requests.take(1).and_then(|request| {
            let seat = self.link.as_ref().map(|link| link.occupy(id, &account.connections));
            Ok((request, seat.transpose()?))
        });
        state.is_turned_away = place.is_err();
        state.place = Some(place.inspect_err(|_| note_refusal("connections"))?);
        (state.tenant, state.room.account) = (tenant.cloned(), Some(account));
        Ok(())
    }

    pub fn has_entered(&self) -> bool {
        self.state.lock().place.is_some()
    }

    /// Whether the request was refused because there was no place for it or its connection.
    pub fn is_turned_away(&self) -> bool {
        self.state.lock().is_turned_away
    }

    /// Counts the request against its tenant's rate limit, unless that has been done.
    pub fn count(&self) -> Result<(), Error> {
        let State { tenant, room, is_counted, .. } = &mut *self.state.lock();
        match (tenant, &room.account) {
            (Some(tenant), Some(account)) if !mem::replace(is_counted, true) => {
                account.count_request(&tenant.limits)
            }
            _ => Ok(()),
        }
    }

    /// Keeps the request out of the rate limit.
    pub fn waive_count(&self) {
        self.state.lock().is_counted = true;
    }

    /// Whether the request has yet to be counted against the rate limit.
    pub fn is_uncounted(&self) -> bool {
        let state = self.state.lock();
        !state.is_counted && !state.is_turned_away
    }

    /// Gets room for a body of this size to arrive in.
    pub async fn reserve_upload(&self, bytes: usize) -> Result<(), Error> {
        let attempt = || self.state.lock().room.try_resize_in(|account| &account.uploads, bytes);
        wait_for_room(PATIENCE, attempt).await.inspect_err(|_| note_refusal("bytes"))
    }

    /// Gets the room that it takes to serve a body that has arrived.
    pub async fn reserve_work(&self, bytes: usize) -> Result<(), Error> {
        let patience = if bytes > SMALL_BYTES { PATIENCE_AFTER_UPLOAD } else { PATIENCE };
        self.reserve(bytes, patience).await
    }

    /// Gets room to read this many stored bytes for the reply.
    pub(crate) async fn reserve_read(&self, bytes: u64) -> Result<(), Error> {
        self.reserve(cost_of_reading(bytes), PATIENCE).await
    }

    pub(crate) async fn reserve(&self, bytes: usize, patience: Duration) -> Result<(), Error> {
        let attempt = || self.try_reserve(bytes);
        wait_for_room(patience, attempt).await.inspect_err(|_| note_refusal("bytes"))
    }

    /// Holds at least this many bytes, if they fit now.
    pub(crate) fn try_reserve(&self, bytes: usize) -> Result<(), Error> {
        let room = &mut self.state.lock().room;
        if room.bytes() >= bytes { Ok(()) } else { room.try_resize(bytes) }
    }

    /// Gives back all but this many bytes.
    pub(crate) fn shrink_to(&self, bytes: usize) {
        let room = &mut self.state.lock().room;
        if room.bytes() > bytes {
            room.resize(bytes);
        }
    }

    /// An empty room of the request's tenant.
    pub(crate) fn another_room(&self) -> Room {
        self.state.lock().room.another()
    }

    /// Trades what the request holds for exactly the room of a piece of its encoded reply.
    pub fn room_for_reply(&self, bytes: usize) -> Room {
        let room = &mut self.state.lock().room;
        room.resize(bytes);
        let empty = room.another();
        mem::replace(room, empty)
    }
}

fn note_refusal(budget: &'static str) {
    counter!("taskhold_overload_refusals_total", "budget" => budget).increment(1);
}
