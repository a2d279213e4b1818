//! Calling a handler with a batch, until each of its messages has a verdict of its own.
//!
//! A retry has only the messages that failed. A batch that fails whole, and would be recovered, is
//! halved again and again, so that only the messages to blame are.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    Span,
    cause::Cause,
    copies::earlier_attempts,
    task::{Assignment, Verdict},
    worker::{Job, Worker, jobs},
};
use crate::{
    config::Recoverer,
    function::{Ack, AckCell, Decision, Failure, Gathered},
    message::Envelope,
};

/// How long halving goes on once its messages are wanted back. To finish spares the broker repeats.
const GRACE: Duration = Duration::from_secs(2);

/// The messages of one call.
struct Group<'a> {
    jobs: Vec<Job<'a>>,
    attempt: u32,
    is_half: bool,
}

impl Worker {
    pub(super) async fn handle_batch(&mut self, assignments: &[Assignment]) {
        let all: Vec<_> = assignments.iter().flat_map(jobs).collect();
        if all.is_empty() || all.iter().any(|job| self.must_not_start(job)) {
            return;
        }
        self.started = all.len();
        if self.is_circuit_open() && !self.await_first_turn(&all).await {
            return;
        }
        let (mut verdicts, mut deadline) = (Vec::with_capacity(all.len()), None);
        let earlier = all.iter().map(|job| earlier_attempts(job.envelope, &self.shared.parts));
        let attempt = earlier.max().unwrap_or(0) + 1;
        let mut groups =
            self.call_batch(Group { jobs: all, attempt, is_half: false }, &mut verdicts).await;
        while let Some(mut group) = groups.pop() {
            let is_admitted = self.await_turn(&group.jobs[0], false).await;
            let is_wanted = |job: &Job<'_>| {
                self.should_hand_back(job) || (!is_admitted && self.shared.is_stopping())
            };
            let mut may_finish =
                || Instant::now() < *deadline.get_or_insert(Instant::now() + GRACE);
            if group.jobs.iter().any(is_wanted) && !(is_admitted && group.is_half && may_finish()) {
                let wanted = group.jobs.extract_if(.., |job| is_wanted(job));
                verdicts.extend(wanted.map(|job| (job.seq, Verdict::HandBack)));
                groups.extend((!group.jobs.is_empty()).then_some(group));
            } else {
                groups.extend(self.call_batch(group, &mut verdicts).await);
            }
        }
        if self.shared.is_transactional() {
            self.keep_together(&mut verdicts);
        }
        verdicts.into_iter().for_each(|(seq, verdict)| self.finish(seq, verdict));
    }

    /// A batch's sends are committed with its first input, so one transaction must settle it all.
    /// If a message is to come again, all do.
    fn keep_together(&mut self, verdicts: &mut [(u64, Verdict)]) {
        let requeues = self.shared.parts.plan.recoverer == Recoverer::Requeue;
        let again = verdicts.iter().find_map(|(_, verdict)| match verdict {
            Verdict::HandBack | Verdict::Requeue => Some(verdict.clone()),
            Verdict::Recover(_) if requeues => Some(Verdict::Requeue),
            _ => None,
        });
        if let Some(again) = again {
            self.drop_all_results();
            verdicts.iter_mut().for_each(|(_, verdict)| *verdict = again.clone());
        }
    }

    /// Makes one call. Returns the groups that need another, with the first of them last.
    async fn call_batch<'a>(
        &mut self,
        Group { jobs: group, attempt, is_half }: Group<'a>,
        verdicts: &mut Vec<(u64, Verdict)>,
    ) -> Vec<Group<'a>> {
        let gathered = Gathered {
            messages: group.iter().map(|job| job.envelope.clone()).collect(),
            redelivered: group.iter().map(|job| job.redelivered).collect(),
            ..Gathered::default()
        };
        let blank = Envelope::new(None);
        let whole = Job { envelope: &blank, batch: Some(&gathered), ..group[0] };
        let result = self.attempt(&whole, attempt).await;
        let result = result.map_err(|error| Failure::new(error, attempt));

        let mut outcomes: Vec<Option<Result<Verdict, Failure>>> = vec![None; group.len()];
        for (place, error) in gathered.failures.lock().drain(..) {
            outcomes[place].get_or_insert(Err(Failure::new(error, attempt)));
        }
        let rest: Vec<_> = (0..group.len()).filter(|place| outcomes[*place].is_none()).collect();
        match &result {
            Ok(verdict) if !rest.is_empty() => {
                self.note_result(Ok(verdict));
                self.claim(&Cause::Joint(spans(rest.iter().map(|place| group[*place].seq)), 1));
            }
            _ => {
                let own = outcomes.iter().flatten().filter_map(|outcome| outcome.as_ref().err());
                let mut errors =
                    result.as_ref().err().into_iter().chain(own).map(|failure| &*failure.error);
                // One bad message fails each half that it is in, which is no run of failures.
                match errors
                    .find(|error| !error.blames_the_message())
                    .filter(|_| !is_half || group.len() == 1)
                {
                    Some(error) => self.note_result(Err(error)),
                    None => self.probe = None,
                }
                self.drop_results();
            }
        }

        let mut groups = Vec::new();
        match result {
            Err(failure)
                if rest.len() > 1
                    && matches!(self.verdict_on(&failure), Some(Verdict::Recover(_))) =>
            {
                let (first, second) = rest.split_at(rest.len() / 2);
                let half = |places: &[usize]| Group {
                    jobs: places.iter().map(|place| group[*place]).collect(),
                    attempt,
                    is_half: true,
                };
                groups.extend([half(second), half(first)]);
            }
            Ok(Verdict::Awaiting(ack, attempt)) => {
                for (place, own) in rest.iter().zip(share(&ack, &rest, &gathered)) {
                    outcomes[*place] = Some(Ok(Verdict::Awaiting(own, attempt)));
                }
            }
            result => rest.iter().for_each(|place| outcomes[*place] = Some(result.clone())),
        }

        let (mut again, mut cause) = (Vec::new(), None);
        for (job, mut outcome) in group.into_iter().zip(outcomes) {
            // Retries that waited on the broker share a batch with first attempts.
            if let (Some(Err(failure)), true) =
                (&mut outcome, self.shared.parts.plan.delays_retries)
            {
                failure.attempts = earlier_attempts(job.envelope, &self.shared.parts) + 1;
            }
            let verdict = match outcome {
                None => continue,
                Some(Ok(verdict)) => verdict,
                Some(Err(failure)) => match self.verdict_on(&failure) {
                    Some(verdict) => verdict,
                    None => {
                        again.push(job);
                        cause.get_or_insert(failure);
                        continue;
                    }
                },
            };
            let verdict = match verdict {
                Verdict::Recover(failure) => self.recover(&job, failure).await,
                verdict => verdict,
            };
            verdicts.push((job.seq, verdict));
        }
        if let Some(failure) = cause {
            self.back_off(&again, &failure).await;
            groups.push(Group { jobs: again, attempt: attempt + 1, is_half: false });
        }
        groups
    }
}

fn spans(seqs: impl Iterator<Item = u64>) -> Arc<[Span]> {
    let mut spans: Vec<Span> = Vec::new();
    for seq in seqs {
        match spans.last_mut() {
            Some(last) if last.end == seq => last.end += 1,
            _ => spans.push(seq..seq + 1),
        }
    }
    spans.into()
}

/// Splits an `Ack` that has outlived its handler into one for each of `places`. Those that are
/// failed meanwhile are rejected.
fn share(whole: &AckCell, places: &[usize], gathered: &Gathered) -> Vec<Arc<AckCell>> {
    let cells: Vec<Arc<AckCell>> = places.iter().map(|_| Arc::default()).collect();
    let acks: Vec<_> = places.iter().copied().zip(cells.iter().cloned().map(Ack::new)).collect();
    let failures = gathered.failures.clone();
    whole.listen(move |decision| {
        let failed: foldhash::HashSet<_> =
            failures.lock().iter().map(|(place, _)| *place).collect();
        for (place, ack) in acks {
            ack.settle(if failed.contains(&place) { Decision::Reject } else { decision });
        }
    });
    cells
}
