//! The header by which a message asks to wait on its broker.

use std::time::Duration;

use super::{Envelope, HeaderValue};

pub(crate) const DELAY: &str = "x-delay";

/// Spring's other name for it.
const SPRINGS: &str = "amqp_delay";

pub(crate) const MAX_DELAY: Duration = Duration::from_secs(365 * 86_400);

/// Whole milliseconds, and never too few.
pub(crate) fn delay_header(delay: Duration) -> HeaderValue {
    i64::try_from(delay.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX).into()
}

impl HeaderValue {
    /// The value as a delay in milliseconds. Null, 0 and less are none, and over a year is an error.
    pub fn as_delay(&self) -> Result<Option<Duration>, String> {
        let millis = self.as_f64().or_else(|| self.as_str()?.trim().parse().ok());
        match millis.filter(|millis| !millis.is_nan()) {
            _ if *self == Self::Null => Ok(None),
            None => {
                Err(format!("the delay `{:.40}` is not a number of milliseconds", self.to_string()))
            }
            Some(millis) if millis > MAX_DELAY.as_millis() as f64 => {
                Err("the delay is above the limit of 365 days".into())
            }
            Some(millis) => Ok((millis > 0.0).then(|| Duration::from_millis(millis.ceil() as u64))),
        }
    }
}

impl Envelope {
    /// How long the broker must hold it back. A binder refuses it on an error.
    #[inline]
    pub fn delay(&self) -> Result<Option<Duration>, String> {
        self.delay_header().map_or(Ok(None), HeaderValue::as_delay)
    }

    #[inline]
    pub(crate) fn delay_header(&self) -> Option<&HeaderValue> {
        let headers = Some(&self.headers).filter(|headers| !headers.is_bare())?;
        headers.get(DELAY).or_else(|| headers.get(SPRINGS))
    }

    /// A copy that asks for no delay, for a binder that has seen to it.
    #[must_use]
    pub fn without_delay(&self) -> Self {
        let mut copy = self.clone();
        [DELAY, SPRINGS].iter().for_each(|name| copy.headers.remove(name));
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_rounded_up_and_one_that_cannot_be_kept_is_an_error() {
        let millis =
            |value: HeaderValue| value.as_delay().map(|delay| delay.map(|d| d.as_millis()));
        for value in [delay_header(Duration::from_micros(1001)), " 2 ".into(), 1.5.into()] {
            assert_eq!(millis(value), Ok(Some(2)));
        }
        for value in [HeaderValue::Null, 0.into(), (-5).into()] {
            assert_eq!(millis(value), Ok(None));
        }
        for value in [delay_header(Duration::MAX), "soon".into(), "NaN".into(), true.into()] {
            assert!(millis(value).is_err());
        }
    }
}
