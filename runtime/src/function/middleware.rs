use std::{
    fmt,
    future::poll_fn,
    slice,
    sync::Arc,
    task::{self, Poll},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{Context, HandlerError, Invoker, Owned, invoke::guarded};
use crate::{
    message::Envelope,
    output::{Outbox, SendHook},
};

/// Code around every handler and before every send. See [`AppBuilder::middleware`](crate::AppBuilder::middleware).
///
/// ```
/// use streambind::{Call, Envelope, HandlerError, Middleware};
///
/// struct Audit;
///
/// impl Middleware for Audit {
///     async fn handle(&self, call: Call<'_>) -> Result<(), HandlerError> {
///         let (binding, start) = (call.binding().to_owned(), std::time::Instant::now());
///         let result = call.run().await;
///         println!("{binding} took {:?}", start.elapsed());
///         result
///     }
///
///     fn send(&self, _destination: &str, message: &mut Envelope) -> Result<(), HandlerError> {
///         message.headers.insert("sent-by", "shop");
///         Ok(())
///     }
/// }
/// ```
pub trait Middleware: Send + Sync + 'static {
    /// Stands in for each attempt at a message or batch, and its result counts as the handler's.
    /// To return `Ok` without running the call acknowledges the message unhandled.
    fn handle(&self, call: Call<'_>) -> impl Future<Output = Result<(), HandlerError>> + Send {
        call.run()
    }

    /// Sees each message that a function, a supplier or the bridge sends: once, after it is
    /// encoded and before it is partitioned. An error refuses it. Dead letters do not pass here.
    fn send(&self, _destination: &str, _message: &mut Envelope) -> Result<(), HandlerError> {
        Ok(())
    }
}

/// One attempt, before its messages are decoded.
pub struct Call<'a> {
    input: &'a mut Owned,
    inner: &'a Mutex<Inner>,
}

impl Call<'_> {
    /// The name of the input binding.
    pub fn binding(&self) -> &str {
        &self.input.scope.binding
    }

    /// Counting from 1.
    pub fn attempt(&self) -> u32 {
        self.input.attempt
    }

    /// One message, or those of a batch.
    pub fn messages(&self) -> &[Envelope] {
        let Owned { envelope, batch, .. } = &*self.input;
        batch.as_ref().map_or(slice::from_ref(envelope), |batch| &batch.messages)
    }

    /// The same, to change for this attempt. A dead letter is still the original.
    pub fn messages_mut(&mut self) -> &mut [Envelope] {
        let Owned { envelope, batch, .. } = &mut *self.input;
        batch.as_mut().map_or(slice::from_mut(envelope), |batch| &mut batch.messages)
    }

    /// Runs any later middleware, and the handler. Dropping the future cancels them.
    pub async fn run(self) -> Result<(), HandlerError> {
        let unfinished = Unfinished(self.inner);
        poll_fn(|task| {
            let Inner { invoker, outbox } = &mut *self.inner.lock();
            invoker.poll_call(task, &self.input.context(), outbox)
        })
        .await?;
        std::mem::forget(unfinished);
        Ok(())
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("binding", &self.binding()).finish_non_exhaustive()
    }
}

struct Inner {
    invoker: Box<dyn Invoker>,
    /// The caller's, while it polls. A `Call` cannot leave its task, so it runs only then.
    outbox: Outbox,
}

/// Leaves nothing of a call that failed or was dropped, whatever the middleware then returns.
struct Unfinished<'a>(&'a Mutex<Inner>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        let mut inner = self.0.lock();
        inner.invoker.cancel();
        inner.outbox.roll_back();
    }
}

type Handling = BoxFuture<'static, Result<(), HandlerError>>;

/// A middleware, with its type erased.
#[derive(Clone)]
pub(crate) struct Layer {
    handle: Arc<dyn Fn(Owned, Arc<Mutex<Inner>>) -> Handling + Send + Sync>,
    pub(crate) send: SendHook,
}

impl Layer {
    pub(crate) fn new(middleware: impl Middleware) -> Self {
        let middleware = Arc::new(middleware);
        let sender = middleware.clone();
        Self {
            handle: Arc::new(move |mut input, inner| {
                let middleware = middleware.clone();
                Box::pin(async move {
                    middleware.handle(Call { input: &mut input, inner: &inner }).await
                })
            }),
            send: Arc::new(move |destination, message| {
                let sent = sender.send(destination, message);
                sent.map_err(|error| format!("a middleware refused it: {error:#}"))
            }),
        }
    }

    /// The first of `layers` is outermost.
    pub(crate) fn wrap(layers: &[Self], handler: Box<dyn Invoker>) -> Box<dyn Invoker> {
        layers.iter().rfold(handler, |invoker, layer| {
            let inner = Arc::new(Mutex::new(Inner { invoker, outbox: Outbox::default() }));
            Box::new(Wrapped { layer: layer.clone(), inner, handling: None })
        })
    }
}

struct Wrapped {
    layer: Layer,
    inner: Arc<Mutex<Inner>>,
    handling: Option<Handling>,
}

impl Invoker for Wrapped {
    fn poll_call(
        &mut self,
        task: &mut task::Context<'_>,
        cx: &Context<'_>,
        outbox: &mut Outbox,
    ) -> Poll<Result<(), HandlerError>> {
        let handling = match &mut self.handling {
            Some(handling) => handling,
            none => none.insert((self.layer.handle)(Owned::new(cx)?, self.inner.clone())),
        };
        std::mem::swap(outbox, &mut self.inner.lock().outbox);
        let polled = guarded(|| handling.as_mut().poll(task));
        std::mem::swap(outbox, &mut self.inner.lock().outbox);
        let polled = polled.unwrap_or_else(|panic| Poll::Ready(Err(panic)));
        if polled.is_ready() {
            self.cancel();
        }
        polled
    }

    fn cancel(&mut self) {
        let _ = guarded(|| self.handling = None);
    }
}
