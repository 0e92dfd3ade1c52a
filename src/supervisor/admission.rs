//! Who may run now. A task runs only while it holds a [`Slot`]; without one it queues on disk.
//!
//! # The crash-loop guard
//!
//! When a node dies, each task that it was running gains a crash, and any progress clears them. So
//! a task that kills its process gains crashes, but so does a slow, healthy one beside it. To tell
//! them apart, tasks with many crashes resume in a narrow lane, beside new work but not each other:
//!
//! | Crashes | The task |
//! | --- | --- |
//! | 0 to 2 | resumes like any other |
//! | 3 and 4 | resumes in the lane, which starts one wide and doubles while nothing crashes |
//! | 5 to 7 | resumes with the lane to itself |
//! | 8 | fails |

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    model::{TenantId, Timestamp},
    tenant::Tenant,
};

pub const UNSUSPECTED: Range<u32> = 0..3;
const SUSPECTS: Range<u32> = 3..5;
const PRIME_SUSPECTS: Range<u32> = 5..u32::MAX;
pub const CRASH_LOOP: u32 = 8;

const LANE_DOUBLES_EVERY: Duration = Duration::from_secs(10);

pub struct Admission {
    capacity: usize,
    books: Mutex<Books>,
    /// Rung when the dispatcher should look again before it had planned to.
    pub bell: Notify,
    planned_look: AtomicI64,
}

struct Books {
    running: usize,
    tenants: HashMap<TenantId, Load>,
    /// The tenants that have due tasks and no slot for them.
    starved: HashSet<TenantId>,
    in_lane: usize,
    prime_suspect_in_lane: bool,
    last_crash: Instant,
}

#[derive(Default)]
struct Load {
    running: usize,
    /// Counted as tasks queue, and corrected from the store, where other nodes queue them too.
    queued: usize,
}

/// The right to run one task.
pub struct Slot {
    admission: Arc<Admission>,
    tenant: TenantId,
    in_lane: bool,
    unused: bool,
}

/// Which of the two kinds of suspect to take into the lane.
#[derive(Clone, Copy)]
pub enum Suspicion {
    Some,
    Prime,
}

impl Suspicion {
    pub fn crashes(self) -> Range<u32> {
        match self {
            Self::Some => SUSPECTS,
            Self::Prime => PRIME_SUSPECTS,
        }
    }
}

impl Admission {
    pub fn new(capacity: usize) -> Self {
        let books = Books {
            running: 0,
            tenants: HashMap::new(),
            starved: HashSet::new(),
            in_lane: 0,
            prime_suspect_in_lane: false,
            last_crash: Instant::now(),
        };
        let (books, planned_look) = (Mutex::new(books), AtomicI64::new(i64::MAX));
        Self { capacity, books, bell: Notify::new(), planned_look }
    }

    /// A slot for a task that has not queued, unless that would overtake one that has.
    pub fn admit(self: &Arc<Self>, tenant: &Tenant) -> Option<Slot> {
        let books = &mut *self.books.lock();
        let overtakes = books.starved.contains(&tenant.id)
            || books.running + books.starved.len() >= self.capacity;
        (!overtakes && self.room(books, tenant) > 0).then(|| self.take(books, tenant, false))
    }

    /// Slots for queued tasks: this tenant's share of the free ones, among `rivals` tenants.
    pub fn reserve(self: &Arc<Self>, tenant: &Tenant, rivals: usize, most: usize) -> Vec<Slot> {
        let books = &mut *self.books.lock();
        let share = (self.capacity - books.running).div_ceil(rivals).min(most);
        let count = self.room(books, tenant).min(share);
        if count == 0 {
            books.starved.insert(tenant.id.clone());
        }
        (0..count).map(|_| self.take(books, tenant, false)).collect()
    }

    /// Slots for suspects, as far as the lane has room.
    pub fn reserve_lane(
        self: &Arc<Self>,
        tenant: &Tenant,
        kind: Suspicion,
        most: usize,
    ) -> Vec<Slot> {
        let books = &mut *self.books.lock();
        let doublings = books.last_crash.elapsed().div_duration_f32(LANE_DOUBLES_EVERY) as u32;
        let width = match kind {
            _ if books.prime_suspect_in_lane => 0,
            Suspicion::Some => 2_usize.saturating_pow(doublings),
            Suspicion::Prime => 1,
        };
        let count = width.saturating_sub(books.in_lane).min(self.room(books, tenant)).min(most);
        books.in_lane += count;
        books.prime_suspect_in_lane |= count > 0 && matches!(kind, Suspicion::Prime);
        (0..count).map(|_| self.take(books, tenant, true)).collect()
    }

    pub fn note_crash(&self) {
        self.books.lock().last_crash = Instant::now();
    }

    pub fn running(&self, tenant: &TenantId) -> usize {
        self.books.lock().tenants.get(tenant).map_or(0, |load| load.running)
    }

    /// Counts one more task in the tenant's queue, unless that is full.
    pub fn enqueue(&self, tenant: &Tenant) -> bool {
        let mut books = self.books.lock();
        let load = books.tenants.entry(tenant.id.clone()).or_default();
        let has_room = load.queued < tenant.limits.queued;
        load.queued += usize::from(has_room);
        has_room
    }

    pub fn set_queued(&self, tenant: &TenantId, queued: usize) {
        self.books.lock().tenants.entry(tenant.clone()).or_default().queued = queued;
    }

    /// Notes that the tenants for which `is_empty` holds have nothing due that could be started.
    pub fn clear_queues(&self, is_empty: impl Fn(&TenantId) -> bool) {
        let books = &mut *self.books.lock();
        books.starved.retain(|tenant| !is_empty(tenant));
        books.tenants.retain(|tenant, load| {
            if is_empty(tenant) {
                load.queued = 0;
            }
            load.running + load.queued > 0
        });
    }

    /// A task is due at this time.
    pub fn note_due(&self, at: Timestamp) {
        if at.millis() < self.planned_look.load(Ordering::Acquire) {
            self.bell.notify_one();
        }
    }

    /// The dispatcher will look at the store by this time without being rung.
    pub fn plan_look(&self, at: Timestamp) {
        self.planned_look.store(at.millis(), Ordering::Release);
    }

    fn room(&self, books: &Books, tenant: &Tenant) -> usize {
        let running = books.tenants.get(&tenant.id).map_or(0, |load| load.running);
        tenant
            .limits
            .running_within(self.capacity)
            .saturating_sub(running)
            .min(self.capacity - books.running)
    }

    fn take(self: &Arc<Self>, books: &mut Books, tenant: &Tenant, in_lane: bool) -> Slot {
        books.running += 1;
        books.tenants.entry(tenant.id.clone()).or_default().running += 1;
        Slot { admission: self.clone(), tenant: tenant.id.clone(), in_lane, unused: false }
    }
}

impl Slot {
    /// The task has made progress, or has stopped, so the next suspect may start.
    pub fn leave_lane(&mut self) {
        if std::mem::take(&mut self.in_lane) {
            let mut books = self.admission.books.lock();
            books.in_lane -= 1;
            books.prime_suspect_in_lane = false;
            self.ring();
        }
    }

    /// Gives back a slot that the dispatcher did not use, which is no news to it.
    pub fn give_back(mut self) {
        self.unused = true;
    }

    fn ring(&self) {
        if !self.unused {
            self.admission.bell.notify_one();
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.leave_lane();
        let mut books = self.admission.books.lock();
        books.running -= 1;
        if let Some(load) = books.tenants.get_mut(&self.tenant) {
            load.running -= 1;
        }
        if !books.starved.is_empty() {
            self.ring();
        }
    }
}
