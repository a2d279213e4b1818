//! Calls that run off the async workers, and that nothing can cancel.

use std::sync::{Arc, OnceLock};

use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::Mutex,
};

use super::HandlerError;
use crate::output::Call;

tokio::task_local!(static TURN: Arc<Mutex<()>>);

/// Lends only its blocking pool, and is never dropped.
static DETACHED: OnceLock<Option<Runtime>> = OnceLock::new();

/// From now on, a call that hangs cannot keep the process alive. On the program's own runtime it
/// would, since dropping that waits for every blocking call.
pub(crate) fn detach_blocking_calls() {
    DETACHED.get_or_init(|| Builder::new_current_thread().build().ok());
}

/// Within `worker`, a call waits for any earlier one that was given up on, so a timeout does not
/// break the limit on concurrency.
pub(crate) fn one_blocking_call_at_a_time<F: Future>(worker: F) -> impl Future<Output = F::Output> {
    TURN.scope(Arc::default(), worker)
}

/// Runs a `blocking` function.
pub async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T, HandlerError> {
    let turn = TURN.try_with(Arc::clone).unwrap_or_default().lock_owned().await;
    let (own, part_of) = (Handle::current(), Call::current());
    let pool = DETACHED
        .get()
        .and_then(Option::as_ref)
        .map_or_else(|| own.clone(), |pool| pool.handle().clone());
    let span = tracing::Span::current();
    let running = pool.spawn_blocking(move || {
        let _held = (turn, own.enter(), span.enter());
        Call::within(part_of, call)
    });
    running.await.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(cancelled) => cancelled.into(),
    })
}
