//! Java's hash codes, by which Spring chooses partitions.

use uuid::Uuid;

use crate::message::HeaderValue as Value;

/// The Java type of a partition key, where its JSON does not show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyType {
    String,
    Integer,
    Long,
    Uuid,
}

/// An `Integer` if it fits, as Spring reads a number of unknown type.
pub(super) fn integer(number: i64) -> Value {
    i32::try_from(number).map_or(Value::Long(number), Value::Int)
}

pub(super) fn hash_code(value: &Value, key_type: Option<KeyType>) -> Result<i32, String> {
    let string = |text: &str| {
        text.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
    };
    let long = |bits: u64| (bits ^ (bits >> 32)) as i32;
    let number = || value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let hash = match (key_type, value) {
        (Some(KeyType::String), _) => Some(string(&value.to_string())),
        (Some(KeyType::Integer), _) => number().and_then(|number| number.try_into().ok()),
        (Some(KeyType::Long), _) | (None, Value::Long(_)) => {
            number().map(|number| long(number as u64))
        }
        (Some(KeyType::Uuid), _) => {
            let uuid = value.as_str().and_then(|text| Uuid::try_parse(text).ok());
            uuid.map(|uuid| uuid.as_u64_pair()).map(|(high, low)| long(high ^ low))
        }
        (None, Value::Bool(holds)) => Some(if *holds { 1231 } else { 1237 }),
        (None, Value::Double(number)) => Some(long(number.to_bits())),
        (None, _) => {
            value.as_i64().map(|small| small as i32).or_else(|| value.as_str().map(string))
        }
    };
    hash.ok_or_else(|| match key_type {
        Some(key_type) => format!("the key does not fit the `partition-key-type` {key_type:?}"),
        None => "the key is not a text, a number or a boolean".into(),
    })
}
