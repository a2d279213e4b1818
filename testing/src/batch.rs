use std::fmt;

use streambind_runtime::{__private::harness, Batch, HandlerError, Message};

/// A [`Batch`] to call a handler with, and a probe for the items that it fails.
pub fn batch<T: 'static>(payloads: impl IntoIterator<Item = T>) -> (Batch<T>, BatchProbe) {
    let batch = payloads.into_iter().map(Message::new).collect();
    let probe = BatchProbe(Box::new(harness::failures(&batch)));
    (batch, probe)
}

/// See [`batch`].
pub struct BatchProbe(Box<dyn Fn() -> Vec<(usize, HandlerError)> + Send + Sync>);

impl BatchProbe {
    /// The index and error of each item that was failed.
    pub fn failures(self) -> Vec<(usize, HandlerError)> {
        self.0()
    }
}

impl fmt::Debug for BatchProbe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchProbe").finish_non_exhaustive()
    }
}
