//! Payloads to bytes and back, as Spring writes and reads them.

mod content_type;
mod decode;
mod encode;
mod pool;
mod root;

pub(crate) use decode::decode;
pub use decode::decode_message;
pub(crate) use encode::Encoder;
pub(crate) use root::is_raw;

/// Why a payload could not be encoded or decoded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct CodecError(pub(crate) String);

#[cfg(test)]
mod tests;
