use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::{Seq, Span};
use crate::binder::{Disposition, Settlement};

/// Finished inputs on their way to the broker: coalesced, and in order if the broker needs that.
#[derive(Default)]
pub(super) struct Settlements {
    /// The number of the current subscription's first delivery.
    pub(super) base: Seq,
    ready: Vec<Settlement>,
    /// For a broker that settles in order: each lane's unsettled inputs.
    lanes: Option<HashMap<Option<u32>, VecDeque<Span>>>,
    /// The start, end and lane of each finished span that waits for an earlier input of its lane.
    finished: BTreeMap<Seq, (Seq, Option<u32>)>,
    held_back: u64,
}

impl Settlements {
    pub(super) fn new(in_order: bool) -> Self {
        Self { lanes: in_order.then(HashMap::default), ..Self::default() }
    }

    /// Takes note of one delivery.
    pub(super) fn expect(&mut self, span: Span, lane: Option<u32>) {
        if let Some(lanes) = &mut self.lanes {
            lanes.entry(lane).or_default().push_back(span);
        }
    }

    /// `span` lies within one delivery.
    pub(super) fn add(&mut self, span: Span, id: Option<u32>, disposition: Disposition) {
        let mut emit =
            |deliveries| self.ready.push(Settlement { deliveries, disposition, cumulative: false });
        let Some(lane) = self.lanes.as_mut().and_then(|lanes| lanes.get_mut(&id)) else {
            return emit(span);
        };
        self.held_back += span.end - span.start;
        self.finished.insert(span.start, (span.end, id));
        while let Some(oldest) = lane.front_mut()
            && let Some((end, _)) = self.finished.remove(&oldest.start)
        {
            self.held_back -= end - oldest.start;
            emit(oldest.start..end);
            oldest.start = end;
            lane.pop_front_if(|oldest| oldest.is_empty());
        }
    }

    /// How many finished inputs wait for an earlier one.
    pub(super) fn held_back(&self) -> usize {
        self.held_back as usize
    }

    /// The end of the last of those, in each lane that has any.
    pub(super) fn last_held_back(&self) -> HashMap<Option<u32>, Seq> {
        self.finished.values().map(|(end, lane)| (*lane, *end)).collect()
    }

    /// Forgets lanes, and returns the finished inputs that they held back.
    pub(super) fn forget(&mut self, is_gone: impl Fn(Option<u32>) -> bool) -> Vec<Span> {
        self.lanes.iter_mut().for_each(|lanes| lanes.retain(|lane, _| !is_gone(*lane)));
        let gone = self.finished.extract_if(.., |_, (_, lane)| is_gone(*lane));
        let spans: Vec<_> = gone.map(|(start, (end, _))| start..end).collect();
        self.held_back -= spans.iter().map(|span| span.end - span.start).sum::<u64>();
        spans
    }

    /// In the subscription's own numbering.
    pub(super) fn take(
        &mut self,
        first_unsettled: impl FnOnce() -> Option<Seq>,
    ) -> Vec<Settlement> {
        let mut ready = std::mem::take(&mut self.ready);
        if ready.is_empty() {
            return ready;
        }
        ready.sort_unstable_by_key(|settlement| settlement.deliveries.start);
        ready.dedup_by(|next, last| {
            let follows = last.deliveries.end == next.deliveries.start
                && last.disposition == next.disposition;
            if follows {
                last.deliveries.end = next.deliveries.end;
            }
            follows
        });
        let first_unsettled = first_unsettled().unwrap_or(Seq::MAX);
        for Settlement { deliveries, cumulative, .. } in &mut ready {
            *cumulative = deliveries.end <= first_unsettled;
            *deliveries = deliveries.start - self.base..deliveries.end - self.base;
        }
        ready
    }

    /// Forgets the old subscription. The new one's first delivery will be number `base`.
    pub(super) fn start_over(&mut self, base: Seq) {
        *self = Self { base, ..Self::new(self.lanes.is_some()) };
    }
}
