//! How much to take from the broker, and how much to give a worker at once.

use std::time::Duration;

use super::Parts;
use crate::{binder::Credit, output::Outbox};

/// The most open inputs with no `prefetch` set, however fast the handler or slow the confirms.
const MAX_OPEN: usize = 8192;
const MAX_OPEN_BYTES: usize = 64 << 20;

/// Messages wait here for about this long at most, so slow work stays with the broker, where
/// other instances can take it.
const HORIZON: Duration = Duration::from_millis(100);
const MAX_AHEAD: usize = 1024;

pub(super) struct Window {
    /// From `prefetch`.
    fixed: Option<usize>,
    concurrency: usize,
    /// How many messages one call takes.
    per_call: usize,
    /// Nothing says when the next poll will come, so nothing is taken ahead for it.
    is_polled: bool,
    /// How many messages to keep waiting for a worker.
    ahead: usize,
    /// How many to give a worker at once.
    pub(super) chunk: usize,
}

/// Where a container's work stands.
pub(super) struct Load {
    /// The count and size of the open inputs.
    pub(super) open: (usize, usize),
    pub(super) waiting: usize,
    /// Workers that could start a message, and have none.
    pub(super) starved: usize,
}

impl Window {
    pub(super) fn new(Parts { plan, function, .. }: &Parts) -> Self {
        let (concurrency, per_call) = (plan.concurrency, plan.batch.map_or(1, |batch| batch.size));
        let fixed =
            plan.prefetch.map(|prefetch| prefetch.max(per_call).saturating_mul(concurrency));
        Self { fixed, concurrency, per_call, is_polled: function.is_none(), ahead: 0, chunk: 1 }
    }

    pub(super) fn first_credit(parts: &Parts) -> Credit {
        Self::new(parts).credit(&Load { open: (0, 0), waiting: 0, starved: parts.plan.concurrency })
    }

    /// Learns from a chunk of `count` messages. `in_one_go` is how many of them had finished when
    /// the handler first had to wait, if it did.
    pub(super) fn observe(&mut self, count: usize, took: Duration, in_one_go: Option<usize>) {
        if self.is_polled {
            return;
        }
        let fits = HORIZON.as_nanos() * (count * self.concurrency) as u128 / took.as_nanos().max(1);
        self.ahead = (fits.min(MAX_AHEAD as u128) as usize).min(2 * self.ahead + self.per_call);
        self.chunk = in_one_go.unwrap_or(2 * count.max(self.chunk / 4)).clamp(1, Outbox::FULL.0);
    }

    /// Takes no more than the workers can start. If a message keeps killing the app, few others
    /// are then returned along with it, which some brokers count against each of them.
    pub(super) fn narrow(&mut self) {
        self.ahead = 0;
    }

    pub(super) fn credit(&self, load: &Load) -> Credit {
        let (open, open_bytes) = load.open;
        // Too few for a call wait for more, and more than that wait for their lanes.
        let gathered = if load.waiting < self.per_call { load.waiting } else { 0 };
        let lacking = (load.starved * self.per_call).saturating_sub(gathered);
        let wanted = match self.fixed {
            _ if open_bytes >= MAX_OPEN_BYTES => 0,
            Some(fixed) => fixed.saturating_sub(open),
            None => (self.ahead.saturating_sub(load.waiting) + lacking)
                .min(MAX_OPEN.saturating_sub(open)),
        };
        Credit {
            messages: wanted,
            bytes: MAX_OPEN_BYTES.saturating_sub(open_bytes).max(1),
            is_fixed: self.fixed.is_some(),
            is_brisk: self.ahead == MAX_AHEAD,
            window: (self.fixed.unwrap_or(MAX_OPEN), MAX_OPEN_BYTES),
            concurrency: self.concurrency,
        }
    }
}
