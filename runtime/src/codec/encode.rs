use std::cell::RefCell;

use bytes::Bytes;
use serde::Serialize;

use super::{
    CodecError,
    content_type::ContentType,
    pool::Pool,
    root::{Root, Written},
};

/// A thread keeps no more scratch space than this between messages.
const MAX_SCRATCH: usize = 256 * 1024;

thread_local!(static BUFFERS: RefCell<(Vec<u8>, Pool)> = RefCell::default());

/// Strings and `Bytes` are written as they are, `None` is a tombstone, and the rest is JSON.
pub(crate) fn encode<T: Serialize>(
    value: &T,
    content_type: &str,
) -> Result<Option<Bytes>, CodecError> {
    let fail = |why: &dyn std::fmt::Display| {
        let type_name = std::any::type_name::<T>();
        CodecError(format!("cannot encode `{type_name}` as {content_type}: {why}"))
    };
    BUFFERS.with_borrow_mut(|(scratch, pool)| {
        scratch.clear();
        let mut json = serde_json::Serializer::new(&mut *scratch);
        let written = Root::write(value, &mut json, pool).map_err(|error| fail(&error))?;
        let content_type = ContentType(content_type);
        match written {
            Written::Tombstone => Ok(None),
            Written::Raw(bytes) => Ok(Some(bytes)),
            Written::Encoded if !content_type.is_json() && !content_type.is_text() => {
                Err(fail(&"only JSON and text have a codec; encode the value and send `Bytes`"))
            }
            Written::Encoded if scratch.capacity() > MAX_SCRATCH => {
                Ok(Some(std::mem::take(scratch).into_boxed_slice().into()))
            }
            Written::Encoded => Ok(Some(pool.copy(scratch))),
        }
    })
}
