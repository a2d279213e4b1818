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
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::{Failure, HandlerError};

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
    covered: u64,
    /// How many an item has followed.
    pub(crate) answered: usize,
    /// Those that were covered when the stream last had to wait.
    checked: u64,
    settled: u64,
    /// Since the last item.
    dropped: Vec<u64>,
    /// Covered, but for an earlier input that is still held.
    early: BTreeSet<u64>,
    failures: BTreeMap<u64, Failure>,
    /// Counts the function's calls.
    call: u64,
    phase: Phase,
    flush: Option<Flush>,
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

/// Why the function must give up what it holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    /// A container is stopping, or is losing partitions or its connection.
    Leaving,
    /// They fill a container's window, and would do so again if they were requeued.
    Full,
}

struct Flush {
    /// The inputs end once this many are taken, unless all of them are covered by then.
    at: u64,
    reason: Reason,
    /// When the stream is dropped, if it has not ended.
    deadline: Instant,
}

impl State {
    pub(crate) fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(crate) fn is_flushing(&self) -> bool {
        self.flush.is_some()
    }

    /// Whether nothing will happen until there is more input.
    pub(crate) fn is_at_rest(&self) -> bool {
        let waits = matches!(self.phase, Phase::BetweenCalls | Phase::Hungry);
        waits && self.flush.is_none() && self.queue.is_empty() && self.settled == self.covered
    }

    fn wake_reader(&mut self) {
        if self.phase == Phase::Hungry {
            self.phase = Phase::Working;
        }
        self.reader.take().inspect(|reader| reader.wake_by_ref());
    }

    /// The first failure of an input stands.
    fn fail(&mut self, numbers: Range<u64>, failure: &Failure) {
        for number in numbers.start.max(self.settled)..numbers.end {
            self.failures.entry(number).or_insert_with(|| failure.clone());
        }
    }

    /// Fails each input that is taken and not covered, whether or not it is still held.
    fn give_up(&mut self, failure: &Failure) {
        for number in self.covered..self.taken {
            if !self.early.remove(&number) {
                self.fail(number..number + 1, failure);
            }
        }
        self.dropped.clear();
        self.covered = self.taken;
    }
}

impl Feed {
    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    /// Resolves when the call is to be dropped, although its stream may go on. Cancel safe.
    pub(crate) async fn spent(&self) {
        let deadline = |state: &State| state.flush.as_ref().map(|flush| flush.deadline);
        let is_spent = |state: &State| {
            state.is_closing || (state.phase == Phase::Ended && state.covered == state.taken)
        };
        while !self.read(is_spent) {
            let known = self.read(deadline);
            let news = self.until(|state| is_spent(state) || deadline(state) != known);
            match known {
                Some(known) => {
                    if timeout_at(known, news).await.is_err() {
                        return;
                    }
                }
                None => news.await,
            }
        }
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
    pub(crate) fn flush(&self, reason: Reason) -> bool {
        self.change(|state| {
            let at = state.taken + state.queue.len() as u64;
            // A full window may be waiting for its timer, and RabbitMQ waits for half an hour.
            let patience = Duration::from_secs(if reason == Reason::Full { 600 } else { 10 });
            let deadline = Instant::now() + patience;
            if state.covered < at
                && state.flush.as_ref().is_none_or(|flush| deadline < flush.deadline)
            {
                state.flush = Some(Flush { at, reason, deadline });
                state.wake_reader();
            }
            state.covered < at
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
        let is_flushed = state.flush.as_ref().is_some_and(|flush| state.taken >= flush.at);
        if (is_flushed && state.covered < state.taken) || state.is_closing {
            state.phase = Phase::Ended;
            self.changed.notify_waiters();
            return Poll::Ready(None);
        }
        if is_flushed {
            state.flush = None;
            self.changed.notify_waiters();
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
        // One that outlives its call has been given up.
        if number >= state.covered {
            state.dropped.push(number);
        }
    }

    pub(crate) fn fail(&self, numbers: Range<u64>, failure: &Failure) {
        self.state.lock().fail(numbers, failure);
    }

    /// The function has yielded an item. Returns the inputs that it may be about.
    pub(crate) fn cover(&self) -> Range<u64> {
        let state = &mut *self.state.lock();
        // With no drop of its own, it may have waited its turn behind the items before it.
        let first = if state.dropped.is_empty() { state.checked } else { state.covered };
        state.answered += state.dropped.len();
        for number in state.dropped.drain(..) {
            if number == state.covered {
                state.covered += 1;
            } else {
                state.early.insert(number);
            }
        }
        while state.early.first() == Some(&state.covered) {
            state.early.pop_first();
            state.covered += 1;
        }
        first..state.taken
    }

    /// The stream has to wait. Returns how many inputs are covered, if that is news.
    pub(crate) fn check(&self) -> Option<u64> {
        let state = &mut *self.state.lock();
        (std::mem::replace(&mut state.checked, state.covered) < state.covered)
            .then_some(state.covered)
    }

    pub(crate) fn begin_call(&self) {
        self.state.lock().phase = Phase::Working;
    }

    /// The call's stream is gone, perhaps with an error. Returns how many inputs got no item.
    pub(crate) fn end_call(&self, error: Option<&Failure>) -> u64 {
        self.change(|state| {
            let reason = state.flush.as_ref().map(|flush| flush.reason);
            let why = "the function's stream yielded no item after it";
            let unanswered = match reason {
                Some(Reason::Full) => {
                    HandlerError::reject(format!("{why}, and the window was full"))
                }
                _ => HandlerError::requeue(why),
            };
            let left = state.taken - state.covered - state.early.len() as u64;
            state.give_up(error.unwrap_or(&Failure::new(unanswered, 1)));
            state.flush.take_if(|flush| flush.at <= state.taken);
            state.call += 1;
            state.wake_reader();
            state.phase = Phase::BetweenCalls;
            left
        })
    }

    /// Requeues what is queued, for a function that takes nothing.
    pub(crate) fn give_up_queued(&self) {
        self.change(|state| {
            state.taken += state.queue.drain(..).len() as u64;
            state.give_up(&Failure::new(HandlerError::requeue("the function took no input"), 0));
            state.flush = None;
        });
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
