use std::{any::type_name, fmt::Display};

use bytes::Bytes;
use serde::Serialize;

use super::{
    CodecError,
    content_type::ContentType,
    pool::Pool,
    root::{Root, Written},
};

/// An encoder keeps no more scratch space than this between messages.
const MAX_SCRATCH: usize = 64 * 1024;

/// Holds the buffers that make a small payload cost no allocation.
#[derive(Default)]
pub(crate) struct Encoder {
    scratch: Vec<u8>,
    pool: Pool,
}

impl Encoder {
    /// Strings and `Bytes` are written as they are, `None` is a tombstone, and the rest is JSON.
    #[inline(always)]
    pub(crate) fn encode<T: Serialize>(
        &mut self,
        value: &T,
        content_type: &str,
    ) -> Result<Option<Bytes>, CodecError> {
        let fail = |why: &dyn Display| unfit(type_name::<T>(), content_type, why);
        self.scratch.clear();
        let mut json = serde_json::Serializer::new(&mut self.scratch);
        let written =
            Root::write(value, &mut json, &mut self.pool).map_err(|error| fail(&error))?;
        let content_type = ContentType(content_type);
        match written {
            Written::Tombstone => Ok(None),
            Written::Raw(bytes) => Ok(Some(bytes)),
            Written::Encoded if !content_type.is_json() && !content_type.is_text() => {
                Err(fail(&"only JSON and text have a codec; encode the value and send `Bytes`"))
            }
            Written::Encoded if self.scratch.capacity() > MAX_SCRATCH => {
                Ok(Some(std::mem::take(&mut self.scratch).into_boxed_slice().into()))
            }
            Written::Encoded => Ok(Some(self.pool.copy(&self.scratch))),
        }
    }
}

#[cold]
fn unfit(type_name: &str, content_type: &str, why: &dyn Display) -> CodecError {
    CodecError(format!("cannot encode `{type_name}` as {content_type}: {why}"))
}
