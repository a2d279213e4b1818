use std::{any::type_name, fmt::Display};

use bytes::Bytes;
use serde::Serialize;

use super::{
    Choice, CodecError,
    content_type::ContentType,
    pool::Pool,
    root::{Notes, Rooted, Written, is_raw},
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
    /// Strings and `Bytes` are written as they are, `None` is a tombstone, and the rest goes to
    /// the codec. Given a place for its `variant`, an enum is written as that variant's content.
    #[inline(always)]
    pub(crate) fn encode<T: Serialize>(
        &mut self,
        value: &T,
        content_type: &str,
        variant: Option<&mut Option<&'static str>>,
    ) -> Result<Option<Bytes>, CodecError> {
        let fail = |why: &dyn Display| unfit(type_name::<T>(), content_type, why);
        self.scratch.clear();
        let rooted =
            Rooted::new(value, Notes { pool: &mut self.pool, written: Written::Encoded, variant });
        let codec = Choice::of(content_type).filter(|_| !is_raw::<T>());
        let result = match codec {
            Some(codec) => codec.write(&rooted, &mut self.scratch).map_err(|error| fail(&error)),
            None => serde_json::to_writer(&mut self.scratch, &rooted).map_err(|error| fail(&error)),
        };
        let content_type = ContentType(content_type);
        match rooted.into_written() {
            Written::Tombstone => Ok(None),
            Written::Raw(bytes) => Ok(Some(bytes)),
            Written::Encoded if codec.is_none() && !content_type.is_json_or_text() => {
                Err(fail(&content_type.advice()))
            }
            Written::Encoded if self.scratch.capacity() > MAX_SCRATCH => {
                result.map(|()| Some(std::mem::take(&mut self.scratch).into_boxed_slice().into()))
            }
            Written::Encoded => result.map(|()| Some(self.pool.copy(&self.scratch))),
        }
    }
}

#[cold]
fn unfit(type_name: &str, content_type: &str, why: &dyn Display) -> CodecError {
    CodecError(format!("cannot encode `{type_name}` as {content_type}: {why}"))
}
