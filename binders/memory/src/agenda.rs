//! The broker's clock, and the queues that need attention at some time.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::queue::Queue;

/// Nanoseconds since 1970.
pub(crate) type Time = u64;

pub(crate) const NEVER: Time = Time::MAX;

pub(crate) fn after(time: Time, wait: Duration) -> Time {
    time.saturating_add(nanos(wait))
}

pub(crate) fn nanos(span: Duration) -> Time {
    span.as_nanos().try_into().unwrap_or(NEVER)
}

pub(crate) fn time_of(time: SystemTime) -> Time {
    nanos(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(crate) struct Agenda {
    start: (Instant, Time),
    /// Times are stored, so they must keep up with the system's, even through a suspension.
    follows_system: bool,
    /// By time and queue.
    alarms: Mutex<BTreeMap<(Time, u64), Weak<Queue>>>,
    /// Signalled when something falls due earlier than all else.
    pub(crate) changed: Notify,
}

impl Agenda {
    pub(crate) fn new(follows_system: bool) -> Self {
        let start = (Instant::now(), time_of(SystemTime::now()));
        Self { start, follows_system, alarms: Mutex::default(), changed: Notify::new() }
    }

    /// It moves with tokio's clock, which a test can pause.
    pub(crate) fn now(&self) -> Time {
        let own = after(self.start.1, self.start.0.elapsed());
        if self.follows_system { own.max(time_of(SystemTime::now())) } else { own }
    }

    pub(crate) fn reschedule(&self, queue: &Queue, old: Time, new: Time) {
        let mut alarms = self.alarms.lock();
        alarms.remove(&(old, queue.id));
        if new != NEVER {
            alarms.insert((new, queue.id), queue.weak.clone());
            if alarms.keys().next() == Some(&(new, queue.id)) {
                self.changed.notify_waiters();
            }
        }
    }

    pub(crate) fn next(&self) -> Time {
        self.alarms.lock().keys().next().map_or(NEVER, |(time, _)| *time)
    }

    /// Removes the alarms that are due.
    pub(crate) fn take_due(&self) -> Vec<Arc<Queue>> {
        let mut alarms = self.alarms.lock();
        let due = alarms.extract_if(..=(self.now(), u64::MAX), |_, _| true);
        due.filter_map(|(_, queue)| queue.upgrade()).collect()
    }
}
