use std::collections::{VecDeque, hash_map::Entry};

use foldhash::HashMap;

use super::Seq;

/// Deliveries that share one are handled one at a time, in order.
pub(super) type Lane = u64;

/// Deliveries that wait for a worker.
#[derive(Default)]
pub(super) struct Backlog {
    unordered: VecDeque<Seq>,
    /// Each lane that has deliveries waiting, or that a worker has.
    lanes: HashMap<Lane, VecDeque<Seq>>,
    /// The lanes that no worker has.
    free: VecDeque<Lane>,
    len: usize,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn push(&mut self, seq: Seq, lane: Option<Lane>) {
        self.len += 1;
        match lane.map(|lane| self.lanes.entry(lane)) {
            None => self.unordered.push_back(seq),
            Some(Entry::Occupied(lane)) => lane.into_mut().push_back(seq),
            Some(Entry::Vacant(lane)) => {
                self.free.push_back(*lane.key());
                lane.insert([seq].into());
            }
        }
    }

    /// Up to `most` deliveries for one worker, which has their lane until it is released.
    pub(super) fn take(
        &mut self,
        most: usize,
    ) -> Option<(Option<Lane>, impl ExactSizeIterator<Item = Seq>)> {
        let oldest_in_lane = self.free.front().and_then(|lane| self.lanes.get(lane)?.front());
        let lane = match (oldest_in_lane, self.unordered.front()) {
            (None, None) => return None,
            (Some(in_lane), Some(unordered)) if unordered < in_lane => None,
            _ => self.free.pop_front(),
        };
        let waiting =
            lane.and_then(|lane| self.lanes.get_mut(&lane)).unwrap_or(&mut self.unordered);
        let count = most.min(waiting.len());
        self.len -= count;
        Some((lane, waiting.drain(..count)))
    }

    /// Returns deliveries that a worker did not start to the front of their lane.
    pub(super) fn put_back(&mut self, lane: Option<Lane>, unstarted: &[Seq]) {
        self.len += unstarted.len();
        let waiting =
            lane.and_then(|lane| self.lanes.get_mut(&lane)).unwrap_or(&mut self.unordered);
        unstarted.iter().rev().for_each(|seq| waiting.push_front(*seq));
    }

    pub(super) fn release(&mut self, lane: Option<Lane>) {
        match lane.map(|lane| self.lanes.entry(lane)) {
            Some(Entry::Occupied(lane)) if lane.get().is_empty() => drop(lane.remove()),
            Some(Entry::Occupied(lane)) => self.free.push_back(*lane.key()),
            _ => {}
        }
    }

    /// Takes every waiting delivery, oldest first. Workers keep their lanes.
    pub(super) fn take_all(&mut self) -> Vec<Seq> {
        let mut all: Vec<_> =
            self.lanes.values_mut().chain([&mut self.unordered]).flat_map(std::mem::take).collect();
        all.sort_unstable();
        self.free.drain(..).for_each(|lane| drop(self.lanes.remove(&lane)));
        self.len = 0;
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(backlog: &mut Backlog, most: usize) -> Option<(Option<Lane>, Vec<Seq>)> {
        backlog.take(most).map(|(lane, seqs)| (lane, seqs.collect()))
    }

    #[test]
    fn a_lane_goes_to_one_worker_at_a_time_and_keeps_its_order() {
        let mut backlog = Backlog::default();
        for (seq, lane) in [7, 8, 7, 7].into_iter().enumerate() {
            backlog.push(seq as Seq, Some(lane));
        }
        assert_eq!(take(&mut backlog, 2), Some((Some(7), vec![0, 2])));
        assert_eq!(take(&mut backlog, 2), Some((Some(8), vec![1])));
        backlog.put_back(Some(7), &[2]);
        assert_eq!(take(&mut backlog, 2), None);
        backlog.release(Some(7));
        backlog.release(Some(8));
        assert_eq!(take(&mut backlog, 9), Some((Some(7), vec![2, 3])));
        backlog.release(Some(7));
        assert!(backlog.lanes.is_empty() && backlog.len() == 0);
    }
}
