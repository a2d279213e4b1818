//! What may be settled.
//!
//! An input stays open while anything holds it: its handler, an `Ack`, a back-off, a stream, or an
//! unconfirmed output. An output holds every input that it came from, so one input can wait for
//! many outputs, and one output can stand for many inputs.

use std::ops::Range;

use tokio::time::Instant;

use super::{
    Seq, Span,
    cause::Cause,
    settlements::Settlements,
    span_map::{Run, SpanMap},
};
use crate::binder::{Delivery, Disposition, Envelope, Settlement};

/// Consecutive inputs that are in the same state.
pub(super) struct Inputs {
    pub(super) delivery: Delivery,
    holds: u32,
    /// What happens once nothing holds them; `None` leaves them for the broker to take back.
    fate: Option<Disposition>,
    /// The broker still has them, so they can be handed back.
    pub(super) is_unsettled: bool,
    pub(super) is_recovering: bool,
    /// They were handed back unstarted.
    is_put_aside: bool,
    /// They fill a gap, so they start although their lane is being given up.
    pub(super) is_due: bool,
    /// When their visibility timeout ends, while a handler has them.
    pub(super) lease: Option<Instant>,
}

impl Run for Inputs {
    fn len(&self) -> u64 {
        self.delivery.messages.len() as u64
    }

    fn split_off(&mut self, at: u64) -> Self {
        Self { delivery: self.delivery.split_off(at as usize), ..*self }
    }
}

/// Unconfirmed outputs, and the size of each.
struct Outputs(Cause, usize);

impl Run for Outputs {
    fn len(&self) -> u64 {
        self.0.count()
    }

    fn split_off(&mut self, at: u64) -> Self {
        let rest = self.0.slice(at..self.len());
        self.0 = self.0.slice(0..at);
        Self(rest, self.1)
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    inputs: SpanMap<Inputs>,
    input_bytes: usize,
    outputs: SpanMap<Outputs>,
    output_bytes: usize,
    /// Inputs that nothing holds, and that stay unsettled.
    handed_back: usize,
    /// Inputs that were acknowledged early, and then could be neither finished nor handed back.
    lost: usize,
    settlements: Settlements,
}

impl Ledger {
    pub(super) fn new(settles_in_order: bool) -> Self {
        Self { settlements: Settlements::new(settles_in_order), ..Self::default() }
    }

    /// Opens inputs, each with one hold for its handler.
    pub(super) fn admit(&mut self, delivery: Delivery) -> Span {
        self.input_bytes += delivery.messages.size();
        let (lane, fate) = (delivery.lane, Some(Disposition::Ack));
        let span = self.inputs.push(Inputs {
            delivery,
            holds: 1,
            fate,
            is_unsettled: true,
            is_recovering: false,
            is_put_aside: false,
            is_due: false,
            lease: None,
        });
        self.settlements.expect(span.clone(), lane);
        span
    }

    /// Those of `span` that are open. An input is not, once its connection is gone.
    pub(super) fn inputs(&mut self, span: Span) -> impl Iterator<Item = (Span, &mut Inputs)> {
        self.inputs.within(span)
    }

    pub(super) fn input(&mut self, seq: Seq) -> Option<&mut Inputs> {
        self.inputs(seq..seq + 1).next().map(|(_, input)| input)
    }

    pub(super) fn message(&self, seq: Seq) -> Option<&Envelope> {
        self.inputs.find(seq).map(|(inputs, at)| &inputs.delivery.messages[at as usize])
    }

    /// The number of the current subscription's first delivery.
    pub(super) fn base(&self) -> Seq {
        self.settlements.base
    }

    /// The token that the next linked output will get.
    pub(super) fn next_token(&self) -> u64 {
        self.outputs.next()
    }

    /// Records unconfirmed outputs of `size` bytes each, which hold the inputs they came from.
    pub(super) fn link(&mut self, cause: Cause, size: usize) {
        cause.inputs().iter().for_each(|span| self.hold(span.clone(), cause.holds()));
        self.output_bytes += size * cause.count() as usize;
        self.outputs.push(Outputs(cause, size));
    }

    pub(super) fn hold(&mut self, span: Span, holds: u32) {
        self.inputs(span).for_each(|(_, inputs)| inputs.holds += holds);
    }

    /// Forgets outputs, and returns the inputs that they held. One hold on each passes to the caller.
    pub(super) fn unlink(&mut self, tokens: Range<u64>) -> Vec<Span> {
        let mut held = Vec::new();
        self.outputs.remove_if(tokens, |_, Outputs(cause, size)| {
            self.output_bytes -= *size * cause.count() as usize;
            for span in cause.inputs() {
                if let spare @ 1.. = cause.holds() - 1 {
                    self.inputs.within(span.clone()).for_each(|(_, inputs)| inputs.holds -= spare);
                }
                held.push(span.clone());
            }
            true
        });
        held
    }

    /// Drops one hold on each input.
    pub(super) fn release(&mut self, span: Span) {
        self.inputs.remove_if(span, |span, inputs| {
            inputs.holds -= 1;
            let Delivery { messages, lane, .. } = &inputs.delivery;
            match (inputs.fate, inputs.is_unsettled) {
                _ if inputs.holds > 0 => return false,
                (Some(disposition), true) => self.settlements.add(span, *lane, disposition),
                (Some(_), false) => {}
                (None, false) => self.lost += messages.len(),
                (None, true) => {
                    self.handed_back += messages.len();
                    return false;
                }
            }
            self.input_bytes -= messages.size();
            true
        });
    }

    /// Drops a hold, and says how the input is to end. Handing back wins over any later word.
    pub(super) fn conclude(&mut self, seq: Seq, fate: Option<Disposition>) {
        if let Some(input) = self.input(seq) {
            input.fate = input.fate.and(fate);
        }
        self.release(seq..seq + 1);
    }

    /// Drops the handler's hold on inputs that it has not started, and leaves them unsettled.
    pub(super) fn put_aside(&mut self, span: Span) {
        for (_, inputs) in self.inputs(span.clone()) {
            (inputs.is_put_aside, inputs.fate) = (inputs.fate.is_some(), None);
        }
        self.release(span);
    }

    /// Whether something holds an unsettled input of the chosen lanes.
    pub(super) fn is_at_work_in(&self, is_chosen: impl Fn(Option<u32>) -> bool) -> bool {
        let mut held = self.inputs.iter().filter(|(_, run)| run.holds > 0 && run.is_unsettled);
        self.held() > 0 && held.any(|(_, inputs)| is_chosen(inputs.delivery.lane))
    }

    /// Opens again, as due, the inputs that were put aside and that hold finished ones back. In
    /// each lane it stops at the first that was handed back for another reason.
    pub(super) fn reclaim_gaps(&mut self, is_chosen: impl Fn(Option<u32>) -> bool) -> Vec<Span> {
        let (mut ends, mut gaps) = (self.settlements.last_held_back(), Vec::new());
        ends.retain(|lane, _| is_chosen(*lane));
        for (span, inputs) in self.inputs.within(0..Seq::MAX).filter(|(_, run)| run.is_unsettled) {
            let lane = inputs.delivery.lane;
            if !inputs.is_put_aside || ends.get(&lane).is_none_or(|end| *end <= span.start) {
                ends.remove(&lane);
                continue;
            }
            (inputs.holds, inputs.fate) = (1, Some(Disposition::Ack));
            (inputs.is_put_aside, inputs.is_due) = (false, true);
            self.handed_back -= inputs.delivery.messages.len();
            gaps.push(span);
        }
        gaps
    }

    /// The broker has taken back all that was unsettled in some lanes. Returns those inputs.
    pub(super) fn forget(&mut self, is_gone: impl Fn(Option<u32>) -> bool) -> Vec<Span> {
        let mut gone = self.settlements.forget(&is_gone);
        self.inputs.remove_if(0..Seq::MAX, |span, Inputs { delivery, holds, is_unsettled, .. }| {
            let goes = *is_unsettled && is_gone(delivery.lane);
            if goes {
                self.input_bytes -= delivery.messages.size();
                self.handed_back -= if *holds == 0 { delivery.messages.len() } else { 0 };
                gone.push(span);
            }
            goes
        });
        gone
    }

    /// Requeues inputs, whatever holds them. No later word about them has any effect.
    pub(super) fn take_back(&mut self, span: Span) {
        self.inputs.remove_if(span, |span, Inputs { delivery, holds, is_unsettled, .. }| {
            if *is_unsettled {
                self.handed_back -= if *holds == 0 { delivery.messages.len() } else { 0 };
                self.input_bytes -= delivery.messages.size();
                self.settlements.add(span, delivery.lane, Disposition::Requeue);
            }
            *is_unsettled
        });
    }

    /// Acknowledges inputs that stay open.
    pub(super) fn ack_early(&mut self, span: Span) {
        for (span, inputs) in self.inputs.within(span).filter(|(_, inputs)| inputs.is_unsettled) {
            inputs.is_unsettled = false;
            self.settlements.add(span, inputs.delivery.lane, Disposition::Ack);
        }
    }

    /// What the broker can be told now.
    pub(super) fn take_settlements(&mut self) -> Vec<Settlement> {
        self.settlements
            .take(|| self.inputs.iter().find(|(_, inputs)| inputs.is_unsettled).map(|(seq, _)| seq))
    }

    /// The subscription is gone, and the broker has taken back all that was unsettled.
    pub(super) fn start_over(&mut self) {
        self.forget(|_| true);
        self.settlements.start_over(self.inputs.next());
    }

    /// The count and size of the inputs that use up the window.
    pub(super) fn open_inputs(&self) -> (usize, usize) {
        (self.inputs.len() + self.settlements.held_back(), self.input_bytes)
    }

    /// The count and size of the unconfirmed outputs.
    pub(super) fn open_outputs(&self) -> (usize, usize) {
        (self.outputs.len(), self.output_bytes)
    }

    /// How many inputs something still holds.
    pub(super) fn held(&self) -> usize {
        self.inputs.len() - self.handed_back
    }

    /// How many inputs are gone for good if the container ends now.
    pub(super) fn lost(&self) -> usize {
        let acknowledged = self.inputs.iter().filter(|(_, inputs)| !inputs.is_unsettled);
        self.lost + acknowledged.map(|(_, inputs)| inputs.delivery.messages.len()).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use Disposition::{Ack, Nack};

    use super::*;

    fn ledger(in_order: bool, lanes: &[u32]) -> Ledger {
        let mut ledger = Ledger::new(in_order);
        for run in lanes.chunk_by(|a, b| a == b) {
            let messages = vec![Envelope::new(None); run.len()];
            ledger.admit(Delivery { lane: Some(run[0]), ..Delivery::new(messages, 0) });
        }
        ledger
    }

    fn settled(ledger: &mut Ledger) -> Vec<(Span, Disposition, bool)> {
        let settlements = ledger.take_settlements().into_iter();
        settlements.map(|s| (s.deliveries, s.disposition, s.cumulative)).collect()
    }

    fn confirm(ledger: &mut Ledger, token: u64) {
        ledger.unlink(token..token + 1).into_iter().for_each(|held| ledger.release(held));
    }

    #[test]
    fn each_input_waits_for_every_output_that_it_caused() {
        let mut ledger = ledger(false, &[0; 4]);
        ledger.link(Cause::Joint([0..1, 1..3].into(), 1), 0);
        ledger.link(Cause::Joint([2..3, 3..4].into(), 3), 0);
        ledger.release(0..4);
        assert_eq!(settled(&mut ledger), []);
        confirm(&mut ledger, 1);
        assert_eq!(settled(&mut ledger), []);
        confirm(&mut ledger, 0);
        assert_eq!(settled(&mut ledger), [(0..2, Ack, true)]);
        ledger.unlink(2..4).into_iter().for_each(|held| ledger.release(held));
        assert_eq!(settled(&mut ledger), [(2..4, Ack, true)]);
        assert_eq!((ledger.held(), ledger.open_outputs()), (0, (0, 0)));
    }

    #[test]
    fn an_input_with_one_output_is_settled_by_that_output_alone() {
        let mut ledger = ledger(false, &[0; 4]);
        ledger.link(Cause::Each(0..4), 10);
        ledger.release(0..4);
        confirm(&mut ledger, 2);
        assert_eq!(settled(&mut ledger), [(2..3, Ack, false)]);
        assert_eq!(ledger.open_outputs(), (3, 30));
    }

    #[test]
    fn a_slow_input_holds_back_no_finished_one_and_no_cumulative_ack_covers_it() {
        let mut ledger = ledger(false, &[0; 6]);
        ledger.release(3..5);
        ledger.release(2..3);
        ledger.conclude(5, Some(Nack));
        ledger.release(0..1);
        assert_eq!(
            settled(&mut ledger),
            [(0..1, Ack, true), (2..5, Ack, false), (5..6, Nack, false)]
        );
    }

    #[test]
    fn a_handed_back_input_is_never_covered_by_an_ack() {
        let mut ledger = ledger(false, &[0; 2]);
        ledger.link(Cause::Each(0..1), 0);
        ledger.conclude(0, None);
        ledger.conclude(0, Some(Ack));
        ledger.release(1..2);
        assert_eq!(settled(&mut ledger), [(1..2, Ack, false)]);
        assert_eq!(ledger.held(), 0);
    }

    #[test]
    fn a_broker_that_settles_in_order_hears_only_of_each_lanes_finished_prefix() {
        let mut ledger = ledger(true, &[0, 1, 0, 1]);
        ledger.release(1..4);
        assert_eq!(settled(&mut ledger), [(1..2, Ack, false), (3..4, Ack, false)]);
        assert_eq!(ledger.open_inputs().0, 2);
        ledger.release(0..1);
        assert_eq!(settled(&mut ledger), [(0..1, Ack, true), (2..3, Ack, true)]);
    }

    #[test]
    fn only_gaps_below_finished_inputs_are_reclaimed_and_none_past_an_interrupted_one() {
        let mut ledger = ledger(true, &[0, 0, 0, 1, 1, 1, 1]);
        ledger.release(1..2);
        ledger.release(6..7);
        ledger.conclude(4, None);
        [0..1, 2..4, 5..6].into_iter().for_each(|span| ledger.put_aside(span));
        assert!(!ledger.is_at_work_in(|_| true));
        assert_eq!(ledger.reclaim_gaps(|_| true), [0..1, 3..4]);
        assert_eq!(ledger.held(), 2);
    }

    #[test]
    fn a_late_word_about_a_revoked_lane_settles_nothing() {
        let mut ledger = ledger(true, &[0, 0, 1]);
        ledger.release(1..2);
        assert_eq!(ledger.forget(|lane| lane == Some(0)), [1..2, 0..1]);
        ledger.release(0..3);
        assert_eq!(settled(&mut ledger), [(2..3, Ack, true)]);
        assert_eq!(ledger.open_inputs(), (0, 0));
    }

    #[test]
    fn news_of_an_old_connection_settles_nothing_on_the_new_one() {
        let mut ledger = ledger(false, &[0; 2]);
        ledger.release(1..2);
        ledger.start_over();
        let fresh = ledger.admit(Delivery::new(Envelope::new(None), 1));
        ledger.release(0..1);
        assert_eq!(settled(&mut ledger), []);
        ledger.release(fresh);
        assert_eq!(settled(&mut ledger), [(0..1, Ack, true)]);
    }
}
