use std::{collections::VecDeque, future::pending, ops::Range, pin::pin};

use crate::{
    function::{Failure, Feed, HandlerError},
    output::{Flight, Outbox, Outcome, Output, Resolved, StreamBridge},
};

/// A stream's unconfirmed outputs, and the inputs that wait for them.
pub(super) struct Sent<'a> {
    feed: &'a Feed,
    /// `None` for a consumer.
    flight: Option<Flight<'a>>,
    /// The numbers of some outputs, and of the inputs that they may have come from.
    sources: VecDeque<(Range<u64>, Range<u64>)>,
    /// Once this many outputs are decided, that many inputs can be settled.
    checkpoints: VecDeque<(u64, u64)>,
    /// The inputs of the last checkpoint.
    checked: u64,
}

impl<'a> Sent<'a> {
    pub(super) fn new(feed: &'a Feed, output: Option<&'a Output>) -> Self {
        let (sources, checkpoints) = Default::default();
        Self { feed, flight: output.map(Flight::new), sources, checkpoints, checked: 0 }
    }

    /// Submits the outbox, and waits until there is room for more.
    pub(super) async fn submit(&mut self, outbox: &mut Outbox, bridge: &StreamBridge) {
        let Some(flight) = self.flight.as_mut().filter(|_| outbox.committed() > 0) else { return };
        let first = flight.submitted();
        flight.submit_all(outbox, bridge);
        let inputs = self.checked..self.feed.read(|feed| feed.taken);
        self.sources.push_back((first..flight.submitted(), inputs));
        self.settle();
        while self.flight.as_ref().is_some_and(Flight::is_saturated) {
            self.take_outcome().await;
        }
    }

    /// The inputs that are covered now wait only for what has been submitted.
    pub(super) fn checkpoint(&mut self) {
        let covered = self.feed.read(|feed| feed.covered);
        if std::mem::replace(&mut self.checked, covered) < covered {
            self.checkpoints
                .push_back((self.flight.as_ref().map_or(0, Flight::submitted), covered));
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
        let source = self.sources.iter().find(|(outputs, _)| outputs.contains(&tokens.start));
        match source.filter(|(_, inputs)| !inputs.is_empty()) {
            Some((_, inputs)) => self.feed.fail(inputs.clone(), &failure),
            None => tracing::error!("an item of a stream was not sent: {:#}", failure.error),
        }
        self.settle();
    }

    fn settle(&mut self) {
        let decided = self.flight.as_ref().and_then(Flight::oldest_unresolved).unwrap_or(u64::MAX);
        while self.sources.pop_front_if(|(outputs, _)| outputs.end <= decided).is_some() {}
        while let Some((_, inputs)) =
            self.checkpoints.pop_front_if(|(outputs, _)| *outputs <= decided)
        {
            self.feed.settle(inputs);
        }
    }
}
