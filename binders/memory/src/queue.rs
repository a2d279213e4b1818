//! One queue: its waiting messages, and the tasks that wait on it.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use streambind_runtime::{
    Bytes,
    binder::{Credit, Delivery, Envelope},
};

use crate::QueueStats;

const KEPT: Limit = Limit { messages: 100_000, bytes: 256 << 20 };
const KEPT_SECONDS: u32 = 86_400;

/// Publishers bring the limit, since some may fill a queue further than others.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) messages: usize,
    pub(crate) bytes: usize,
}

pub(crate) struct Queue {
    pub(crate) name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Stored>,
    bytes: usize,
    unacked: usize,
    is_deleted: bool,
    /// Consumers that wait for a message.
    consumers: Vec<Waker>,
    /// Producers that wait for room.
    producers: Vec<Waker>,
}

pub(crate) struct Stored {
    pub(crate) envelope: Envelope,
    redeliveries: u32,
    /// In the broker's seconds.
    expires: u32,
}

impl Queue {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), state: Mutex::default() }
    }

    /// Adds as many of the first messages as fit in all of `queues`, to all of them. If none
    /// fits, the error is the index of a full queue, which wakes `cx` when it has room.
    #[inline]
    pub(crate) fn offer(
        queues: &[Arc<Self>],
        messages: &[Envelope],
        limit: Limit,
        cx: &Context<'_>,
    ) -> Result<usize, usize> {
        let Some((queue, others)) = queues.split_first() else { return Ok(messages.len()) };
        let mut state = queue.state.lock();
        let mut count = state.room_for(messages, limit);
        if count == 0 {
            enlist(&mut state.producers, cx);
            return Err(0);
        }
        if !others.is_empty() {
            count = Self::offer(others, &messages[..count], limit, cx).map_err(|full| full + 1)?;
        }
        if !state.is_deleted {
            messages[..count].iter().for_each(|message| state.push(message.clone(), u32::MAX));
        }
        wake(state, |state| &mut state.consumers);
        Ok(count)
    }

    /// Adds messages for a day, and drops the oldest to make room.
    pub(crate) fn keep(&self, messages: &[Envelope], now: u32) {
        let mut state = self.state.lock();
        state.expire(now);
        for message in messages {
            state.push(detached(message), now.saturating_add(KEPT_SECONDS));
            while state.ready.len() > KEPT.messages || state.bytes > KEPT.bytes {
                state.pop();
            }
        }
        wake(state, |state| &mut state.consumers);
    }

    /// Gives `take` each message that `credit` allows, with a copy to deliver.
    pub(crate) fn poll_take(
        &self,
        cx: &Context<'_>,
        credit: Credit,
        mut take: impl FnMut(Stored, Delivery),
    ) -> Poll<()> {
        let mut state = self.state.lock();
        if state.ready.is_empty() {
            enlist(&mut state.consumers, cx);
            return Poll::Pending;
        }
        let floor = state.bytes.saturating_sub(credit.bytes);
        let mut taken = 0;
        while taken < credit.messages
            && (taken == 0 || state.bytes > floor || floor == 0)
            && let Some(stored) = state.pop()
        {
            let delivery = Delivery::new(stored.envelope.clone(), stored.redeliveries);
            take(stored, delivery);
            taken += 1;
        }
        state.unacked += taken;
        wake(state, |state| &mut state.producers);
        Poll::Ready(())
    }

    /// Takes one message, with no need to settle it.
    pub(crate) fn poll_pop(&self, cx: &Context<'_>) -> Poll<Envelope> {
        let mut state = self.state.lock();
        let Some(stored) = state.pop() else {
            enlist(&mut state.consumers, cx);
            return Poll::Pending;
        };
        Poll::Ready(stored.envelope)
    }

    /// Ends `settled` deliveries. `returned` are those of them that go back to the front.
    pub(crate) fn settle(&self, settled: usize, returned: Vec<Stored>) {
        let mut state = self.state.lock();
        state.unacked -= settled;
        if returned.is_empty() || state.is_deleted {
            return;
        }
        for mut stored in returned.into_iter().rev() {
            stored.redeliveries = stored.redeliveries.saturating_add(1);
            state.bytes += stored.envelope.size();
            state.ready.push_front(stored);
        }
        wake(state, |state| &mut state.consumers);
    }

    pub(crate) fn stats(&self, now: u32) -> QueueStats {
        let mut state = self.state.lock();
        state.expire(now);
        QueueStats { ready: state.ready.len(), unacked: state.unacked }
    }

    pub(crate) fn browse(&self, limit: usize, now: u32) -> Vec<Envelope> {
        let mut state = self.state.lock();
        state.expire(now);
        state.ready.iter().take(limit).map(|stored| stored.envelope.clone()).collect()
    }

    pub(crate) fn delete(&self) {
        let mut state = self.state.lock();
        (state.ready, state.bytes, state.is_deleted) = (VecDeque::new(), 0, true);
        wake(state, |state| &mut state.producers);
    }
}

impl State {
    /// A message fits while the queue is below the limit, so a large one is never starved.
    #[inline]
    fn room_for(&self, messages: &[Envelope], limit: Limit) -> usize {
        let mut bytes = self.bytes;
        let candidates = messages.iter().take(limit.messages.saturating_sub(self.ready.len()));
        let fits = |message: &&Envelope| {
            let had_room = bytes < limit.bytes;
            bytes += message.size();
            had_room
        };
        candidates.take_while(fits).count()
    }

    #[inline]
    fn push(&mut self, envelope: Envelope, expires: u32) {
        self.bytes += envelope.size();
        self.ready.push_back(Stored { envelope, redeliveries: 0, expires });
    }

    #[inline]
    fn pop(&mut self) -> Option<Stored> {
        let stored = self.ready.pop_front()?;
        self.bytes -= stored.envelope.size();
        Some(stored)
    }

    fn expire(&mut self, now: u32) {
        while self.ready.front().is_some_and(|stored| stored.expires <= now) {
            self.pop();
        }
    }
}

/// A copy that shares no buffer, so that a message that stays long keeps no others alive.
pub(crate) fn detached(message: &Envelope) -> Envelope {
    let mut copy = message.clone();
    copy.payload = message.payload.as_deref().map(Bytes::copy_from_slice);
    copy
}

fn enlist(waiting: &mut Vec<Waker>, cx: &Context<'_>) {
    if !waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
        waiting.push(cx.waker().clone());
    }
}

/// Unlocks first, since a wake can be a system call.
#[inline]
fn wake(
    mut state: parking_lot::MutexGuard<'_, State>,
    waiting: impl Fn(&mut State) -> &mut Vec<Waker>,
) {
    if !waiting(&mut state).is_empty() {
        let wakers = std::mem::take(waiting(&mut state));
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }
}
