use serde::de::DeserializeOwned;
use streambind_runtime::{__private::harness, Headers, MessageId, binder::Envelope};

/// A message in a dead-letter queue.
#[derive(Clone, Debug)]
pub struct DeadLetter(pub(crate) Envelope);

impl DeadLetter {
    /// The text of the error that sent it there. Empty if it was nacked.
    pub fn error(&self) -> &str {
        self.0.headers.get_str("x-exception-message").unwrap_or_default()
    }

    /// The original bytes.
    pub fn bytes(&self) -> &[u8] {
        self.0.payload.as_deref().unwrap_or_default()
    }

    /// The payload.
    ///
    /// # Panics
    /// If it is not a `T`.
    #[track_caller]
    pub fn payload<T: DeserializeOwned + 'static>(&self) -> T {
        match harness::decode(&self.0) {
            Ok(message) => message.into_payload(),
            Err(error) => panic!("{error}"),
        }
    }

    /// The original headers, and those that describe the error.
    pub fn headers(&self) -> &Headers {
        &self.0.headers
    }

    /// The original id.
    pub fn id(&self) -> &MessageId {
        &self.0.id
    }
}
