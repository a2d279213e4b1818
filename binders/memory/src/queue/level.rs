//! A queue's waiting messages of one priority, in the order of their numbers.
//!
//! In a stored queue only those are in memory that a consumer is about to take, and those that are
//! not yet on disk.

use std::{collections::VecDeque, sync::Arc};

use rangemap::RangeSet;

use crate::{
    agenda::{NEVER, Time},
    run::Run,
    store::{Change, Log, LogId, Store, Ticket},
};

/// The weight of the history of a level in memory.
const HISTORY: usize = 256 << 20;

pub(super) struct Level {
    pub(super) priority: u8,
    /// The number of the next to come.
    pub(super) end: u64,
    /// Those below this number may have been delivered.
    pub(super) seen: u64,
    head: VecDeque<Run>,
    disk: Option<Disk>,
    /// With retention and no disk: the latest to have come, whether or not they still wait.
    history: VecDeque<(Time, Run)>,
    history_weight: usize,
}

struct Disk {
    store: Arc<Store>,
    id: LogId,
    /// The first number that has not been in the head.
    unread: u64,
    /// The last ones, at least until they are on disk.
    tail: VecDeque<(Ticket, Run)>,
    /// What was settled when the level was read from the store.
    settled: RangeSet<u64>,
}

impl Level {
    pub(super) fn in_memory(priority: u8) -> Self {
        let (head, history) = Default::default();
        Self { priority, end: 0, seen: 0, head, disk: None, history, history_weight: 0 }
    }

    pub(super) fn stored(store: &Arc<Store>, id: LogId, Log { end, seen, settled }: Log) -> Self {
        let disk = Disk { store: store.clone(), id, unread: 0, tail: VecDeque::new(), settled };
        Self { end, seen, disk: Some(disk), ..Self::in_memory(id.1) }
    }

    /// `run` has the next numbers. It has a `time` if it is to be retained.
    #[inline(always)]
    pub(super) fn push(&mut self, run: Run, time: Option<Time>) {
        self.end = run.numbers().end;
        match (&mut self.disk, time) {
            (None, None) => self.head.push_back(run),
            (Some(disk), _) => disk.push(run, time.unwrap_or(0)),
            (None, Some(time)) => self.push_with_history(run, time),
        }
    }

    fn push_with_history(&mut self, run: Run, time: Time) {
        self.history_weight += run.weight();
        self.history.push_back((time, run.clone()));
        self.forget_before(0);
        self.head.push_back(run);
    }

    /// Returns a run to its place.
    pub(super) fn put_back(&mut self, run: Run) {
        self.head.insert(self.head.partition_point(|other| other.mark.first < run.mark.first), run);
    }

    #[inline]
    pub(super) fn front(&mut self) -> Option<&mut Run> {
        if self.head.is_empty() && self.disk.is_some() {
            self.refill();
        }
        self.head.front_mut()
    }

    #[cold]
    fn refill(&mut self) {
        while self.head.is_empty()
            && let Some(disk) = self.disk.as_mut().filter(|disk| disk.unread < self.end)
        {
            (self.head, disk.unread) = disk.read(disk.unread, self.end);
            while disk.tail.pop_front_if(|(_, run)| run.mark.first < disk.unread).is_some() {}
        }
    }

    /// Up to `most` of the first.
    #[inline]
    pub(super) fn pop(&mut self, mut most: usize) -> Option<Run> {
        let (seen, run) = (self.seen, self.front()?);
        let is_seen = run.mark.first < seen;
        if is_seen {
            most = most.min((seen - run.mark.first) as usize);
        }
        if run.len() > most {
            let rest = run.split_off(most);
            self.head.insert(1, rest);
        }
        let run = &mut self.head[0];
        run.mark.redeliveries = run.mark.redeliveries.max(is_seen.into());
        self.head.pop_front()
    }

    /// The same for a consumer. Messages that came one by one go on together, up to about `bytes`.
    pub(super) fn deliver(&mut self, most: usize, bytes: usize) -> Option<Run> {
        let is_single =
            |run: &Run| run.len() == 1 && run.mark.redeliveries == 0 && run.mark.expires == NEVER;
        let mut run = self.pop(most)?;
        if is_single(&run) && most > 1 && self.head.front().is_some_and(is_single) {
            let (Run { mark, messages }, mut all) =
                (run, Vec::with_capacity(most.min(self.head.len() + 1)));
            let mut size = messages.size();
            messages.append_to(&mut all);
            while all.len() < most
                && size < bytes
                && let Some(next) = self.head.pop_front_if(|next| {
                    is_single(next) && next.mark.first == mark.first + all.len() as u64
                })
            {
                size += next.messages.size();
                next.messages.append_to(&mut all);
            }
            run = Run { mark, messages: all.into() };
        }
        self.seen = self.seen.max(run.numbers().end);
        Some(run)
    }

    /// All that wait, of which it holds only a few at a time.
    pub(super) fn runs(&self) -> impl Iterator<Item = Run> {
        let on_disk = self.disk.iter().flat_map(move |disk| {
            let mut from = disk.unread;
            let next = move || {
                let runs;
                (runs, from) = (from < self.end).then(|| disk.read(from, self.end))?;
                Some(runs)
            };
            std::iter::from_fn(next).flatten()
        });
        self.head.iter().cloned().chain(on_disk)
    }

    /// Lets go of what is on disk by now. Returns whether some is not.
    pub(super) fn shed(&mut self) -> bool {
        self.disk.as_mut().is_some_and(|disk| {
            disk.drop_synced();
            !disk.tail.is_empty()
        })
    }

    pub(super) fn has_history(&self) -> bool {
        self.disk.is_some() || !self.history.is_empty()
    }

    /// Lets the settled messages go that came before `time`.
    pub(super) fn forget_before(&mut self, time: Time) {
        self.disk.iter().for_each(|disk| _ = disk.store.write(Change::Prune(disk.id, time)));
        while let Some((_, run)) =
            self.history.pop_front_if(|(came, _)| *came < time || self.history_weight > HISTORY)
        {
            self.history_weight -= run.weight();
        }
    }

    /// Has those wait again that came from `since` on, and returns how many now wait. Requires that
    /// none is delivered and unsettled. It blocks.
    pub(super) fn rewind(&mut self, since: Time) -> usize {
        if let Some(Disk { store, id, .. }) = self.disk.take() {
            store.write(Change::Unsettle(id, since));
            let log = Log { seen: self.seen, ..store.read_log(id) };
            let waiting = log.waiting();
            *self = Self::stored(&store, id, log);
            return waiting;
        }
        let again = self
            .history
            .range(self.history.partition_point(|(came, _)| *came < since)..)
            .map(|(_, run)| run);
        let first = again.clone().next().map_or(self.end, |run| run.mark.first);
        self.head.retain(|run| run.mark.first < first);
        // Messages that came one by one may have been returned as one run.
        if let Some(last) = self.head.back_mut().filter(|last| last.numbers().end > first) {
            *last = last.slice(last.mark.first..first);
        }
        self.head.extend(again.cloned());
        self.head.iter().map(Run::len).sum()
    }
}

impl Disk {
    fn push(&mut self, run: Run, time: Time) {
        let ticket = self.store.write(Change::Append(self.id, run.clone(), time));
        self.drop_synced();
        self.tail.push_back((ticket, run));
    }

    fn drop_synced(&mut self) {
        while self.tail.pop_front_if(|(ticket, _)| self.store.has_synced(*ticket)).is_some() {}
    }

    /// Some first ones from a number on, and the number to go on from.
    fn read(&self, from: u64, end: u64) -> (VecDeque<Run>, u64) {
        let until = self.tail.front().map_or(end, |(_, run)| run.mark.first);
        if from >= until {
            return (self.tail.iter().map(|(_, run)| run.clone()).collect(), end);
        }
        let Some(unsettled) = self.settled.gaps(&(from..until)).next() else {
            return (VecDeque::new(), until);
        };
        let chunk = self.store.read_chunk(self.id, unsettled.start);
        let next = chunk.last().map_or(until, |(_, last)| last.numbers().end.min(until));
        let mut runs = VecDeque::new();
        for (_, run) in chunk {
            let wanted = run.mark.first.max(from)..run.numbers().end.min(until);
            if !wanted.is_empty() {
                runs.extend(self.settled.gaps(&wanted).map(|numbers| run.slice(numbers)));
            }
        }
        (runs, next)
    }
}
