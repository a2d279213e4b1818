use std::task::{Context, Poll};

use super::{BinderError, Envelopes};

/// Sends messages to one target, in order. Neither method may block, and either may be called
/// from any task, with the one waker that it should wake.
pub trait Publisher: Send + 'static {
    /// Takes some first ones of `messages`: at least one.
    ///
    /// `Pending` means that there is no room, and an error that the publisher is finished; both
    /// mean that none was taken. A message that the broker will not accept is taken all the
    /// same, and refused in its [`Confirm`].
    fn poll_publish(
        &mut self,
        cx: &mut Context<'_>,
        messages: &Envelopes,
    ) -> Poll<Result<Taken, BinderError>>;

    /// The fate of the oldest taken messages that have had no confirm. Called only while there
    /// are some.
    fn poll_confirm(&mut self, cx: &mut Context<'_>) -> Poll<Confirm>;

    /// Why there is no progress, if the binder knows. The runtime asks after a long wait.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// The [name](super::Binder::queue_name) of the queue that has no room, if that is the obstacle.
    fn full_queue(&self) -> Option<&str> {
        None
    }
}

/// What a publisher has done with some messages.
#[derive(Debug)]
pub enum Taken {
    /// This many are on their way, and [`Publisher::poll_confirm`] will report on them.
    Sent(usize),
    /// Their fate is known already. Allowed only while no earlier message awaits its confirm.
    Decided(Confirm),
}

/// The fate that some consecutive messages share.
#[derive(Debug)]
pub struct Confirm {
    /// How many: at least one.
    pub count: usize,
    /// `Ok` only once the broker is responsible for them. After any error but
    /// [`Refused`](super::ErrorKind::Refused), the runtime drops the publisher and sends
    /// everything unconfirmed again on a new one.
    pub result: Result<Routing, BinderError>,
}

/// Whether a confirmed message reached a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    /// It did, or the broker cannot tell.
    Routed,
    /// No queue took it.
    Unrouted,
}
