//! A message is confirmed once it is in its queues, and with a store once it is on disk.

mod copies;
mod destination;
mod routes;

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

pub use destination::TEST_INPUT;
use streambind_runtime::binder::{
    BinderError, Confirm, Envelopes, ErrorKind, Publisher, Routing, Taken, Target,
};
use tokio_util::sync::WaitForCancellationFutureOwned;

use self::{copies::Copies, destination::Destination};
use crate::{queue::Queue, session::Session, store::Ticket};

pub(crate) struct MemoryPublisher {
    session: Arc<Session>,
    ended: Pin<Box<WaitForCancellationFutureOwned>>,
    kind: Kind,
    /// What last had no room.
    full: Option<Full>,
    /// Each with the commit that it waits for.
    unsynced: VecDeque<(Ticket, Confirm)>,
}

enum Kind {
    Destination(Destination),
    Copies(Copies),
}

enum Full {
    Queue(Arc<Queue>),
    Delays,
}

impl From<Arc<Queue>> for Full {
    fn from(queue: Arc<Queue>) -> Self {
        Self::Queue(queue)
    }
}

impl MemoryPublisher {
    pub(crate) fn open(session: Arc<Session>, target: &Target) -> Result<Self, BinderError> {
        let kind = match target {
            Target::Destination { binding, name, feedback, .. } => {
                Kind::Destination(Destination::open(&session, binding, name, *feedback)?)
            }
            Target::DeadLetters(source) => Kind::Copies(Copies::dead_letters(&session, source)?),
            Target::Retries(source) => Kind::Copies(Copies::retries(&session, source)),
            Target::Unrouted { binding, name, .. } => {
                Kind::Copies(Copies::unrouted(&session, binding, name))
            }
        };
        let ended = Box::pin(session.ended.clone().cancelled_owned());
        Ok(Self { session, ended, kind, full: None, unsynced: VecDeque::new() })
    }

    fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<BinderError> {
        self.ended.as_mut().poll(cx).map(|()| self.session.cause())
    }
}

impl Publisher for MemoryPublisher {
    fn poll_publish(
        &mut self,
        cx: &mut Context<'_>,
        messages: &Envelopes,
    ) -> Poll<Result<Taken, BinderError>> {
        self.session.check()?;
        let store = self.session.node.store.as_ref();
        let delivered = match (&mut self.kind, store) {
            // The reserve is there for copies, so that consumers can go on.
            (Kind::Destination(_), Some(store)) if store.poll_room(cx)?.is_pending() => {
                return self.poll_end(cx).map(Err);
            }
            (Kind::Destination(destination), _) => destination.deliver(&self.session, cx, messages),
            (Kind::Copies(copies), _) => copies.deliver(&self.session, cx, messages),
        };
        Poll::Ready(Ok(match (delivered, store) {
            (Ok(confirm), None) => Taken::Decided(confirm),
            (Ok(confirm), Some(store)) => {
                let count = confirm.count;
                self.unsynced.push_back((store.ticket(), confirm));
                Taken::Sent(count)
            }
            (Err(full), _) => {
                self.full = Some(full);
                return self.poll_end(cx).map(Err);
            }
        }))
    }

    fn poll_confirm(&mut self, cx: &mut Context<'_>) -> Poll<Confirm> {
        let (Some(store), Some((ticket, _))) = (&self.session.node.store, self.unsynced.front())
        else {
            return Poll::Pending;
        };
        if let Err(error) = ready!(store.poll_synced(cx, *ticket)) {
            return Poll::Ready(Confirm {
                count: 1,
                result: Err(BinderError::new(ErrorKind::Unknown, error)),
            });
        }
        let (_, mut confirm) = self.unsynced.pop_front().expect("it was there just now");
        let is_routed = |confirm: &Confirm| matches!(confirm.result, Ok(Routing::Routed));
        while is_routed(&confirm)
            && let Some((_, next)) = self
                .unsynced
                .pop_front_if(|(ticket, next)| store.has_synced(*ticket) && is_routed(next))
        {
            confirm.count += next.count;
        }
        Poll::Ready(confirm)
    }

    fn full_queue(&self) -> Option<&str> {
        if let Full::Queue(queue) = self.full.as_ref()? { Some(&queue.name) } else { None }
    }

    fn obstacle(&self) -> Option<String> {
        let shortage = self.session.node.store.as_ref().and_then(|store| store.shortage());
        shortage.or(self.full.as_ref().map(|full| match full {
            Full::Queue(queue) => queue.obstacle(),
            Full::Delays => "too many messages are delayed in memory; set `memory.binder.data-dir`, or raise `queue-capacity` and `queue-capacity-bytes`".into(),
        }))
    }
}

/// Takes first messages one by one, for as long as they reach a queue. `take` says whether one did;
/// when it does not, or fails, it must have done nothing.
fn one_by_one(
    messages: &Envelopes,
    mut take: impl FnMut(usize) -> Result<Result<Routing, String>, Full>,
) -> Result<Confirm, Full> {
    let first = match take(0)? {
        Ok(routing) => routing,
        Err(why) => {
            return Ok(Confirm {
                count: 1,
                result: Err(BinderError::new(ErrorKind::Refused, why)),
            });
        }
    };
    let others = if first == Routing::Routed { 1..messages.len() } else { 0..0 };
    let count =
        1 + others.take_while(|index| matches!(take(*index), Ok(Ok(Routing::Routed)))).count();
    Ok(Confirm { count, result: Ok(first) })
}
