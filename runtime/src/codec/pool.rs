use bytes::{Bytes, BytesMut};

/// A payload keeps its whole chunk alive, so chunks are small.
const CHUNK: usize = 8 * 1024;

/// The largest payload that shares a chunk.
pub(super) const MAX_POOLED: usize = CHUNK / 4;

/// Cuts small payloads from shared chunks: one allocation serves dozens of messages.
#[derive(Default)]
pub(super) struct Pool(BytesMut);

impl Pool {
    #[inline]
    pub(super) fn copy(&mut self, data: &[u8]) -> Bytes {
        if data.len() > MAX_POOLED {
            return Bytes::copy_from_slice(data);
        }
        if self.0.capacity() < data.len() {
            self.0 = BytesMut::with_capacity(CHUNK);
        }
        self.0.extend_from_slice(data);
        self.0.split().freeze()
    }
}
