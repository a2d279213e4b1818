use std::any::Any;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;

use crate::{
    codec::{CodecError, Encoder},
    message::{CONTENT_TYPE, Envelope},
};

/// Under this label a string stays as it is, and the rest is JSON.
const LABEL: &str = "text/plain";

/// A value on its way to the next stage, unencoded.
pub(crate) struct Passed {
    /// Its id, headers and key.
    pub(crate) about: Envelope,
    value: Mutex<Option<Box<dyn Any + Send>>>,
    encode: fn(&dyn Any) -> Result<Option<Bytes>, CodecError>,
}

impl Passed {
    #[inline]
    pub(crate) fn new<T: Serialize + Send + 'static>(value: T, about: Envelope) -> Self {
        let encode =
            |value: &dyn Any| Encoder::default().encode(&value.downcast_ref::<T>(), LABEL, None);
        Self { about, value: Mutex::new(Some(Box::new(value))), encode }
    }

    /// The value, once, if it is a `T`.
    #[inline]
    pub(crate) fn take<T: 'static>(&self) -> Option<T> {
        let value = self.value.lock().take_if(|value| value.is::<T>())?;
        value.downcast().ok().map(|value| *value)
    }

    /// For an expression, or a stage that takes another type.
    pub(crate) fn encoded(&self) -> Result<Envelope, CodecError> {
        let value = self.value.lock();
        let value = value.as_deref().ok_or_else(|| CodecError("the value is gone".into()))?;
        let mut envelope = Envelope { payload: (self.encode)(value)?, ..self.about.clone() };
        envelope.headers.insert(CONTENT_TYPE, LABEL);
        Ok(envelope)
    }
}
