//! What becomes of a message that was not handled.
//!
//! Each method takes over one hold on the input, and sees to it that the hold is dropped.

use std::{collections::VecDeque, time::Duration};

use foldhash::HashMap;
use tokio::sync::mpsc;
use tokio_util::time::DelayQueue;

use super::{Seq, Shared, copies, ledger::Inputs, pump::Pump};
use crate::{
    binder::{BinderError, Disposition, Routing, Target},
    config::Recoverer,
    function::{Advice, Failure},
    observe::Condition,
    output::{Outcome, Output, Reply, Resolved, Submitted},
};

/// However the back-off is set, nothing goes round in a hot loop.
const MIN_WAIT: Duration = Duration::from_millis(10);

/// The timer wheel takes no more than about two years.
const MAX_WAIT: Duration = Duration::from_secs(365 * 86_400);

pub(super) struct Recovery {
    /// Opened on first need.
    dead_letters: Option<Output>,
    retries: Option<Output>,
    /// The retries that are not yet confirmed.
    deferred: HashMap<Seq, Failure>,
    /// The dead letters that are not yet confirmed, and how often each was refused. An input's
    /// number is its copy's token.
    unconfirmed: HashMap<Seq, (Failure, u32)>,
    reply: Reply,
    pub(super) replies: mpsc::UnboundedReceiver<Resolved>,
    /// Inputs in a back-off: to be dead-lettered again if they are in `unconfirmed`, else requeued.
    pub(super) timers: DelayQueue<Seq>,
    /// Failures that wait for a worker to call the recoverer function.
    pub(super) for_function: VecDeque<(Seq, Failure)>,
    pub(super) condition: Condition,
}

impl Recovery {
    pub(super) fn new(shared: &Shared) -> Self {
        let (reply, replies) = mpsc::unbounded_channel();
        Self {
            dead_letters: None,
            retries: None,
            deferred: HashMap::default(),
            unconfirmed: HashMap::default(),
            reply,
            replies,
            timers: DelayQueue::new(),
            for_function: VecDeque::new(),
            condition: shared.parts.monitor.condition(shared.name()),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unconfirmed.is_empty()
            && self.deferred.is_empty()
            && self.timers.is_empty()
            && self.for_function.is_empty()
    }
}

pub(super) fn refusal(error: &BinderError) -> String {
    format!("cannot dead-letter, so the message is held: {error}")
}

fn confirmed(seq: Seq) -> Resolved {
    Resolved { tokens: seq..seq + 1, outcome: Outcome::Confirmed(Routing::Routed) }
}

impl Pump {
    /// Applies the configured recoverer, once for an input however many of its outputs fail.
    pub(super) fn recover(&mut self, seq: Seq, failure: Failure) {
        let Some(input) = self.ledger.input(seq) else { return };
        if std::mem::replace(&mut input.is_recovering, true) {
            return self.ledger.release(seq..seq + 1);
        }
        self.transactions.roll_back(seq..seq + 1);
        let can_nack = self.can_settle_singly(seq);
        match &self.shared.parts.plan.recoverer {
            Recoverer::Nack if can_nack => {
                self.log(seq, "goes to the broker's dead-lettering", &failure);
                self.ledger.conclude(seq, Some(Disposition::Nack));
            }
            Recoverer::DeadLetter | Recoverer::Nack => self.dead_letter(seq, failure),
            Recoverer::Requeue => {
                self.log(seq, "will be requeued", &failure);
                self.requeue(seq);
            }
            Recoverer::Discard => self.discard(seq, &failure),
            Recoverer::Function(..) => self.recovery.for_function.push_back((seq, failure)),
        }
    }

    /// For a failure that no attempt can follow.
    pub(super) fn give_up(&mut self, seq: Seq, failure: &Failure) {
        match failure.error.advice() {
            Advice::Requeue => self.requeue(seq),
            Advice::Discard => self.discard(seq, failure),
            _ => self.recover(seq, failure.clone()),
        }
    }

    /// Recovers an input that must not be handled, now or on another delivery.
    pub(super) fn turn_away(&mut self, seq: Seq, failure: Failure) {
        match self.shared.parts.plan.recoverer {
            Recoverer::Requeue => self.dead_letter(seq, failure),
            _ => self.recover(seq, failure),
        }
    }

    pub(super) fn discard(&mut self, seq: Seq, failure: &Failure) {
        self.log(seq, "is discarded", failure);
        self.shared.parts.metrics.lock().discarded += 1;
        self.transactions.roll_back(seq..seq + 1);
        self.ledger.release(seq..seq + 1);
    }

    pub(super) fn requeue(&mut self, seq: Seq) {
        self.transactions.roll_back(seq..seq + 1);
        match self.ledger.input(seq) {
            Some(input) if self.handover.is_leaving(input.delivery.lane) => self.hand_back(seq),
            Some(input) => {
                input.is_recovering = true;
                let deliveries = input.delivery.redeliveries.saturating_add(1);
                self.wait(seq, deliveries);
            }
            None => {}
        }
    }

    pub(super) fn dead_letter(&mut self, seq: Seq, failure: Failure) {
        self.log(seq, &copies::fate(&self.shared.parts), &failure);
        if self.shared.is_transactional()
            && let Some(input) = self.ledger.message(seq)
        {
            let letter = copies::dead_letter(input, &failure, &self.shared.parts);
            self.transactions.roll_back(seq..seq + 1);
            self.stage_dead_letter(seq, letter);
            return self.ledger.release(seq..seq + 1);
        }
        self.recovery.unconfirmed.insert(seq, (failure, 0));
        self.send_dead_letter(seq);
    }

    /// Has the broker deliver a copy after the back-off, and acknowledges the input once it has that.
    pub(super) fn retry_later(&mut self, seq: Seq, failure: Failure) {
        let Some(input) = self.ledger.message(seq) else { return };
        let (parts, Failure { error, attempts }) = (&self.shared.parts, &failure);
        tracing::warn!(
            "{}: attempt {attempts} at message {:?} failed, and the next is in {:?}: {error:#}",
            self.shared.name(),
            input.id,
            parts.plan.back_off.after(*attempts)
        );
        let copy = copies::retry(input, *attempts, parts);
        let Recovery { retries, deferred, reply, .. } = &mut self.recovery;
        deferred.insert(seq, failure);
        let output = retries.get_or_insert_with(|| {
            let name = format!("{} (retries)", parts.source.binding);
            parts.registry.copies(name, Target::Retries(parts.source.clone()), &parts.link)
        });
        if output.submit(copy.into(), || true, || (reply.clone(), seq)) == Submitted::Confirmed {
            self.on_copy(confirmed(seq));
        }
    }

    /// Leaves an input for the broker to deliver again. One that the broker no longer has is kept
    /// as a dead letter.
    pub(super) fn hand_back(&mut self, seq: Seq) {
        if self.ledger.input(seq).is_some_and(|input| !input.is_unsettled) {
            return self.dead_letter(
                seq,
                Failure::new("the app stopped before the message was handled", 0),
            );
        }
        self.ledger.conclude(seq, None);
    }

    /// Ends each back-off in the lanes that are being given up.
    pub(super) fn end_back_offs(&mut self) {
        let mut waiting = Vec::new();
        while let Some(key) = self.recovery.timers.peek() {
            waiting.push(self.recovery.timers.remove(&key));
        }
        for timer in waiting {
            let seq = *timer.get_ref();
            let lane = self.ledger.input(seq).and_then(|input| input.delivery.lane);
            if !self.handover.is_leaving(lane) {
                self.recovery.timers.insert_at(seq, timer.deadline());
            } else if self.recovery.unconfirmed.contains_key(&seq) {
                self.send_dead_letter(seq);
            } else {
                self.hand_back(seq);
            }
        }
    }

    pub(super) fn on_timer(&mut self, seq: Seq) {
        if self.recovery.unconfirmed.contains_key(&seq) {
            self.send_dead_letter(seq);
        } else if self.can_settle_singly(seq) {
            self.ledger.conclude(seq, Some(Disposition::Requeue));
        } else if let Some(input) = self.ledger.input(seq) {
            input.delivery.redeliveries = input.delivery.redeliveries.saturating_add(1);
            input.is_recovering = false;
            self.enqueue(seq..seq + 1);
        }
    }

    pub(super) fn on_copy(&mut self, Resolved { tokens, outcome }: Resolved) {
        let seq = tokens.start;
        match (self.recovery.deferred.remove(&seq), outcome) {
            (None, outcome) => self.on_dead_letter(seq, outcome),
            (Some(_), Outcome::Confirmed(_)) => {
                self.shared.parts.metrics.lock().retried += 1;
                self.ledger.release(seq..seq + 1);
            }
            (Some(failure), Outcome::Refused(error)) => {
                tracing::error!("{}: cannot retry on the broker: {error}", self.shared.name());
                self.recover(seq, failure);
            }
            (Some(_), Outcome::Abandoned { .. }) => self.hand_back(seq),
        }
    }

    fn on_dead_letter(&mut self, seq: Seq, outcome: Outcome) {
        let is_leaving = |input: &mut Inputs| {
            input.is_unsettled && self.handover.is_leaving(input.delivery.lane)
        };
        let hands_back = self.ledger.input(seq).is_none_or(is_leaving);
        let fate = match outcome {
            Outcome::Confirmed(_) => {
                self.recovery.condition.clear();
                self.shared.parts.metrics.lock().dead_lettered += 1;
                Some(Disposition::Ack)
            }
            Outcome::Refused(error) if !hands_back => {
                self.recovery.condition.set(refusal(&error));
                let Some((_, refusals)) = self.recovery.unconfirmed.get_mut(&seq) else { return };
                *refusals = refusals.saturating_add(1);
                let refusals = *refusals;
                return self.wait(seq, refusals);
            }
            Outcome::Refused(_) | Outcome::Abandoned { .. } => None,
        };
        self.recovery.unconfirmed.remove(&seq);
        self.ledger.conclude(seq, fate);
    }

    fn send_dead_letter(&mut self, seq: Seq) {
        let Recovery { dead_letters, unconfirmed, reply, .. } = &mut self.recovery;
        let (Some(input), Some((failure, _))) = (self.ledger.message(seq), unconfirmed.get(&seq))
        else {
            unconfirmed.remove(&seq);
            return;
        };
        let parts = &self.shared.parts;
        let copy = copies::dead_letter(input, failure, parts);
        let output = dead_letters.get_or_insert_with(|| {
            let name = format!("{} (dead letters)", parts.source.binding);
            parts.registry.copies(name, Target::DeadLetters(parts.source.clone()), &parts.link)
        });
        if output.submit(copy.into(), || true, || (reply.clone(), seq)) == Submitted::Confirmed {
            self.on_copy(confirmed(seq));
        }
    }

    fn wait(&mut self, seq: Seq, failures: u32) {
        let wait = self.shared.parts.plan.back_off.after(failures);
        self.recovery.timers.insert(seq, wait.clamp(MIN_WAIT, MAX_WAIT));
    }

    /// Whether the broker can still be told something other than an ack about this input.
    fn can_settle_singly(&mut self, seq: Seq) -> bool {
        !self.shared.parts.link.capabilities.settles_in_order
            && self.ledger.input(seq).is_some_and(|input| input.is_unsettled)
    }

    fn log(&self, seq: Seq, fate: &str, failure: &Failure) {
        if let Some(input) = self.ledger.message(seq) {
            self.shared.log_failure(input, fate, failure);
        }
    }
}
