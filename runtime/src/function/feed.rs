//! The inputs that containers have lent to a function over a stream, numbered in order.
//!
//! Each is queued, taken by the function, dropped by it, covered by an item that it yields, and
//! then settled, which returns it to its container. Covering and settling go in order.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Failure;

/// Takes inputs back, by its container's own numbers: handled, or with a failure.
pub(crate) type Lender = Arc<dyn Fn(Range<u64>, Option<Failure>) + Send + Sync>;

type Value = Box<dyn Any + Send>;

#[derive(Default)]
pub(crate) struct Feed {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
pub(crate) struct State {
    queue: VecDeque<Value>,
    /// Of each input that is not settled.
    origins: VecDeque<(Lender, Range<u64>)>,
    pub(crate) taken: u64,
    pub(crate) covered: u64,
    settled: u64,
    /// Since the last item.
    dropped: Vec<u64>,
    /// Before the last item that followed any drop.
    last_dropped: Vec<u64>,
    /// Covered, but for an earlier input that is still held.
    early: BTreeSet<u64>,
    failures: BTreeMap<u64, Failure>,
    /// Counts the function's calls.
    call: u64,
    phase: Phase,
    /// The inputs are to end once this many are taken, unless all of them are covered.
    flush_at: Option<u64>,
    pub(crate) is_closing: bool,
    reader: Option<Waker>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    BetweenCalls,
    Working,
    /// It has asked for an input, and there was none.
    Hungry,
    /// It has been told that its inputs have ended.
    Ended,
}

impl State {
    /// Whether the call has nothing more to give, although its stream may go on.
    pub(crate) fn is_spent(&self) -> bool {
        self.covered == self.taken && (self.phase == Phase::Ended || self.is_closing)
    }

    pub(crate) fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(crate) fn has_dropped(&self) -> bool {
        !self.dropped.is_empty()
    }

    pub(crate) fn is_flushing(&self) -> bool {
        self.flush_at.is_some()
    }

    /// Whether nothing will happen until there is more input.
    pub(crate) fn is_at_rest(&self) -> bool {
        let waits = self.phase == Phase::BetweenCalls
            || (self.phase == Phase::Hungry && self.flush_at.is_none());
        waits && self.queue.is_empty() && self.settled == self.covered
    }

    fn wake_reader(&mut self) {
        if self.phase == Phase::Hungry {
            self.phase = Phase::Working;
        }
        self.reader.take().inspect(|reader| reader.wake_by_ref());
    }
}

impl Feed {
    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    /// Cancel safe.
    pub(crate) async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if self.read(&holds) {
                return;
            }
            changed.await;
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_waiters();
        result
    }

    /// Queues a value for each number in `spans`.
    pub(crate) fn lend(
        &self,
        lender: &Lender,
        spans: &[Range<u64>],
        values: impl Iterator<Item = Value>,
    ) {
        self.change(|state| {
            state.origins.extend(spans.iter().map(|span| (lender.clone(), span.clone())));
            state.queue.extend(values);
            state.wake_reader();
        });
    }

    /// Has the function give up what it has been lent so far. Returns whether it has any.
    pub(crate) fn flush(&self) -> bool {
        self.change(|state| {
            let lent = state.taken + state.queue.len() as u64;
            let holds =
                state.has_queued() || (state.covered < lent && state.phase != Phase::BetweenCalls);
            if holds {
                state.flush_at.get_or_insert(lent);
                state.wake_reader();
            }
            holds
        })
    }

    /// Nothing more will be lent.
    pub(crate) fn close(&self) {
        self.change(|state| {
            state.is_closing = true;
            state.wake_reader();
        });
    }

    pub(super) fn call(&self) -> u64 {
        self.state.lock().call
    }

    pub(super) fn poll_take(&self, call: u64, task: &Context<'_>) -> Poll<Option<(u64, Value)>> {
        let state = &mut *self.state.lock();
        if call != state.call || state.phase == Phase::Ended {
            return Poll::Ready(None);
        }
        let is_flushed = state.flush_at.take_if(|at| state.taken >= *at).is_some();
        if (is_flushed && state.covered < state.taken) || (state.is_closing && !state.has_queued())
        {
            state.phase = Phase::Ended;
            self.changed.notify_waiters();
            return Poll::Ready(None);
        }
        let Some(value) = state.queue.pop_front() else {
            state.reader = Some(task.waker().clone());
            if std::mem::replace(&mut state.phase, Phase::Hungry) != Phase::Hungry {
                self.changed.notify_waiters();
            }
            return Poll::Pending;
        };
        if state.queue.is_empty() {
            self.changed.notify_waiters();
        }
        state.taken += 1;
        Poll::Ready(Some((state.taken - 1, value)))
    }

    pub(super) fn let_go(&self, number: u64) {
        let mut state = self.state.lock();
        state.dropped.push(number);
        if state.phase == Phase::BetweenCalls {
            self.changed.notify_waiters();
        }
    }

    /// The first failure of an input stands.
    pub(crate) fn fail(&self, numbers: Range<u64>, failure: &Failure) {
        let state = &mut *self.state.lock();
        for number in numbers.start.max(state.settled)..numbers.end {
            state.failures.entry(number).or_insert_with(|| failure.clone());
        }
    }

    /// The function has yielded an item. An error fails the inputs that it has dropped since the
    /// last, or if there are none, those that it dropped before. Returns whether any input failed.
    pub(crate) fn cover(&self, error: Option<&Failure>) -> bool {
        let state = &mut *self.state.lock();
        if !state.dropped.is_empty() {
            std::mem::swap(&mut state.dropped, &mut state.last_dropped);
            state.dropped.clear();
            for number in &state.last_dropped {
                if *number == state.covered {
                    state.covered += 1;
                } else {
                    state.early.insert(*number);
                }
            }
            while state.early.first() == Some(&state.covered) {
                state.early.pop_first();
                state.covered += 1;
            }
        }
        let Some(failure) = error else { return false };
        state.last_dropped.retain(|number| *number >= state.settled);
        for number in &state.last_dropped {
            state.failures.entry(*number).or_insert_with(|| failure.clone());
        }
        !state.last_dropped.is_empty()
    }

    pub(crate) fn begin_call(&self) {
        let state = &mut *self.state.lock();
        state.flush_at.take_if(|at| *at <= state.taken);
        state.phase = Phase::Working;
    }

    /// The call's stream is gone. Returns whether it had been told that its inputs had ended.
    pub(crate) fn end_call(&self, error: Option<&Failure>) -> bool {
        self.cover(error);
        self.change(|state| {
            state.call += 1;
            state.wake_reader();
            std::mem::take(&mut state.phase) == Phase::Ended
        })
    }

    /// Fails what is queued, for a function that takes nothing.
    pub(crate) fn give_up_queued(&self, failure: &Failure) {
        let numbers = self.change(|state| {
            let numbers = state.taken..state.taken + state.queue.drain(..).len() as u64;
            (state.taken, state.flush_at) = (numbers.end, None);
            state.dropped.extend(numbers.clone());
            numbers
        });
        self.fail(numbers, failure);
    }

    /// Returns the inputs below `end` to their containers. Requires that they are covered.
    pub(crate) fn settle(&self, end: u64) {
        self.change(|state| {
            while state.settled < end
                && let Some((lender, span)) = state.origins.front_mut()
            {
                let failure = state.failures.remove(&state.settled);
                let next_failed =
                    state.failures.first_key_value().map_or(end, |(number, _)| *number);
                let count =
                    if failure.is_some() { 1 } else { next_failed.min(end) - state.settled };
                let count = count.min(span.end - span.start);
                lender(span.start..span.start + count, failure);
                span.start += count;
                state.settled += count;
                state.origins.pop_front_if(|(_, span)| span.is_empty());
            }
        });
    }
}
