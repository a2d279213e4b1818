//! Consume, transform and produce as one, on a transactional binder.
//!
//! What an input sends is staged beside it, and reaches the broker only in the transaction that
//! settles it. So a transaction holds whole prefixes of lanes, as many as finished during the last
//! one, and no failed attempt or slow handler keeps one open.

use std::{collections::BTreeMap, fmt::Display, future::pending, time::Duration};

use foldhash::HashMap;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::sleep;

use super::{Seq, Span, cause::Cause, copies, pump::Pump, recovery::refusal};
use crate::{
    binder::{
        Aborted, BinderError, Envelope, Envelopes, ErrorKind, Settlement, Target, Transaction,
    },
    config::{BackOff, Recoverer},
    function::Failure,
    output::{Joined, Route},
};

const WAITS: BackOff =
    BackOff { initial: Duration::from_millis(50), multiplier: 2.0, max: Duration::from_secs(2) };
const LAST_TRY: u32 = 5;

#[derive(Default)]
pub(super) struct Transactions {
    staged: BTreeMap<Seq, Staged>,
    /// The size of what is staged or being committed.
    pub(super) bytes: usize,
    current: Option<Current>,
}

struct Staged {
    /// To recover, should one of the sends be refused: the input, or the batch that it is first in.
    inputs: Envelopes,
    /// With no route, the input's dead letter.
    sends: Vec<(Option<Route>, Envelope)>,
}

struct Current {
    settlements: Vec<Settlement>,
    staged: Vec<Staged>,
    /// As in [`Transaction::sends`]: the route, and for each message an index into `staged`.
    senders: Vec<(Option<Route>, Vec<usize>)>,
    /// How often it was postponed.
    failures: u32,
    /// A commit, or with `None` for its result, the wait before another.
    step: BoxFuture<'static, Option<Result<(), Aborted>>>,
}

impl Staged {
    fn size(&self) -> usize {
        self.sends.iter().map(|(_, envelope)| envelope.size()).sum()
    }
}

impl Transactions {
    pub(super) fn is_busy(&self) -> bool {
        self.current.is_some()
    }

    /// Drops what these inputs have sent.
    pub(super) fn roll_back(&mut self, span: Span) {
        let dropped = self.staged.extract_if(span, |_, _| true);
        self.bytes -= dropped.map(|(_, staged)| staged.size()).sum::<usize>();
    }

    /// Cancel safe.
    pub(super) async fn step(&mut self) -> Option<Result<(), Aborted>> {
        match &mut self.current {
            Some(current) => current.step.as_mut().await,
            None => pending().await,
        }
    }
}

impl Pump {
    /// A batch is of one lane, so none of its inputs is settled before its first.
    pub(super) fn stage(&mut self, cause: &Cause, Joined { route, envelope }: Joined) {
        self.stage_on(cause, Some(route), envelope);
    }

    pub(super) fn stage_dead_letter(&mut self, seq: Seq, letter: Envelope) {
        self.stage_on(&Cause::Each(seq..seq + 1), None, letter);
    }

    fn stage_on(&mut self, cause: &Cause, route: Option<Route>, envelope: Envelope) {
        let seq = cause.inputs()[0].start;
        let Some(input) = self.ledger.message(seq) else { return };
        let first = || {
            let all =
                cause.inputs().iter().cloned().flatten().filter_map(|seq| self.ledger.message(seq));
            let inputs = match cause {
                Cause::Each(_) => input.clone().into(),
                Cause::Joint(..) => Vec::from_iter(all.cloned()).into(),
            };
            Staged { inputs, sends: Vec::with_capacity(1) }
        };
        self.transactions.bytes += envelope.size();
        self.transactions.staged.entry(seq).or_insert_with(first).sends.push((route, envelope));
    }

    /// Commits whatever has finished. Requires that no transaction is under way.
    pub(super) fn begin_transaction(&mut self) {
        let (settlements, base) = (self.ledger.take_settlements(), self.ledger.base());
        let mut staged = Vec::new();
        for Settlement { deliveries, .. } in &settlements {
            let span = base + deliveries.start..base + deliveries.end;
            staged.extend(self.transactions.staged.extract_if(span, |_, _| true).map(|(_, s)| s));
        }
        if !settlements.is_empty() {
            self.commit(settlements, staged, 0);
        }
    }

    fn commit(&mut self, settlements: Vec<Settlement>, staged: Vec<Staged>, failures: u32) {
        let dead_letters = Target::DeadLetters(self.shared.parts.source.clone());
        let (mut sends, mut senders) = (Vec::new(), Vec::new());
        // A destination that is not a binding can have had several routes.
        let (mut by_route, mut by_target) = (HashMap::default(), HashMap::default());
        for (sender, Staged { sends: own, .. }) in staged.iter().enumerate() {
            for (route, envelope) in own {
                let place = *by_route.entry(route.as_ref().map(Route::id)).or_insert_with(|| {
                    let target = route.as_ref().map_or(&dead_letters, Route::target);
                    *by_target.entry(target).or_insert_with(|| {
                        sends.push((target.clone(), Vec::new()));
                        senders.push((route.clone(), Vec::new()));
                        sends.len() - 1
                    })
                });
                sends[place].1.push(envelope.clone());
                senders[place].1.push(sender);
            }
        }
        let commit = self.intake.transact(Transaction { settlements: settlements.clone(), sends });
        let step = commit.map(Some).boxed();
        self.transactions.current = Some(Current { settlements, staged, senders, failures, step });
    }

    pub(super) fn on_transaction(&mut self, result: Option<Result<(), Aborted>>) {
        let Some(mut current) = self.transactions.current.take() else { return };
        match result {
            Some(Ok(())) => return self.on_commit(current),
            Some(Err(Aborted::Failed(error))) => return self.resubscribe(error),
            Some(Err(Aborted::Postponed(error))) => {
                return self
                    .postpone(current, format_args!("cannot commit, and will try again: {error}"));
            }
            Some(Err(Aborted::Refused { target, message, error })) => {
                let (Some(_), senders) = &current.senders[target] else {
                    return self.postpone(current, refusal(&error));
                };
                self.recover_staged(&mut current.staged[senders[message]], &error);
            }
            None => {}
        }
        self.commit(current.settlements, current.staged, current.failures);
    }

    fn on_commit(&mut self, Current { staged, senders, .. }: Current) {
        self.transactions.bytes -= staged.iter().map(Staged::size).sum::<usize>();
        for (route, senders) in senders {
            match route {
                Some(route) => route.count_published(senders.len()),
                None => self.shared.parts.metrics.lock().dead_lettered += senders.len() as u64,
            }
        }
        self.intake.note_progress();
        self.recovery.condition.clear();
    }

    /// The input has left the ledger, so it can only be dead-lettered or discarded.
    fn recover_staged(&mut self, staged: &mut Staged, error: &BinderError) {
        let (parts, failure) = (&self.shared.parts, Failure::of_output(error));
        self.transactions.bytes -= staged.size();
        staged.sends.clear();
        for input in &*staged.inputs {
            let fate = if parts.plan.recoverer == Recoverer::Discard {
                parts.metrics.lock().discarded += 1;
                "is discarded".to_owned()
            } else {
                staged.sends.push((None, copies::dead_letter(input, &failure, parts)));
                copies::fate(parts)
            };
            self.shared.log_failure(input, &fate, &failure);
        }
        self.transactions.bytes += staged.size();
    }

    /// Tries again after a wait, though not for long if the lanes are being given up.
    fn postpone(&mut self, mut current: Current, why: impl Display) {
        self.recovery.condition.set(&why);
        current.failures = current.failures.saturating_add(1);
        if self.handover.is_under_way() && current.failures > LAST_TRY {
            return self.resubscribe(BinderError::new(ErrorKind::Transient, why));
        }
        current.step = sleep(WAITS.after(current.failures)).map(|()| None).boxed();
        self.transactions.current = Some(current);
    }

    fn resubscribe(&mut self, error: BinderError) {
        self.intake.fail(&error);
        self.start_over();
    }
}
