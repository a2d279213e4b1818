//! Calls through one dynamic interface, with panics turned into errors.

use std::{
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::Arc,
    task::{self, Poll, ready},
};

use futures_util::{FutureExt, Stream, future::BoxFuture};
use serde::Serialize;

use super::{Context, Handler, HandlerError, Outputs, Supplier};
use crate::{message::Headers, observe::panic_text, output::Outbox};

/// Runs one call of a handler at a time, and allocates for none.
pub(crate) trait Invoker: Send {
    /// Starts a call if none is running, and polls it. On success its outputs are in `outbox`.
    fn poll_call(
        &mut self,
        task: &mut task::Context<'_>,
        cx: &Context<'_>,
        outbox: &mut Outbox,
    ) -> Poll<Result<(), HandlerError>>;

    /// Drops the running call.
    fn cancel(&mut self);
}

pub(super) fn invoker<H, A, R, T>(
    handler: Arc<H>,
    outputs: impl Fn(R) -> Outputs<T> + Send + 'static,
) -> Box<dyn Invoker>
where
    H: Handler<A, Future: Future<Output = Result<R, HandlerError>>>,
    A: 'static,
    T: Serialize,
{
    Box::new(Typed { handler, outputs, call: Box::pin(None), parameters: PhantomData })
}

struct Typed<H: Handler<A>, A, O> {
    handler: Arc<H>,
    outputs: O,
    call: Pin<Box<Option<H::Future>>>,
    parameters: PhantomData<fn(A)>,
}

impl<H, A, O, R, T> Invoker for Typed<H, A, O>
where
    H: Handler<A, Future: Future<Output = Result<R, HandlerError>>>,
    O: Fn(R) -> Outputs<T> + Send,
    T: Serialize,
{
    fn poll_call(
        &mut self,
        task: &mut task::Context<'_>,
        cx: &Context<'_>,
        outbox: &mut Outbox,
    ) -> Poll<Result<(), HandlerError>> {
        let polled = guarded(outbox, |outbox| {
            if self.call.is_none() {
                self.call.set(Some(self.handler.call(cx)?));
            }
            let call = self.call.as_mut().as_pin_mut().expect("a call was just started");
            let result = ready!(call.poll(task));
            self.call.set(None);
            Poll::Ready((self.outputs)(result?).write(&cx.received()?.envelope.headers, outbox))
        });
        polled.unwrap_or_else(|panic| {
            self.cancel();
            Poll::Ready(Err(panic))
        })
    }

    fn cancel(&mut self) {
        // The call has failed already, so a panic in a destructor adds nothing.
        let _ = catch_unwind(AssertUnwindSafe(|| self.call.set(None)));
    }
}

/// Calls a supplier.
pub(crate) type Supply = Arc<
    dyn Fn(&Context<'_>) -> BoxFuture<'static, Result<Box<dyn Items>, HandlerError>> + Send + Sync,
>;

/// What one call of a supplier yields.
pub(crate) trait Items: Send {
    /// Encodes the next item into `outbox`. The outer error is a panic, which ends the items.
    fn poll_item(
        &mut self,
        task: &mut task::Context<'_>,
        outbox: &mut Outbox,
    ) -> Result<PolledItem, HandlerError>;
}

type PolledItem = Poll<Option<Result<(), HandlerError>>>;

impl<S, T> Items for Pin<Box<S>>
where
    S: Stream<Item = Result<Outputs<T>, HandlerError>> + Send,
    T: Serialize,
{
    fn poll_item(
        &mut self,
        task: &mut task::Context<'_>,
        outbox: &mut Outbox,
    ) -> Result<PolledItem, HandlerError> {
        guarded(outbox, |outbox| {
            let item = ready!(self.as_mut().poll_next(task));
            Poll::Ready(item.map(|outputs| outputs?.write(&Headers::default(), outbox)))
        })
    }
}

pub(super) fn supply<S, A, R, I, T>(supplier: S, items: fn(R) -> I) -> Supply
where
    S: Supplier<A, Future: Future<Output = Result<R, HandlerError>>>,
    R: 'static,
    I: Stream<Item = Result<Outputs<T>, HandlerError>> + Send + 'static,
    T: Serialize + 'static,
{
    Arc::new(move |cx| {
        let call =
            catch_unwind(AssertUnwindSafe(|| supplier.call(cx))).map_err(|panic| panicked(&*panic));
        Box::pin(async move {
            let result = AssertUnwindSafe(call??).catch_unwind().await;
            let supplied = result.map_err(|panic| panicked(&*panic))??;
            Ok(Box::new(Box::pin(items(supplied))) as Box<dyn Items>)
        })
    })
}

/// Runs the user's code. A panic leaves none of that run's outputs behind.
#[inline]
fn guarded<R>(outbox: &mut Outbox, run: impl FnOnce(&mut Outbox) -> R) -> Result<R, HandlerError> {
    let before = outbox.messages.len();
    catch_unwind(AssertUnwindSafe(|| run(outbox))).map_err(|panic| {
        outbox.messages.truncate(before);
        panicked(&*panic)
    })
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> HandlerError {
    format!("the handler panicked: {}", panic_text(panic)).into()
}
