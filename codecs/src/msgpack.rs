use serde::Serialize;
use streambind_runtime::{Codec, Decoding, FormatError, register_codec};

/// As for JSON, and within a thread's stack.
const MAX_DEPTH: usize = 128;

struct MessagePack;

impl Codec for MessagePack {
    const CONTENT_TYPES: &[&str] =
        &["application/msgpack", "application/x-msgpack", "application/vnd.msgpack"];

    /// A struct is a map, as Jackson writes it.
    fn encode(value: &impl Serialize, body: &mut Vec<u8>) -> Result<(), FormatError> {
        Ok(rmp_serde::encode::write_named(body, value)?)
    }

    fn decode(body: &[u8], payload: Decoding<'_>) -> Result<(), FormatError> {
        let mut deserializer = rmp_serde::Deserializer::from_read_ref(body);
        deserializer.set_max_depth(MAX_DEPTH);
        payload.read(&mut deserializer)
    }
}

register_codec!(MessagePack);
