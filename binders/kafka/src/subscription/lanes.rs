//! Each partition's records on their way to the runtime, and its offsets on their way back.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use streambind_runtime::binder::{Credit, Delivery, Envelopes, Settlement};

use crate::wire::Run;

/// With this weight waiting, records stay in librdkafka, which then stops fetching.
const ENOUGH: usize = 1 << 20;

/// If that lasts so long while workers have nothing to do, slow lanes are in the way of the others.
/// Polling then goes on, and they are paused. That costs a new fetch, so it is the second resort.
const PATIENCE: Duration = Duration::from_millis(50);

/// What all lanes may hold before they are paused, and the least and most of one lane.
const BUDGET: usize = 64 << 20;
const LANE_BUDGET: Range<usize> = 256 << 10..4 << 20;

/// A topic, and an index.
pub(super) type Partition = (Arc<str>, i32);

#[derive(Default)]
pub(super) struct Lanes {
    /// A partition keeps its lane's number from one assignment to the next.
    numbers: HashMap<Partition, u32>,
    assigned: HashMap<u32, Lane>,
    /// Those that have records waiting, with the one that was served last at the back.
    turns: VecDeque<u32>,
    /// What the runtime has not settled, by the number of the first message.
    open: BTreeMap<u64, Open>,
    next: u64,
    /// The weight of what waits in the lanes that are not paused.
    weight: usize,
    full_since: Option<Instant>,
    /// The runtime has credit left that no lane could use.
    is_hungry: bool,
    /// The runtime is to be woken for new records.
    pub(super) is_awaited: bool,
    /// Some lane may be due to pause or resume.
    needs_review: bool,
}

struct Lane {
    partition: Partition,
    is_revoked: bool,
    is_paused: bool,
    waiting: VecDeque<Run>,
    weight: usize,
    /// How many messages, and their size.
    unsettled: (usize, usize),
    /// Where the group is to go on from, and whether the broker knows that.
    position: Option<(i64, bool)>,
}

/// Consecutive messages with consecutive offsets.
#[derive(Clone, Copy)]
struct Open {
    lane: u32,
    count: u64,
    /// Of the first.
    offset: i64,
    /// Their average.
    size: usize,
}

/// About the memory that they take.
fn weight(messages: &Envelopes) -> usize {
    messages.size() + 200 * messages.len()
}

impl Lanes {
    pub(super) fn assign(&mut self, partition: Partition) {
        let unused = self.numbers.len() as u32;
        let number = *self.numbers.entry(partition.clone()).or_insert(unused);
        let lane = Lane {
            partition,
            is_revoked: false,
            is_paused: false,
            waiting: VecDeque::new(),
            weight: 0,
            unsettled: (0, 0),
            position: None,
        };
        self.assigned.insert(number, lane);
    }

    /// Delivers no more from these partitions. Returns the lanes of those that have unsettled messages.
    pub(super) fn revoke(&mut self, partitions: impl Iterator<Item = Partition>) -> Vec<u32> {
        let mut busy = Vec::new();
        for number in partitions.filter_map(|partition| self.numbers.get(&partition)) {
            let Some(lane) = self.assigned.get_mut(number) else { continue };
            self.weight -= if lane.is_paused { 0 } else { lane.weight };
            (lane.is_revoked, lane.weight, lane.waiting) = (true, 0, VecDeque::new());
            busy.extend((lane.unsettled.0 > 0).then_some(*number));
        }
        self.turns.retain(|number| !self.assigned[number].is_revoked);
        self.note_weight();
        busy
    }

    /// Forgets the revoked lanes, and returns those of them that are paused.
    pub(super) fn remove_revoked(&mut self) -> Vec<Partition> {
        self.open.retain(|_, open| !self.assigned[&open.lane].is_revoked);
        let gone = self.assigned.extract_if(|_, lane| lane.is_revoked);
        gone.filter(|(_, lane)| lane.is_paused).map(|(_, lane)| lane.partition).collect()
    }

    pub(super) fn add(&mut self, run: Run) {
        let budget = self.lane_budget();
        let Some(number) = self.numbers.get(&(run.topic.clone(), run.partition)) else { return };
        let Some(lane) = self.assigned.get_mut(number).filter(|lane| !lane.is_revoked) else {
            return;
        };
        self.turns.extend(lane.waiting.is_empty().then_some(number));
        lane.weight += weight(&run.messages);
        self.weight += if lane.is_paused { 0 } else { weight(&run.messages) };
        self.needs_review |= !lane.is_paused && lane.weight > budget;
        lane.waiting.push_back(run);
        self.note_weight();
    }

    /// Delivers from each lane in turn. Returns whether the member's thread has something to do.
    pub(super) fn take(&mut self, credit: Credit, into: &mut Vec<Delivery>) -> bool {
        let (share, budget) = (credit.lane_share(self.assigned.len()), self.lane_budget());
        let (mut room, mut bytes) = (credit.messages, credit.bytes);
        for others in (0..self.turns.len()).rev() {
            if room == 0 || bytes == 0 {
                break;
            }
            let Some(number) = self.turns.pop_front() else { break };
            let Some(lane) = self.assigned.get_mut(&number) else { continue };
            let mut quota = room.div_ceil(others + 1).min(share.0.saturating_sub(lane.unsettled.0));
            while quota > 0
                && bytes > 0
                && lane.unsettled.1 < share.1
                && let Some(mut run) = lane.waiting.pop_front()
            {
                if run.messages.len() > quota {
                    lane.waiting.push_front(run.split_off(quota));
                }
                let (count, size) = (run.messages.len(), run.messages.size() / run.messages.len());
                (quota, room, bytes) =
                    (quota - count, room - count, bytes.saturating_sub(count * size));
                lane.unsettled = (lane.unsettled.0 + count, lane.unsettled.1 + count * size);
                lane.weight -= weight(&run.messages);
                self.weight -= if lane.is_paused { 0 } else { weight(&run.messages) };
                self.open.insert(
                    self.next,
                    Open { lane: number, count: count as u64, offset: run.offset, size },
                );
                self.next += count as u64;
                let mut delivery = Delivery::new(run.messages, 0);
                (delivery.lane, delivery.defect) = (Some(number), run.defect);
                into.push(delivery);
            }
            self.needs_review |= lane.is_paused && lane.weight <= budget / 2;
            self.turns.extend((!lane.waiting.is_empty()).then_some(number));
        }
        let before = (self.full_since, self.is_hungry);
        self.is_hungry = room > 0 && room == credit.messages;
        self.note_weight();
        self.needs_review
            || (before.0.is_some() && (self.full_since.is_none() || (self.is_hungry && !before.1)))
    }

    /// Records wait, the runtime wants some, and each of their lanes has had its share.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_hungry && !self.turns.is_empty()
    }

    /// How long until there is reason to poll for records; `None` if nothing says that there will be.
    pub(super) fn next_poll(&self) -> Option<Duration> {
        let Some(since) = self.full_since else { return Some(Duration::ZERO) };
        self.is_hungry.then(|| PATIENCE.saturating_sub(since.elapsed()))
    }

    /// The partitions to pause, and those to resume.
    pub(super) fn review(&mut self) -> [Vec<Partition>; 2] {
        let (budget, mut changes) = (self.lane_budget(), [Vec::new(), Vec::new()]);
        if std::mem::take(&mut self.needs_review) {
            for lane in self.assigned.values_mut().filter(|lane| !lane.is_revoked) {
                let pauses = lane.weight > if lane.is_paused { budget / 2 } else { budget };
                if std::mem::replace(&mut lane.is_paused, pauses) != pauses {
                    self.weight =
                        if pauses { self.weight - lane.weight } else { self.weight + lane.weight };
                    changes[usize::from(!pauses)].push(lane.partition.clone());
                }
            }
            self.note_weight();
        }
        changes
    }

    /// The offset that each lane would reach. `None` if one of the lanes is gone.
    pub(super) fn offsets_after(
        &self,
        settlements: &[Settlement],
    ) -> Option<HashMap<Partition, i64>> {
        let mut offsets = HashMap::default();
        for Settlement { deliveries, .. } in settlements {
            let mut covered = 0;
            for (first, open) in self.open.range(deliveries.clone()) {
                let count = open.count.min(deliveries.end - first);
                offsets.insert(
                    self.assigned[&open.lane].partition.clone(),
                    open.offset + count as i64,
                );
                covered += count;
            }
            (covered == deliveries.end - deliveries.start).then_some(())?;
        }
        Some(offsets)
    }

    /// Each starts at the oldest unsettled message of some lane.
    pub(super) fn settle(&mut self, settlements: &[Settlement]) {
        for Settlement { deliveries, .. } in settlements {
            let mut rest = None;
            for (first, open) in self.open.extract_if(deliveries.clone(), |_, _| true) {
                let Some(lane) = self.assigned.get_mut(&open.lane) else { continue };
                let count = open.count.min(deliveries.end - first);
                let offset = open.offset + count as i64;
                lane.unsettled = (
                    lane.unsettled.0 - count as usize,
                    lane.unsettled.1 - count as usize * open.size,
                );
                lane.position = Some((offset, false));
                rest = (count < open.count).then_some(Open {
                    count: open.count - count,
                    offset,
                    ..open
                });
            }
            self.open.extend(rest.map(|rest| (deliveries.end, rest)));
        }
    }

    /// The positions that the broker does not know, and whether each lane is revoked.
    pub(super) fn uncommitted(&self) -> impl Iterator<Item = (&Partition, i64, bool)> {
        self.assigned.values().filter_map(|lane| match lane.position? {
            (offset, false) => Some((&lane.partition, offset, lane.is_revoked)),
            (_, true) => None,
        })
    }

    /// There is no more need to commit this offset.
    pub(super) fn note_commit(&mut self, partition: &Partition, offset: i64) {
        let lane = self.numbers.get(partition).and_then(|number| self.assigned.get_mut(number));
        if let Some(position) =
            lane.and_then(|lane| lane.position.as_mut()).filter(|p| p.0 == offset)
        {
            position.1 = true;
        }
    }

    fn lane_budget(&self) -> usize {
        (BUDGET / self.assigned.len().max(1)).clamp(LANE_BUDGET.start, LANE_BUDGET.end)
    }

    fn note_weight(&mut self) {
        if self.weight >= ENOUGH {
            self.full_since.get_or_insert_with(Instant::now);
        } else if self.weight <= ENOUGH / 2 {
            self.full_since = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use streambind_runtime::binder::{Disposition, Envelope};

    use super::*;

    fn lanes(runs: &[(i32, i64, usize)]) -> Lanes {
        let mut lanes = Lanes::default();
        (0..2).for_each(|index| lanes.assign(("t".into(), index)));
        for &(partition, offset, count) in runs {
            let messages = vec![Envelope::new(None); count].into();
            lanes.add(Run { topic: "t".into(), partition, offset, messages, defect: None });
        }
        lanes
    }

    fn ack(deliveries: Range<u64>) -> [Settlement; 1] {
        [Settlement { deliveries, disposition: Disposition::Ack, cumulative: false }]
    }

    fn positions(lanes: &Lanes) -> BTreeMap<i32, i64> {
        lanes.uncommitted().map(|(partition, offset, _)| (partition.1, offset)).collect()
    }

    #[test]
    fn a_position_follows_what_is_settled_across_gaps_in_the_offsets() {
        let mut lanes = lanes(&[(0, 10, 2), (0, 20, 2), (1, 5, 4)]);
        lanes.take(Credit::new(8), &mut Vec::new());
        lanes.settle(&ack(0..3));
        assert_eq!(positions(&lanes), [(0, 21)].into());
        lanes.settle(&ack(3..5));
        assert_eq!(positions(&lanes), [(0, 22), (1, 6)].into());
    }

    #[test]
    fn a_late_settlement_cannot_reach_a_partition_that_was_assigned_anew() {
        let mut lanes = lanes(&[(0, 10, 2)]);
        lanes.take(Credit::new(8), &mut Vec::new());
        assert_eq!(lanes.revoke([("t".into(), 0), ("t".into(), 1)].into_iter()), [0]);
        lanes.remove_revoked();
        lanes.assign(("t".into(), 0));
        assert!(lanes.offsets_after(&ack(0..2)).is_none());
        lanes.settle(&ack(0..2));
        assert_eq!(positions(&lanes), [].into());
    }

    #[test]
    fn a_lane_that_holds_too_much_is_paused_until_it_has_drained() {
        let mut lanes = lanes(&[(0, 0, 30_000)]);
        assert_eq!(lanes.next_poll(), None);
        assert_eq!(lanes.review(), [vec![("t".into(), 0)], vec![]]);
        assert_eq!(lanes.next_poll(), Some(Duration::ZERO));
        assert!(lanes.take(Credit::new(29_000), &mut Vec::new()));
        assert_eq!(lanes.review(), [vec![], vec![("t".into(), 0)]]);
    }
}
