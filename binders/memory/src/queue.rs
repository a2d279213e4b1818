//! One queue: its waiting messages, and the tasks that wait on it.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use streambind_runtime::{
    Bytes,
    binder::{Credit, Delivery, Envelope, Envelopes},
};

use tokio::time::Instant;

use crate::QueueStats;

pub(crate) const KEPT: Limit = Limit { messages: 100_000, bytes: 256 << 20 };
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
    len: usize,
    bytes: usize,
    unacked: usize,
    is_deleted: bool,
    /// Set in a queue that keeps its newest messages.
    last_kept: Option<Instant>,
    has_dropped: bool,
    /// Consumers that wait for a message.
    consumers: Vec<Waker>,
    /// Producers that wait for room.
    producers: Vec<Waker>,
}

/// Consecutive messages, kept as they were published.
struct Stored {
    messages: Envelopes,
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
        messages: &Envelopes,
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
            count = Self::offer(others, &messages.slice(0..count), limit, cx)
                .map_err(|full| full + 1)?;
        }
        if !state.is_deleted {
            state.push(messages.slice(0..count), u32::MAX);
        }
        wake(state, |state| &mut state.consumers);
        Ok(count)
    }

    /// Adds messages for a day, and drops the oldest to make room.
    pub(crate) fn keep(&self, messages: &[Envelope], now: u32) {
        let mut state = self.state.lock();
        state.expire(now);
        for message in messages {
            state.push(detached(message).into(), now.saturating_add(KEPT_SECONDS));
            state.trim(KEPT.bytes);
        }
        state.last_kept = Some(Instant::now());
        wake(state, |state| &mut state.consumers);
    }

    /// When a queue that keeps messages last got one, and its size.
    pub(crate) fn kept(&self, now: u32) -> Option<(Instant, usize)> {
        let mut state = self.state.lock();
        state.expire(now);
        Some((state.last_kept?, state.bytes + state.len * size_of::<Stored>()))
    }

    pub(crate) fn trim(&self, bytes: usize) {
        self.state.lock().trim(bytes);
    }

    pub(crate) fn has_dropped(&self) -> bool {
        self.state.lock().has_dropped
    }

    /// Takes the messages that `credit` allows, as unacknowledged.
    pub(crate) fn poll_take(
        &self,
        cx: &Context<'_>,
        credit: Credit,
        deliveries: &mut Vec<Delivery>,
    ) -> Poll<()> {
        let mut state = self.state.lock();
        if state.len == 0 {
            enlist(&mut state.consumers, cx);
            return Poll::Pending;
        }
        let count = credit.messages.min(state.len);
        let (mut taken, mut bytes) = (0, 0);
        // Messages that were sent one by one go on together.
        let mut gathered = Vec::new();
        while taken < count
            && bytes < credit.bytes
            && let Some(Stored { messages, redeliveries, .. }) = state.pop(count - taken)
        {
            let left = count - taken;
            (taken, bytes) = (taken + messages.len(), bytes + messages.size());
            if messages.len() == 1 && redeliveries == 0 && count > 1 {
                gathered.reserve(left);
                messages.append_to(&mut gathered);
                continue;
            }
            deliveries.extend(deliver(&mut gathered));
            deliveries.push(Delivery::new(messages, redeliveries));
        }
        state.unacked += taken;
        wake(state, |state| &mut state.producers);
        deliveries.extend(deliver(&mut gathered));
        Poll::Ready(())
    }

    /// Takes one message, with no need to settle it.
    pub(crate) fn poll_pop(&self, cx: &Context<'_>) -> Poll<Envelope> {
        let mut state = self.state.lock();
        let Some(stored) = state.pop(1) else {
            enlist(&mut state.consumers, cx);
            return Poll::Pending;
        };
        Poll::Ready(stored.messages[0].clone())
    }

    /// Ends `settled` deliveries. `returned` are those of them that go back to the front.
    pub(crate) fn settle(&self, settled: usize, returned: Vec<Delivery>) {
        let mut state = self.state.lock();
        state.unacked -= settled;
        if returned.is_empty() || state.is_deleted {
            return;
        }
        for Delivery { messages, redeliveries, .. } in returned.into_iter().rev() {
            state.len += messages.len();
            state.bytes += messages.size();
            let redeliveries = redeliveries.saturating_add(1);
            state.ready.push_front(Stored { messages, redeliveries, expires: u32::MAX });
        }
        wake(state, |state| &mut state.consumers);
    }

    pub(crate) fn stats(&self, now: u32) -> QueueStats {
        let mut state = self.state.lock();
        state.expire(now);
        QueueStats { ready: state.len, unacked: state.unacked }
    }

    pub(crate) fn browse(&self, limit: usize, now: u32) -> Vec<Envelope> {
        let mut state = self.state.lock();
        state.expire(now);
        state.ready.iter().flat_map(|stored| &*stored.messages).take(limit).cloned().collect()
    }

    pub(crate) fn delete(&self) {
        let mut state = self.state.lock();
        (state.ready, state.len, state.bytes) = (VecDeque::new(), 0, 0);
        state.is_deleted = true;
        wake(state, |state| &mut state.producers);
    }
}

impl State {
    /// A message fits while the queue is below the limit, so a large one is never starved.
    #[inline]
    fn room_for(&self, messages: &Envelopes, limit: Limit) -> usize {
        let room = limit.messages.saturating_sub(self.len).min(messages.len());
        if self.bytes + messages.size() <= limit.bytes {
            return room;
        }
        let mut bytes = self.bytes;
        let fits = |message: &&Envelope| {
            let had_room = bytes < limit.bytes;
            bytes += message.size();
            had_room
        };
        messages[..room].iter().take_while(fits).count()
    }

    #[inline]
    fn push(&mut self, messages: Envelopes, expires: u32) {
        self.len += messages.len();
        self.bytes += messages.size();
        self.ready.push_back(Stored { messages, redeliveries: 0, expires });
    }

    /// Up to `most` of the oldest messages.
    #[inline]
    fn pop(&mut self, most: usize) -> Option<Stored> {
        let mut stored = self.ready.pop_front()?;
        if stored.messages.len() > most {
            self.ready.push_front(Stored { messages: stored.messages.split_off(most), ..stored });
        }
        self.len -= stored.messages.len();
        self.bytes -= stored.messages.size();
        Some(stored)
    }

    /// Drops the oldest kept messages, down to `bytes`.
    fn trim(&mut self, bytes: usize) {
        while self.len > KEPT.messages || self.bytes + self.len * size_of::<Stored>() > bytes {
            self.has_dropped = true;
            self.pop(1);
        }
    }

    fn expire(&mut self, now: u32) {
        while self.ready.front().is_some_and(|stored| stored.expires <= now) {
            self.pop(usize::MAX);
        }
    }
}

fn deliver(gathered: &mut Vec<Envelope>) -> Option<Delivery> {
    (!gathered.is_empty()).then(|| Delivery::new(std::mem::take(gathered), 0))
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
