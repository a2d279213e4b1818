//! The circuit breaker: after a run of failed calls, one call at a time probes, at growing waits.
//!
//! A probe is an ordinary attempt. So a run of bad messages cannot keep the circuit open for ever.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use parking_lot::Mutex;
use tokio::{
    sync::OwnedMutexGuard,
    time::{Instant, sleep_until},
};

use crate::{config::BreakerPlan, function::HandlerError, observe::Condition};

pub(crate) struct Breaker {
    plan: BreakerPlan,
    /// In a row.
    failures: AtomicU32,
    /// While it is open: when the next probe is due, and how many waits there have been.
    next: Mutex<Option<(Instant, u32)>>,
    turn: Arc<tokio::sync::Mutex<()>>,
    condition: Condition,
}

/// The right to make the one call that probes.
pub(super) type Probe = OwnedMutexGuard<()>;

impl Breaker {
    pub(crate) fn new(plan: BreakerPlan, condition: Condition) -> Self {
        let (failures, next, turn) = Default::default();
        Self { plan, failures, next, turn, condition }
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.failures.load(Ordering::Relaxed) >= self.plan.failures
    }

    /// Waits until the caller may probe, or the circuit has closed. Cancel safe.
    pub(super) async fn admit(&self) -> Option<Probe> {
        let turn = self.turn.clone().lock_owned().await;
        let (due, _) = (*self.next.lock())?;
        sleep_until(due).await;
        Some(turn)
    }

    #[inline]
    pub(super) fn note_success(&self) {
        if self.failures.load(Ordering::Relaxed) > 0 {
            let mut next = self.next.lock();
            self.failures.store(0, Ordering::Relaxed);
            *next = None;
            self.condition.clear();
        }
    }

    pub(super) fn note_failure(&self, error: &HandlerError, was_probe: bool) {
        let mut next = self.next.lock();
        let failures = self.failures.load(Ordering::Relaxed).saturating_add(1);
        self.failures.store(failures, Ordering::Relaxed);
        if failures >= self.plan.failures && (next.is_none() || was_probe) {
            let waits = next.map_or(0, |(_, waits)| waits).saturating_add(1);
            *next = Some((Instant::now() + self.plan.waits.after(waits), waits));
            self.condition
                .set(format_args!("the circuit is open, and only probes are made: {error:#}"));
        }
    }
}
