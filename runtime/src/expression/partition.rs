use super::{Expression, KeyType, evaluate::Subject, java};
use crate::message::Envelope;

/// Puts each key in the partition where Spring puts it.
#[derive(Clone, Debug)]
pub(crate) struct Partitioner {
    pub(crate) key: Expression,
    pub(crate) key_type: Option<KeyType>,
    pub(crate) selector: Option<Expression>,
    pub(crate) count: u32,
}

impl Partitioner {
    /// `is_raw` says that the payload was a string or bytes.
    pub(crate) fn partition(&self, message: &Envelope, is_raw: bool) -> Result<u32, String> {
        let key = self.key.evaluate_in(&Subject { message, is_raw, key: None })?;
        let hash = java::hash_code(&key, self.key_type)
            .map_err(|why| format!("cannot partition by `{}`: {why}", self.key))?;
        let raw = match &self.selector {
            None => hash.checked_abs().unwrap_or(0).into(),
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
