//! Calling the handler, and retrying it.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{self, Poll, ready},
};

use tokio::{
    sync::mpsc,
    time::{Instant, Sleep, sleep},
};

use tokio_util::sync::CancellationToken;

use super::{
    Event, Seq, Shared, Span,
    ledger::Cause,
    task::{Assignment, Pace, Report, Task, Verdict},
};
use crate::{
    binder::Delivery,
    config::AckMode,
    function::{AckCell, Advice, Context, Decision, Failure, HandlerError, Invoker, Received},
    message::Envelope,
    output::{Call, Outbox, Output, is_overdue},
};

/// One message.
struct Job<'a> {
    seq: Seq,
    envelope: &'a Envelope,
    redelivered: bool,
    recall: Option<&'a CancellationToken>,
}

impl<'a> Job<'a> {
    #[inline]
    fn received(&self, attempt: u32) -> Received<'a> {
        Received {
            envelope: self.envelope,
            attempt,
            redelivered: self.redelivered,
            ack: None,
            failure: None,
        }
    }
}

/// A call that did not finish at once, with its deadline. Only such a call pays for a timer.
struct Wait(Option<Pin<Box<Sleep>>>);

fn jobs<'a>(
    first: Seq,
    delivery: &'a Delivery,
    recall: Option<&'a CancellationToken>,
) -> impl Iterator<Item = Job<'a>> {
    let redelivered = delivery.redeliveries > 0;
    (first..).zip(&*delivery.messages).map(move |(seq, envelope)| Job {
        seq,
        envelope,
        redelivered,
        recall,
    })
}

pub(super) struct Worker {
    index: usize,
    shared: Arc<Shared>,
    handler: Box<dyn Invoker>,
    recoverer: Option<Box<dyn Invoker>>,
    outbox: Outbox,
    /// The latest call, on a transactional binder.
    call: Option<Call>,
    report: Report,
    /// How many messages in the outbox have a cause in the report.
    caused: usize,
    /// The task's messages, until the unstarted ones are given up.
    assigned: Vec<Span>,
    started: usize,
    finished: usize,
    in_one_go: Option<usize>,
}

impl Worker {
    pub(super) fn new(index: usize, shared: Arc<Shared>) -> Self {
        Self {
            index,
            handler: shared.parts.function.invoker(),
            recoverer: shared.parts.recoverer.as_ref().map(|function| function.invoker()),
            outbox: shared.output().map(Output::outbox).unwrap_or_default(),
            shared,
            call: None,
            report: Report::default(),
            caused: 0,
            assigned: Vec::new(),
            started: 0,
            finished: 0,
            in_one_go: None,
        }
    }

    pub(super) async fn run(mut self, mut tasks: mpsc::UnboundedReceiver<Task>) {
        while let Some(task) = tasks.recv().await {
            let start = Instant::now();
            match task {
                Task::Handle(assignments) => self.handle_all(&assignments, start).await,
                Task::Recover(seq, delivery, failure) => {
                    for job in jobs(seq, &delivery, None) {
                        let verdict = self.recover(&job, failure.clone()).await;
                        self.finish(job.seq, verdict);
                    }
                }
            }
            let (count, in_one_go) = (std::mem::take(&mut self.finished), self.in_one_go.take());
            self.send_report(Some(Pace { count, took: start.elapsed(), in_one_go }));
        }
    }

    async fn handle_all(&mut self, assignments: &[Assignment], start: Instant) {
        let spans = assignments.iter().map(|Assignment { first, delivery, .. }| {
            *first..first + delivery.messages.len() as u64
        });
        self.assigned.extend(spans);
        self.started = 0;
        for Assignment { first, delivery, recall, is_due } in assignments {
            for job in jobs(*first, delivery, recall.as_ref()) {
                if self.should_hand_back(&job) && !is_due {
                    return;
                }
                self.started += 1;
                match self.attempt(&job, 1).await {
                    Ok(Verdict::Handled) => self.finish(job.seq, Verdict::Handled),
                    first => {
                        let verdict = self.persist(&job, first).await;
                        self.finish(job.seq, verdict);
                    }
                }
                if self.assigned.is_empty()
                    || self.outbox.is_full()
                    || is_overdue(self.finished, start)
                {
                    return;
                }
            }
        }
    }

    /// A delivery's life from the result of its first attempt to its verdict.
    async fn persist(
        &mut self,
        job: &Job<'_>,
        mut result: Result<Verdict, HandlerError>,
    ) -> Verdict {
        let mut attempt = 1;
        loop {
            let error = match result {
                Ok(Verdict::Recover(failure)) => return self.recover(job, failure).await,
                Ok(verdict) => return verdict,
                Err(error) => error,
            };
            let plan = &self.shared.parts.plan;
            let is_retryable = match error.advice() {
                Advice::Requeue => return Verdict::Requeue,
                Advice::Discard => return Verdict::Discard(Failure::new(error, attempt)),
                Advice::Reject => false,
                Advice::Retry => true,
                Advice::None => plan.default_retryable,
            };
            if !is_retryable || attempt >= plan.max_attempts {
                return self.recover(job, Failure::new(error, attempt)).await;
            }
            if !self.back_off(job, attempt, error).await {
                self.give_up_unstarted();
                return Verdict::HandBack;
            }
            attempt += 1;
            result = self.attempt(job, attempt).await;
        }
    }

    fn attempt(
        &mut self,
        job: &Job<'_>,
        attempt: u32,
    ) -> impl Future<Output = Result<Verdict, HandlerError>> {
        let mut ack =
            (self.shared.parts.plan.ack_mode == AckMode::Manual).then(Arc::<AckCell>::default);
        let mut wait = None;
        poll_fn(move |task| {
            let received = Received { ack: ack.as_ref(), ..job.received(attempt) };
            let result = ready!(self.poll_call(task, job.seq, received, &mut wait));
            Poll::Ready(match ack.take() {
                None => result.map(|()| Verdict::Handled),
                Some(ack) => self.judge(job, attempt, result, ack),
            })
        })
    }

    /// Weighs what the handler did with its `Ack` against what it returned.
    fn judge(
        &mut self,
        job: &Job<'_>,
        attempt: u32,
        result: Result<(), HandlerError>,
        ack: Arc<AckCell>,
    ) -> Result<Verdict, HandlerError> {
        match (ack.stop_listening(), result) {
            (Some(Decision::Ack), Ok(())) => Ok(Verdict::Handled),
            (Some(Decision::Ack), Err(error)) if self.shared.parts.output.is_none() => {
                tracing::error!(
                    "{}: message {:?} was acknowledged, and then its handler failed: {error:#}",
                    self.shared.name(),
                    job.envelope.id
                );
                Ok(Verdict::Handled)
            }
            (Some(Decision::Requeue), _) => Ok(Verdict::Requeue),
            (Some(Decision::Reject), result) => {
                let error = result.err().unwrap_or_else(|| Decision::Reject.error());
                Ok(Verdict::Recover(Failure::new(error, attempt)))
            }
            (Some(Decision::Dropped), Ok(())) => {
                self.outbox.messages.truncate(self.caused);
                Err(Decision::Dropped.error())
            }
            (None, Ok(())) => Ok(Verdict::Awaiting(ack, attempt)),
            (_, Err(error)) => Err(error),
        }
    }

    /// Returns whether to try again.
    async fn back_off(&mut self, job: &Job<'_>, attempt: u32, error: HandlerError) -> bool {
        let shared = self.shared.clone();
        let wait = shared.parts.plan.back_off.after(attempt);
        tracing::warn!(
            "{}: attempt {attempt} at message {:?} failed, and the next is in {wait:?}: {error:#}",
            shared.name(),
            job.envelope.id
        );
        if !wait.is_zero() {
            self.before_waiting();
            if self.can_hand_back() {
                job.recall.unwrap_or(&shared.stop).run_until_cancelled(sleep(wait)).await;
            } else {
                sleep(wait).await;
            }
        }
        let goes_on = !self.should_hand_back(job);
        shared.metrics.lock().retried += u64::from(goes_on);
        goes_on
    }

    /// Calls the recoverer if it is a function, here so that order holds. The pump has the others.
    async fn recover(&mut self, job: &Job<'_>, failure: Failure) -> Verdict {
        if self.recoverer.is_none() {
            return Verdict::Recover(failure);
        }
        // A function that rejects its input may still have outputs, and a report may go meanwhile.
        self.claim_outputs(job.seq);
        let (received, mut wait) = (Received { failure: Some(&failure), ..job.received(1) }, None);
        match poll_fn(|task| self.poll_call(task, job.seq, received, &mut wait)).await {
            Ok(()) => Verdict::Handled,
            Err(error) => {
                tracing::error!(
                    "{}: the recoverer failed on message {:?}: {error:#}",
                    self.shared.name(),
                    job.envelope.id
                );
                Verdict::DeadLetter(failure)
            }
        }
    }

    /// Polls the handler, or with a failure the recoverer, within `consumer.timeout`.
    #[inline]
    fn poll_call(
        &mut self,
        task: &mut task::Context<'_>,
        seq: Seq,
        received: Received<'_>,
        wait: &mut Option<Wait>,
    ) -> Poll<Result<(), HandlerError>> {
        let invoker = self
            .recoverer
            .as_mut()
            .filter(|_| received.failure.is_some())
            .unwrap_or(&mut self.handler);
        let cx = Context { scope: &self.shared.parts.scope, received: Some(received) };
        let is_first = wait.is_none();
        let polled = if self.shared.is_transactional() {
            if is_first {
                // What an earlier attempt sent is dropped.
                self.call = Some(Call::new(&self.shared.parts.link));
            }
            Call::within(self.call.clone(), || invoker.poll_call(task, &cx, &mut self.outbox))
        } else {
            invoker.poll_call(task, &cx, &mut self.outbox)
        };
        if polled.is_ready() {
            return polled;
        }
        let limit = self.shared.parts.plan.timeout;
        let Wait(deadline) =
            wait.get_or_insert_with(|| Wait(limit.map(|limit| Box::pin(sleep(limit)))));
        if let (Some(limit), Some(deadline)) = (limit, deadline)
            && deadline.as_mut().poll(task).is_ready()
        {
            invoker.cancel();
            return Poll::Ready(Err(format!("the handler timed out after {limit:?}").into()));
        }
        if is_first {
            self.before_waiting();
            self.pass_on_early_ack(seq, received.ack);
        }
        Poll::Pending
    }

    /// A consumer's ack counts at once, however long its handler goes on.
    fn pass_on_early_ack(&self, seq: Seq, ack: Option<&Arc<AckCell>>) {
        let Some(ack) = ack.filter(|_| self.shared.parts.output.is_none()) else { return };
        let shared = self.shared.clone();
        ack.listen(move |decision| {
            if decision == Decision::Ack {
                shared.send(Event::EarlyAck(seq));
            }
        });
    }

    #[inline(always)]
    fn finish(&mut self, seq: Seq, verdict: Verdict) {
        self.finished += 1;
        self.claim_outputs(seq);
        if let Some(call) = self.call.take() {
            self.report.joined.extend(call.end().into_iter().map(|joined| (seq, joined)));
        }
        match (self.report.verdicts.last_mut(), verdict) {
            (Some((span, Verdict::Handled)), Verdict::Handled) if span.end == seq => span.end += 1,
            (_, verdict) => self.report.verdicts.push((seq..seq + 1, verdict)),
        }
    }

    /// Records `seq` as the cause of the outputs that have none yet.
    #[inline(always)]
    fn claim_outputs(&mut self, seq: Seq) {
        for _ in std::mem::replace(&mut self.caused, self.outbox.messages.len())..self.caused {
            match self.report.causes.last_mut() {
                Some(Cause { inputs, count }) if inputs.end == seq => {
                    (inputs.end, *count) = (seq + 1, *count + 1)
                }
                _ => self.report.causes.push(Cause { inputs: seq..seq + 1, count: 1 }),
            }
        }
    }

    /// Lets the finished messages be settled, and the unstarted ones go to other workers.
    fn before_waiting(&mut self) {
        self.in_one_go.get_or_insert(self.finished);
        self.give_up_unstarted();
        if !self.report.verdicts.is_empty() || !self.report.unstarted.is_empty() {
            self.send_report(None);
        }
    }

    fn give_up_unstarted(&mut self) {
        let mut started = self.started as u64;
        for span in self.assigned.drain(..) {
            let skipped = started.min(span.end - span.start);
            started -= skipped;
            self.report
                .unstarted
                .extend(Some(span.start + skipped..span.end).filter(|rest| !rest.is_empty()));
        }
    }

    fn send_report(&mut self, pace: Option<Pace>) {
        self.give_up_unstarted();
        self.caused = 0;
        self.shared.send(Event::Report(Report {
            worker: self.index,
            outputs: self.outbox.take(),
            pace,
            ..std::mem::take(&mut self.report)
        }));
    }

    /// In `none` mode the broker no longer has the message.
    #[inline]
    fn can_hand_back(&self) -> bool {
        self.shared.parts.plan.ack_mode != AckMode::None
    }

    #[inline]
    fn should_hand_back(&self, job: &Job<'_>) -> bool {
        (self.shared.is_stopping() || job.recall.is_some_and(CancellationToken::is_cancelled))
            && self.can_hand_back()
    }
}
