//! From a value to the envelope that one output sends.

use std::sync::Arc;

use serde::Serialize;

use super::SendErrorKind;
use crate::{
    codec::{Encoder, Format, is_raw, without_wildcard},
    config::OutputPlan,
    expression::Partitioner,
    message::{CONTENT_TYPE, Envelope, HeaderValue, Headers, Message, MessageId},
};

/// A middleware's look at each message, with its destination.
pub(crate) type SendHook = Arc<dyn Fn(&str, &mut Envelope) -> Result<(), String> + Send + Sync>;

/// Why a message cannot be sent.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(crate) struct Unfit(pub(super) SendErrorKind, pub(super) String);

impl Unfit {
    #[cold]
    pub(super) fn encoding(why: impl ToString) -> Self {
        Self(SendErrorKind::Encode, why.to_string())
    }

    pub(crate) fn destination() -> Self {
        Self::encoding("only a result of a function's last stage can have a destination of its own")
    }
}

/// Encodes a message as an output with `format` would.
pub(crate) fn seal_as<T: Serialize>(
    format: &Format,
    message: Message<T>,
) -> Result<Envelope, Unfit> {
    let plan = OutputPlan { format: format.clone(), ..OutputPlan::internal() };
    Stamp::new(&plan, false, &[]).seal(&mut Encoder::default(), message)
}

/// What an output's binding adds to each message.
#[derive(Default)]
pub(super) struct Stamp {
    destination: String,
    /// Holds only the `contentType`.
    label: Headers,
    type_header: Option<String>,
    hooks: Vec<SendHook>,
    partitioner: Option<Partitioner>,
}

impl Stamp {
    pub(super) fn new(plan: &OutputPlan, binder_has_partitions: bool, hooks: &[SendHook]) -> Self {
        let count = |own| if binder_has_partitions { u32::MAX } else { own };
        let label = without_wildcard(&plan.format.content_type);
        Self {
            destination: plan.destination.clone(),
            label: Headers::from_iter([(CONTENT_TYPE, label)]),
            type_header: plan.format.type_header.clone(),
            hooks: hooks.to_vec(),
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
    ) -> Result<Envelope, Unfit> {
        let Message { payload, id, mut headers, key, destination, .. } = message.outgoing();
        if destination.is_some() {
            return Err(Unfit::destination());
        }
        if headers.get_str(CONTENT_TYPE).is_none() {
            headers.copy_content_type(&self.label);
        }
        self.fill(encoder, &payload, Envelope { payload: None, id, headers, key, partition: None })
    }

    /// Encodes a payload under the binding's content type, in place of any in `headers`.
    #[inline(always)]
    pub(super) fn seal_value<T: Serialize>(
        &self,
        encoder: &mut Encoder,
        value: &T,
        mut headers: Headers,
    ) -> Result<Envelope, Unfit> {
        headers.copy_content_type(&self.label);
        let id = MessageId::generate();
        self.fill(
            encoder,
            value,
            Envelope { payload: None, id, headers, key: None, partition: None },
        )
    }

    #[inline(always)]
    fn fill<T: Serialize>(
        &self,
        encoder: &mut Encoder,
        value: &T,
        mut envelope: Envelope,
    ) -> Result<Envelope, Unfit> {
        let (content_type, mut variant) = (envelope.headers.get_str(CONTENT_TYPE), None);
        let noted = self.type_header.is_some().then_some(&mut variant);
        envelope.payload = encoder
            .encode(value, content_type.unwrap_or_default(), noted)
            .map_err(Unfit::encoding)?;
        if let (Some(header), Some(variant)) = (&self.type_header, variant) {
            envelope.headers.insert(header, HeaderValue::Text(variant.into()));
        }
        for hook in &self.hooks {
            hook(&self.destination, &mut envelope)
                .map_err(|why| Unfit(SendErrorKind::Refused, why))?;
        }
        if let Some(partitioner) = &self.partitioner {
            envelope.partition =
                Some(partitioner.partition(&envelope, is_raw::<T>()).map_err(Unfit::encoding)?);
        }
        Ok(envelope)
    }
}
