//! What a queue holds, and what its limits do to that.

use std::{collections::VecDeque, sync::Arc, task::Waker, time::Duration};

use streambind_exchanges::declaration;
use streambind_runtime::binder::{Envelope, Envelopes};

use super::{Death, Fallback, Limit, Queue, Reason, Terms, level::Level, rules::Rules};
use crate::{
    agenda::{NEVER, Time, after, nanos},
    run::{Mark, Run, body_size},
    store::Log,
};

/// The weight of the messages that expire in one go, and of those that may wait as dead letters
/// before the queue stands still.
const MAX_DYING: usize = 4 << 20;

/// With a TTL of 0, a consumer that waits has this long to take the message.
const GRACE: Duration = Duration::from_millis(100);

/// How often retained messages are looked at.
const PRUNING: Duration = Duration::from_secs(10);

const SHEDDING: Duration = Duration::from_millis(50);

pub(super) struct State {
    pub(super) declared: declaration::Queue,
    pub(super) rules: Rules,
    pub(super) retention: Option<Duration>,
    /// It has no arguments, retention or store.
    is_plain: bool,
    pub(super) fallback: Option<Arc<Fallback>>,
    /// The highest priority first.
    pub(super) levels: Vec<Level>,
    pub(super) len: usize,
    /// These two hold for a stored queue only if it has `max_bytes`, and the second only then.
    pub(super) size: usize,
    bodies: usize,
    /// The dying ones too.
    pub(super) unacked: usize,
    /// On their way to the dead-letter exchange.
    pub(super) dying: VecDeque<Death>,
    pub(super) dying_weight: usize,
    /// While those find no room: when to try again.
    pub(super) blocked_until: Option<Time>,
    /// Some message may expire, or there may be something else to do in time.
    pub(super) is_timed: bool,
    pub(super) alarm: Time,
    pub(super) last_used: Time,
    pruned: Time,
    /// When to let go of the last messages, which are on disk by then.
    shedding: Time,
    pub(super) may_expire: bool,
    pub(super) has_dropped: bool,
    pub(super) is_deleted: bool,
    /// Their numbers, oldest first, and whether each wants to be the only one.
    pub(super) consumers: Vec<(u64, bool)>,
    /// Consumers that wait for a message, and producers that wait for room.
    pub(super) takers: Vec<Waker>,
    pub(super) givers: Vec<Waker>,
}

impl State {
    pub(super) fn new(declared: declaration::Queue, now: Time) -> Self {
        Self {
            rules: Rules::new(&declared.arguments),
            declared,
            retention: None,
            is_plain: false,
            fallback: None,
            levels: Vec::new(),
            len: 0,
            size: 0,
            bodies: 0,
            unacked: 0,
            dying: VecDeque::new(),
            dying_weight: 0,
            blocked_until: None,
            is_timed: false,
            alarm: NEVER,
            last_used: now,
            pruned: now,
            shedding: NEVER,
            may_expire: false,
            has_dropped: false,
            is_deleted: false,
            consumers: Vec::new(),
            takers: Vec::new(),
            givers: Vec::new(),
        }
    }

    /// So many dead letters find no room that it must neither take nor deliver more.
    #[inline]
    pub(super) fn is_clogged(&self) -> bool {
        self.blocked_until.is_some() && self.dying_weight >= MAX_DYING
    }

    /// It has no consumer, and is to go for that.
    pub(super) fn is_unwanted(&self, now: Time) -> bool {
        let goes_with_consumer = !self.declared.is_durable && !self.declared.is_exclusive;
        self.end_of_life() <= now || (goes_with_consumer && self.consumers.is_empty())
    }

    pub(super) fn note_rules(&mut self, is_stored: bool) {
        self.is_plain =
            !is_stored && self.declared.arguments.is_empty() && self.retention.is_none();
    }

    /// After a change of the rules or of the levels.
    pub(super) fn recount(&mut self, queue: &Queue) {
        self.is_timed |= queue.store.is_some() || self.rules.expires.or(self.retention).is_some();
        self.note_rules(queue.store.is_some());
        (self.size, self.bodies) = (0, 0);
        if queue.store.is_none() || self.rules.max_bytes.is_some() {
            for run in self.levels.iter().flat_map(Level::runs) {
                self.size += run.messages.size();
                self.bodies += self.bodies_of(&run);
            }
        }
    }

    /// How many of the first of `messages` fit. `limit` is for a queue in memory that has none of
    /// its own. An empty queue takes one of any size, so that a large one is never starved.
    #[inline]
    pub(super) fn room_for(&self, queue: &Queue, messages: &Envelopes, limit: Limit) -> usize {
        let Rules { max_length, max_bytes, rejects, .. } = self.rules;
        let fitting = |most: usize, fits: &mut dyn FnMut(&Envelope) -> bool| {
            messages.iter().take(most.saturating_sub(self.len)).take_while(|one| fits(one)).count()
        };
        match max_length.or(max_bytes) {
            _ if self.is_clogged() => 0,
            Some(_) if rejects => {
                let mut bodies = self.bodies;
                fitting(max_length.unwrap_or(usize::MAX), &mut |message| {
                    let is_first = bodies == 0;
                    bodies += body_size(message);
                    is_first || max_bytes.is_none_or(|most| bodies <= most)
                })
            }
            None if queue.store.is_none() && self.size + messages.size() > limit.bytes => {
                let mut size = self.size;
                fitting(limit.messages, &mut |message| {
                    size += message.size();
                    size - message.size() < limit.bytes
                })
            }
            None if queue.store.is_none() => {
                messages.len().min(limit.messages.saturating_sub(self.len))
            }
            _ => messages.len(),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, queue: &Queue, messages: Envelopes, terms: &Terms) {
        let ([level], None, true) = (&mut self.levels[..], terms.ttl, self.is_plain) else {
            return self.push_by_the_rules(queue, messages, terms);
        };
        self.len += messages.len();
        self.size += messages.size();
        let mark =
            Mark { first: level.end, priority: level.priority, redeliveries: 0, expires: NEVER };
        level.push(Run { mark, messages }, None);
    }

    #[inline(never)]
    fn push_by_the_rules(&mut self, queue: &Queue, messages: Envelopes, terms: &Terms) {
        let priority = terms.priority.min(self.rules.max_priority);
        let is_timed = terms.ttl.is_some() || self.rules.ttl.is_some() || self.retention.is_some();
        let (time, expires) = if is_timed { self.times(queue, terms) } else { (None, NEVER) };
        let index = self.level(queue, priority);
        let mark = Mark { first: self.levels[index].end, priority, redeliveries: 0, expires };
        let run = Run { mark, messages };
        self.count_in(&run);
        self.levels[index].push(run, time);
        if queue.store.is_some() && self.shedding == NEVER {
            self.shedding = after(queue.agenda.now(), SHEDDING);
        }
        self.drop_overflow(queue);
    }

    /// When a message that comes now has come, if it is to be retained, and when it expires.
    fn times(&mut self, queue: &Queue, terms: &Terms) -> (Option<Time>, Time) {
        let (now, ttl) = (queue.agenda.now(), self.rules.ttl.into_iter().chain(terms.ttl).min());
        let ttl = ttl.map(|ttl| if ttl.is_zero() && !self.takers.is_empty() { GRACE } else { ttl });
        self.is_timed = true;
        self.may_expire |= ttl.is_some();
        (self.retention.map(|_| now), ttl.map_or(NEVER, |ttl| after(now, ttl)))
    }

    pub(super) fn put_back(&mut self, queue: &Queue, mut run: Run) {
        run.mark.redeliveries = run.mark.redeliveries.saturating_add(1);
        self.count_in(&run);
        let index = self.level(queue, run.mark.priority);
        self.levels[index].put_back(run);
    }

    /// Up to `most` of the first messages.
    pub(super) fn pop(&mut self, most: usize) -> Option<Run> {
        let run = self.levels.iter_mut().find_map(|level| level.pop(most))?;
        self.count_out(&run);
        Some(run)
    }

    /// The same for a consumer, which gets no more once they have `bytes`.
    pub(super) fn deliver(&mut self, most: usize, bytes: usize) -> Option<Run> {
        let run = self.levels.iter_mut().find_map(|level| level.deliver(most, bytes))?;
        self.count_out(&run);
        Some(run)
    }

    #[inline]
    pub(super) fn drop_overflow(&mut self, queue: &Queue) {
        let Rules { max_length, max_bytes, rejects, .. } = self.rules;
        while !rejects
            && (max_length.is_some_and(|most| self.len > most)
                || max_bytes.is_some_and(|most| self.bodies > most))
            && self.drop_first(queue)
        {}
    }

    /// Returns whether there was one.
    pub(super) fn drop_first(&mut self, queue: &Queue) -> bool {
        let Some(run) = self.pop(1) else { return false };
        self.has_dropped = true;
        self.condemn(queue, run, Reason::Overflow);
        true
    }

    /// As on RabbitMQ, a message expires only once it is first. Returns whether it got through all.
    pub(super) fn expire(&mut self, queue: &Queue) -> bool {
        let (mut now, mut room) = (None, MAX_DYING);
        while self.is_timed
            && let expires = self.first_expiry()
            && expires != NEVER
            && expires <= *now.get_or_insert_with(|| queue.agenda.now())
        {
            let may_go_on = room > 0 && self.dying_weight < MAX_DYING;
            let Some(run) = may_go_on.then(|| self.pop(usize::MAX)).flatten() else {
                return false;
            };
            room = room.saturating_sub(run.weight());
            self.condemn(queue, run, Reason::Expired);
        }
        true
    }

    fn first_expiry(&mut self) -> Time {
        self.levels
            .iter_mut()
            .filter(|_| self.may_expire)
            .find_map(|level| level.front())
            .map_or(NEVER, |run| run.mark.expires)
    }

    /// For messages that have left their level.
    pub(super) fn condemn(&mut self, queue: &Queue, run: Run, reason: Reason) {
        if self.rules.dead_letters.is_none() && reason != Reason::Rejected {
            return queue.forget(&run);
        }
        self.unacked += run.len();
        self.dying_weight += run.weight();
        self.dying.push_back(Death { run, reason });
        self.is_timed = true;
    }

    pub(super) fn prune(&mut self, now: Time) {
        if now >= self.shedding {
            let unsynced =
                self.levels.iter_mut().map(Level::shed).filter(|has_more| *has_more).count();
            self.shedding = if unsynced > 0 { after(now, SHEDDING) } else { NEVER };
        }
        if let Some(retention) = self.retention.filter(|_| now >= after(self.pruned, PRUNING)) {
            self.pruned = now;
            self.levels
                .iter_mut()
                .for_each(|level| level.forget_before(now.saturating_sub(nanos(retention))));
        }
    }

    /// When it is deleted for having no consumer.
    pub(super) fn end_of_life(&self) -> Time {
        let expires = self.rules.expires.filter(|_| self.consumers.is_empty() && self.unacked == 0);
        expires.map_or(NEVER, |expires| after(self.last_used, expires))
    }

    /// When it next needs attention.
    pub(super) fn next_alarm(&mut self) -> Time {
        let expiry = if self.dying.is_empty() { self.first_expiry() } else { 0 };
        let has_history = self.retention.is_some() && self.levels.iter().any(Level::has_history);
        let pruning = if has_history { after(self.pruned, PRUNING) } else { NEVER };
        expiry
            .max(self.blocked_until.unwrap_or(0))
            .min(pruning)
            .min(self.shedding)
            .min(self.end_of_life())
    }

    /// The index of a priority's level, which is made if need be.
    #[inline]
    fn level(&mut self, queue: &Queue, priority: u8) -> usize {
        let known = self.levels.iter().position(|level| level.priority == priority);
        known.unwrap_or_else(|| self.add_level(queue, priority))
    }

    #[cold]
    fn add_level(&mut self, queue: &Queue, priority: u8) -> usize {
        let index = self.levels.partition_point(|level| level.priority > priority);
        let stored = |store| Level::stored(store, (queue.id, priority), Log::default());
        self.levels
            .insert(index, queue.store.as_ref().map_or_else(|| Level::in_memory(priority), stored));
        index
    }

    #[inline]
    fn bodies_of(&self, run: &Run) -> usize {
        self.rules.max_bytes.map_or(0, |_| run.messages.iter().map(body_size).sum())
    }

    #[inline]
    fn count_in(&mut self, run: &Run) {
        self.len += run.len();
        self.size += run.messages.size();
        self.bodies += self.bodies_of(run);
    }

    #[inline]
    fn count_out(&mut self, run: &Run) {
        self.len -= run.len();
        self.size = self.size.saturating_sub(run.messages.size());
        self.bodies = self.bodies.saturating_sub(self.bodies_of(run));
    }
}
