//! Messages as users and brokers see them.

mod delay;
mod envelope;
mod envelopes;
mod header_value;
mod headers;
mod id;
mod propagation;

use std::{sync::Arc, time::Duration};

use compact_str::CompactString;
pub(crate) use delay::{DELAY, MAX_DELAY, delay_header};
pub use envelope::Envelope;
pub use envelopes::Envelopes;
pub use header_value::HeaderValue;
pub(crate) use headers::CONTENT_TYPE;
pub use headers::Headers;
pub use id::MessageId;
pub(crate) use propagation::carry_trace_context;

/// Spring's way to choose a message's destination.
const SEND_TO: &str = "spring.cloud.stream.sendto.destination";

/// A payload with its id, headers and key.
///
/// Take one as a handler's first parameter to read these, and return or send one to set them.
///
/// ```
/// # use streambind::Message;
/// let message = Message::new("hello").with_header("tenant", "acme").with_id("greeting-1");
/// assert_eq!(message.headers().get_str("tenant"), Some("acme"));
/// assert_eq!(message.id(), "greeting-1");
/// ```
#[derive(Clone, Debug)]
pub struct Message<T> {
    pub(crate) payload: T,
    pub(crate) id: MessageId,
    pub(crate) headers: Headers,
    pub(crate) key: Option<Arc<[u8]>>,
    pub(crate) destination: Option<CompactString>,
    attempt: u32,
    redelivered: bool,
    /// The headers are as a broker delivered them, so some must not travel further.
    as_received: bool,
}

impl<T> Message<T> {
    /// A message with a new id and no headers.
    #[inline]
    pub fn new(payload: T) -> Self {
        Self {
            payload,
            id: MessageId::generate(),
            headers: Headers::default(),
            key: None,
            destination: None,
            attempt: 1,
            redelivered: false,
            as_received: false,
        }
    }

    pub(crate) fn received(payload: T, from: &Envelope, attempt: u32, redelivered: bool) -> Self {
        let mut headers = from.headers.clone();
        // Or a handler that copies headers would let the sender redirect its output.
        headers.remove(SEND_TO);
        Self {
            payload,
            id: from.id.clone(),
            headers,
            key: from.key.clone(),
            destination: None,
            attempt,
            redelivered,
            as_received: true,
        }
    }

    /// Sets a header, replacing one of that name. `contentType` overrides the binding's.
    ///
    /// A received message loses its transport, retry, routing and type headers here, as it does
    /// when it is sent on.
    #[must_use]
    pub fn with_header(self, name: impl AsRef<str>, value: impl Into<HeaderValue>) -> Self {
        let mut message = self.outgoing();
        message.headers.insert(name, value);
        message
    }

    /// As a function's or supplier's result, goes to the output binding or destination `name` in
    /// place of the function's own output.
    #[must_use]
    pub fn with_destination(mut self, name: impl AsRef<str>) -> Self {
        self.destination = Some(name.as_ref().into());
        self
    }

    /// Has the broker hold the message back for at least `delay`, which may be up to a year. The
    /// send is confirmed once the broker has it. A binder that cannot do this refuses the message.
    #[must_use]
    pub fn with_delay(self, delay: Duration) -> Self {
        self.with_header(DELAY, delay_header(delay))
    }

    /// Sets the id, for example to one that is stored beside the data that the message reports.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<MessageId>) -> Self {
        self.id = id.into();
        self
    }

    /// Sets the key.
    #[must_use]
    pub fn with_key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.key = Some(key.as_ref().into());
        self
    }

    /// A message with this one's headers, key and destination, another payload and a new id.
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Message<U> {
        let Self { payload, mut headers, key, destination, .. } = self.outgoing();
        headers.remove(CONTENT_TYPE);
        Message { headers, key, destination, ..Message::new(f(payload)) }
    }

    /// The payload.
    pub fn payload(&self) -> &T {
        &self.payload
    }

    /// The payload, by value.
    pub fn into_payload(self) -> T {
        self.payload
    }

    /// The headers.
    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// The id. Resends, retries and dead letters keep it, so it serves as an idempotency key.
    pub fn id(&self) -> &MessageId {
        &self.id
    }

    /// The key, if the sender set one.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// Which call of the handler this is, counting from 1. A redelivery starts again, and a
    /// delayed retry counts on.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Whether the broker has delivered this message before.
    pub fn redelivered(&self) -> bool {
        self.redelivered
    }

    /// Takes the destination from Spring's header, if that is set.
    #[inline]
    pub(crate) fn follow_send_to(&mut self) {
        if let Some(name) = self.headers.get_str(SEND_TO) {
            self.destination.get_or_insert_with(|| name.into());
            self.headers.remove(SEND_TO);
        }
    }

    /// Drops the headers that belong to the hop on which the message arrived.
    #[inline]
    pub(crate) fn outgoing(mut self) -> Self {
        if std::mem::take(&mut self.as_received) {
            self.headers = self.headers.forwardable();
        }
        self
    }
}

/// What can be sent: a [`Message`], or a payload on its own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as a message",
    label = "not a payload",
    note = "add `#[derive(serde::Serialize)]` to the type, or send a `String`, `Bytes` or `Message<T>`"
)]
pub trait IntoMessage {
    /// The type of the payload.
    type Payload: serde::Serialize;

    /// Wraps a bare payload in a new message.
    fn into_message(self) -> Message<Self::Payload>;
}

#[diagnostic::do_not_recommend]
impl<T: serde::Serialize> IntoMessage for T {
    type Payload = T;

    #[inline]
    fn into_message(self) -> Message<T> {
        Message::new(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: serde::Serialize> IntoMessage for Message<T> {
    type Payload = T;

    #[inline]
    fn into_message(self) -> Self {
        self
    }
}
