//! The parameter of a function over a stream.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
};

use futures_util::Stream;

use super::{
    Context, Failure, Feed, FromContext, FromMessage, HandlerError, Invoker, Needs, invoke::guarded,
};
use crate::output::Outbox;

/// A function's messages as a [`Stream`], for windows and aggregates. `P` is what a handler's
/// first parameter could be, such as a payload, a `Message<T>` or a `OneOf`.
///
/// The function returns a stream too. An input is acknowledged once
///
/// 1. its [`Held`], and that of each earlier input, has been dropped,
/// 2. after that the function's stream has yielded an item (`None` will do), and
/// 3. the broker has confirmed all that the stream yielded until it next had to wait.
///
/// The inputs end when unacknowledged ones are in the way: at a stop, at a rebalance, or if they
/// fill the binding's window. Those that still get no item go back to the broker, and the function
/// is called anew for the next message.
///
/// ```
/// use streambind::prelude::*;
///
/// #[function]
/// fn totals(cents: Inputs<u64>) -> impl Stream<Item = u64> {
///     cents.chunks(100).map(|window| window.iter().map(|amount| **amount).sum())
/// }
/// ```
pub struct Inputs<P> {
    feed: Arc<Feed>,
    call: u64,
    of: PhantomData<fn() -> P>,
}

/// One of a function's [`Inputs`], which is not acknowledged while this lives. It derefs to the
/// payload. Keep it for as long as a crash would lose something that it has contributed.
pub struct Held<P> {
    value: P,
    hold: Hold,
}

struct Hold {
    feed: Arc<Feed>,
    number: u64,
}

impl<P> Held<P> {
    /// The payload. This counts as dropping it.
    pub fn into_inner(self) -> P {
        self.value
    }

    /// Drops it, and has it recovered in place of acknowledged.
    pub fn fail(self, error: impl Into<HandlerError>) {
        let Hold { feed, number } = &self.hold;
        feed.fail(*number..*number + 1, &Failure::new(error, 1));
    }
}

impl<P> Deref for Held<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.value
    }
}

impl<P> DerefMut for Held<P> {
    fn deref_mut(&mut self) -> &mut P {
        &mut self.value
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        self.feed.let_go(self.number);
    }
}

impl<P: 'static> Stream for Inputs<P> {
    type Item = Held<P>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Option<Held<P>>> {
        self.feed.poll_take(self.call, task).map(|next| {
            let (number, value) = next?;
            let value = *value.downcast().expect("the function's own decoder made it");
            Some(Held { value, hold: Hold { feed: self.feed.clone(), number } })
        })
    }
}

impl<P: FromMessage> FromContext for Inputs<P> {
    fn from_context(cx: &Context<'_>) -> Result<Self, HandlerError> {
        let feed =
            cx.scope.feed.clone().ok_or("only a function over a stream can take `Inputs`")?;
        Ok(Self { call: feed.call(), feed, of: PhantomData })
    }

    fn declare(needs: &mut Needs) {
        P::declare(needs);
        needs.streams.push(|| Box::new(Decoder::<P>(PhantomData)));
    }
}

struct Decoder<P>(PhantomData<fn() -> P>);

impl<P: FromMessage> Invoker for Decoder<P> {
    fn poll_call(
        &mut self,
        _: &mut task::Context<'_>,
        cx: &Context<'_>,
        outbox: &mut Outbox,
    ) -> Poll<Result<(), HandlerError>> {
        outbox.decoded.push(Box::new(guarded(|| P::from_message(cx))??));
        Poll::Ready(Ok(()))
    }

    fn cancel(&mut self) {}
}

impl<P> fmt::Debug for Inputs<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inputs").finish_non_exhaustive()
    }
}

impl<P: fmt::Debug> fmt::Debug for Held<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
