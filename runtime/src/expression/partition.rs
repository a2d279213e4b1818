use std::borrow::Cow;

use murmur2::{KAFKA_SEED, murmur2};

use super::{Expression, KeyType, evaluate::Subject, java};
use crate::message::{Envelope, HeaderValue};

/// Puts each key in the partition where Spring puts it.
#[derive(Clone, Debug)]
pub(crate) struct Partitioner {
    pub(crate) key: Expression,
    pub(crate) hash: PartitionHash,
    pub(crate) key_type: Option<KeyType>,
    pub(crate) selector: Option<Expression>,
    pub(crate) count: u32,
}

/// Spring's default way from a key to a number, which it changed in version 5.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PartitionHash {
    /// Of the key's text; since 5.1.
    Murmur2,
    /// Java's, which depends on the key's type; up to 5.0.
    HashCode,
}

impl Partitioner {
    /// `is_raw` says that the payload was a string or bytes.
    pub(crate) fn partition(&self, message: &Envelope, is_raw: bool) -> Result<u32, String> {
        let key = self.key.evaluate_in(&Subject { message, is_raw, key: None })?;
        let unfit = |why: &str| format!("cannot partition by `{}`: {why}", self.key);
        let raw = match &self.selector {
            _ if key == HeaderValue::Null => return Err(unfit("the key is null")),
            None if self.hash == PartitionHash::Murmur2 => {
                let text = key.as_str().map_or_else(|| key.to_string().into(), Cow::Borrowed);
                (murmur2(text.as_bytes(), KAFKA_SEED) & 0x7fff_ffff).into()
            }
            None => java::hash_code(&key, self.key_type)
                .map_err(|why| unfit(&why))?
                .checked_abs()
                .unwrap_or(0)
                .into(),
            Some(selector) => {
                let selected = selector.evaluate_in(&Subject {
                    message,
                    is_raw,
                    key: Some((&key, self.key_type)),
                })?;
                let number = selected.as_i64().or_else(|| selected.as_str()?.parse().ok());
                number.ok_or_else(|| {
                    format!("the partition selector `{selector}` gives no whole number")
                })?
            }
        };
        // Spring truncates and then drops the sign, which is not `rem_euclid`.
        Ok((raw % i64::from(self.count)).unsigned_abs() as u32)
    }
}
