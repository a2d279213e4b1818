use std::{fmt, sync::Arc};

use parking_lot::Mutex;

use super::HandlerError;

/// The right to settle one input, or one whole batch. Taking it as a parameter selects `ack-mode: manual`.
///
/// It may move to another task, and no method waits. If the handler fails or drops it unused, the
/// message is retried and recovered as in `auto` mode, and this `Ack` no longer counts. Dropped
/// unused after the handler has returned, it sends the message to recovery.
#[must_use = "call `ack`, `requeue` or `reject`, or the message counts as failed"]
pub struct Ack(Option<Arc<AckCell>>);

/// What was done with an [`Ack`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// [`Ack::ack`].
    Ack,
    /// [`Ack::requeue`].
    Requeue,
    /// [`Ack::reject`].
    Reject,
    /// It was dropped unused.
    Dropped,
}

impl Decision {
    /// Why a message with this decision counts as failed.
    pub(crate) fn error(self) -> HandlerError {
        match self {
            Self::Dropped => "the `Ack` was dropped unused".into(),
            _ => HandlerError::reject("the handler rejected the message"),
        }
    }
}

impl Ack {
    /// Acknowledges the message. In a function this takes effect once the outputs are confirmed,
    /// and a later `Err` overrides it.
    pub fn ack(self) {
        self.settle(Decision::Ack);
    }

    /// Gives the message back to the broker, after a back-off.
    pub fn requeue(self) {
        self.settle(Decision::Requeue);
    }

    /// Sends the message to the recoverer.
    pub fn reject(self) {
        self.settle(Decision::Reject);
    }

    pub(crate) fn new(cell: Arc<AckCell>) -> Self {
        let mut state = cell.0.lock();
        state.unused = Some(state.unused.unwrap_or(0) + 1);
        state.decision.take_if(|decision| *decision == Decision::Ack);
        drop(state);
        Self(Some(cell))
    }

    pub(crate) fn settle(mut self, decision: Decision) {
        self.0.take().inspect(|cell| cell.decide(decision));
    }
}

impl Drop for Ack {
    fn drop(&mut self) {
        self.0.take().inspect(|cell| cell.decide(Decision::Dropped));
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack").finish_non_exhaustive()
    }
}

/// The other end of an [`Ack`], or of one for each part into which a composition has split an input.
#[derive(Default)]
pub(crate) struct AckCell(Mutex<AckState>);

#[derive(Default)]
struct AckState {
    /// `None` if no `Ack` was made.
    unused: Option<usize>,
    decision: Option<Decision>,
    listener: Option<Box<dyn FnOnce(Decision) + Send>>,
}

impl AckCell {
    pub(crate) fn decision(&self) -> Option<Decision> {
        self.0.lock().decision
    }

    pub(crate) fn was_taken(&self) -> bool {
        self.0.lock().unused.is_some()
    }

    /// Tells `listener`, in place of any earlier one, when there is a decision: maybe at once.
    pub(crate) fn listen(&self, listener: impl FnOnce(Decision) + Send + 'static) {
        let mut state = self.0.lock();
        match state.decision {
            Some(decision) => listener(decision),
            None => state.listener = Some(Box::new(listener)),
        }
    }

    /// The decision so far. The listener hears of no later one.
    pub(crate) fn stop_listening(&self) -> Option<Decision> {
        let mut state = self.0.lock();
        state.listener = None;
        state.decision
    }

    /// The first decision stands, but only the last `Ack` can acknowledge.
    fn decide(&self, decision: Decision) {
        let mut state = self.0.lock();
        state.unused = state.unused.map(|unused| unused - 1);
        if decision == Decision::Ack && state.unused > Some(0) {
            return;
        }
        let decision = *state.decision.get_or_insert(decision);
        if let Some(listener) = state.listener.take() {
            listener(decision);
        }
    }
}
