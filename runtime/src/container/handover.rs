//! Giving lanes up: some when the broker revokes them, and all when the app stops.
//!
//! Unstarted messages are put aside, running ones finish, and back-offs end. A broker that settles
//! in order would deliver a finished message again if an earlier one of its lane were left, so
//! such gaps are then filled.

use std::{future::pending, pin::Pin};

use foldhash::{HashMap, HashSet};
use tokio::time::{Sleep, sleep};
use tokio_util::sync::CancellationToken;

use super::pump::Pump;
use crate::{binder::Revocation, function::Reason};

#[derive(Default)]
pub(super) struct Handover {
    /// For each lane: tells workers to start no more of it, and to end its back-offs.
    recalls: HashMap<u32, CancellationToken>,
    revoked: HashSet<u32>,
    stage: Stage,
    has_stopped: bool,
    /// The backlog may hold messages that must not start.
    needs_sweep: bool,
    /// A back-off was ended, so later messages of its key must not fill any gap.
    is_interrupted: bool,
}

#[derive(Default)]
enum Stage {
    #[default]
    Steady,
    Draining(Pin<Box<Sleep>>),
    /// The ledger has their last settlements.
    Dropped,
    /// Those are on their way to the broker.
    Settling,
}

impl Handover {
    /// `stop` cancels it too.
    pub(super) fn recall(&mut self, lane: u32, stop: &CancellationToken) -> CancellationToken {
        self.recalls.entry(lane).or_insert_with(|| stop.child_token()).clone()
    }

    pub(super) fn is_leaving(&self, lane: Option<u32>) -> bool {
        self.has_stopped || lane.is_some_and(|lane| self.revoked.contains(&lane))
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.has_stopped || !matches!(self.stage, Stage::Steady)
    }

    /// A worker has returned messages unstarted, or has left one in its back-off.
    pub(super) fn note_returns(&mut self, is_interrupted: bool) {
        self.needs_sweep |= self.is_under_way();
        self.is_interrupted |= is_interrupted;
    }

    /// Resolves when the revoked lanes' work may take no longer.
    pub(super) async fn deadline(&mut self) {
        match &mut self.stage {
            Stage::Draining(deadline) => deadline.await,
            _ => pending().await,
        }
    }

    /// The subscription is being given all that the ledger has settled.
    #[inline]
    pub(super) fn note_settlements(&mut self) {
        if matches!(self.stage, Stage::Dropped) {
            self.stage = Stage::Settling;
        }
    }

    /// The subscription is gone, and its lanes with it.
    pub(super) fn start_over(&mut self) {
        self.recalls.drain().for_each(|(_, recall)| recall.cancel());
        *self = Self { has_stopped: self.has_stopped, ..Self::default() };
    }
}

impl Pump {
    pub(super) fn on_revocation(&mut self, Revocation { lanes, grace }: Revocation) {
        for lane in &lanes {
            self.handover.recall(*lane, &self.shared.stop).cancel();
        }
        self.handover.revoked = lanes.into_iter().collect();
        self.handover.stage = Stage::Draining(Box::pin(sleep(grace)));
        self.handover.needs_sweep = true;
        self.end_back_offs();
    }

    /// Takes the handover as far as it can go now.
    #[inline]
    pub(super) fn hand_over(&mut self) {
        if self.shared.is_stopping() && !std::mem::replace(&mut self.handover.has_stopped, true) {
            self.handover.needs_sweep = true;
            self.end_back_offs();
        }
        if !self.handover.is_under_way() {
            return;
        }
        if std::mem::take(&mut self.handover.needs_sweep) {
            let waiting = self.backlog.take_all();
            if std::mem::take(&mut self.handover.is_interrupted) {
                for span in &waiting {
                    self.ledger.inputs(span.clone()).for_each(|(_, inputs)| inputs.is_due = false);
                }
            }
            waiting.into_iter().for_each(|span| self.enqueue(span));
        }
        let is_leaving = |lane| self.handover.is_leaving(lane);
        let is_at_work = self.ledger.is_at_work_in(is_leaving);
        if is_at_work || (self.handover.has_stopped && self.ledger.held() > 0) {
            self.shared.parts.flush(Reason::Leaving);
        }
        if is_at_work {
            return;
        }
        // No poll need come for a gap.
        let is_polled = self.shared.parts.function.is_none();
        let gaps = if is_polled { Vec::new() } else { self.ledger.reclaim_gaps(is_leaving) };
        if gaps.is_empty() && matches!(self.handover.stage, Stage::Draining(_)) {
            self.drop_revoked();
        }
        gaps.into_iter().for_each(|span| self.enqueue(span));
    }

    /// Forgets what is left of the revoked lanes, so that no late word about it settles anything.
    pub(super) fn drop_revoked(&mut self) {
        let is_revoked =
            |lane: Option<u32>| lane.is_some_and(|lane| self.handover.revoked.contains(&lane));
        if self.ledger.is_at_work_in(is_revoked) {
            tracing::warn!(
                "{}: partitions were taken away with work unfinished, which will be done again",
                self.shared.name()
            );
        }
        for span in self.ledger.forget(is_revoked) {
            self.transactions.roll_back(span);
        }
        self.handover.stage = Stage::Dropped;
    }

    /// Call this only between transactions.
    #[inline]
    pub(super) fn release_revoked(&mut self) {
        let Handover { stage: stage @ Stage::Settling, revoked, recalls, .. } = &mut self.handover
        else {
            return;
        };
        *stage = Stage::Steady;
        revoked.drain().for_each(|lane| drop(recalls.remove(&lane)));
        self.intake.release();
    }
}
