//! The first parameter.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{Context, Failure, HandlerError, Needs};
use crate::{
    codec::{Format, decode},
    message::Message,
    output::Passed,
};

/// A handler's first parameter: a serde type, `String`, `Bytes`, an `Option` of one (which takes
/// tombstones), a [`Message`] or [`Batch`](crate::Batch) of any of those, [`OneOf`], or [`ErrorMessage`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a message",
    label = "the first parameter is the payload",
    note = "add `#[derive(serde::Deserialize)]` to the type, or take `String`, `Bytes`, `Message<T>` or `Proto<T>`",
    note = "`State<T>`, `StreamBridge` and `Ack` come after the payload"
)]
pub trait FromMessage: Sized + Send + 'static {
    /// How many inputs it stands for.
    #[doc(hidden)]
    const PORTS: usize = 1;

    /// Decodes the payload.
    #[doc(hidden)]
    fn from_message(cx: &Context<'_>) -> Result<Self, HandlerError>;

    #[doc(hidden)]
    #[inline]
    fn from_port(cx: &Context<'_>, _port: usize) -> Result<Self, HandlerError> {
        Self::from_message(cx)
    }

    #[doc(hidden)]
    fn declare(needs: &mut Needs);
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + Send + 'static> FromMessage for T {
    #[inline(always)]
    fn from_message(cx: &Context<'_>) -> Result<Self, HandlerError> {
        let received = cx.received()?;
        match received.passed {
            None => decode(received.envelope, &cx.scope.format, HandlerError::reject),
            Some(passed) => passed.take().map_or_else(|| convert(passed), Ok),
        }
    }

    fn declare(needs: &mut Needs) {
        needs.input::<T>(false);
    }
}

/// Beside the router, types are not known until the message has been routed.
#[cold]
fn convert<T: DeserializeOwned + 'static>(passed: &Passed) -> Result<T, HandlerError> {
    decode(&passed.encoded().map_err(HandlerError::reject)?, &Format::JSON, HandlerError::reject)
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

    fn declare(needs: &mut Needs) {
        T::declare(needs);
    }
}

/// A message from one of a function's several inputs: `First` from `<name>-in-0`, `Second` from
/// `<name>-in-1`, and so on. For more than four, make the last a `OneOf` too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OneOf<A, B, C = NoInput, D = NoInput> {
    /// From the first input.
    First(A),
    /// From the second.
    Second(B),
    /// From the third.
    Third(C),
    /// From the fourth.
    Fourth(D),
}

/// Stands for an input that a [`OneOf`] does not have. A `match` by value may leave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoInput {}

#[diagnostic::do_not_recommend]
impl FromMessage for NoInput {
    const PORTS: usize = 0;

    fn from_message(_: &Context<'_>) -> Result<Self, HandlerError> {
        Err(HandlerError::reject("there is no such input"))
    }

    fn declare(_: &mut Needs) {}
}

#[diagnostic::do_not_recommend]
impl<A, B, C, D> FromMessage for OneOf<A, B, C, D>
where
    A: FromMessage,
    B: FromMessage,
    C: FromMessage,
    D: FromMessage,
{
    const PORTS: usize = A::PORTS + B::PORTS + C::PORTS + D::PORTS;

    #[inline]
    fn from_message(cx: &Context<'_>) -> Result<Self, HandlerError> {
        Self::from_port(cx, cx.scope.port)
    }

    #[inline]
    fn from_port(cx: &Context<'_>, port: usize) -> Result<Self, HandlerError> {
        let [second, third, fourth] = [A::PORTS, A::PORTS + B::PORTS, Self::PORTS - D::PORTS];
        match port {
            _ if port < second => A::from_port(cx, port).map(Self::First),
            _ if port < third => B::from_port(cx, port - second).map(Self::Second),
            _ if port < fourth => C::from_port(cx, port - third).map(Self::Third),
            _ => D::from_port(cx, port - fourth).map(Self::Fourth),
        }
    }

    fn declare(needs: &mut Needs) {
        [A::declare, B::declare, C::declare, D::declare].iter().for_each(|declare| declare(needs));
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
        needs.input::<Self>(false);
    }
}
