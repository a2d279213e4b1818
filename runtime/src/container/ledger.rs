//! What may be settled.
//!
//! An input stays open while anything holds it: its handler, an `Ack`, a back-off, or an
//! unconfirmed output. An output holds every input that it came from, so one input can wait for
//! many outputs, and one output can stand for many inputs.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Seq, Span, seq_map::SeqMap};
use crate::binder::{Delivery, Disposition, Settlement};

pub(super) struct Input {
    pub(super) delivery: Delivery,
    size: usize,
    holds: u32,
    /// What happens once nothing holds it; `None` leaves it for the broker to take back.
    pub(super) fate: Option<Disposition>,
    /// The broker still has it, so it can be handed back.
    pub(super) is_unsettled: bool,
    pub(super) is_recovering: bool,
}

struct Output {
    causes: Span,
    size: usize,
}

#[derive(Default)]
pub(super) struct Ledger {
    inputs: SeqMap<Input>,
    input_bytes: usize,
    outputs: SeqMap<Output>,
    output_bytes: usize,
    /// Inputs that nothing holds, and that stay unsettled.
    handed_back: usize,
    /// Inputs that were acknowledged early, and then could be neither finished nor handed back.
    lost: usize,
    /// The number of the current subscription's first delivery.
    base: Seq,
    ready: Vec<Settlement>,
    /// For a broker that settles in order: each lane's unsettled inputs, and which are finished.
    lanes: Option<HashMap<Option<u32>, VecDeque<(Seq, bool)>>>,
}

impl Ledger {
    pub(super) fn new(settles_in_order: bool) -> Self {
        Self { lanes: settles_in_order.then(HashMap::default), ..Self::default() }
    }

    /// Opens an input, with one hold for its handler.
    #[inline]
    pub(super) fn admit(&mut self, delivery: Delivery) -> Seq {
        if let Some(lanes) = &mut self.lanes {
            lanes.entry(delivery.lane).or_default().push_back((self.inputs.next(), false));
        }
        let size = delivery.envelope.size();
        self.input_bytes += size;
        let fate = Some(Disposition::Ack);
        self.inputs.push(Input {
            delivery,
            size,
            holds: 1,
            fate,
            is_unsettled: true,
            is_recovering: false,
        })
    }

    /// `None` once the input is closed, or its connection is gone.
    #[inline]
    pub(super) fn input(&mut self, seq: Seq) -> Option<&mut Input> {
        self.inputs.get_mut(seq)
    }

    /// The token that the next linked output will get.
    pub(super) fn next_token(&self) -> u64 {
        self.outputs.next()
    }

    /// Records an unconfirmed output, which holds each of its causes.
    #[inline]
    pub(super) fn link(&mut self, causes: Span, size: usize) {
        for seq in causes.clone() {
            if let Some(input) = self.inputs.get_mut(seq) {
                input.holds += 1;
            }
        }
        self.output_bytes += size;
        self.outputs.push(Output { causes, size });
    }

    /// Forgets an output. Its holds on the causes pass to the caller.
    #[inline]
    pub(super) fn unlink(&mut self, token: u64) -> Span {
        self.outputs.remove(token).map_or(0..0, |output| {
            self.output_bytes -= output.size;
            output.causes
        })
    }

    /// Drops one hold on each input.
    #[inline]
    pub(super) fn release(&mut self, span: Span) {
        for seq in span {
            let Some(input) = self.inputs.get_mut(seq) else { continue };
            input.holds -= 1;
            if input.holds > 0 {
                continue;
            }
            let lane = input.delivery.lane;
            match (input.fate, input.is_unsettled) {
                (Some(disposition), true) => self.settle(seq, lane, disposition),
                (Some(_), false) => {}
                (None, false) => self.lost += 1,
                (None, true) => {
                    self.handed_back += 1;
                    continue;
                }
            }
            self.close(seq);
        }
    }

    /// Drops a hold, and says how the input is to end. Handing back wins over any later word.
    pub(super) fn conclude(&mut self, seq: Seq, fate: Option<Disposition>) {
        if let Some(input) = self.inputs.get_mut(seq) {
            input.fate = input.fate.and(fate);
        }
        self.release(seq..seq + 1);
    }

    /// Acknowledges an input that stays open.
    pub(super) fn ack_early(&mut self, seq: Seq) {
        if let Some(input) = self.inputs.get_mut(seq).filter(|input| input.is_unsettled) {
            input.is_unsettled = false;
            let lane = input.delivery.lane;
            self.settle(seq, lane, Disposition::Ack);
        }
    }

    /// What the broker can be told now, in its own numbering.
    pub(super) fn take_settlements(&mut self) -> Vec<Settlement> {
        let mut ready = std::mem::take(&mut self.ready);
        if ready.is_empty() {
            return ready;
        }
        ready.sort_unstable_by_key(|settlement| settlement.deliveries.start);
        ready.dedup_by(|next, last| extend(last, next));
        let unsettled = self.inputs.iter().find(|(_, input)| input.is_unsettled);
        let first_unsettled = unsettled.map_or(Seq::MAX, |(seq, _)| seq);
        for Settlement { deliveries, cumulative, .. } in &mut ready {
            *cumulative = deliveries.end <= first_unsettled;
            *deliveries = deliveries.start - self.base..deliveries.end - self.base;
        }
        ready
    }

    /// The subscription is gone, and the broker has taken back all that was unsettled.
    pub(super) fn start_over(&mut self) {
        let unsettled = self.inputs.iter().filter(|(_, input)| input.is_unsettled);
        for seq in unsettled.map(|(seq, _)| seq).collect::<Vec<_>>() {
            self.close(seq);
        }
        self.lanes.iter_mut().for_each(HashMap::clear);
        self.ready.clear();
        self.handed_back = 0;
        self.base = self.inputs.next();
    }

    /// The count and size of the inputs that use up the window.
    pub(super) fn open_inputs(&self) -> (usize, usize) {
        let in_lanes = self.lanes.iter().flat_map(HashMap::values).map(VecDeque::len).sum();
        (self.inputs.len().max(in_lanes), self.input_bytes)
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
        self.lost + self.inputs.iter().filter(|(_, input)| !input.is_unsettled).count()
    }

    #[inline]
    fn close(&mut self, seq: Seq) {
        if let Some(input) = self.inputs.remove(seq) {
            self.input_bytes -= input.size;
        }
    }

    #[inline]
    fn settle(&mut self, seq: Seq, lane: Option<u32>, disposition: Disposition) {
        let mut emit = |seq: Seq| {
            let next = Settlement { deliveries: seq..seq + 1, disposition, cumulative: false };
            if !self.ready.last_mut().is_some_and(|last| extend(last, &next)) {
                self.ready.push(next);
            }
        };
        let Some(lane) = self.lanes.as_mut().and_then(|lanes| lanes.get_mut(&lane)) else {
            return emit(seq);
        };
        if let Ok(index) = lane.binary_search_by_key(&seq, |(seq, _)| *seq) {
            lane[index].1 = true;
        }
        while let Some((seq, _)) = lane.pop_front_if(|(_, is_finished)| *is_finished) {
            emit(seq);
        }
    }
}

/// Makes `last` cover `next` too, if it can.
#[inline]
fn extend(last: &mut Settlement, next: &Settlement) -> bool {
    let follows =
        last.deliveries.end == next.deliveries.start && last.disposition == next.disposition;
    if follows {
        last.deliveries.end = next.deliveries.end;
    }
    follows
}

#[cfg(test)]
mod tests {
    use Disposition::{Ack, Nack};

    use super::*;
    use crate::message::Envelope;

    fn ledger(in_order: bool, lanes: &[u32]) -> Ledger {
        let mut ledger = Ledger::new(in_order);
        for lane in lanes {
            ledger.admit(Delivery { lane: Some(*lane), ..Delivery::new(Envelope::new(None), 0) });
        }
        ledger
    }

    fn settled(ledger: &mut Ledger) -> Vec<(Span, Disposition, bool)> {
        let settlements = ledger.take_settlements().into_iter();
        settlements.map(|s| (s.deliveries, s.disposition, s.cumulative)).collect()
    }

    fn confirm(ledger: &mut Ledger, token: u64) {
        let causes = ledger.unlink(token);
        ledger.release(causes);
    }

    #[test]
    fn each_input_waits_for_every_output_that_it_caused() {
        let mut ledger = ledger(false, &[0; 4]);
        ledger.link(0..3, 0);
        ledger.link(2..4, 0);
        ledger.link(3..4, 0);
        ledger.release(0..4);
        assert_eq!(settled(&mut ledger), []);
        confirm(&mut ledger, 1);
        assert_eq!(settled(&mut ledger), []);
        confirm(&mut ledger, 0);
        assert_eq!(settled(&mut ledger), [(0..3, Ack, true)]);
        confirm(&mut ledger, 2);
        assert_eq!(settled(&mut ledger), [(3..4, Ack, true)]);
        assert_eq!((ledger.held(), ledger.open_outputs()), (0, (0, 0)));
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
        ledger.link(0..1, 0);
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
    fn news_of_an_old_connection_settles_nothing_on_the_new_one() {
        let mut ledger = ledger(false, &[0; 2]);
        ledger.release(1..2);
        ledger.start_over();
        let fresh = ledger.admit(Delivery::new(Envelope::new(None), 1));
        ledger.release(0..1);
        assert_eq!(settled(&mut ledger), []);
        ledger.release(fresh..fresh + 1);
        assert_eq!(settled(&mut ledger), [(0..1, Ack, true)]);
    }
}
