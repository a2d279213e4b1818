//! One value out of a body, without building the rest.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Step, java};
use crate::{
    codec::Choice,
    message::{CONTENT_TYPE, Envelope, HeaderValue as Value},
};

pub(super) fn pick(message: &Envelope, path: &[Step], is_raw: bool) -> Result<Value, String> {
    let Some(body) = &message.payload else { return Ok(Value::Null) };
    if let Some(codec) = message.headers.get_str(CONTENT_TYPE).and_then(Choice::of)
        && !(is_raw && path.is_empty())
    {
        return codec.read(body, Path(path));
    }
    let mut json = serde_json::Deserializer::from_slice(body);
    let is_structured = matches!(body.trim_ascii_start().first(), Some(b'{' | b'['));
    if is_structured && !(is_raw && path.is_empty()) {
        return Path(path).deserialize(&mut json).map_err(|error| error.to_string());
    }
    let scalar =
        (!is_raw).then(|| Path(path).deserialize(&mut json).ok().filter(|_| json.end().is_ok()));
    match (scalar.flatten(), str::from_utf8(body)) {
        (Some(value), _) => Ok(value),
        (None, Ok(text)) => {
            Path(path).visit_str::<serde_json::Error>(text).map_err(|error| error.to_string())
        }
        (None, Err(_)) if path.is_empty() => Ok(body.clone().into()),
        (None, Err(_)) => Err("the payload is not JSON".into()),
    }
}

#[derive(Clone, Copy)]
struct Path<'a>(&'a [Step]);

impl Path<'_> {
    fn end<E: Error>(self, value: impl Into<Value>) -> Result<Value, E> {
        if self.0.is_empty() {
            Ok(value.into())
        } else {
            Err(E::custom("the path goes on past a plain value"))
        }
    }
}

impl<'de> DeserializeSeed<'de> for Path<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Path<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a format that names its fields")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        self.end(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        self.end(java::integer(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        self.end(i64::try_from(value).map_or_else(|_| value.into(), java::integer))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        self.end(value)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        match self.0 {
            [Step::Field(name)] if name == "bytes" => Ok(text.as_bytes().to_vec().into()),
            [Step::Index(index)] => {
                Ok(text.chars().nth(*index).map_or(Value::Null, |c| c.to_string().into()))
            }
            _ => self.end(text),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let [Step::Index(index), rest @ ..] = self.0 else {
            return Err(A::Error::custom("the path meets a list, and gives no position in it"));
        };
        for _ in 0..*index {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(Value::Null);
            }
        }
        let Some(value) = items.next_element_seed(Path(rest))? else { return Ok(Value::Null) };
        IgnoredAny.visit_seq(items)?;
        Ok(value)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let [Step::Field(wanted), rest @ ..] = self.0 else {
            return Err(A::Error::custom("the path meets an object, and names no field of it"));
        };
        while let Some(is_wanted) = fields.next_key_seed(Is(wanted))? {
            if is_wanted {
                let value = fields.next_value_seed(Path(rest))?;
                IgnoredAny.visit_map(fields)?;
                return Ok(value);
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(Value::Null)
    }
}

/// Compares a field's name without keeping it.
struct Is<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for Is<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<bool, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for Is<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<bool, E> {
        Ok(name == self.0)
    }
}
