//! The state that all of a node's webhook deliveries share, and how they start and stop.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, timeout_at},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Policy, SecretKey, active_jobs::ActiveJobs, dispatcher, reader::EventReader,
    sender::WebhookSender,
};
use crate::{
    background::Loops,
    store::{Batcher, Release},
    supervisor::Node,
};

/// How long a stopping node waits for the answers to deliveries that it has sent.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

#[doc(hidden)]
pub struct PushService {
    pub(super) node: Arc<Node>,
    /// The policy's limit of deliveries to one host, which a reload cannot change.
    pub(super) per_host: usize,
    key: RwLock<SecretKey>,
    sender: RwLock<Arc<WebhookSender>>,
    pub(super) reader: EventReader,
    pub(super) releases: Batcher<Release, ()>,
    pub(super) jobs: ActiveJobs,
    /// The tokio tasks of the dispatcher and of the delivery jobs.
    pub(super) tasks: TaskTracker,
    /// Locked from before configs are claimed until their jobs are in `jobs`. Whoever deletes a
    /// config waits for this lock, so that it cannot miss a job that is about to start.
    pub(super) claiming: Mutex<()>,
    /// Tells the dispatcher that a config may be due, or that a permit has been freed.
    pub(super) wake_dispatcher: Notify,
    pub(super) stopping: CancellationToken,
}

impl PushService {
    /// Starts delivering webhooks, including any that are already waiting in the node's store. The
    /// dispatcher runs in `loops`.
    pub fn start(node: Arc<Node>, policy: Policy, key: SecretKey, loops: &mut Loops) -> Arc<Self> {
        let releaser = node.clone();
        let releases = Batcher::spawn(move |releases: Vec<Release>| {
            let node = releaser.clone();
            async move {
                node.push_store()?.release_configs(&node.id, &releases).await?;
                Ok(vec![(); releases.len()])
            }
        });
        let service = Arc::new(Self {
            per_host: policy.per_host,
            sender: RwLock::new(WebhookSender::new(policy.into()).into()),
            reader: EventReader::new(node.store.clone()),
            node,
            key: RwLock::new(key),
            releases,
            jobs: ActiveJobs::default(),
            tasks: TaskTracker::new(),
            claiming: Mutex::default(),
            wake_dispatcher: Notify::new(),
            stopping: CancellationToken::new(),
        });
        service.tasks.close();
        loops.spawn("webhooks", &service, Self::dispatch);
        service
    }

    /// Uses this policy and this key from now on. A new policy gets new connections, since the open
    /// ones may lead to addresses that it refuses.
    pub fn reconfigure(&self, policy: &Policy, key: SecretKey) {
        *self.key.write() = key;
        if *self.sender().policy != *policy {
            *self.sender.write() = WebhookSender::new(policy.clone().into()).into();
        }
    }

    pub fn key(&self) -> SecretKey {
        self.key.read().clone()
    }

    pub(super) fn sender(&self) -> Arc<WebhookSender> {
        self.sender.read().clone()
    }

    /// Runs the dispatcher. A new dispatcher counts tickets and permits from zero, so after a panic
    /// this first waits for the jobs of the previous one to end.
    async fn dispatch(self: Arc<Self>) {
        self.tasks.wait().await;
        self.tasks.track_future(dispatcher::run(self.clone())).await;
    }

    /// Stops starting deliveries, and releases every claimed config by `deadline`. If a receiver
    /// does not answer in time, its config stays due and no failure is counted.
    pub async fn drain(&self, deadline: Instant) {
        self.stopping.cancel();
        let grace = DRAIN_TIMEOUT.min(deadline.saturating_duration_since(Instant::now()) / 2);
        _ = timeout_at(Instant::now() + grace, self.tasks.wait()).await;
        self.jobs.interrupt_all();
        _ = timeout_at(deadline, self.tasks.wait()).await;
    }
}
