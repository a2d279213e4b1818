//! Messages as users and brokers see them.

mod envelope;
mod envelopes;
mod header_value;
mod headers;
mod id;
mod propagation;

use std::sync::Arc;

pub use envelope::Envelope;
pub use envelopes::Envelopes;
pub use header_value::HeaderValue;
pub(crate) use headers::CONTENT_TYPE;
pub use headers::Headers;
pub use id::MessageId;
pub(crate) use propagation::carry_trace_context;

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
            attempt: 1,
            redelivered: false,
            as_received: false,
        }
    }

    pub(crate) fn received(payload: T, from: &Envelope, attempt: u32, redelivered: bool) -> Self {
        Self {
            payload,
            id: from.id.clone(),
            headers: from.headers.clone(),
            key: from.key.clone(),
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

    /// A message with this one's headers and key, another payload and a new id.
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Message<U> {
        let Self { payload, headers, key, .. } = self.outgoing();
        let mut headers = headers;
        headers.remove(CONTENT_TYPE);
        Message { headers, key, ..Message::new(f(payload)) }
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

    /// Which call of the handler this is for the current delivery, counting from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Whether the broker has delivered this message before.
    pub fn redelivered(&self) -> bool {
        self.redelivered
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
