//! Calling a handler with a batch, until each of its messages has a verdict of its own.
//!
//! A retry has only the messages that failed. A batch that fails whole, and would be recovered, is
//! halved again and again, so that only the messages to blame are.

use std::sync::Arc;

use super::{
    Span,
    cause::Cause,
    task::{Assignment, Verdict},
    worker::{Job, Worker, jobs},
};
use crate::{
    function::{Ack, AckCell, Decision, Failure, Gathered},
    message::Envelope,
};

/// The messages of one call, and which attempt it is.
type Group<'a> = (Vec<Job<'a>>, u32);

impl Worker {
    pub(super) async fn handle_batch(&mut self, assignments: &[Assignment]) {
        let all: Vec<_> = assignments.iter().flat_map(jobs).collect();
        if all.iter().any(|job| self.must_not_start(job)) {
            return;
        }
        self.started = all.len();
        if self.is_circuit_open() && !self.await_first_turn(&all).await {
            return;
        }
        // They are reported together, so that one transaction settles them all.
        let mut verdicts = Vec::with_capacity(all.len());
        let mut groups = self.call_batch((all, 1), &mut verdicts).await;
        while let Some((group, attempt)) = groups.pop() {
            if self.await_turn(&group[0], false).await {
                groups.extend(self.call_batch((group, attempt), &mut verdicts).await);
            } else {
                verdicts.extend(group.iter().map(|job| (job.seq, Verdict::HandBack)));
            }
        }
        verdicts.into_iter().for_each(|(seq, verdict)| self.finish(seq, verdict));
    }

    /// Makes one call. Returns the groups that need another, with the first of them last.
    async fn call_batch<'a>(
        &mut self,
        (group, attempt): Group<'a>,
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
        let own_failures = outcomes.iter().flatten().filter_map(|outcome| outcome.as_ref().err());
        match &result {
            Ok(_) if !rest.is_empty() => {
                self.note_result(None);
                self.claim(&Cause::Joint(spans(rest.iter().map(|place| group[*place].seq)), 1));
            }
            _ => {
                let mut all = result.as_ref().err().into_iter().chain(own_failures).peekable();
                let first = all.peek().copied();
                let worst = all.find(|failure| self.is_retryable(&failure.error)).or(first);
                self.note_result(worst.map(|failure| &*failure.error));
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
                let half = |places: &[usize]| {
                    (places.iter().map(|place| group[*place]).collect(), attempt)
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
        for (job, outcome) in group.into_iter().zip(outcomes) {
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
            let leaving = again.extract_if(.., |job| self.should_hand_back(job));
            verdicts.extend(leaving.map(|job| (job.seq, Verdict::HandBack)));
            groups.extend((!again.is_empty()).then_some((again, attempt + 1)));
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
