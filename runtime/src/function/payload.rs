//! The first parameter.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{Context, Failure, HandlerError, Needs};
use crate::{codec::decode, message::Message};

/// A handler's first parameter: a serde type, `String`, `Bytes`, an `Option` of one (which takes
/// tombstones), a [`Message`] of any of those, or [`ErrorMessage`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a message",
    label = "the first parameter is the payload",
    note = "add `#[derive(serde::Deserialize)]` to the type, or take `String`, `Bytes` or `Message<T>`",
    note = "`State<T>`, `StreamBridge` and `Ack` come after the payload"
)]
pub trait FromMessage: Sized + Send + 'static {
    /// Decodes the payload.
    #[doc(hidden)]
    fn from_message(cx: &Context<'_>) -> Result<Self, HandlerError>;

    #[doc(hidden)]
    fn declare(_needs: &mut Needs) {}
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + Send + 'static> FromMessage for T {
    #[inline(always)]
    fn from_message(cx: &Context<'_>) -> Result<Self, HandlerError> {
        decode(cx.received()?.envelope.payload.as_ref(), cx.content_type(), HandlerError::reject)
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + Send + 'static> FromMessage for Message<T> {
    #[inline]
    fn from_message(cx: &Context<'_>) -> Result<Self, HandlerError> {
        let received = cx.received()?;
        Ok(Self::received(
            T::from_message(cx)?,
            received.envelope,
            received.attempt,
            received.redelivered,
        ))
    }
}

/// A message whose attempts are spent, with the last error.
///
/// A consumer that takes this is a recoverer, for `consumer.recoverer` or
/// `error-handler-definition` to name. Its `Ok` acknowledges the message; its `Err` dead-letters it.
#[derive(Clone, Debug)]
pub struct ErrorMessage {
    message: Message<Bytes>,
    binding: String,
    failure: Failure,
}

impl ErrorMessage {
    /// Makes one to call a recoverer with in a test.
    pub fn new(binding: &str, message: Message<Bytes>, error: impl Into<HandlerError>) -> Self {
        Self {
            failure: Failure::new(error, message.attempt()),
            message,
            binding: binding.to_owned(),
        }
    }

    /// The message, undecoded. Its `attempt()` is the last one made; a tombstone's body is empty.
    pub fn message(&self) -> &Message<Bytes> {
        &self.message
    }

    /// The last error.
    pub fn error(&self) -> &HandlerError {
        &self.failure.error
    }

    /// The name of the input binding.
    pub fn binding(&self) -> &str {
        &self.binding
    }
}

#[diagnostic::do_not_recommend]
impl FromMessage for ErrorMessage {
    fn from_message(cx: &Context<'_>) -> Result<Self, HandlerError> {
        let received = cx.received()?;
        let failure =
            received.failure.ok_or("only a recoverer can take an `ErrorMessage`")?.clone();
        let payload = received.envelope.payload.clone().unwrap_or_default();
        let message =
            Message::received(payload, received.envelope, failure.attempts, received.redelivered);
        Ok(Self { message, binding: cx.binding().to_owned(), failure })
    }

    fn declare(needs: &mut Needs) {
        needs.failure = true;
    }
}
