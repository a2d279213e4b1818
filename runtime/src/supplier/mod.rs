//! Polled and streaming sources.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    config::PollerSettings,
    function::{Context, HandlerError, Items, Scope, Supply},
    observe::{Condition, Monitor},
    output::{Flight, Outbox, Outcome, Output, Resolved, is_overdue, make_way},
};

/// A stream that yields this many errors in a row is slowed to one item each `fixed-delay`.
const ERROR_RUN: u32 = 1000;

pub(crate) struct Supplier {
    pub(crate) scope: Scope,
    pub(crate) supply: Supply,
    pub(crate) is_polled: bool,
    pub(crate) poller: PollerSettings,
    pub(crate) output: Arc<Output>,
}

impl Supplier {
    /// Supplies until the stream ends or the app stops, and then waits for the confirms. A call
    /// that is running may finish, since it may have taken its item from somewhere.
    ///
    /// Returns how many messages were left unconfirmed.
    pub(crate) async fn run(self, monitor: Arc<Monitor>) -> u64 {
        let mut run = Run {
            supplier: &self,
            stop: &monitor.stop,
            condition: monitor.condition(&self.scope.binding),
            outbox: self.output.outbox(),
            flight: Flight::new(&self.output),
            errors: 0,
            abandoned: 0,
        };
        if self.is_polled {
            run.poll().await
        } else {
            run.stream().await
        }
        while run.take_outcome().await {}
        run.abandoned
    }
}

struct Run<'a> {
    supplier: &'a Supplier,
    stop: &'a CancellationToken,
    condition: Condition,
    outbox: Outbox,
    flight: Flight<'a>,
    /// In a row.
    errors: u32,
    abandoned: u64,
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
        let mut wait = poller.initial_delay;
        while self.pause(wait).await {
            for _ in 0..poller.max_messages_per_poll.0.map_or(usize::MAX, |count| count.0) {
                let Some(mut items) = self.call().await else { break };
                let filled = poll_fn(|cx| Poll::Ready(items.poll_item(cx, &mut self.outbox))).await;
                if let Err(error) | Ok(Poll::Ready(Some(Err(error)))) = filled {
                    self.condition.set(format_args!("the supplier failed: {error:#}"));
                }
                if self.flush().await == 0 || self.stop.is_cancelled() {
                    break;
                }
            }
            wait = poller.fixed_delay;
        }
    }

    async fn stream(&mut self) {
        let delay = self.supplier.poller.fixed_delay;
        let mut items = loop {
            match self.stop.run_until_cancelled(self.call()).await.flatten() {
                Some(items) => break items,
                None if self.pause(delay).await => {}
                None => return,
            }
        };
        while let Some(end) = self.stop.run_until_cancelled(self.fill(&mut *items)).await {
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
    }

    async fn call(&self) -> Option<Box<dyn Items>> {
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
                    Ok(Poll::Ready(Some(Ok(())))) => self.errors = 0,
                    Ok(Poll::Ready(Some(Err(error)))) => {
                        self.errors = self.errors.saturating_add(1);
                        tracing::error!(
                            "{}: an item was not sent: {error:#}",
                            self.supplier.scope.binding
                        );
                    }
                    Ok(Poll::Ready(None)) => return Poll::Ready(Break::End),
                    Ok(Poll::Pending) if self.outbox.messages.is_empty() => return Poll::Pending,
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
        let count = self.outbox.messages.len();
        if let Some(batch) = self.outbox.take() {
            self.flight.submit(batch, || true);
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
    async fn pause(&self, wait: Duration) -> bool {
        self.stop.run_until_cancelled(sleep(wait)).await.is_some()
    }
}
