use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use streambind_runtime::binder::{
    self, BinderError, Confirm, Envelope, Envelopes, ErrorKind, Publisher, Routing, Taken, Target,
};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::{
    broker::{Route, queue_name},
    connection::{Session, closed},
    queue::{Limit, Queue, detached},
    settings::HEADROOM,
};

/// A message is confirmed as soon as it is in its queues.
pub(crate) struct MemoryPublisher {
    session: Arc<Session>,
    ended: Pin<Box<WaitForCancellationFutureOwned>>,
    kind: Kind,
    queues: Vec<Arc<Queue>>,
    limit: Limit,
    /// The index of the queue that last had no room.
    full: usize,
}

enum Kind {
    Destination {
        name: String,
        routes: Vec<Route>,
        /// The topology from which `routes` was read.
        version: Option<u64>,
        /// The partition that `queues` was chosen for.
        partition: Option<u32>,
        recorder: Option<Arc<Queue>>,
    },
    DeadLetters,
    Unrouted,
}

impl MemoryPublisher {
    pub(crate) fn new(session: Arc<Session>, target: &Target) -> Self {
        let declare = |queue| vec![session.broker.declare(&queue_name(queue))];
        let (kind, queues, room) = match target {
            Target::Destination { name, feedback, .. } => {
                let kind = Kind::Destination {
                    name: name.clone(),
                    routes: Vec::new(),
                    version: None,
                    partition: None,
                    recorder: session.broker.recorder(name),
                };
                (kind, Vec::new(), if *feedback { HEADROOM } else { 1 })
            }
            Target::DeadLetters(source) => {
                (Kind::DeadLetters, declare(binder::Queue::DeadLetters(source)), HEADROOM)
            }
            Target::Unrouted { name, .. } => {
                (Kind::Unrouted, declare(binder::Queue::Unrouted("", name)), 1)
            }
        };
        let limit = Limit {
            messages: session.settings.queue_capacity.0.saturating_mul(room),
            bytes: session.settings.queue_capacity_bytes.0.saturating_mul(room),
        };
        let ended = Box::pin(session.ended.clone().cancelled_owned());
        Self { session, ended, kind, queues, limit, full: 0 }
    }

    /// An error is the index of a full queue.
    fn deliver(&mut self, cx: &Context<'_>, messages: &Envelopes) -> Result<Confirm, usize> {
        let broker = &self.session.broker;
        let routed = |count| Confirm { count, result: Ok(Routing::Routed) };
        match &mut self.kind {
            Kind::Destination { name, routes, version, partition, recorder } => {
                let largest = self.session.settings.max_message_size.0;
                if messages.size() > largest {
                    match messages.iter().position(|message| message.size() > largest) {
                        Some(0) => return Ok(too_large(&messages[0], largest)),
                        Some(fitting) => return self.deliver(cx, &messages.slice(0..fitting)),
                        None => {}
                    }
                }
                let (current, first) = (Some(broker.version()), messages[0].partition);
                if first.is_some()
                    && let Some(alike) = messages.iter().position(|m| m.partition != first)
                {
                    return self.deliver(cx, &messages.slice(0..alike));
                }
                if *version != current {
                    *routes = broker.routes(name);
                }
                if (*version, *partition) != (current, first) {
                    (*version, *partition) = (current, first);
                    let takers = routes.iter().filter(|(_, only)| only.is_none() || *only == first);
                    self.queues.splice(.., takers.map(|(queue, _)| queue.clone()));
                }
                let count = Queue::offer(&self.queues, messages, self.limit, cx)?;
                match recorder {
                    Some(recorder) => recorder.keep(&messages[..count], broker.now()),
                    None if self.queues.is_empty() => {
                        return Ok(Confirm { count, result: Ok(Routing::Unrouted) });
                    }
                    None => {}
                }
                Ok(routed(count))
            }
            Kind::DeadLetters => {
                Queue::offer(&self.queues, &detached(&messages[0]).into(), self.limit, cx)
                    .map(routed)
            }
            Kind::Unrouted => {
                broker.keep(&self.queues[0], messages);
                Ok(routed(messages.len()))
            }
        }
    }
}

impl Publisher for MemoryPublisher {
    fn poll_publish(
        &mut self,
        cx: &mut Context<'_>,
        messages: &Envelopes,
    ) -> Poll<Result<Taken, BinderError>> {
        self.session.check()?;
        match self.deliver(cx, messages) {
            Ok(confirm) => Poll::Ready(Ok(Taken::Decided(confirm))),
            Err(full) => {
                self.full = full;
                self.ended.as_mut().poll(cx).map(|()| Err(closed()))
            }
        }
    }

    /// Never called, since no message is left undecided.
    fn poll_confirm(&mut self, _: &mut Context<'_>) -> Poll<Confirm> {
        Poll::Pending
    }

    fn full_queue(&self) -> Option<&str> {
        Some(&self.queues.get(self.full)?.name)
    }

    fn obstacle(&self) -> Option<String> {
        let name = self.full_queue()?;
        Some(format!(
            "the queue `{name}` is full; consume it, or raise `memory.binder.queue-capacity` and `queue-capacity-bytes`"
        ))
    }
}

#[cold]
fn too_large(message: &Envelope, largest: usize) -> Confirm {
    let size = message.size();
    let why = format!(
        "the message has {size} bytes, and `memory.binder.max-message-size` allows {largest}"
    );
    Confirm { count: 1, result: Err(BinderError::new(ErrorKind::Refused, why)) }
}
