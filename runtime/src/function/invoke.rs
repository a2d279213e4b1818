//! Calls through one dynamic interface, with panics turned into errors.

use std::{
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::Arc,
    task::{self, Poll, ready},
};

use futures_util::{FutureExt, Stream, future::BoxFuture};

use super::{Context, Handler, HandlerError, Results, Sink, Supplier};
use crate::{observe::panic_text, output::Outbox};

pub(crate) type MakeInvoker = Arc<dyn Fn() -> Box<dyn Invoker> + Send + Sync>;

/// Runs one call of a handler at a time, and allocates for none.
pub(crate) trait Invoker: Send {
    /// Starts a call if none is running, and polls it. It adds its outputs to `outbox`, for the
    /// caller to commit or roll back.
    fn poll_call(
        &mut self,
        task: &mut task::Context<'_>,
        cx: &Context<'_>,
        outbox: &mut Outbox,
    ) -> Poll<Result<(), HandlerError>>;

    /// Drops the running call.
    fn cancel(&mut self);
}

pub(super) fn invoker<H, A, R>(handler: Arc<H>) -> Box<dyn Invoker>
where
    H: Handler<A, Future: Future<Output = Result<R, HandlerError>>>,
    A: 'static,
    R: Results,
{
    Box::new(Typed { handler, call: Box::pin(None), parameters: PhantomData })
}

struct Typed<H: Handler<A>, A> {
    handler: Arc<H>,
    call: Pin<Box<Option<H::Future>>>,
    parameters: PhantomData<fn(A)>,
}

impl<H, A, R> Invoker for Typed<H, A>
where
    H: Handler<A, Future: Future<Output = Result<R, HandlerError>>>,
    R: Results,
{
    fn poll_call(
        &mut self,
        task: &mut task::Context<'_>,
        cx: &Context<'_>,
        outbox: &mut Outbox,
    ) -> Poll<Result<(), HandlerError>> {
        let polled = guarded(|| {
            if self.call.is_none() {
                self.call.set(Some(self.handler.call(cx)?));
            }
            let call = self.call.as_mut().as_pin_mut().expect("a call was just started");
            let result = ready!(call.poll(task));
            self.call.set(None);
            let input = cx.received.as_ref().map(|received| received.envelope);
            Poll::Ready(result?.write(&mut Sink { input, outbox }))
        });
        polled.unwrap_or_else(|panic| {
            self.cancel();
            Poll::Ready(Err(panic))
        })
    }

    fn cancel(&mut self) {
        // The call has failed already, so a panic in a destructor adds nothing.
        let _ = guarded(|| self.call.set(None));
    }
}

/// Calls a supplier.
pub(crate) type Supply = Arc<
    dyn Fn(&Context<'_>) -> BoxFuture<'static, Result<Box<dyn Items>, HandlerError>> + Send + Sync,
>;

/// What one call of a supplier yields.
pub(crate) trait Items: Send {
    /// Adds the next item to `outbox`, as a call does. The outer error is a panic, which ends the items.
    fn poll_item(
        &mut self,
        task: &mut task::Context<'_>,
        outbox: &mut Outbox,
    ) -> Result<PolledItem, HandlerError>;

    /// Whether an item has been supplied, and is still on its way through later stages.
    fn is_midway(&self) -> bool {
        false
    }
}

pub(super) type PolledItem = Poll<Option<Result<(), HandlerError>>>;

impl<S, R> Items for Pin<Box<S>>
where
    S: Stream<Item = Result<R, HandlerError>> + Send,
    R: Results,
{
    fn poll_item(
        &mut self,
        task: &mut task::Context<'_>,
        outbox: &mut Outbox,
    ) -> Result<PolledItem, HandlerError> {
        guarded(|| {
            let item = ready!(self.as_mut().poll_next(task));
            Poll::Ready(item.map(|outputs| outputs?.write(&mut Sink { input: None, outbox })))
        })
    }
}

pub(super) fn supply<S, A, V, I, R>(supplier: S, items: fn(V) -> I) -> Supply
where
    S: Supplier<A, Future: Future<Output = Result<V, HandlerError>>>,
    V: 'static,
    I: Stream<Item = Result<R, HandlerError>> + Send + 'static,
    R: Results,
{
    Arc::new(move |cx| {
        let call = guarded(|| supplier.call(cx));
        Box::pin(async move {
            let result = AssertUnwindSafe(call??).catch_unwind().await;
            let supplied = result.map_err(|panic| panicked(&*panic))??;
            Ok(Box::new(Box::pin(items(supplied))) as Box<dyn Items>)
        })
    })
}

/// Runs the user's code.
#[inline]
pub(super) fn guarded<R>(run: impl FnOnce() -> R) -> Result<R, HandlerError> {
    catch_unwind(AssertUnwindSafe(run)).map_err(|panic| panicked(&*panic))
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> HandlerError {
    format!("the handler panicked: {}", panic_text(panic)).into()
}
