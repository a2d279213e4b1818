//! The listener container: receive, decode, call, retry, recover, settle.
//!
//! One task, the pump, owns the subscription and the ledger. It deals deliveries in chunks to the
//! workers, one task for each unit of concurrency, and they report what became of each. So a slow
//! handler delays no confirm, acknowledgement or heartbeat.

mod backlog;
mod crew;
mod dead_letter;
mod handover;
mod intake;
mod ledger;
mod ordering;
mod pump;
mod recovery;
mod settlements;
mod span_map;
mod task;
mod transactions;
mod window;
mod worker;

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use crate::{
    binder::Source,
    config::InputPlan,
    function::{Decision, Failure, Function, Scope},
    link::Link,
    message::Envelope,
    observe::{Metrics, Monitor},
    output::{Output, Registry},
};

/// A delivery's number in its container. It goes on counting across connections, so news of a
/// delivery from an old connection matches nothing.
type Seq = u64;

/// Consecutive deliveries.
type Span = Range<Seq>;

/// What a container is made from.
pub(crate) struct Parts {
    pub(crate) plan: InputPlan,
    pub(crate) source: Source,
    pub(crate) link: Arc<Link>,
    pub(crate) function: Function,
    pub(crate) recoverer: Option<Function>,
    pub(crate) scope: Scope,
    pub(crate) output: Option<Arc<Output>>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) monitor: Arc<Monitor>,
}

/// What the pump, the workers and the handle share.
struct Shared {
    parts: Parts,
    events: mpsc::UnboundedSender<Event>,
    stop: CancellationToken,
    /// The same as `stop`, for a check before each message that takes no lock.
    is_stopping: AtomicBool,
    /// Whether the pump holds messages.
    is_busy: AtomicBool,
    metrics: Mutex<Metrics>,
}

/// Bounded in number by the window, since each is about open deliveries.
#[expect(clippy::large_enum_variant, reason = "nearly every event is a report")]
enum Event {
    Report(task::Report),
    /// A consumer acknowledged while its handler was still running.
    EarlyAck(Seq),
    /// An `Ack` that outlived its handler was used or dropped, on the given attempt.
    Decided(Seq, Decision, u32),
    Probe(oneshot::Sender<u64>),
    Stop,
    Abort,
}

pub(crate) struct Container(Arc<Shared>);

impl Container {
    /// `subscribed` fires once the container consumes. The task ends with a line for each kind of
    /// work that it left undone.
    pub(crate) fn start(
        parts: Parts,
        subscribed: oneshot::Sender<()>,
    ) -> (Self, JoinHandle<Vec<String>>) {
        let (events, inbox) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            parts,
            events,
            stop: CancellationToken::new(),
            is_stopping: AtomicBool::new(false),
            is_busy: AtomicBool::new(false),
            metrics: Mutex::default(),
        });
        let pump = pump::Pump::new(shared.clone(), inbox, subscribed);
        let task = shared.parts.monitor.spawn(shared.name(), pump.run());
        (Self(shared), task)
    }

    pub(crate) fn source(&self) -> &Source {
        &self.0.parts.source
    }

    pub(crate) fn link(&self) -> &Link {
        &self.0.parts.link
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.0.is_busy.load(Ordering::Relaxed)
    }

    pub(crate) fn metrics(&self) -> Metrics {
        *self.0.metrics.lock()
    }

    /// Waits until the container holds nothing and its subscription offers nothing, or it has
    /// ended. Returns how many messages it has ever received.
    pub(crate) async fn quiet(&self) -> u64 {
        let (reply, answer) = oneshot::channel();
        self.0.send(Event::Probe(reply));
        answer.await.unwrap_or_else(|_| self.metrics().received)
    }

    /// Starts no more messages, and ends once the running ones are settled.
    pub(crate) fn stop(&self) {
        self.0.is_stopping.store(true, Ordering::Relaxed);
        self.0.stop.cancel();
        self.0.send(Event::Stop);
    }

    /// Ends now, and hands back whatever is unsettled.
    pub(crate) fn abort(&self) {
        self.stop();
        self.0.send(Event::Abort);
    }
}

impl Shared {
    fn name(&self) -> &str {
        &self.parts.plan.binding
    }

    fn send(&self, event: Event) {
        // Once the pump has ended, the broker has the messages back.
        let _ = self.events.send(event);
    }

    #[inline]
    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    #[inline]
    fn is_transactional(&self) -> bool {
        self.parts.link.capabilities.transactional
    }

    fn log_failure(&self, message: &Envelope, fate: &str, Failure { error, attempts }: &Failure) {
        let (name, id) = (self.name(), &message.id);
        tracing::error!("{name}: message {id:?} {fate} after attempt {attempts}: {error:#}");
    }

    fn output(&self) -> Option<&Output> {
        self.parts.output.as_deref().map(|output| self.parts.scope.bridge.route(output))
    }
}
