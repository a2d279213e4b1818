//! The visibility timeout: a message that a handler keeps unsettled for too long returns to its queue.

use std::{future::pending, pin::Pin, time::Duration};

use quick_cache::unsync::Cache;
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Seq, Span, pump::Pump};
use crate::{
    function::{Failure, HandlerError},
    message::{MAX_DELAY, MessageId},
};

/// How many messages' timeouts are remembered.
const REMEMBERED: usize = 16_384;

#[derive(Default)]
pub(super) struct Leases {
    /// No later than the first lease's end.
    alarm: Option<Pin<Box<Sleep>>>,
    was_circuit_open: bool,
    /// How often each message has timed out here.
    lapses: Option<Cache<MessageId, u32>>,
}

impl Leases {
    /// Cancel safe.
    pub(super) async fn alarm(&mut self) {
        match &mut self.alarm {
            Some(alarm) => alarm.await,
            None => pending().await,
        }
    }

    pub(super) fn have_lapsed(&self) -> bool {
        self.lapses.is_some()
    }

    fn ring_by(&mut self, end: Instant) {
        if self.alarm.as_ref().is_none_or(|alarm| end < alarm.deadline()) {
            self.alarm = Some(Box::pin(sleep_until(end)));
        }
    }
}

impl Pump {
    #[inline]
    pub(super) fn begin_leases(&mut self, span: &Span) {
        if let Some(timeout) = self.shared.parts.plan.visibility_timeout {
            self.set_leases(span.clone(), timeout);
        }
    }

    #[inline]
    pub(super) fn end_leases(&mut self, span: &Span) {
        if self.leases.alarm.is_some() {
            self.ledger.inputs(span.clone()).for_each(|(_, inputs)| inputs.lease = None);
        }
    }

    fn set_leases(&mut self, span: Span, from_now: Duration) {
        let end = Instant::now() + from_now.min(MAX_DELAY);
        self.ledger.inputs(span).for_each(|(_, inputs)| inputs.lease = Some(end));
        self.leases.ring_by(end);
    }

    /// Returns whether the message had a lease.
    pub(super) fn extend_lease(&mut self, id: &MessageId, from_now: Duration) -> bool {
        let leased = self
            .ledger
            .inputs(0..Seq::MAX)
            .filter(|(_, run)| run.lease.is_some() && run.is_unsettled);
        let numbered = leased.flat_map(|(span, inputs)| span.zip(&*inputs.delivery.messages));
        let found: Vec<_> =
            numbered.filter(|(_, message)| message.id == *id).map(|(seq, _)| seq).collect();
        found.iter().for_each(|seq| self.set_leases(*seq..seq + 1, from_now));
        !found.is_empty()
    }

    pub(super) fn on_lease_alarm(&mut self) {
        let (now, mut lapsed) = (Instant::now(), Vec::new());
        self.leases.alarm = None;
        // A message that waits for an open circuit has no handler yet, so its time starts afterwards.
        let is_open = self.shared.parts.breaker.as_ref().is_some_and(|breaker| breaker.is_open());
        for (span, inputs) in self.ledger.inputs(0..Seq::MAX) {
            match inputs.lease.filter(|_| inputs.is_unsettled && !inputs.is_recovering) {
                Some(end) if end <= now => lapsed.push((span, inputs.delivery.messages.clone())),
                Some(end) => self.leases.ring_by(end),
                None => {}
            }
        }
        let was_open = std::mem::replace(&mut self.leases.was_circuit_open, is_open);
        if lapsed.is_empty() || is_open || was_open {
            return lapsed.iter().for_each(|(span, _)| self.begin_leases(span));
        }
        let lapses = self.leases.lapses.get_or_insert_with(|| Cache::new(REMEMBERED));
        for (span, messages) in lapsed {
            for id in messages.iter().map(|message| &message.id) {
                lapses.insert(id.clone(), lapses.get(id).unwrap_or(&0) + 1);
                let name = self.shared.name();
                tracing::warn!(
                    "{name}: message {id:?} is past its visibility timeout, and is requeued"
                );
            }
            self.ledger.take_back(span);
        }
        // What waits behind a handler that hangs is better off with another instance.
        if self.crew.available() == 0 {
            self.window.narrow();
            self.backlog.take_all().into_iter().for_each(|span| self.ledger.take_back(span));
        }
    }

    /// Admits an input that may have timed out before. Each time counts as a failed attempt.
    pub(super) fn enqueue_unless_spent(&mut self, seq: Seq) {
        let lapses = self.ledger.message(seq).zip(self.leases.lapses.as_mut()).and_then(
            |(message, lapses)| {
                let is_spent = *lapses.get(&message.id)? >= self.shared.parts.plan.max_attempts;
                is_spent.then(|| lapses.remove(&message.id))?
            },
        );
        let Some((_, count)) = lapses else { return self.enqueue(seq..seq + 1) };
        let why = format!("it was not settled within `visibility-timeout`, {count} times");
        self.turn_away(seq, Failure::new(HandlerError::reject(why), count));
    }
}
