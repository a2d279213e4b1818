//! Polled and streaming sources.

mod schedule;

use std::{
    future::{pending, poll_fn},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::schedule::Schedule;
use crate::{
    config::PollerSettings,
    control::{BindingState, Part},
    function::{Context, HandlerError, Items, Scope, Supply},
    observe::{Condition, Monitor},
    output::{Flight, Outbox, Outcome, Output, Resolved, Share, is_overdue, make_way},
};

/// A stream that yields this many errors in a row is slowed to one item each `fixed-delay`.
const ERROR_RUN: u32 = 1000;

pub(crate) struct Supplier {
    pub(crate) scope: Arc<Scope>,
    pub(crate) supply: Supply,
    pub(crate) is_polled: bool,
    pub(crate) poller: PollerSettings,
    /// At least one.
    pub(crate) outputs: Vec<Arc<Output>>,
    pub(crate) switch: Part,
}

impl Supplier {
    /// Supplies until the stream ends or the app stops, and then waits for the confirms. A call
    /// that is running may finish, since it may have taken its item from somewhere.
    ///
    /// Returns how many messages were left unconfirmed.
    pub(crate) async fn run(self, monitor: Arc<Monitor>) -> u64 {
        let gate = Gate { switch: &self.switch, stop: &monitor.stop };
        let mut run = Run {
            gate,
            supplier: &self,
            stop: &monitor.stop,
            condition: monitor.condition(&self.scope.binding),
            outbox: Outbox::new(&self.outputs, Some(&self.scope.bridge)),
            flight: Flight::new(&self.outputs[0]),
            errors: 0,
            abandoned: 0,
        };
        if self.is_polled {
            run.poll().await
        } else {
            run.stream().await
        }
        while run.take_outcome().await {}
        // A stream that has ended still answers orders.
        while gate.open().await {
            gate.unless_closed(pending::<()>()).await;
        }
        run.abandoned
    }
}

struct Run<'a> {
    supplier: &'a Supplier,
    gate: Gate<'a>,
    stop: &'a CancellationToken,
    condition: Condition,
    outbox: Outbox,
    flight: Flight<'a>,
    /// In a row.
    errors: u32,
    abandoned: u64,
}

/// Open while the binding and the app are both running.
#[derive(Clone, Copy)]
struct Gate<'a> {
    switch: &'a Part,
    stop: &'a CancellationToken,
}

impl Gate<'_> {
    /// Follows orders until it is open. Returns whether the app is still running.
    async fn open(self) -> bool {
        while !self.stop.is_cancelled() {
            let state = self.switch.wanted();
            self.switch.report(state);
            if state == BindingState::Running {
                return true;
            }
            self.stop.run_until_cancelled(self.switch.wanted_other_than(state)).await;
        }
        false
    }

    async fn unless_closed<T>(self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stop.cancelled() => None,
            _ = self.switch.wanted_other_than(BindingState::Running) => None,
            done = work => Some(done),
        }
    }
}

/// Why a batch was closed.
enum Break {
    More,
    End,
    Panic(HandlerError),
}

impl Run<'_> {
    async fn poll(&mut self) {
        let poller = &self.supplier.poller;
        let mut schedule = Schedule::new(poller);
        while self.gate.open().await {
            if self.gate.unless_closed(schedule.next()).await.is_none() {
                continue;
            }
            for _ in 0..poller.max_messages_per_poll.0.map_or(usize::MAX, |count| count.0) {
                let Some(mut items) = self.call().await else { break };
                if self.send_one(&mut *items).await == 0
                    || self.stop.is_cancelled()
                    || self.supplier.switch.is_halted()
                {
                    break;
                }
            }
        }
    }

    async fn stream(&mut self) {
        let delay = self.supplier.poller.fixed_delay;
        let mut items = loop {
            if !self.gate.open().await {
                return;
            }
            match self.stop.run_until_cancelled(self.call()).await.flatten() {
                Some(items) => break items,
                None if self.pause(delay).await => {}
                None => return,
            }
        };
        while self.gate.open().await {
            let Some(end) = self.gate.unless_closed(self.fill(&mut *items)).await else { continue };
            self.flush().await;
            match end {
                Break::More if self.errors >= ERROR_RUN => _ = self.pause(delay).await,
                Break::More => {}
                Break::End => {
                    return tracing::info!("{}: the stream has ended", self.supplier.scope.binding);
                }
                // To call it again could send again what the stream has sent.
                Break::Panic(error) => return self.condition.end_app(error),
            }
        }
        if items.is_midway() {
            self.send_one(&mut *items).await;
        }
    }

    /// Sends the next item, and says how many messages went.
    async fn send_one(&mut self, items: &mut dyn Items) -> usize {
        let item = poll_fn(|cx| match items.poll_item(cx, &mut self.outbox) {
            Ok(polled) => polled.map(|item| item.unwrap_or(Ok(()))),
            Err(panic) => Poll::Ready(Err(panic)),
        });
        if let Err(error) = item.await {
            self.outbox.roll_back();
            self.condition.set(format_args!("the supplier failed: {error:#}"));
        }
        self.outbox.commit();
        self.flush().await
    }

    async fn call(&mut self) -> Option<Box<dyn Items>> {
        let call = (self.supplier.supply)(&Context { scope: &self.supplier.scope, received: None });
        let items = call.await;
        match &items {
            Ok(_) => self.condition.clear(),
            Err(error) => self.condition.set(format_args!("the supplier failed: {error:#}")),
        }
        items.ok()
    }

    /// Waits for an item, and takes with it those that are ready. Cancel safe: it is pending only
    /// while the outbox is empty.
    async fn fill(&mut self, items: &mut dyn Items) -> Break {
        poll_fn(|cx| {
            let start = Instant::now();
            for taken in 1usize.. {
                match items.poll_item(cx, &mut self.outbox) {
                    Ok(Poll::Ready(Some(Ok(())))) => {
                        self.outbox.commit();
                        self.errors = 0;
                    }
                    Ok(Poll::Ready(Some(Err(error)))) => {
                        self.outbox.roll_back();
                        self.errors = self.errors.saturating_add(1);
                        tracing::error!(
                            "{}: an item was not sent: {error:#}",
                            self.supplier.scope.binding
                        );
                    }
                    Ok(Poll::Ready(None)) => return Poll::Ready(Break::End),
                    Ok(Poll::Pending) if self.outbox.committed() == 0 => return Poll::Pending,
                    Ok(Poll::Pending) => break,
                    Err(panic) => return Poll::Ready(Break::Panic(panic)),
                }
                if self.outbox.is_full() || self.errors >= ERROR_RUN || is_overdue(taken, start) {
                    break;
                }
            }
            Poll::Ready(Break::More)
        })
        .await
    }

    /// Submits the outbox, waits until there is room for more, and says how many messages went.
    async fn flush(&mut self) -> usize {
        let count = self.outbox.committed();
        for Share { output, messages, .. } in self.outbox.take() {
            self.flight.submit(self.supplier.scope.bridge.route(&output), messages, || true);
        }
        while let Some(resolved) = self.flight.try_next() {
            self.note(resolved);
        }
        while self.flight.is_saturated() {
            self.take_outcome().await;
        }
        make_way().await;
        count
    }

    async fn take_outcome(&mut self) -> bool {
        self.flight.next().await.map(|resolved| self.note(resolved)).is_some()
    }

    fn note(&mut self, Resolved { tokens, outcome }: Resolved) {
        let count = tokens.end - tokens.start;
        match outcome {
            Outcome::Confirmed(_) => {}
            Outcome::Refused(error) => {
                tracing::error!(
                    "{}: {count} messages were not sent: {error}",
                    self.supplier.scope.binding
                );
            }
            Outcome::Abandoned { .. } => self.abandoned += count,
        }
    }

    /// Returns whether the app is still running.
    async fn pause(&mut self, wait: Duration) -> bool {
        self.stop.run_until_cancelled(sleep(wait)).await.is_some()
    }
}
