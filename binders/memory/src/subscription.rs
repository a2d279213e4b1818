use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use streambind_runtime::binder::{
    BinderError, Credit, Delivery, Disposition, Publisher, Settlement, Source, Subscription,
    Target, async_trait,
};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::{
    connection::{Session, closed},
    publisher::MemoryPublisher,
    queue::Queue,
};

/// The messages that one consumer has. The session shares it, to take them back when it ends.
pub(crate) struct Unacked {
    queue: Arc<Queue>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// Each under the number of its first message, in order.
    delivered: VecDeque<(u64, Delivery)>,
    /// Nacked, and waiting for room in the dead-letter queue.
    nacked: VecDeque<Delivery>,
}

impl Unacked {
    pub(crate) fn new(queue: Arc<Queue>) -> Self {
        Self { queue, held: Mutex::default() }
    }

    pub(crate) fn hand_back(&self) {
        let Held { delivered, nacked } = std::mem::take(&mut *self.held.lock());
        let all: Vec<_> =
            nacked.into_iter().chain(delivered.into_iter().map(|(_, delivery)| delivery)).collect();
        self.queue.settle(count(&all), all);
    }
}

pub(crate) struct MemorySubscription {
    session: Arc<Session>,
    ended: Pin<Box<WaitForCancellationFutureOwned>>,
    source: Source,
    unacked: Arc<Unacked>,
    next: u64,
    /// Made on the first nack.
    dead_letters: Option<MemoryPublisher>,
    is_blocked: bool,
}

impl MemorySubscription {
    pub(crate) fn new(session: Arc<Session>, source: &Source, unacked: Arc<Unacked>) -> Self {
        let ended = Box::pin(session.ended.clone().cancelled_owned());
        Self {
            session,
            ended,
            source: source.clone(),
            unacked,
            next: 0,
            dead_letters: None,
            is_blocked: false,
        }
    }

    /// Moves nacked messages to the dead-letter queue. Returns whether all found room.
    fn dead_letter(&mut self, cx: &mut Context<'_>) -> bool {
        let mut held = self.unacked.held.lock();
        while let Some(nacked) = held.nacked.front_mut() {
            let open = || {
                MemoryPublisher::new(
                    self.session.clone(),
                    &Target::DeadLetters(self.source.clone()),
                )
            };
            let publisher = self.dead_letters.get_or_insert_with(open);
            let mut letter = nacked.messages[0].clone();
            letter.headers.insert("x-first-death-reason", "rejected");
            letter.headers.insert("x-first-death-queue", &self.unacked.queue.name);
            letter.headers.insert("x-first-death-exchange", &self.source.destination);
            let Poll::Ready(Ok(_)) = publisher.poll_publish(cx, &letter.into()) else {
                if !std::mem::replace(&mut self.is_blocked, true) {
                    let obstacle = publisher.obstacle().unwrap_or_default();
                    tracing::warn!(
                        "{}: gets no more messages, because {obstacle}",
                        self.source.binding
                    );
                }
                return false;
            };

            *nacked = nacked.split_off(1);
            held.nacked.pop_front_if(|nacked| nacked.messages.is_empty());
            self.unacked.queue.settle(1, Vec::new());
        }
        self.is_blocked = false;
        true
    }
}

#[async_trait]
impl Subscription for MemorySubscription {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit,
        deliveries: &mut Vec<Delivery>,
    ) -> Poll<Result<(), BinderError>> {
        if (!self.is_blocked || self.dead_letter(cx)) && credit.messages > 0 {
            let mut held = self.unacked.held.lock();
            // Under the lock, so that the end of the session finds all that is taken here.
            self.session.check()?;
            let before = deliveries.len();
            if self.unacked.queue.poll_take(cx, credit, deliveries).is_ready() {
                for delivery in &deliveries[before..] {
                    held.delivered.push_back((self.next, delivery.clone()));
                    self.next += delivery.messages.len() as u64;
                }
                return Poll::Ready(Ok(()));
            }
        }
        self.ended.as_mut().poll(cx).map(|()| Err(closed()))
    }

    fn settle(&mut self, settlements: &[Settlement]) {
        let mut guard = self.unacked.held.lock();
        let Held { delivered, nacked } = &mut *guard;
        let (mut settled, mut returned) = (0, Vec::new());
        for Settlement { deliveries, disposition, .. } in settlements {
            let range = cut(delivered, deliveries.start)..cut(delivered, deliveries.end);
            let messages = delivered.drain(range).map(|(_, delivery)| delivery);
            match disposition {
                Disposition::Ack => {
                    settled += messages.map(|acked| acked.messages.len()).sum::<usize>()
                }
                Disposition::Requeue => returned.extend(messages),
                Disposition::Nack => nacked.extend(messages),
            }
        }
        self.unacked.queue.settle(settled + count(&returned), returned);
        let has_nacked = !nacked.is_empty();
        drop(guard);
        if has_nacked {
            // If there is no room, the next `poll_receive` tries again with a real waker.
            self.dead_letter(&mut Context::from_waker(Waker::noop()));
        }
    }

    async fn close(self: Box<Self>) -> Result<(), BinderError> {
        self.session.check()
    }
}

impl Drop for MemorySubscription {
    fn drop(&mut self) {
        self.unacked.hand_back();
    }
}

fn count(deliveries: &[Delivery]) -> usize {
    deliveries.iter().map(|delivery| delivery.messages.len()).sum()
}

/// Splits the delivery that `number` is inside of. Returns the index of the first from `number` on.
fn cut(delivered: &mut VecDeque<(u64, Delivery)>, number: u64) -> usize {
    let index = delivered.partition_point(|(first, _)| *first < number);
    if let Some((first, delivery)) = index.checked_sub(1).map(|before| &mut delivered[before])
        && number - *first < delivery.messages.len() as u64
    {
        let rest = delivery.split_off((number - *first) as usize);
        delivered.insert(index, (number, rest));
    }
    index
}
