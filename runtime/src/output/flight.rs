use std::{cell::RefCell, future::poll_fn, ops::Range, task::Poll};

use tokio::sync::mpsc;

use super::{Output, Reply, Resolved, Submitted};
use crate::message::Envelopes;

type Channel = (Reply, mpsc::UnboundedReceiver<Resolved>);

/// A channel costs more to make than a message does to send, so a thread keeps some that are done with.
const MAX_SPARE: usize = 128;
thread_local!(static SPARE: RefCell<Vec<Channel>> = const { RefCell::new(Vec::new()) });

fn channel() -> Channel {
    SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(mpsc::unbounded_channel)
}

/// One sender's messages, numbered from 0. Its own output sets its limits, and dropping it
/// withdraws from there those that the broker has not seen.
pub(crate) struct Flight<'a> {
    output: &'a Output,
    /// Made on first need, so that a send that is confirmed at once allocates nothing.
    channel: Option<Channel>,
    submitted: u64,
    unresolved: usize,
    /// The size of the unresolved messages, taking them to be of equal size.
    bytes: usize,
    /// The unresolved messages' numbers, in order. Outcomes can come out of order.
    open: Vec<Range<u64>>,
}

impl<'a> Flight<'a> {
    #[inline]
    pub(crate) fn new(output: &'a Output) -> Self {
        Self { output, channel: None, submitted: 0, unresolved: 0, bytes: 0, open: Vec::new() }
    }

    /// See [`Output::submit`].
    #[inline]
    pub(crate) fn submit(
        &mut self,
        output: &Output,
        batch: Envelopes,
        admit: impl FnOnce() -> bool,
    ) -> Submitted {
        let (count, bytes) = (batch.len(), batch.size());
        let reply = || (self.channel.get_or_insert_with(channel).0.clone(), self.submitted);
        let submitted = output.submit(batch, admit, reply);
        if submitted == Submitted::Pending {
            self.unresolved += count;
            self.bytes += bytes;
            self.open.push(self.submitted..self.submitted + count as u64);
        }
        if submitted != Submitted::TurnedAway {
            self.submitted += count as u64;
        }
        submitted
    }

    pub(crate) fn unresolved(&self) -> usize {
        self.unresolved
    }

    /// Whether the sender should wait for outcomes before it submits more.
    pub(crate) fn is_saturated(&self) -> bool {
        self.unresolved > 0 && self.output.is_saturated(self.unresolved, self.bytes)
    }

    /// The next outcome; `None` if none is owed. Cancel safe.
    pub(crate) async fn next(&mut self) -> Option<Resolved> {
        let (_, replies) = self.channel.as_mut().filter(|_| self.unresolved > 0)?;
        let resolved = replies.recv().await?;
        Some(self.count(resolved))
    }

    /// An outcome that has come already.
    pub(crate) fn try_next(&mut self) -> Option<Resolved> {
        let resolved = self.channel.as_mut()?.1.try_recv().ok()?;
        Some(self.count(resolved))
    }

    fn count(&mut self, resolved: Resolved) -> Resolved {
        let left = self.unresolved - (resolved.tokens.end - resolved.tokens.start) as usize;
        self.bytes = self.bytes / self.unresolved * left;
        self.unresolved = left;
        // An outcome never spans two batches.
        let at = self.open.partition_point(|open| open.end <= resolved.tokens.start);
        let rest =
            [self.open[at].start..resolved.tokens.start, resolved.tokens.end..self.open[at].end];
        self.open.splice(at..=at, rest.into_iter().filter(|rest| !rest.is_empty()));
        resolved
    }

    pub(crate) fn oldest_unresolved(&self) -> Option<u64> {
        self.open.first().map(|open| open.start)
    }

    /// Gives up on all unresolved messages. Returns whether any of them may reach the broker.
    pub(crate) fn abandon(&mut self) -> bool {
        let unresolved = std::mem::take(&mut self.unresolved);
        self.open.clear();
        let shared = &self.output.0;
        self.channel.take().is_some_and(|(reply, _)| {
            shared.state.lock().withdraw(shared, &reply, unresolved) < unresolved
        })
    }
}

impl Drop for Flight<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.unresolved > 0 {
            self.abandon();
        } else if let Some(channel) = self.channel.take() {
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MAX_SPARE {
                    spare.push(channel);
                }
            });
        }
    }
}

/// Lets a sender's consumers run, and leaves the sender ready for any idle thread to take. After
/// tokio's `yield_now` it would wait until they had nothing left to do, on one thread.
pub(crate) async fn make_way() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
