//! Payloads to bytes and back, as Spring writes and reads them.

mod content_type;
mod decode;
mod encode;
mod pool;
mod root;

pub(crate) use decode::decode;
pub(crate) use encode::Encoder;

/// Why a payload could not be encoded or decoded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct CodecError(String);

#[cfg(test)]
mod tests;
