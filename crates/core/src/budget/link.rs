//! Who uses each connection, and which connections to close when there are too many.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;
use taskhold_protocol::model::{Error, TenantId};
use tokio_util::sync::CancellationToken;

use super::{Budget, Grant};

/// One client's connection. The listener puts it in the extensions of each request.
pub struct Link {
    /// Canceled when the connection must be closed at once.
    pub cut: CancellationToken,
    state: Mutex<State>,
}

struct State {
    user: User,
    /// When the connection was accepted, or its last request began.
    used_at: Instant,
    /// The grants of the tenants that have requests under way. A tenant's requests share one.
    seats: Vec<Weak<Grant>>,
}

/// Who made a connection's last request.
#[derive(Clone, PartialEq, Eq, Hash)]
enum User {
    Unknown,
    Operator,
    Tenant(TenantId),
}

impl Default for Link {
    fn default() -> Self {
        let state = State { user: User::Unknown, used_at: Instant::now(), seats: Vec::new() };
        Self { cut: CancellationToken::new(), state: Mutex::new(state) }
    }
}

impl Link {
    pub fn note_request(&self) {
        self.state.lock().used_at = Instant::now();
    }

    pub fn note_operator(&self) {
        self.state.lock().user = User::Operator;
    }

    /// Counts the connection against `budget`. It is safe from eviction while the grant lives.
    pub(super) fn occupy(
        &self,
        tenant: Option<&TenantId>,
        budget: &Arc<Budget>,
    ) -> Result<Arc<Grant>, Error> {
        let mut state = self.state.lock();
        if self.cut.is_cancelled() {
            return Err(Error::Unavailable);
        }
        state.user = tenant.cloned().map_or(User::Unknown, User::Tenant);
        state.seats.retain(|seat| seat.strong_count() > 0);
        let mut seats = state.seats.iter().filter_map(Weak::upgrade);
        if let Some(seat) = seats.find(|seat| Arc::ptr_eq(&seat.budget, budget)) {
            return Ok(seat);
        }
        let seat = Arc::new(budget.take(1)?);
        state.seats.push(Arc::downgrade(&seat));
        Ok(seat)
    }

    /// Cuts up to `count` idle connections, and returns how many it cut. Each is the oldest of the
    /// user that has the most, so a flood pushes out only its own connections.
    pub fn evict<'a>(links: impl Iterator<Item = &'a Self>, count: usize) -> usize {
        let mut idle = HashMap::<User, Vec<(Instant, &Self)>>::new();
        for link in links {
            let state = link.state.lock();
            if state.is_idle() && !link.cut.is_cancelled() {
                idle.entry(state.user.clone()).or_default().push((state.used_at, link));
            }
        }
        // A connection's rank is the number of its user's connections that are newer.
        let mut ranked = Vec::new();
        for mut group in idle.into_values() {
            group.sort_unstable_by_key(|(used_at, _)| Reverse(*used_at));
            ranked.extend(group.into_iter().enumerate());
        }
        ranked.sort_unstable_by_key(|(rank, (used_at, _))| (Reverse(*rank), *used_at));
        ranked.into_iter().filter(|(_, (_, link))| link.cut_if_idle()).take(count).count()
    }

    fn cut_if_idle(&self) -> bool {
        let state = self.state.lock();
        let is_idle = state.is_idle();
        if is_idle {
            self.cut.cancel();
        }
        is_idle
    }
}

impl State {
    fn is_idle(&self) -> bool {
        self.seats.iter().all(|seat| seat.strong_count() == 0)
    }
}
