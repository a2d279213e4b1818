use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use crate::{
    codec::{CodecError, encode},
    message::{CONTENT_TYPE, Envelope, Headers, Message},
};

/// Messages that are encoded for one output, and not yet submitted.
#[derive(Default)]
pub(crate) struct Outbox {
    label: Headers,
    pub(crate) messages: Vec<Envelope>,
    /// The size of what was pushed since the last drain.
    pub(crate) bytes: usize,
}

impl Outbox {
    /// An outbox is submitted at this many messages or bytes, if nothing makes it go sooner.
    pub(crate) const FULL: (usize, usize) = (256, 1 << 20);

    pub(super) fn new(label: Headers) -> Self {
        Self { label, messages: Vec::new(), bytes: 0 }
    }

    #[inline]
    pub(crate) fn push<T: Serialize>(&mut self, message: Message<T>) -> Result<(), CodecError> {
        let envelope = seal(message, &self.label)?;
        self.bytes += envelope.size();
        self.messages.push(envelope);
        Ok(())
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.messages.len() >= Self::FULL.0 || self.bytes >= Self::FULL.1
    }

    pub(crate) fn take(&mut self) -> Vec<Envelope> {
        self.bytes = 0;
        std::mem::take(&mut self.messages)
    }

    /// Empties the outbox, which keeps its room.
    pub(crate) fn drain(&mut self) -> std::vec::Drain<'_, Envelope> {
        self.bytes = 0;
        self.messages.drain(..)
    }
}

/// Encodes a message under its own content type, or else that of `label`.
#[inline]
pub(super) fn seal<T: Serialize>(
    message: Message<T>,
    label: &Headers,
) -> Result<Envelope, CodecError> {
    let Message { payload, id, mut headers, key, .. } = message.outgoing();
    if headers.get_str(CONTENT_TYPE).is_none() {
        headers.copy_content_type(label);
    }
    let payload = encode(&payload, headers.get_str(CONTENT_TYPE).unwrap_or_default())?;
    Ok(Envelope { payload, id, headers, key })
}

/// Whether a batch that was begun at `start`, and has taken `calls` calls of the user's code, has
/// kept its first results waiting long enough. The clock costs too much to read after each call.
#[inline]
pub(crate) fn is_overdue(calls: usize, start: Instant) -> bool {
    (calls.is_power_of_two() || calls.is_multiple_of(16))
        && start.elapsed() >= Duration::from_millis(1)
}
