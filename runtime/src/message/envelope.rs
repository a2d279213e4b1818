use std::sync::Arc;

use bytes::Bytes;

use super::{Headers, MessageId};

/// An encoded message, as it crosses a broker. Cloning copies no data.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Envelope {
    /// The body. `None` is a tombstone, which differs from an empty body.
    pub payload: Option<Bytes>,
    /// The sender's id for the message.
    pub id: MessageId,
    /// The headers, `contentType` among them.
    pub headers: Headers,
    /// The key, if any.
    pub key: Option<Arc<[u8]>>,
    /// The partition that a partitioned output chose for it, or that it came from.
    pub partition: Option<u32>,
}

impl Envelope {
    /// An envelope with a new id, and no headers or key.
    pub fn new(payload: Option<Bytes>) -> Self {
        Self {
            payload,
            id: MessageId::generate(),
            headers: Headers::default(),
            key: None,
            partition: None,
        }
    }

    /// The bytes of payload, key and headers, for limits on size and memory.
    #[inline]
    pub fn size(&self) -> usize {
        self.payload.as_ref().map_or(0, Bytes::len)
            + self.key.as_ref().map_or(0, |key| key.len())
            + self.headers.size()
    }
}
