use std::{collections::VecDeque, future::pending, ops::Range, pin::pin};

use super::fail;
use crate::{
    function::{Failure, Feed, HandlerError, Scope},
    output::{Flight, Outbox, Outcome, Output, Resolved, Share},
};

/// A stream's unconfirmed outputs, and the inputs that wait for them.
pub(super) struct Sent<'a> {
    scope: &'a Scope,
    feed: &'a Feed,
    /// `None` for a consumer.
    flight: Option<Flight<'a>>,
    /// For each output from the number `first` on, the inputs that it may have come from.
    sources: VecDeque<Range<u64>>,
    first: u64,
    /// Once this many outputs are decided, that many inputs can be settled.
    checkpoints: VecDeque<(u64, u64)>,
}

impl<'a> Sent<'a> {
    pub(super) fn new(scope: &'a Scope, feed: &'a Feed, output: Option<&'a Output>) -> Self {
        let (sources, checkpoints) = Default::default();
        Self { scope, feed, flight: output.map(Flight::new), sources, first: 0, checkpoints }
    }

    /// Submits the outbox, whose messages came from `sources`, and waits until there is room for more.
    pub(super) async fn submit(&mut self, outbox: &mut Outbox, sources: &[Range<u64>]) {
        let Some(flight) = &mut self.flight else { return };
        for Share { output, messages, places } in outbox.take() {
            match places {
                Some(places) => {
                    self.sources.extend(places.iter().map(|place| sources[*place].clone()))
                }
                None => self.sources.extend(sources.iter().cloned()),
            }
            flight.submit(self.scope.bridge.route(&output), messages, || true);
        }
        self.settle();
        while self.flight.as_ref().is_some_and(Flight::is_saturated) {
            self.take_outcome().await;
        }
    }

    /// The inputs that are covered now wait only for what has been submitted.
    pub(super) fn checkpoint(&mut self) {
        if let Some(covered) = self.feed.check() {
            self.checkpoints.push_back((self.first + self.sources.len() as u64, covered));
            self.settle();
        }
    }

    /// Takes outcomes for as long as `work` lasts.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                () = self.take_outcome() => {}
                done = &mut work => return done,
            }
        }
    }

    pub(super) async fn finish(&mut self) {
        while self.flight.as_ref().is_some_and(|flight| flight.unresolved() > 0) {
            self.take_outcome().await;
        }
    }

    /// Never resolves if none is owed. Cancel safe.
    async fn take_outcome(&mut self) {
        let Some(flight) = &mut self.flight else { return pending().await };
        let Some(Resolved { tokens, outcome }) = flight.next().await else {
            return pending().await;
        };
        let failure = match outcome {
            Outcome::Confirmed(_) => return self.settle(),
            Outcome::Refused(error) => Failure::of_output(&error),
            Outcome::Abandoned { cause, .. } => Failure::new(HandlerError::requeue(cause), 1),
        };
        for token in tokens {
            fail(
                self.scope,
                self.feed,
                self.sources[(token - self.first) as usize].clone(),
                &failure,
            );
        }
        self.settle();
    }

    fn settle(&mut self) {
        let oldest = self.flight.as_ref().and_then(Flight::oldest_unresolved);
        let decided = oldest.unwrap_or(self.first + self.sources.len() as u64);
        self.sources.drain(..(decided - std::mem::replace(&mut self.first, decided)) as usize);
        while let Some((_, inputs)) =
            self.checkpoints.pop_front_if(|(outputs, _)| *outputs <= decided)
        {
            self.feed.settle(inputs);
        }
    }
}
