use bytes::{Bytes, BytesMut};

/// A payload keeps its whole chunk alive, so chunks are small.
const CHUNK: usize = 8 * 1024;

/// The largest payload that shares a chunk.
const MAX_POOLED: usize = CHUNK / 4;

/// Cuts small payloads from shared chunks: one allocation serves dozens of messages.
#[derive(Default)]
pub(super) struct Pool(BytesMut);

impl Pool {
    #[inline(always)]
    pub(super) fn copy(&mut self, data: &[u8]) -> Bytes {
        if data.len() > MAX_POOLED {
            return Bytes::copy_from_slice(data);
        }
        if self.0.len() < data.len() {
            // Another core has read this memory last. Filling it claims all its cache lines at
            // once, which is much faster than a few for each message.
            self.0 = BytesMut::zeroed(CHUNK);
        }
        let mut payload = self.0.split_to(data.len());
        payload.copy_from_slice(data);
        payload.freeze()
    }
}
