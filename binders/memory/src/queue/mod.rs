//! One queue: the way of its messages in and out, and the tasks that wait on it.

mod level;
mod rules;
mod state;
mod upkeep;

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
pub(crate) use rules::{DeadLetters, can_replay};
use state::State;
use streambind_exchanges::declaration;
use streambind_runtime::binder::{BinderError, Credit, Envelope, Envelopes, ErrorKind};
pub(crate) use upkeep::Chores;

use crate::{
    QueueStats,
    agenda::Agenda,
    run::{Run, count},
    store::{Change, Store},
};

/// For a queue in memory that has none of its own. Publishers bring it, since some may fill a queue
/// further than others.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) messages: usize,
    pub(crate) bytes: usize,
}

/// What messages ask of a queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(crate) priority: u8,
    pub(crate) ttl: Option<Duration>,
}

pub(crate) struct Death {
    pub(crate) run: Run,
    pub(crate) reason: Reason,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    Rejected,
    Expired,
    Overflow,
}

/// What a consumer knows, for a message that it nacks where there is no dead-letter exchange.
pub(crate) struct Fallback {
    pub(crate) queue: declaration::Queue,
    /// That which feeds the consumer's queue.
    pub(crate) exchange: String,
}

pub(crate) struct Queue {
    /// Queues are locked in this order.
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) weak: Weak<Self>,
    /// If it is stored.
    pub(crate) store: Option<Arc<Store>>,
    agenda: Arc<Agenda>,
    /// A later declaration cannot change it.
    is_firm: AtomicBool,
    is_retained: AtomicBool,
    state: Mutex<State>,
}

impl Queue {
    /// Adds as many of the first messages as fit in all of `queues`, to all of them. If none
    /// fits, the error is a full queue, which wakes `cx` when it has room.
    #[inline]
    pub(crate) fn offer(
        queues: &[Arc<Self>],
        messages: &Envelopes,
        terms: Terms,
        limit: Limit,
        cx: &Context<'_>,
    ) -> Result<usize, Arc<Self>> {
        let (mut count, mut locked) = (messages.len(), Vec::new());
        for (index, queue) in queues.iter().enumerate() {
            let mut state = queue.state.lock();
            count = count.min(state.room_for(queue, messages, limit));
            if count == 0 {
                enlist(&mut state.givers, cx);
                return Err(queue.clone());
            }
            if index + 1 < queues.len() {
                locked.push((queue, state));
            } else {
                queue.accept(state, messages.slice(0..count), &terms);
            }
        }
        for (queue, state) in locked {
            queue.accept(state, messages.slice(0..count), &terms);
        }
        Ok(count)
    }

    #[inline(always)]
    fn accept(&self, mut state: MutexGuard<'_, State>, messages: Envelopes, terms: &Terms) {
        if !state.is_deleted {
            state.push(self, messages, terms);
        }
        self.unlock(state, |state| &mut state.takers);
    }

    /// Takes the messages that `credit` allows, as unacknowledged.
    pub(crate) fn poll_take(
        &self,
        cx: &Context<'_>,
        consumer: u64,
        credit: Credit,
        runs: &mut Vec<Run>,
    ) -> Poll<Result<(), BinderError>> {
        let mut state = self.state.lock();
        if state.is_deleted {
            return Poll::Ready(Err(self.missing()));
        }
        let stands_by = state.rules.is_single_active
            && state.consumers.first().is_some_and(|first| first.0 != consumer);
        let wanted =
            if stands_by || state.is_clogged() { 0 } else { credit.messages.min(state.len) };
        let (mut taken, mut bytes) = (0, 0);
        while taken < wanted
            && bytes < credit.bytes
            && (!state.is_timed || state.expire(self))
            && let Some(run) = state.deliver(wanted - taken, credit.bytes - bytes)
        {
            (taken, bytes) = (taken + run.len(), bytes + run.messages.size());
            runs.push(run);
        }
        state.unacked += taken;
        if taken == 0 {
            enlist(&mut state.takers, cx);
        }
        self.unlock(state, |state| &mut state.givers);
        if taken == 0 { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    /// Takes one message, with no need to settle it.
    pub(crate) fn poll_pop(&self, cx: &Context<'_>) -> Poll<Envelope> {
        let mut state = self.state.lock();
        let Some(run) = state.pop(1) else {
            enlist(&mut state.takers, cx);
            return Poll::Pending;
        };
        Poll::Ready(run.messages[0].clone())
    }

    /// Tells the store that these are done with.
    #[inline]
    pub(crate) fn forget(&self, run: &Run) {
        if let Some(store) = &self.store {
            let is_retained = self.is_retained.load(Ordering::Relaxed);
            store.write(Change::Settle {
                log: (self.id, run.mark.priority),
                numbers: run.numbers(),
                is_retained,
            });
        }
    }

    /// Ends deliveries: `acked` that are forgotten already, and the others.
    pub(crate) fn settle(&self, acked: usize, returned: Vec<Run>, rejected: Vec<Run>) {
        let mut state = self.state.lock();
        state.unacked -= acked + count(&returned) + count(&rejected);
        if state.is_deleted || (returned.is_empty() && rejected.is_empty()) {
            return;
        }
        returned.into_iter().rev().for_each(|run| state.put_back(self, run));
        rejected.into_iter().for_each(|run| state.condemn(self, run, Reason::Rejected));
        state.drop_overflow(self);
        self.unlock(state, |state| &mut state.takers);
    }

    pub(crate) fn stats(&self) -> QueueStats {
        let state = self.state.lock();
        QueueStats { ready: state.len, unacked: state.unacked }
    }

    pub(crate) fn browse(&self, limit: usize) -> Vec<Envelope> {
        let state = self.state.lock();
        let runs = state.levels.iter().flat_map(level::Level::runs);
        runs.flat_map(|run| run.messages.to_vec()).take(limit).collect()
    }

    pub(crate) fn missing(&self) -> BinderError {
        BinderError::new(ErrorKind::Transient, format!("the queue `{}` was deleted", self.name))
    }

    /// Why a producer finds no room.
    pub(crate) fn obstacle(&self) -> String {
        let advice = match &*self.state.lock() {
            State { blocked_until: Some(_), .. } => "its dead letters find no room",
            state if state.rules.rejects => {
                "consume it, or raise its `max-length` and `max-length-bytes`"
            }
            _ => "consume it, or raise `memory.binder.queue-capacity` and `queue-capacity-bytes`",
        };
        format!("the queue `{}` is full; {advice}", self.name)
    }

    /// Sets the alarm, and wakes some tasks. It unlocks first, since a wake can be a system call.
    #[inline]
    fn unlock(
        &self,
        mut state: MutexGuard<'_, State>,
        waiting: impl Fn(&mut State) -> &mut Vec<Waker>,
    ) {
        if state.is_timed && !state.is_deleted {
            // One that rings too early costs less than moving it for each message.
            let next = state.next_alarm();
            if next < state.alarm {
                self.agenda.reschedule(self, std::mem::replace(&mut state.alarm, next), next);
            }
        }
        if !waiting(&mut state).is_empty() {
            let wakers = std::mem::take(waiting(&mut state));
            drop(state);
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

pub(crate) fn enlist(waiting: &mut Vec<Waker>, cx: &Context<'_>) {
    if !waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
        waiting.push(cx.waker().clone());
    }
}
