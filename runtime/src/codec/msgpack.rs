//! MessagePack. As a plugin, whose types are erased, it would cost twice as much.

use serde::{Serialize, de::DeserializeSeed};

use super::FormatError;

pub(super) const CONTENT_TYPES: &[&str] =
    &["application/msgpack", "application/x-msgpack", "application/vnd.msgpack"];

/// As for JSON, and within a thread's stack.
const MAX_DEPTH: usize = 128;

/// A struct is a map, as Jackson writes it.
#[inline]
pub(super) fn write(value: &impl Serialize, body: &mut Vec<u8>) -> Result<(), FormatError> {
    Ok(rmp_serde::encode::write_named(body, value)?)
}

#[inline]
pub(super) fn read<'de, S: DeserializeSeed<'de>>(
    body: &'de [u8],
    seed: S,
) -> Result<S::Value, FormatError> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(body);
    deserializer.set_max_depth(MAX_DEPTH);
    Ok(seed.deserialize(&mut deserializer)?)
}
