//! Payloads to bytes and back, as Spring writes and reads them.

mod choice;
mod content_type;
mod decode;
mod encode;
#[cfg(feature = "msgpack")]
mod msgpack;
mod plugin;
mod pool;
mod root;
mod variant;

use std::borrow::Cow;

pub(crate) use choice::{Choice, without_wildcard};
pub use decode::decode_message;
pub(crate) use decode::{decode, decode_as};
pub(crate) use encode::Encoder;
pub use plugin::{Codec, Decoding, FormatError, Plugin};
pub(crate) use root::is_raw;

const JSON: &str = "application/json";

/// How a binding's payloads are written.
#[derive(Clone, Debug)]
pub(crate) struct Format {
    /// For messages that have no label of their own.
    pub(crate) content_type: Cow<'static, str>,
    /// The header that names an enum's variant.
    pub(crate) type_header: Option<String>,
}

impl Format {
    pub(crate) const JSON: Self = Self { content_type: Cow::Borrowed(JSON), type_header: None };

    /// Why it can carry nothing but strings and bytes, if that is so.
    pub(crate) fn lack_of_codec(&self) -> Option<String> {
        let label = content_type::ContentType(without_wildcard(&self.content_type));
        (Choice::of(label.0).is_none() && !label.is_json_or_text()).then(|| label.advice())
    }
}

/// Why a payload could not be encoded or decoded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct CodecError(pub(crate) String);

#[cfg(test)]
mod tests;
