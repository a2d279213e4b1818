//! The broker as its users see it: its life cycle, its connections, and a look into its queues.

use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::Stream;
use parking_lot::Mutex;
use streambind_runtime::binder::{BinderError, Envelope, ErrorKind};
use tokio::sync::{mpsc, watch};

use crate::{
    MemoryBinder,
    node::Node,
    queue::Queue,
    session::{Session, closed},
};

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
    directory: Option<PathBuf>,
    /// `None` while the store is closed.
    node: Mutex<Option<Arc<Node>>>,
    /// Held while the store is opened or closed.
    gate: Arc<tokio::sync::Mutex<()>>,
    clients: watch::Sender<Clients>,
}

#[derive(Default)]
struct Clients {
    is_stopped: bool,
    last_id: u64,
    sessions: Vec<(u64, Weak<Session>)>,
    listeners: Vec<mpsc::UnboundedSender<ConnectionEvent>>,
}

/// A connection, by a number that no other has had, has come or gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionEvent {
    /// An app has connected.
    Opened(u64),
    /// It has left, or was cut off.
    Closed(u64),
}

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
    /// A broker with no queues, which ends with the process.
    pub fn new() -> Self {
        Self::create(None, Some(Node::new(None, false)))
    }

    /// A broker that stores its queues in `directory`, as `memory.binder.data-dir` has one app's.
    pub async fn open(directory: impl Into<PathBuf>) -> Result<Self, BinderError> {
        let broker = Self::unopened(directory.into());
        broker.node().await.map(|_| broker)
    }

    /// A binder that connects to this broker.
    pub fn binder(&self) -> MemoryBinder {
        MemoryBinder::shared(self.clone())
    }

    /// The counts of a queue: `<destination>.<group>`, that with `.dlq`, or
    /// `<destination>.unrouted`. A queue that does not exist, or is in a closed store, has no messages.
    pub fn stats(&self, queue: &str) -> QueueStats {
        self.find(queue).map(|queue| queue.stats()).unwrap_or_default()
    }

    /// Copies of the first messages that wait in a queue.
    pub fn browse(&self, queue: &str, limit: usize) -> Vec<Envelope> {
        self.find(queue).map(|queue| queue.browse(limit)).unwrap_or_default()
    }

    /// Deletes a queue with its messages and bindings, and returns whether there was one. A stored
    /// queue goes on collecting until then, though no app has its group any more.
    pub fn delete_queue(&self, queue: &str) -> bool {
        self.running().and_then(|node| node.find(queue).map(|queue| node.delete(&queue))).is_some()
    }

    /// How many connections it has: one for each running app.
    pub fn connections(&self) -> usize {
        self.0.clients.borrow().sessions.len()
    }

    /// Each connection that comes or goes from now on.
    pub fn connection_events(&self) -> impl Stream<Item = ConnectionEvent> + Unpin + Send + use<> {
        let (listener, mut events) = mpsc::unbounded_channel();
        self.0.clients.send_modify(|clients| clients.listeners.push(listener));
        futures_util::stream::poll_fn(move |cx| events.poll_recv(cx))
    }

    /// Drops every connection. Clients reconnect as configured.
    pub fn disconnect_all(&self) {
        let sessions = self.0.clients.borrow().sessions.clone();
        sessions
            .iter()
            .filter_map(|(_, session)| session.upgrade())
            .for_each(|session| session.end(closed()));
    }

    /// Refuses new connections, and waits until the clients have left or `timeout` has passed; with
    /// `None`, for ever. Then it drops the rest, whose unacknowledged messages return, and closes
    /// its store. An error is that store's.
    pub async fn stop(&self, timeout: Option<Duration>) -> Result<(), BinderError> {
        self.0.clients.send_modify(|clients| clients.is_stopped = true);
        let mut clients = self.0.clients.subscribe();
        let left = clients.wait_for(|clients| clients.sessions.is_empty() || !clients.is_stopped);
        let _ = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), left).await;
        if !self.0.clients.borrow().is_stopped {
            return Ok(());
        }
        self.disconnect_all();
        self.close_store().await
    }

    /// Takes connections again after a [`stop`](Self::stop), or calls off one that still waits. The
    /// groups' queues are as they were.
    pub async fn start(&self) -> Result<(), BinderError> {
        self.0.clients.send_modify(|clients| clients.is_stopped = false);
        self.node().await.map(drop)
    }

    /// For the test kit: a broker that also puts each destination's messages in a queue for
    /// [`poll_recorded`](Self::poll_recorded).
    #[doc(hidden)]
    pub fn recording() -> Self {
        Self::create(None, Some(Node::new(None, true)))
    }

    #[doc(hidden)]
    pub fn poll_recorded(
        &self,
        cx: &mut std::task::Context<'_>,
        destination: &str,
    ) -> std::task::Poll<Envelope> {
        self.running()
            .map_or(std::task::Poll::Pending, |node| node.recorder(destination).poll_pop(cx))
    }

    #[doc(hidden)]
    pub fn has_dropped_recorded(&self, destination: &str) -> bool {
        self.running().is_some_and(|node| node.recorder(destination).has_dropped())
    }

    pub(crate) fn unopened(directory: PathBuf) -> Self {
        Self::create(Some(directory), None)
    }

    fn create(directory: Option<PathBuf>, node: Option<Node>) -> Self {
        let (gate, clients) = Default::default();
        Self(Arc::new(Inner { directory, node: node.map(Arc::new).into(), gate, clients }))
    }

    pub(crate) fn directory(&self) -> Option<&PathBuf> {
        self.0.directory.as_ref()
    }

    pub(crate) fn running(&self) -> Option<Arc<Node>> {
        self.0.node.lock().clone()
    }

    fn find(&self, name: &str) -> Option<Arc<Queue>> {
        self.running().inspect(|node| node.catch_up())?.find(name)
    }

    /// Opens the store if it is closed. One that has failed is opened anew, as after a crash.
    pub(crate) async fn node(&self) -> Result<Arc<Node>, BinderError> {
        let Some(directory) = self.0.directory.clone() else {
            return self.running().ok_or_else(closed);
        };
        self.with_store(move |broker| {
            let is_sound = |node: &Arc<Node>| node.store.iter().all(|store| store.check().is_ok());
            if let Some(node) = broker.running().filter(is_sound) {
                return Ok(node);
            }
            broker.check_running()?;
            let failed = broker.0.node.lock().take();
            failed.inspect(|node| drop(node.close()));
            let node = Arc::new(Node::open(&directory)?);
            *broker.0.node.lock() = Some(node.clone());
            Ok(node)
        })
        .await
    }

    pub(crate) async fn close_store(&self) -> Result<(), BinderError> {
        if self.0.directory.is_none() {
            return Ok(());
        }
        self.with_store(|broker| {
            let node = broker.0.node.lock().take();
            node.map_or(Ok(()), |node| node.close())
        })
        .await
    }

    /// Runs `work` to its end, even if the future is dropped.
    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, BinderError> + Send + 'static,
    ) -> Result<T, BinderError> {
        let (gate, broker) = (self.0.gate.clone().lock_owned().await, self.clone());
        blocking(move || work(&broker).inspect(|_| drop(gate))).await
    }

    fn check_running(&self) -> Result<(), BinderError> {
        if self.0.clients.borrow().is_stopped { Err(stopped()) } else { Ok(()) }
    }

    /// `make` gets the connection's number.
    pub(crate) fn admit(
        &self,
        make: impl FnOnce(u64) -> Arc<Session>,
    ) -> Result<Arc<Session>, BinderError> {
        let mut admitted = Err(stopped());
        self.0.clients.send_modify(|clients| {
            if !clients.is_stopped {
                clients.last_id += 1;
                let session = make(clients.last_id);
                clients.sessions.push((clients.last_id, Arc::downgrade(&session)));
                clients.tell(ConnectionEvent::Opened(clients.last_id));
                admitted = Ok(session);
            }
        });
        admitted
    }

    pub(crate) fn dismiss(&self, id: u64) {
        self.0.clients.send_modify(|clients| {
            clients.sessions.retain(|(other, _)| *other != id);
            clients.tell(ConnectionEvent::Closed(id));
        });
    }
}

impl Clients {
    fn tell(&mut self, event: ConnectionEvent) {
        self.listeners.retain(|listener| listener.send(event).is_ok());
    }
}

fn stopped() -> BinderError {
    BinderError::new(ErrorKind::Transient, "the in-process broker is stopped")
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, BinderError> + Send + 'static,
) -> Result<T, BinderError> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.unwrap_or_else(|why| {
        Err(BinderError::new(ErrorKind::Fatal, format!("the store failed: {why}")))
    })
}

impl Default for Broker {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("directory", &self.0.directory).finish_non_exhaustive()
    }
}
