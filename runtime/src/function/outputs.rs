use serde::Serialize;

use super::HandlerError;
use crate::{
    message::{Headers, Message, carry_trace_context},
    output::Outbox,
};

/// What a function or supplier can send: any `Serialize` type. A `String` and `Bytes` go as they
/// are, and the rest as JSON.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as a payload",
    label = "not a payload",
    note = "add `#[derive(serde::Serialize)]` to the type, or return `String`, `Bytes`, `Message<T>` or `Vec<Message<T>>`, maybe in an `Option` or a `Result`"
)]
pub trait Payload: Serialize + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static> Payload for T {}

/// What one call sends. Closures return this; the macros make it from any result.
#[derive(Debug)]
pub struct Outputs<T>(Repr<T>);

#[derive(Debug)]
enum Repr<T> {
    Value(T),
    One(Message<T>),
    Many(Vec<Message<T>>),
}

impl<T> Outputs<T> {
    /// Nothing.
    #[inline]
    pub fn none() -> Self {
        Self::messages(Vec::new())
    }

    /// One payload, with the input's own headers and trace context.
    #[inline]
    pub fn value(payload: T) -> Self {
        Self(Repr::Value(payload))
    }

    /// One message, with the headers that it has and the input's trace context.
    #[inline]
    pub fn message(message: Message<T>) -> Self {
        Self(Repr::One(message))
    }

    /// Several messages, in order.
    #[inline]
    pub fn messages(messages: Vec<Message<T>>) -> Self {
        Self(Repr::Many(messages))
    }
}

impl<T: Serialize> Outputs<T> {
    /// Encodes all of the outputs into `outbox`, or none.
    #[inline(always)]
    pub(super) fn write(self, input: &Headers, outbox: &mut Outbox) -> Result<(), HandlerError> {
        let before = outbox.messages.len();
        let mut push = |message: Message<T>| {
            let mut message = message.outgoing();
            carry_trace_context(input, &mut message.headers);
            outbox.push(message)
        };
        let written = match self.0 {
            Repr::Value(ref payload) => outbox.push_value(payload, input.forwardable()),
            Repr::One(message) => push(message),
            Repr::Many(messages) => messages.into_iter().try_for_each(push),
        };
        written.map_err(|error| {
            outbox.messages.truncate(before);
            HandlerError::reject(error)
        })
    }
}
