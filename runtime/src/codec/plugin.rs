//! Formats that other crates plug in.

use std::error::Error;

use serde::{Deserializer, Serialize, de::DeserializeSeed};

/// Why a [`Codec`] failed.
pub type FormatError = Box<dyn Error + Send + Sync>;

/// A serde format, which messages choose by their content type. See [`register_codec!`](crate::register_codec).
///
/// `String` and `Bytes` payloads, and tombstones, never pass through a codec.
pub trait Codec: Send + Sync + 'static {
    /// The content types that it serves, without parameters.
    const CONTENT_TYPES: &'static [&'static str];

    /// Appends `value` to `body`.
    fn encode(value: &impl Serialize, body: &mut Vec<u8>) -> Result<(), FormatError>;

    /// Gives `payload` a deserializer for `body`.
    fn decode(body: &[u8], payload: Decoding<'_>) -> Result<(), FormatError>;
}

type Read<'a> = dyn FnMut(&mut dyn erased_serde::Deserializer<'_>) -> Result<(), FormatError> + 'a;

/// The payload that a [`Codec`] is to fill.
pub struct Decoding<'a>(&'a mut Read<'a>);

impl Decoding<'_> {
    /// Reads the payload.
    pub fn read<'de>(self, deserializer: impl Deserializer<'de>) -> Result<(), FormatError> {
        (self.0)(&mut <dyn erased_serde::Deserializer>::erase(deserializer))
    }
}

/// A [`Codec`], with its types erased.
#[doc(hidden)]
pub struct Plugin {
    pub(super) content_types: &'static [&'static str],
    pub(super) encode: fn(&dyn erased_serde::Serialize, &mut Vec<u8>) -> Result<(), FormatError>,
    decode: fn(&[u8], Decoding<'_>) -> Result<(), FormatError>,
}

inventory::collect!(Plugin);

impl Plugin {
    pub const fn new<C: Codec>() -> Self {
        Self {
            content_types: C::CONTENT_TYPES,
            encode: |value, body| C::encode(&value, body),
            decode: C::decode,
        }
    }

    pub(super) fn read<T>(
        &self,
        body: &[u8],
        seed: impl for<'de> DeserializeSeed<'de, Value = T> + Copy,
    ) -> Result<T, FormatError> {
        let mut value = None;
        let mut read = |from: &mut dyn erased_serde::Deserializer<'_>| {
            value = Some(seed.deserialize(from)?);
            Ok(())
        };
        (self.decode)(body, Decoding(&mut read))?;
        value.ok_or_else(|| "the codec read nothing".into())
    }
}

/// Makes a [`Codec`] available to every app in the program: `register_codec!(Toml)`.
#[macro_export]
macro_rules! register_codec {
    ($codec:ty) => {
        $crate::__private::inventory::submit! { $crate::__private::Plugin::new::<$codec>() }
    };
}
