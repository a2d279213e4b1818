//! Calling the handler, and retrying it.

use std::{future::poll_fn, pin::Pin, sync::Arc, task::Poll, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, Sleep, sleep},
};

use super::{Event, Seq, Shared, Span};
use crate::{
    config::AckMode,
    function::{AckCell, Advice, Context, Decision, Failure, HandlerError, Invoker, Received},
    message::Envelope,
    output::{Outbox, Output, is_overdue},
};

pub(super) struct Job {
    pub(super) seq: Seq,
    pub(super) envelope: Envelope,
    pub(super) redelivered: bool,
}

pub(super) enum Task {
    Handle(Vec<Job>),
    /// Call the recoverer function, for a failure that came after the handler had returned.
    Recover(Job, Failure),
}

/// What a worker made of a delivery.
pub(super) enum Verdict {
    Handled,
    /// The handler returned on this attempt, and its `Ack` lives on.
    Awaiting(Arc<AckCell>, u32),
    Requeue,
    Discard(Failure),
    Recover(Failure),
    /// The recoverer function failed too.
    DeadLetter(Failure),
    /// The app is stopping.
    HandBack,
}

/// A worker reports at the end of its task, and before that whenever it has to wait.
#[derive(Default)]
pub(super) struct Report {
    pub(super) worker: usize,
    pub(super) verdicts: Vec<(Span, Verdict)>,
    pub(super) outputs: Vec<Envelope>,
    /// For each output, the inputs that it came from.
    pub(super) causes: Vec<Span>,
    pub(super) unstarted: Vec<Seq>,
    /// At the end of a task.
    pub(super) pace: Option<Pace>,
}

/// See [`Window::observe`](super::window::Window::observe).
pub(super) struct Pace {
    pub(super) count: usize,
    pub(super) took: Duration,
    pub(super) in_one_go: Option<usize>,
}

pub(super) struct Worker {
    index: usize,
    shared: Arc<Shared>,
    handler: Box<dyn Invoker>,
    recoverer: Option<Box<dyn Invoker>>,
    outbox: Outbox,
    report: Report,
    jobs: std::vec::IntoIter<Job>,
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
            report: Report::default(),
            jobs: Vec::new().into_iter(),
            finished: 0,
            in_one_go: None,
        }
    }

    pub(super) async fn run(mut self, mut tasks: mpsc::UnboundedReceiver<Task>) {
        while let Some(task) = tasks.recv().await {
            let start = Instant::now();
            match task {
                Task::Handle(jobs) => self.handle_all(jobs, start).await,
                Task::Recover(job, failure) => {
                    let verdict = self.recover(&job, failure).await;
                    self.finish(job.seq, verdict);
                }
            }
            let (count, in_one_go) = (std::mem::take(&mut self.finished), self.in_one_go.take());
            self.send_report(Some(Pace { count, took: start.elapsed(), in_one_go }));
        }
    }

    async fn handle_all(&mut self, jobs: Vec<Job>, start: Instant) {
        if self.shared.parts.output.is_some() {
            self.outbox.messages.reserve(jobs.len());
            self.report.causes.reserve(jobs.len());
        }
        self.jobs = jobs.into_iter();
        while !self.should_hand_back()
            && let Some(job) = self.jobs.next()
        {
            let verdict = self.handle(&job).await;
            self.finish(job.seq, verdict);
            if self.outbox.is_full() || is_overdue(self.finished, start) {
                break;
            }
        }
    }

    /// One delivery's life, up to its verdict.
    async fn handle(&mut self, job: &Job) -> Verdict {
        let mut attempt = 1;
        loop {
            let error = match self.attempt(job, attempt).await {
                Ok(Verdict::Recover(failure)) => return Box::pin(self.recover(job, failure)).await,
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
                return Box::pin(self.recover(job, Failure::new(error, attempt))).await;
            }
            if !Box::pin(self.back_off(job, attempt, error)).await {
                return Verdict::HandBack;
            }
            attempt += 1;
        }
    }

    async fn attempt(&mut self, job: &Job, attempt: u32) -> Result<Verdict, HandlerError> {
        let ack =
            (self.shared.parts.plan.ack_mode == AckMode::Manual).then(Arc::<AckCell>::default);
        let received = Received {
            envelope: &job.envelope,
            attempt,
            redelivered: job.redelivered,
            ack: ack.as_ref(),
            failure: None,
        };
        let result = self.call(job.seq, received).await;
        match ack {
            None => result.map(|()| Verdict::Handled),
            Some(ack) => self.judge(job, attempt, result, ack),
        }
    }

    /// Weighs what the handler did with its `Ack` against what it returned.
    fn judge(
        &mut self,
        job: &Job,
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
                self.outbox.messages.truncate(self.report.causes.len());
                Err(Decision::Dropped.error())
            }
            (None, Ok(())) => Ok(Verdict::Awaiting(ack, attempt)),
            (_, Err(error)) => Err(error),
        }
    }

    /// Returns whether to try again.
    async fn back_off(&mut self, job: &Job, attempt: u32, error: HandlerError) -> bool {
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
                shared.stop.run_until_cancelled(sleep(wait)).await;
            } else {
                sleep(wait).await;
            }
        }
        let goes_on = !self.should_hand_back();
        shared.metrics.lock().retried += u64::from(goes_on);
        goes_on
    }

    /// Calls the recoverer if it is a function, here so that order holds. The pump has the others.
    async fn recover(&mut self, job: &Job, failure: Failure) -> Verdict {
        if self.recoverer.is_none() {
            return Verdict::Recover(failure);
        }
        let received = Received {
            envelope: &job.envelope,
            attempt: 1,
            redelivered: job.redelivered,
            ack: None,
            failure: Some(&failure),
        };
        match self.call(job.seq, received).await {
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

    /// Calls the handler, or with a failure the recoverer, within `consumer.timeout`.
    fn call(
        &mut self,
        seq: Seq,
        received: Received<'_>,
    ) -> impl Future<Output = Result<(), HandlerError>> {
        // Only a call that has to wait pays for a report and a timer.
        let mut has_waited = false;
        let mut deadline: Option<Pin<Box<Sleep>>> = None;
        poll_fn(move |task| {
            let invoker = self
                .recoverer
                .as_mut()
                .filter(|_| received.failure.is_some())
                .unwrap_or(&mut self.handler);
            let cx = Context { scope: &self.shared.parts.scope, received: Some(received) };
            if let Poll::Ready(result) = invoker.poll_call(task, &cx, &mut self.outbox) {
                return Poll::Ready(result);
            }
            if let Some(limit) = self.shared.parts.plan.timeout
                && deadline
                    .get_or_insert_with(|| Box::pin(sleep(limit)))
                    .as_mut()
                    .poll(task)
                    .is_ready()
            {
                invoker.cancel();
                return Poll::Ready(Err(format!("the handler timed out after {limit:?}").into()));
            }
            if !std::mem::replace(&mut has_waited, true) {
                self.before_waiting();
                self.pass_on_early_ack(seq, received.ack);
            }
            Poll::Pending
        })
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

    #[inline]
    fn finish(&mut self, seq: Seq, verdict: Verdict) {
        self.finished += 1;
        self.report.causes.resize(self.outbox.messages.len(), seq..seq + 1);
        match (self.report.verdicts.last_mut(), verdict) {
            (Some((span, Verdict::Handled)), Verdict::Handled) if span.end == seq => span.end += 1,
            (_, verdict) => self.report.verdicts.push((seq..seq + 1, verdict)),
        }
    }

    /// Lets the finished messages be settled, and the unstarted ones go to other workers.
    fn before_waiting(&mut self) {
        self.in_one_go.get_or_insert(self.finished);
        if !self.report.verdicts.is_empty() || self.jobs.len() > 0 {
            self.send_report(None);
        }
    }

    fn send_report(&mut self, pace: Option<Pace>) {
        self.shared.send(Event::Report(Report {
            worker: self.index,
            outputs: self.outbox.take(),
            unstarted: self.jobs.by_ref().map(|job| job.seq).collect(),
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
    fn should_hand_back(&self) -> bool {
        self.shared.is_stopping() && self.can_hand_back()
    }
}
