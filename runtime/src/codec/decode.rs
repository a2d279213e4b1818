use std::{
    any::{Any, TypeId, type_name},
    borrow::Cow,
    marker::PhantomData,
};

use bytes::Bytes;
use encoding_rs::Encoding;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, value};

use super::{
    Choice, CodecError, Format, JSON,
    content_type::ContentType,
    variant::{Tag, Tagged},
};
use crate::message::{CONTENT_TYPE, Envelope, Message};

/// `Bytes` and `String` take the body as it is. Any other type reads it with the codec of its
/// label, or as JSON if that is text or says nothing, since senders often label JSON so.
///
/// The caller's `fail` makes the error, so that a large `T` is not moved from one `Result` to another.
#[inline(always)]
pub(crate) fn decode<T: DeserializeOwned + 'static, E>(
    message: &Envelope,
    format: &Format,
    fail: impl FnOnce(CodecError) -> E,
) -> Result<T, E> {
    let content_type = message.headers.get_str(CONTENT_TYPE).unwrap_or(&format.content_type);
    let fail = |why: &str| fail(mismatch(content_type, type_name::<T>(), why));
    let Some(payload) = &message.payload else {
        return T::deserialize(value::UnitDeserializer::<value::Error>::new())
            .map_err(|_| fail("the message is a tombstone; take an `Option` to accept it"));
    };
    if is::<T, Bytes>() {
        return Ok(cast(payload.clone()));
    }
    if is::<T, String>() {
        let text = match text(payload, ContentType(content_type)) {
            Ok(text) => text,
            Err(why) => return Err(fail(&why)),
        };
        let quoted = text.starts_with('"') && ContentType(content_type).is_json();
        let unquoted = quoted.then(|| serde_json::from_str::<String>(&text).ok()).flatten();
        return Ok(cast(unquoted.unwrap_or_else(|| text.into_owned())));
    }
    let is_plain = content_type == JSON && format.type_header.is_none();
    if is_plain && let Ok(text) = str::from_utf8(payload) {
        let mut json = serde_json::Deserializer::from_str(text);
        if let (Ok(value), Ok(())) = (T::deserialize(&mut json), json.end()) {
            return Ok(value);
        }
    }
    decode_any(message, payload, ContentType(content_type), format, is_plain)
        .map_err(|why| fail(&why))
}

/// Decodes a message that belongs to no binding. One with no label is JSON.
pub fn decode_message<T: DeserializeOwned + 'static>(
    envelope: &Envelope,
) -> Result<Message<T>, String> {
    decode_as(envelope, &Format::JSON)
}

pub(crate) fn decode_as<T: DeserializeOwned + 'static>(
    envelope: &Envelope,
    format: &Format,
) -> Result<Message<T>, String> {
    let payload = decode(envelope, format, |error| error.to_string())?;
    Ok(Message::received(payload, envelope, 1, false))
}

#[inline(never)]
fn decode_any<T: DeserializeOwned>(
    message: &Envelope,
    body: &[u8],
    label: ContentType<'_>,
    format: &Format,
    has_failed: bool,
) -> Result<T, String> {
    let codec = match Choice::of(label.0) {
        None if label.is_json_or_text() => None,
        None if label.is_vague() => Choice::of(&format.content_type),
        None => return Err(label.advice()),
        codec => codec,
    };
    let tag = |header| Tag { header, value: message.headers.get_str(header) };
    let tag = format.type_header.as_deref().map(tag);
    let read = |locates| {
        let seed = Seed { tag, locates, of: PhantomData };
        if let Some(codec) = codec {
            return codec.read(body, seed);
        }
        let text = text(body, label)?;
        // The header may say all there is to say.
        let text = if text.is_empty() && tag.is_some() { "{}" } else { &text };
        let mut json = serde_json::Deserializer::from_str(text);
        let value = seed.deserialize(&mut json).and_then(|value| json.end().map(|()| value));
        value.map_err(|error| error.to_string())
    };
    // Naming the field costs too much to do for every message.
    if has_failed { read(true) } else { read(false).or_else(|_| read(true)) }
}

struct Seed<'a, T> {
    tag: Option<Tag<'a>>,
    /// An error is to name the field.
    locates: bool,
    of: PhantomData<T>,
}

impl<T> Copy for Seed<'_, T> {}

impl<T> Clone for Seed<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'de, T: DeserializeOwned> DeserializeSeed<'de> for Seed<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, body: D) -> Result<T, D::Error> {
        fn read<'de, T: DeserializeOwned, D: Deserializer<'de>>(
            tag: Option<Tag<'_>>,
            body: D,
        ) -> Result<T, D::Error> {
            match tag {
                Some(tag) => T::deserialize(Tagged(tag, body)),
                None => T::deserialize(body),
            }
        }
        if !self.locates {
            return read(self.tag, body);
        }
        let mut track = serde_path_to_error::Track::new();
        let mut tracked = <dyn erased_serde::Deserializer>::erase(
            serde_path_to_error::Deserializer::new(body, &mut track),
        );
        let result = read(self.tag, &mut tracked as &mut dyn erased_serde::Deserializer<'de>);
        drop(tracked);
        result.map_err(|error| Error::custom(serde_path_to_error::Error::new(track.path(), error)))
    }
}

#[cold]
fn mismatch(content_type: &str, type_name: &str, why: &str) -> CodecError {
    CodecError(format!("cannot decode {content_type} as `{type_name}`: {why}"))
}

#[inline(always)]
fn text<'a>(payload: &'a [u8], content_type: ContentType<'_>) -> Result<Cow<'a, str>, String> {
    let Some(charset) = content_type.charset() else {
        return str::from_utf8(payload).map(Cow::Borrowed).map_err(|error| error.to_string());
    };
    let encoding = Encoding::for_label(charset.as_bytes()).ok_or("the charset is unknown")?;
    match encoding.decode(payload) {
        (text, _, false) => Ok(text),
        _ => Err(format!("the body is not valid {charset}")),
    }
}

/// Whether `T` is `Raw` or `Option<Raw>`.
#[inline]
fn is<T: 'static, Raw: 'static>() -> bool {
    [TypeId::of::<Raw>(), TypeId::of::<Option<Raw>>()].contains(&TypeId::of::<T>())
}

/// Requires `is::<T, Raw>()`.
fn cast<T: 'static, Raw: 'static>(raw: Raw) -> T {
    let mut slot = Some(Some(raw));
    let taken = match (&mut slot as &mut dyn Any).downcast_mut::<Option<T>>() {
        Some(optional) => optional.take(),
        None => (&mut slot.flatten() as &mut dyn Any).downcast_mut().and_then(Option::take),
    };
    taken.expect("the caller has compared the types")
}
