//! Destinations and their queues.

use std::{
    cmp::Reverse,
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use foldhash::HashMap;
use parking_lot::Mutex;
use streambind_runtime::binder::{self, Envelope, Envelopes, Group, Source};
use tokio::time::Instant;

use crate::{
    MemoryBinder,
    connection::Session,
    queue::{KEPT, Queue},
};

/// About what a queue with one small message takes in memory.
const QUEUE_COST: usize = 1024;

/// An in-process broker. Clones are the same broker, so several apps can share one.
///
/// ```
/// use streambind::{App, memory::Broker};
///
/// let broker = Broker::new();
/// let billing = App::builder().binder("memory", broker.binder());
/// let shipping = App::builder().binder("memory", broker.binder());
/// ```
#[derive(Clone)]
pub struct Broker(Arc<Inner>);

struct Inner {
    topology: Mutex<Topology>,
    /// Changes with the topology, so that a publisher knows when its routes are stale.
    version: AtomicU64,
    created: Instant,
    is_recording: bool,
}

#[derive(Default)]
struct Topology {
    queues: HashMap<String, Arc<Queue>>,
    /// Each destination's queues, sorted by name: the order in which a publisher locks them.
    routes: HashMap<String, Vec<Route>>,
    sessions: Vec<Weak<Session>>,
    /// When unrouted messages were last swept, and how many bytes of them have come since.
    swept: (u32, usize),
}

/// A queue of a destination, and the partition that it takes if only one.
pub(crate) type Route = (Arc<Queue>, Option<u32>);

/// How many messages a queue has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStats {
    /// Those that wait for a consumer.
    pub ready: usize,
    /// Those that a consumer has, and has not settled.
    pub unacked: usize,
}

impl Broker {
    /// A broker with no queues.
    pub fn new() -> Self {
        Self::create(false)
    }

    /// A binder that connects to this broker.
    pub fn binder(&self) -> MemoryBinder {
        MemoryBinder::new(self.clone())
    }

    /// The counts of a queue: `<destination>.<group>`, that with `.dlq`, or
    /// `<destination>.unrouted`. A queue that does not exist has no messages.
    pub fn stats(&self, queue: &str) -> QueueStats {
        self.find(queue).map(|queue| queue.stats(self.now())).unwrap_or_default()
    }

    /// Copies of the oldest messages that wait in a queue.
    pub fn browse(&self, queue: &str, limit: usize) -> Vec<Envelope> {
        self.find(queue).map(|queue| queue.browse(limit, self.now())).unwrap_or_default()
    }

    /// Drops every connection, as a restart of a server would. Clients reconnect as configured.
    pub fn disconnect_all(&self) {
        let sessions = std::mem::take(&mut self.0.topology.lock().sessions);
        sessions.iter().filter_map(Weak::upgrade).for_each(|session| session.end());
    }

    /// For the test kit: a broker that also puts each destination's messages in a queue for
    /// [`poll_recorded`](Self::poll_recorded).
    #[doc(hidden)]
    pub fn recording() -> Self {
        Self::create(true)
    }

    #[doc(hidden)]
    pub fn poll_recorded(
        &self,
        cx: &mut std::task::Context<'_>,
        destination: &str,
    ) -> std::task::Poll<Envelope> {
        self.declare(&recording_name(destination)).poll_pop(cx)
    }

    #[doc(hidden)]
    pub fn has_dropped_recorded(&self, destination: &str) -> bool {
        self.declare(&recording_name(destination)).has_dropped()
    }

    fn create(is_recording: bool) -> Self {
        let (topology, version) = Default::default();
        Self(Arc::new(Inner { topology, version, created: Instant::now(), is_recording }))
    }

    /// Seconds since the broker was made.
    pub(crate) fn now(&self) -> u32 {
        self.0.created.elapsed().as_secs() as u32
    }

    pub(crate) fn register(&self, session: &Arc<Session>) {
        let sessions = &mut self.0.topology.lock().sessions;
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(session));
    }

    pub(crate) fn find(&self, name: &str) -> Option<Arc<Queue>> {
        self.0.topology.lock().queues.get(name).cloned()
    }

    pub(crate) fn declare(&self, name: &str) -> Arc<Queue> {
        let queues = &mut self.0.topology.lock().queues;
        queues.entry(name.to_owned()).or_insert_with(|| Arc::new(Queue::new(name))).clone()
    }

    pub(crate) fn bind(&self, source: &Source) {
        let queue = self.declare(&queue_name(binder::Queue::Input(source)));
        let mut topology = self.0.topology.lock();
        let routes = topology.routes.entry(source.destination.clone()).or_default();
        if let Err(index) = routes.binary_search_by(|(bound, _)| bound.name.cmp(&queue.name)) {
            routes.insert(index, (queue, source.partition));
            self.0.version.fetch_add(1, Ordering::SeqCst);
        }
    }

    pub(crate) fn delete(&self, source: &Source) {
        let name = queue_name(binder::Queue::Input(source));
        let mut topology = self.0.topology.lock();
        if let Some(routes) = topology.routes.get_mut(&source.destination) {
            routes.retain(|(queue, _)| queue.name != name);
        }
        self.0.version.fetch_add(1, Ordering::SeqCst);
        let queue = topology.queues.remove(&name);
        drop(topology);
        queue.inspect(|queue| queue.delete());
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.0.version.load(Ordering::SeqCst)
    }

    pub(crate) fn routes(&self, destination: &str) -> Vec<Route> {
        self.0.topology.lock().routes.get(destination).cloned().unwrap_or_default()
    }

    pub(crate) fn recorder(&self, destination: &str) -> Option<Arc<Queue>> {
        self.0.is_recording.then(|| self.declare(&recording_name(destination)))
    }

    /// Keeps unrouted messages, within a limit for all destinations together.
    pub(crate) fn keep(&self, queue: &Queue, messages: &Envelopes) {
        let now = self.now();
        queue.keep(messages, now);
        let Topology { queues, swept, .. } = &mut *self.0.topology.lock();
        swept.1 += messages.size() + QUEUE_COST;
        if now < swept.0 + 60 && swept.1 < KEPT.bytes / 16 {
            return;
        }
        *swept = (now, 0);
        let mut keeping: Vec<_> = queues
            .values()
            .filter_map(|queue| Some((queue.kept(now)?, queue)))
            .filter(|(_, queue)| !queue.name.contains('\0'))
            .collect();
        keeping.sort_unstable_by_key(|((last_kept, _), _)| Reverse(*last_kept));
        let mut room = KEPT.bytes;
        for ((_, bytes), queue) in keeping {
            queue.trim(room);
            room = room.saturating_sub(bytes + QUEUE_COST);
        }
        queues.retain(|_, queue| {
            Arc::strong_count(queue) > 1 || queue.kept(now).is_none() || queue.stats(now).ready > 0
        });
    }
}

impl Default for Broker {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").finish_non_exhaustive()
    }
}

/// The names that Spring gives these queues on RabbitMQ.
pub(crate) fn queue_name(queue: binder::Queue<'_>) -> String {
    use binder::Queue::{DeadLetters, Input, Unrouted};
    match queue {
        Input(Source {
            destination, group: Group::Named(group), partition: Some(index), ..
        }) => format!("{destination}.{group}-{index}"),
        Input(Source { destination, group: Group::Named(group), .. }) => {
            format!("{destination}.{group}")
        }
        Input(Source { destination, group: Group::Anonymous(id), .. }) => {
            format!("{destination}.anonymous.{id}")
        }
        DeadLetters(Source { destination, group: Group::Named(group), .. }) => {
            format!("{destination}.{group}.dlq")
        }
        DeadLetters(Source { destination, .. }) => format!("{destination}.anonymous.dlq"),
        Unrouted(_, destination) => format!("{destination}.unrouted"),
    }
}

/// No group's queue can have this name.
fn recording_name(destination: &str) -> String {
    format!("{destination}\0recorded")
}
