//! From the runtime's settlements of messages to the broker's of delivery tags.

use std::collections::VecDeque;

use streambind_runtime::binder::{Disposition, Settlement};

/// The deliveries that the broker has not been told about. One tag covers a whole batch.
#[derive(Default)]
pub(super) struct Tags {
    open: VecDeque<Open>,
    /// The number of the next message.
    next: u64,
}

struct Open {
    tag: u64,
    /// The number after its last message.
    end: u64,
    count: u64,
    unsettled: u64,
    disposition: Disposition,
}

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    /// For this tag and every open one before it.
    AckUpTo(u64),
    One(u64, Disposition),
}

impl Tags {
    pub(super) fn add(&mut self, tag: u64, count: usize) {
        let count = count as u64;
        self.next += count;
        self.open.push_back(Open {
            tag,
            end: self.next,
            count,
            unsettled: count,
            disposition: Disposition::Ack,
        });
    }

    /// How many later tags than `tag` are open.
    pub(super) fn open_after(&self, tag: u64) -> usize {
        self.open.len() - self.open.partition_point(|open| open.tag <= tag)
    }

    /// A batch can only go as a whole: it is requeued if any of it is, else nacked if any is.
    pub(super) fn settle(&mut self, settlements: &[Settlement]) -> Vec<Frame> {
        let mut finished = 0;
        for Settlement { deliveries, disposition, .. } in settlements {
            let first = self.open.partition_point(|open| open.end <= deliveries.start);
            for open in self
                .open
                .range_mut(first..)
                .take_while(|open| open.end - open.count < deliveries.end)
            {
                open.unsettled -=
                    open.end.min(deliveries.end) - (open.end - open.count).max(deliveries.start);
                finished += usize::from(open.unsettled == 0);
                if *disposition != Disposition::Ack && open.disposition != Disposition::Requeue {
                    open.disposition = *disposition;
                }
            }
        }
        let mut frames = Vec::new();
        while let Some(open) = self.open.pop_front_if(|open| open.unsettled == 0) {
            finished -= 1;
            match (open.disposition, frames.last_mut()) {
                (Disposition::Ack, Some(Frame::AckUpTo(tag))) => *tag = open.tag,
                (Disposition::Ack, _) => frames.push(Frame::AckUpTo(open.tag)),
                (other, _) => frames.push(Frame::One(open.tag, other)),
            }
        }
        if finished > 0 {
            self.open.retain(|open| {
                frames.extend(
                    (open.unsettled == 0).then_some(Frame::One(open.tag, open.disposition)),
                );
                open.unsettled > 0
            });
        }
        frames
    }
}

#[cfg(test)]
mod tests {
    use Disposition::{Ack, Nack, Requeue};
    use Frame::{AckUpTo, One};

    use super::*;

    fn settle(tags: &mut Tags, settlements: &[(u64, u64, Disposition)]) -> Vec<Frame> {
        let settlement = |&(start, end, disposition)| Settlement {
            deliveries: start..end,
            disposition,
            cumulative: false,
        };
        tags.settle(&settlements.iter().map(settlement).collect::<Vec<_>>())
    }

    #[test]
    fn one_frame_covers_a_finished_prefix_and_never_an_open_tag() {
        let mut tags = Tags::default();
        (1..=7).for_each(|tag| tags.add(tag, 1));
        let frames = settle(&mut tags, &[(0, 2, Ack), (2, 3, Nack), (3, 4, Ack), (5, 6, Ack)]);
        assert_eq!(frames, [AckUpTo(2), One(3, Nack), AckUpTo(4), One(6, Ack)]);
        assert_eq!([0, 5, 7].map(|tag| tags.open_after(tag)), [2, 1, 0]);
        assert_eq!(settle(&mut tags, &[(4, 5, Ack)]), [AckUpTo(5)]);
    }

    #[test]
    fn a_batch_is_settled_once_all_of_it_is() {
        let mut tags = Tags::default();
        (1..=2).for_each(|tag| tags.add(tag, 3));
        assert_eq!(settle(&mut tags, &[(1, 4, Ack), (4, 5, Requeue)]), []);
        assert_eq!(settle(&mut tags, &[(0, 1, Ack), (5, 6, Nack)]), [AckUpTo(1), One(2, Requeue)]);
    }
}
