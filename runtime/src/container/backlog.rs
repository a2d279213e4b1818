use std::collections::{VecDeque, hash_map::Entry};

use foldhash::HashMap;

use super::Span;

/// Deliveries that share one are handled one at a time, in order.
pub(super) type Lane = u64;

/// Deliveries that wait for a worker.
#[derive(Default)]
pub(super) struct Backlog {
    unordered: VecDeque<Span>,
    /// Each lane that has deliveries waiting, or that a worker has.
    lanes: HashMap<Lane, VecDeque<Span>>,
    /// The lanes that no worker has.
    free: VecDeque<Lane>,
    len: usize,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether [`take`](Self::take) would give anything.
    pub(super) fn has_free(&self) -> bool {
        !self.unordered.is_empty() || !self.free.is_empty()
    }

    pub(super) fn push(&mut self, span: Span, lane: Option<Lane>) {
        self.len += count(&span);
        match lane.map(|lane| self.lanes.entry(lane)) {
            None => self.unordered.push_back(span),
            Some(Entry::Occupied(lane)) => lane.into_mut().push_back(span),
            Some(Entry::Vacant(lane)) => {
                self.free.push_back(*lane.key());
                lane.insert([span].into());
            }
        }
    }

    /// Up to `most` deliveries for one worker, which has their lane until it is released.
    pub(super) fn take(&mut self, mut most: usize) -> Option<(Option<Lane>, Vec<Span>)> {
        let oldest_in_lane = self.free.front().and_then(|lane| self.lanes.get(lane)?.front());
        let lane = match (oldest_in_lane, self.unordered.front()) {
            (None, None) => return None,
            (Some(in_lane), Some(unordered)) if unordered.start < in_lane.start => None,
            _ => self.free.pop_front(),
        };
        let waiting =
            lane.and_then(|lane| self.lanes.get_mut(&lane)).unwrap_or(&mut self.unordered);
        let mut taken = Vec::new();
        while most > 0
            && let Some(oldest) = waiting.front_mut()
        {
            let span = oldest.start..oldest.end.min(oldest.start + most as u64);
            oldest.start = span.end;
            waiting.pop_front_if(|oldest| oldest.is_empty());
            most -= count(&span);
            self.len -= count(&span);
            taken.push(span);
        }
        Some((lane, taken))
    }

    /// Returns deliveries that a worker did not start to the front of their lane.
    pub(super) fn put_back(&mut self, lane: Option<Lane>, unstarted: Vec<Span>) {
        self.len += unstarted.iter().map(count).sum::<usize>();
        let waiting =
            lane.and_then(|lane| self.lanes.get_mut(&lane)).unwrap_or(&mut self.unordered);
        unstarted.into_iter().rev().for_each(|span| waiting.push_front(span));
    }

    pub(super) fn release(&mut self, lane: Option<Lane>) {
        match lane.map(|lane| self.lanes.entry(lane)) {
            Some(Entry::Occupied(lane)) if lane.get().is_empty() => drop(lane.remove()),
            Some(Entry::Occupied(lane)) => self.free.push_back(*lane.key()),
            _ => {}
        }
    }

    /// Takes every waiting delivery, oldest first. Workers keep their lanes.
    pub(super) fn take_all(&mut self) -> Vec<Span> {
        let mut all: Vec<_> =
            self.lanes.values_mut().chain([&mut self.unordered]).flat_map(std::mem::take).collect();
        all.sort_unstable_by_key(|span| span.start);
        self.free.drain(..).for_each(|lane| drop(self.lanes.remove(&lane)));
        self.len = 0;
        all
    }
}

fn count(span: &Span) -> usize {
    (span.end - span.start) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(backlog: &mut Backlog, most: usize) -> Option<(Option<Lane>, Vec<u64>)> {
        backlog.take(most).map(|(lane, seqs)| (lane, seqs.into_iter().flatten().collect()))
    }

    #[test]
    fn a_lane_goes_to_one_worker_at_a_time_and_keeps_its_order() {
        let mut backlog = Backlog::default();
        for (seq, lane) in [7, 8, 7, 7].into_iter().enumerate() {
            backlog.push(seq as u64..seq as u64 + 1, Some(lane));
        }
        assert_eq!(take(&mut backlog, 2), Some((Some(7), vec![0, 2])));
        assert_eq!(take(&mut backlog, 2), Some((Some(8), vec![1])));
        backlog.put_back(Some(7), Vec::from_iter(Some(2..3)));
        assert_eq!(take(&mut backlog, 2), None);
        backlog.release(Some(7));
        backlog.release(Some(8));
        assert_eq!(take(&mut backlog, 9), Some((Some(7), vec![2, 3])));
        backlog.release(Some(7));
        assert!(backlog.lanes.is_empty() && backlog.len() == 0);
    }
}
