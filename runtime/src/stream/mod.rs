//! Running a function over a stream: its calls, its outputs, and the return of its inputs.

mod sent;

use std::{future::poll_fn, iter::repeat_n, ops::Range, sync::Arc, task::Poll, time::Duration};

use tokio::time::{Instant, sleep};

use self::sent::Sent;
use crate::{
    function::{Context, Failure, Feed, HandlerError, Items, Scope, Supply},
    observe::Condition,
    output::{Outbox, Output, is_overdue, make_way},
};

/// After a call that took no input.
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct StreamFunction {
    pub(crate) scope: Arc<Scope>,
    pub(crate) feed: Arc<Feed>,
    pub(crate) supply: Supply,
    pub(crate) outputs: Vec<Arc<Output>>,
    pub(crate) condition: Condition,
}

/// Why a burst of items was broken off.
enum Break {
    /// The stream has more ready.
    More,
    Waiting,
    End(Option<HandlerError>),
}

impl StreamFunction {
    /// Runs until the feed is closed, and what the function has sent is confirmed.
    pub(crate) async fn run(self) {
        let (feed, bridge) = (&*self.feed, &self.scope.bridge);
        let mut sent =
            Sent::new(&self.scope, feed, self.outputs.first().map(|first| bridge.route(first)));
        let mut outbox = Outbox::new(&self.outputs, Some(bridge));
        while !feed.read(|feed| feed.is_closing) {
            let before = feed.read(|feed| feed.taken);
            feed.begin_call();
            let failure =
                self.call(&mut sent, &mut outbox).await.map(|error| Failure::new(error, 1));
            let took_any = feed.read(|feed| feed.taken > before);
            if let (left @ 1.., None) = (feed.end_call(failure.as_ref()), &failure) {
                let binding = &self.scope.binding;
                tracing::warn!(
                    "{binding}: its stream ended with no item for {left} of its inputs, which stay unhandled"
                );
            }
            sent.checkpoint();
            match failure {
                Some(Failure { error, .. }) if took_any => {
                    tracing::error!("{}: {error:#}", self.scope.binding)
                }
                Some(Failure { error, .. }) => self.rest(&mut sent, &error).await,
                None if took_any => {}
                None => {
                    self.rest(&mut sent, &"its stream ended before it took an input".into()).await
                }
            }
            sent.during(feed.until(|feed| feed.has_queued() || feed.is_closing)).await;
        }
        sent.finish().await;
    }

    /// One call, from its start until its stream is dropped. Returns the error that ended it.
    async fn call(&self, sent: &mut Sent<'_>, outbox: &mut Outbox) -> Option<HandlerError> {
        let call = (self.supply)(&Context { scope: &self.scope, received: None });
        let mut items = match sent.during(unless(call, self.feed.spent())).await? {
            Ok(items) => items,
            Err(error) => return Some(error),
        };
        self.condition.clear();
        let (mut sources, mut is_in_burst) = (Vec::new(), false);
        loop {
            let burst = self.fill(&mut *items, outbox, &mut sources, &mut is_in_burst);
            let end = sent.during(unless(burst, self.feed.spent())).await?;
            sent.submit(outbox, &std::mem::take(&mut sources)).await;
            match end {
                Break::More => make_way().await,
                Break::Waiting => sent.checkpoint(),
                Break::End(error) => return error,
            }
        }
    }

    /// Waits for an item, and takes with it those that are ready. Pending only between bursts.
    /// For each message, `sources` gets the inputs that it may have come from.
    async fn fill(
        &self,
        items: &mut dyn Items,
        outbox: &mut Outbox,
        sources: &mut Vec<Range<u64>>,
        is_in_burst: &mut bool,
    ) -> Break {
        poll_fn(|cx| {
            let start = Instant::now();
            for taken in 1usize.. {
                match items.poll_item(cx, outbox) {
                    Ok(Poll::Ready(Some(Ok(())))) => {
                        sources.extend(repeat_n(self.feed.cover(), outbox.commit()))
                    }
                    Ok(Poll::Ready(Some(Err(error)))) => {
                        outbox.roll_back();
                        fail(&self.scope, &self.feed, self.feed.cover(), &Failure::new(error, 1));
                    }
                    Ok(Poll::Ready(None)) => return Poll::Ready(Break::End(None)),
                    Ok(Poll::Pending) if std::mem::take(is_in_burst) => {
                        return Poll::Ready(Break::Waiting);
                    }
                    Ok(Poll::Pending) => return Poll::Pending,
                    Err(panic) => {
                        outbox.roll_back();
                        return Poll::Ready(Break::End(Some(panic)));
                    }
                }
                *is_in_burst = true;
                if outbox.is_full() || is_overdue(taken, start) {
                    break;
                }
            }
            Poll::Ready(Break::More)
        })
        .await
    }

    /// Waits before the next call. The inputs stay queued, unless a container needs them back.
    async fn rest(&self, sent: &mut Sent<'_>, error: &HandlerError) {
        if self.feed.read(|feed| feed.is_closing) {
            return;
        }
        self.condition
            .set(format_args!("the function failed, and will be called again: {error:#}"));
        let is_needed = self.feed.until(|feed| feed.is_flushing() || feed.is_closing);
        if sent.during(unless(sleep(RETRY), is_needed)).await.is_none() {
            self.feed.give_up_queued();
            sent.checkpoint();
        }
    }
}

/// For an item that was not sent, and the inputs that it may have come from.
fn fail(scope: &Scope, feed: &Feed, inputs: Range<u64>, failure: &Failure) {
    if inputs.is_empty() {
        tracing::error!("{}: an item was not sent: {:#}", scope.binding, failure.error);
    }
    feed.fail(inputs, failure);
}

/// The result of `work`, unless that has to wait when `end` resolves.
async fn unless<T>(work: impl Future<Output = T>, end: impl Future<Output = ()>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = end => None,
    }
}
