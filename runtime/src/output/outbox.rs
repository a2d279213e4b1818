use std::{sync::Arc, time::Duration};

use serde::Serialize;
use tokio::time::Instant;

use crate::{
    codec::{CodecError, Encoder, is_raw},
    config::OutputPlan,
    expression::Partitioner,
    message::{CONTENT_TYPE, Envelope, Envelopes, Headers, Message, MessageId},
};

/// Messages that are encoded for one output, and not yet submitted.
#[derive(Default)]
pub(crate) struct Outbox {
    stamp: Arc<Stamp>,
    encoder: Encoder,
    pub(crate) messages: Vec<Envelope>,
    /// The size of what was pushed since it was last emptied.
    bytes: usize,
}

impl Outbox {
    /// An outbox is submitted at this many messages or bytes, if nothing makes it go sooner.
    pub(crate) const FULL: (usize, usize) = (512, 1 << 20);

    pub(super) fn new(stamp: Arc<Stamp>) -> Self {
        Self { stamp, ..Self::default() }
    }

    pub(crate) fn push<T: Serialize>(&mut self, message: Message<T>) -> Result<(), CodecError> {
        let envelope = self.stamp.seal(&mut self.encoder, message)?;
        self.add(envelope);
        Ok(())
    }

    /// Adds a payload under the binding's content type, in place of any in `headers`.
    #[inline(always)]
    pub(crate) fn push_value<T: Serialize>(
        &mut self,
        value: &T,
        mut headers: Headers,
    ) -> Result<(), CodecError> {
        headers.copy_content_type(&self.stamp.label);
        let id = MessageId::generate();
        let payload = self.encoder.encode(value, content_type(&headers))?;
        let mut envelope = Envelope { payload, id, headers, key: None, partition: None };
        self.stamp.partition::<T>(&mut envelope)?;
        self.add(envelope);
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, envelope: Envelope) {
        self.bytes += envelope.size();
        self.messages.push(envelope);
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.messages.len() >= Self::FULL.0 || self.bytes >= Self::FULL.1
    }

    /// Empties the outbox, which expects as many messages next time.
    pub(crate) fn take(&mut self) -> Option<Envelopes> {
        self.bytes = 0;
        match self.messages.len() {
            0 | 1 => self.messages.pop().map(Envelopes::from),
            count => Some(std::mem::replace(&mut self.messages, Vec::with_capacity(count)).into()),
        }
    }
}

/// What an output's binding adds to each message.
#[derive(Default)]
pub(super) struct Stamp {
    /// Holds only the `contentType`.
    label: Headers,
    partitioner: Option<Partitioner>,
}

impl Stamp {
    pub(super) fn new(plan: &OutputPlan, binder_has_partitions: bool) -> Self {
        let count = |own| if binder_has_partitions { u32::MAX } else { own };
        Self {
            label: Headers::from_iter([(CONTENT_TYPE, plan.content_type.as_str())]),
            partitioner: plan
                .partitioner
                .clone()
                .map(|own| Partitioner { count: count(own.count), ..own }),
        }
    }

    /// Encodes a message under its own content type, or else the binding's.
    #[inline]
    pub(super) fn seal<T: Serialize>(
        &self,
        encoder: &mut Encoder,
        message: Message<T>,
    ) -> Result<Envelope, CodecError> {
        let Message { payload, id, mut headers, key, .. } = message.outgoing();
        if headers.get_str(CONTENT_TYPE).is_none() {
            headers.copy_content_type(&self.label);
        }
        let payload = encoder.encode(&payload, content_type(&headers))?;
        let mut envelope = Envelope { payload, id, headers, key, partition: None };
        self.partition::<T>(&mut envelope)?;
        Ok(envelope)
    }

    #[inline(always)]
    fn partition<T>(&self, envelope: &mut Envelope) -> Result<(), CodecError> {
        if let Some(partitioner) = &self.partitioner {
            envelope.partition =
                Some(partitioner.partition(envelope, is_raw::<T>()).map_err(CodecError)?);
        }
        Ok(())
    }
}

#[inline]
fn content_type(headers: &Headers) -> &str {
    headers.get_str(CONTENT_TYPE).unwrap_or_default()
}

/// Whether a batch that was begun at `start`, and has taken `calls` calls of the user's code, has
/// kept its first results waiting long enough. The clock costs too much to read after each call.
#[inline]
pub(crate) fn is_overdue(calls: usize, start: Instant) -> bool {
    (calls.is_power_of_two() || calls.is_multiple_of(16))
        && start.elapsed() >= Duration::from_millis(1)
}
