//! Messages that wait for the broker, and who waits for each.

use std::{collections::VecDeque, ops::Range};

use super::{Outcome, Reply, Resolved};
use crate::message::Envelope;

#[derive(Default)]
pub(super) struct Pending {
    messages: VecDeque<Envelope>,
    /// Covers `messages` exactly, in order.
    runs: VecDeque<Run>,
    /// How many of the first messages a publisher has ever taken.
    exposed: usize,
}

/// Consecutive messages of one sender.
pub(super) struct Run {
    pub(super) reply: Reply,
    pub(super) tokens: Range<u64>,
}

impl Run {
    fn len(&self) -> usize {
        (self.tokens.end - self.tokens.start) as usize
    }

    pub(super) fn resolve(self, outcome: Outcome) {
        // A sender that has stopped waiting needs no answer.
        let _ = self.reply.send(Resolved { tokens: self.tokens, outcome });
    }
}

impl Pending {
    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(super) fn exposed(&self) -> usize {
        self.exposed
    }

    pub(super) fn expose(&mut self, count: usize) {
        self.exposed = self.exposed.max(count);
    }

    pub(super) fn push(
        &mut self,
        batch: impl IntoIterator<Item = Envelope>,
        reply: Reply,
        first: u64,
    ) {
        let before = self.messages.len();
        self.messages.extend(batch);
        self.runs
            .push_back(Run { reply, tokens: first..first + (self.messages.len() - before) as u64 });
    }

    /// Some first messages of `range`: at least one, unless it is empty.
    pub(super) fn slice(&self, range: Range<usize>) -> &[Envelope] {
        let (front, back) = self.messages.as_slices();
        match range.start.checked_sub(front.len()) {
            Some(start) => &back[start..range.end - front.len()],
            None => &front[range.start..range.end.min(front.len())],
        }
    }

    /// Removes the oldest `count` messages, and gives them to `each` by sender.
    pub(super) fn take(
        &mut self,
        mut count: usize,
        mut each: impl FnMut(Run, &mut dyn Iterator<Item = Envelope>),
    ) {
        self.exposed = self.exposed.saturating_sub(count);
        while count > 0
            && let Some(mut run) = self.runs.pop_front()
        {
            if run.len() > count {
                let split = run.tokens.start + count as u64;
                self.runs
                    .push_front(Run { reply: run.reply.clone(), tokens: split..run.tokens.end });
                run.tokens.end = split;
            }
            count -= run.len();
            let mut messages = self.messages.drain(..run.len());
            each(run, &mut messages);
        }
    }

    /// Removes up to `most` of a sender's messages that no publisher has taken, and counts them.
    pub(super) fn withdraw(&mut self, reply: &Reply, most: usize) -> usize {
        let (mut index, mut start, mut withdrawn) = (0, 0, 0);
        while withdrawn < most
            && let Some(run) = self.runs.get_mut(index)
        {
            if run.reply.same_channel(reply) {
                let kept = self.exposed.saturating_sub(start).min(run.len());
                withdrawn += self.messages.drain(start + kept..start + run.len()).len();
                run.tokens.end = run.tokens.start + kept as u64;
            }
            start += run.len();
            if run.tokens.is_empty() {
                self.runs.remove(index);
            } else {
                index += 1;
            }
        }
        withdrawn
    }
}
