use serde::{Serialize, de::DeserializeSeed};

#[cfg(feature = "msgpack")]
use super::msgpack;
use super::{FormatError, JSON, Plugin, content_type::ContentType};

/// A codec other than JSON's.
#[derive(Clone, Copy)]
pub(crate) enum Choice {
    #[cfg(feature = "msgpack")]
    MessagePack,
    Plugin(&'static Plugin),
}

impl Choice {
    /// Each with its content types. A user's own comes first.
    fn all() -> impl Iterator<Item = (&'static [&'static str], Self)> {
        let built_in = [
            #[cfg(feature = "msgpack")]
            (msgpack::CONTENT_TYPES, Self::MessagePack),
        ];
        inventory::iter::<Plugin>()
            .map(|plugin| (plugin.content_types, Self::Plugin(plugin)))
            .chain(built_in)
    }

    #[inline]
    pub(crate) fn of(content_type: &str) -> Option<Self> {
        if content_type == JSON {
            return None;
        }
        let named = |name: &str| {
            Self::all().find(|(types, _)| types.iter().any(|own| own.eq_ignore_ascii_case(name)))
        };
        named(content_type)
            .or_else(|| named(ContentType(content_type).essence()))
            .map(|(_, codec)| codec)
    }

    pub(super) fn write(
        self,
        value: &impl Serialize,
        body: &mut Vec<u8>,
    ) -> Result<(), FormatError> {
        match self {
            #[cfg(feature = "msgpack")]
            Self::MessagePack => msgpack::write(value, body),
            Self::Plugin(plugin) => (plugin.encode)(value, body),
        }
    }

    pub(crate) fn read<T>(
        self,
        body: &[u8],
        seed: impl for<'de> DeserializeSeed<'de, Value = T> + Copy,
    ) -> Result<T, String> {
        let value = match self {
            #[cfg(feature = "msgpack")]
            Self::MessagePack => msgpack::read(body, seed),
            Self::Plugin(plugin) => plugin.read(body, seed),
        };
        value.map_err(|error| error.to_string())
    }
}

/// For a content type with a `*`, the first that fits it and has a codec. JSON comes first.
pub(crate) fn without_wildcard(content_type: &str) -> &str {
    let pattern = ContentType(content_type).essence();
    let Some((start, _)) = pattern.split_once('*') else { return content_type };
    let end = pattern.rsplit('*').next().unwrap_or_default().trim_start_matches('+');
    let mut known =
        [&JSON, &"text/plain"].into_iter().chain(Choice::all().flat_map(|(types, _)| types));
    known.find(|own| own.starts_with(start) && own.ends_with(end)).map_or(content_type, |own| own)
}
