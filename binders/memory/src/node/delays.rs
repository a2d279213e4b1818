//! Delayed messages, which are routed when they are due.

use std::{
    collections::BTreeMap,
    sync::Arc,
    task::{Context, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use streambind_runtime::binder::{BinderError, Envelope};

use super::Node;
use crate::{
    agenda::{Agenda, NEVER, Time, after},
    queue::{Limit, enlist},
    run::detached,
    store::Change,
};

/// The most that are released in one go.
const BATCH: usize = 2048;

/// How long one waits again if its queue is full.
const RETRY: Duration = Duration::from_secs(1);

/// However many those are, they come at least this far apart, and leave time for the others.
const SPACING: Duration = Duration::from_micros(200);

#[derive(Clone)]
pub(crate) struct Delayed {
    pub(crate) way: Arc<Way>,
    pub(crate) key: String,
    pub(crate) message: Envelope,
}

/// Where a publisher's messages go.
pub(crate) struct Way {
    pub(crate) exchange: String,
    /// Empty for retries, which the test kit does not record.
    pub(crate) destination: String,
    /// The queue for one that no other takes.
    pub(crate) unrouted: String,
}

pub(super) struct Delays {
    waiting: Mutex<Waiting>,
    /// Held while stored ones are released.
    releasing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Waiting {
    /// By when each is due, and then by arrival.
    in_memory: BTreeMap<(Time, u64), Delayed>,
    count: u64,
    bytes: usize,
    /// No stored one is due before this.
    first_stored: Time,
    last_retry: Time,
    publishers: Vec<Waker>,
}

impl Delays {
    pub(super) fn new(are_stored: bool) -> Self {
        let waiting =
            Waiting { first_stored: if are_stored { 0 } else { NEVER }, ..Waiting::default() };
        Self { waiting: waiting.into(), releasing: Default::default() }
    }

    pub(super) fn next(&self) -> Time {
        let waiting = self.waiting.lock();
        waiting.in_memory.keys().next().map_or(waiting.first_stored, |(due, _)| *due)
    }
}

/// Puts back when the first stored message is due, even if the release is cancelled.
struct Turn<'a> {
    delays: &'a Delays,
    agenda: &'a Agenda,
    next: Time,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut waiting = self.delays.waiting.lock();
        waiting.first_stored = waiting.first_stored.min(self.next);
        self.agenda.changed.notify_waiters();
    }
}

impl Node {
    /// Returns `false` if there is no room, and then wakes `cx` once there is.
    pub(crate) fn delay(
        &self,
        mut delayed: Delayed,
        wait: Duration,
        limit: Limit,
        cx: &Context<'_>,
    ) -> bool {
        let mut waiting = self.delays.waiting.lock();
        if self.store.is_none() {
            if waiting.in_memory.len() >= limit.messages || waiting.bytes >= limit.bytes {
                enlist(&mut waiting.publishers, cx);
                return false;
            }
            delayed.message = detached(delayed.message);
        }
        self.hold(&mut waiting, delayed, after(self.agenda.now(), wait));
        true
    }

    fn hold(&self, waiting: &mut Waiting, delayed: Delayed, due: Time) {
        if due < waiting.in_memory.keys().next().map_or(waiting.first_stored, |(first, _)| *first) {
            self.agenda.changed.notify_waiters();
        }
        if let Some(store) = &self.store {
            store.write(Change::Delay(due, delayed));
            waiting.first_stored = waiting.first_stored.min(due);
        } else {
            waiting.count += 1;
            waiting.bytes += delayed.message.size();
            waiting.in_memory.insert((due, waiting.count), delayed);
        }
    }

    /// How many are in memory, and how long until the first is due.
    pub(crate) fn delayed(&self) -> Option<(usize, Duration)> {
        self.tick();
        let waiting = self.delays.waiting.lock();
        let (due, _) = waiting.in_memory.keys().next()?;
        Some((waiting.in_memory.len(), Duration::from_nanos(due.saturating_sub(self.agenda.now()))))
    }

    pub(super) fn release_from_memory(&self, limit: Limit) {
        let mut waiting = self.delays.waiting.lock();
        let due = waiting.in_memory.extract_if(..=(self.agenda.now(), u64::MAX), |_, _| true);
        let due: Vec<_> = due.map(|(_, delayed)| delayed).take(BATCH).collect();
        if !due.is_empty() {
            waiting.bytes -= due.iter().map(|delayed| delayed.message.size()).sum::<usize>();
            waiting.publishers.drain(..).for_each(Waker::wake);
        }
        drop(waiting);
        due.into_iter().for_each(|delayed| self.release(delayed, limit));
    }

    /// Waits for the store, which also keeps the broker from getting far ahead of it.
    pub(super) async fn release_from_store(&self) -> Result<(), BinderError> {
        let Some(store) = &self.store else { return Ok(()) };
        let _only_one = self.delays.releasing.lock().await;
        // One that is added from here on may be missed by the read, and so counts by itself.
        let next = std::mem::replace(&mut self.delays.waiting.lock().first_stored, NEVER);
        let mut turn = Turn { delays: &self.delays, agenda: &self.agenda, next };
        store.synced(store.ticket()).await?;
        if turn.next > self.agenda.now() {
            return Ok(());
        }
        let due;
        (due, turn.next) = store.read_delayed(self.agenda.now(), BATCH);
        let limit = *self.limit.lock();
        for (key, delayed) in due {
            self.release(delayed, limit);
            store.write(Change::Release(key));
        }
        Ok(())
    }

    fn release(&self, delayed: Delayed, limit: Limit) {
        let (Delayed { way, key, message }, cx) = (&delayed, Context::from_waker(Waker::noop()));
        let is_recorded = self.is_recording && !way.destination.is_empty();
        let placed = match self.place((&way.exchange, key), message.clone(), limit, &cx, |_| true) {
            Ok(false) if !is_recorded => {
                self.keep(&way.unrouted, std::slice::from_ref(message), limit, &cx).is_ok()
            }
            placed => placed.is_ok(),
        };
        if !placed {
            let waiting = &mut *self.delays.waiting.lock();
            waiting.last_retry =
                after(self.agenda.now(), RETRY).max(after(waiting.last_retry, SPACING));
            self.hold(waiting, delayed, waiting.last_retry);
        } else if is_recorded {
            self.record(&way.destination, &message.clone().into());
        }
    }
}
