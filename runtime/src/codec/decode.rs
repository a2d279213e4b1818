use std::{
    any::{Any, TypeId, type_name},
    borrow::Cow,
};

use bytes::Bytes;
use encoding_rs::Encoding;
use serde::de::{DeserializeOwned, value};

use super::{CodecError, content_type::ContentType};
use crate::message::{CONTENT_TYPE, Envelope, Message};

/// `Bytes` and `String` take the body as it is. Any other type reads it as JSON, whatever its
/// label, since senders often label JSON as text.
///
/// The caller's `fail` makes the error, so that a large `T` is not moved from one `Result` to another.
#[inline(always)]
pub(crate) fn decode<T: DeserializeOwned + 'static, E>(
    payload: Option<&Bytes>,
    content_type: &str,
    fail: impl FnOnce(CodecError) -> E,
) -> Result<T, E> {
    let fail = |why: &str| fail(mismatch(content_type, type_name::<T>(), why));
    let Some(payload) = payload else {
        return T::deserialize(value::UnitDeserializer::<value::Error>::new())
            .map_err(|_| fail("the message is a tombstone; take an `Option` to accept it"));
    };
    if is::<T, Bytes>() {
        return Ok(cast(payload.clone()));
    }
    let text = match text(payload, ContentType(content_type)) {
        Ok(text) => text,
        Err(why) => return Err(fail(&why)),
    };
    if is::<T, String>() {
        let quoted = text.starts_with('"') && ContentType(content_type).is_json();
        let unquoted = quoted.then(|| serde_json::from_str::<String>(&text).ok()).flatten();
        return Ok(cast(unquoted.unwrap_or_else(|| text.into_owned())));
    }
    let mut json = serde_json::Deserializer::from_str(&text);
    let error = match (T::deserialize(&mut json), json.end()) {
        (Ok(value), Ok(())) => return Ok(value),
        (Err(error), _) | (_, Err(error)) => error,
    };
    Err(fail(&locate::<T>(&text, &error)))
}

/// Decodes a message that belongs to no binding. One with no label is JSON.
pub fn decode_message<T: DeserializeOwned + 'static>(
    envelope: &Envelope,
) -> Result<Message<T>, String> {
    let content_type = envelope.headers.get_str(CONTENT_TYPE).unwrap_or("application/json");
    let payload = decode(envelope.payload.as_ref(), content_type, |error| error.to_string())?;
    Ok(Message::received(payload, envelope, 1, false))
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

/// Parses again to name the field, which costs too much to track for every message.
#[cold]
fn locate<T: DeserializeOwned>(text: &str, error: &serde_json::Error) -> String {
    let mut json = serde_json::Deserializer::from_str(text);
    match serde_path_to_error::deserialize::<_, T>(&mut json) {
        Err(located) if located.inner().is_data() => located.to_string(),
        _ => error.to_string(),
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
