//! The top level of a payload, where some values bypass the codec.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use serde::{Serialize, Serializer, ser::Error};

use super::pool::Pool;

pub(super) enum Written {
    /// The value went to the codec.
    Encoded,
    Raw(Bytes),
    Tombstone,
}

/// Passes a value to the serializer `S`, unless it is raw, `None` or a `Result`.
pub(super) struct Root<'a, S> {
    codec: S,
    raw: bool,
    pool: &'a mut Pool,
    written: &'a mut Written,
}

impl<S: Serializer<Ok = ()>> Root<'_, S> {
    #[inline]
    pub(super) fn write<T: Serialize>(
        value: &T,
        codec: S,
        pool: &mut Pool,
    ) -> Result<Written, S::Error> {
        let mut written = Written::Encoded;
        value.serialize(Root { codec, raw: is_raw::<T>(), pool, written: &mut written })?;
        Ok(written)
    }

    fn write_raw(self, data: &[u8]) -> Result<(), S::Error> {
        *self.written = Written::Raw(self.pool.copy(data));
        Ok(())
    }
}

/// Goes by type, because a UUID or a date also serializes as a string, and is JSON.
#[inline]
pub(crate) fn is_raw<T: ?Sized>() -> bool {
    macro_rules! one_of {
        ($($ty:ty),*) => {
            $(typeid::of::<T>() == typeid::of::<$ty>() || typeid::of::<T>() == typeid::of::<&$ty>())||*
        };
    }
    one_of!(String, &str, Cow<'_, str>, Box<str>, Arc<str>, Bytes)
}

macro_rules! forward {
    ($($method:ident($($arg:ident: $ty:ty),*) -> $output:ty;)*) => {$(
        #[inline]
        fn $method(self, $($arg: $ty),*) -> Result<$output, S::Error> {
            self.codec.$method($($arg),*)
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer<Ok = ()>> Serializer for Root<'_, S> {
    type Ok = ();
    type Error = S::Error;
    type SerializeSeq = S::SerializeSeq;
    type SerializeTuple = S::SerializeTuple;
    type SerializeTupleStruct = S::SerializeTupleStruct;
    type SerializeTupleVariant = S::SerializeTupleVariant;
    type SerializeMap = S::SerializeMap;
    type SerializeStruct = S::SerializeStruct;
    type SerializeStructVariant = S::SerializeStructVariant;

    fn serialize_str(self, text: &str) -> Result<(), S::Error> {
        if self.raw { self.write_raw(text.as_bytes()) } else { self.codec.serialize_str(text) }
    }

    fn serialize_bytes(self, data: &[u8]) -> Result<(), S::Error> {
        if self.raw { self.write_raw(data) } else { self.codec.serialize_bytes(data) }
    }

    fn serialize_none(self) -> Result<(), S::Error> {
        *self.written = Written::Tombstone;
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), S::Error> {
        value.serialize(Root { raw: is_raw::<T>(), ..self })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<(), S::Error> {
        self.codec.serialize_newtype_struct(name, value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<(), S::Error> {
        if name == "Result" && matches!(variant, "Ok" | "Err") {
            return Err(S::Error::custom("a `Result` is not a payload; handle it first, with `?`"));
        }
        self.codec.serialize_newtype_variant(name, index, variant, value)
    }

    forward! {
        serialize_bool(v: bool) -> ();
        serialize_char(v: char) -> ();
        serialize_f32(v: f32) -> ();
        serialize_f64(v: f64) -> ();
        serialize_i8(v: i8) -> ();
        serialize_i16(v: i16) -> ();
        serialize_i32(v: i32) -> ();
        serialize_i64(v: i64) -> ();
        serialize_i128(v: i128) -> ();
        serialize_u8(v: u8) -> ();
        serialize_u16(v: u16) -> ();
        serialize_u32(v: u32) -> ();
        serialize_u64(v: u64) -> ();
        serialize_u128(v: u128) -> ();
        serialize_unit() -> ();
        serialize_unit_struct(name: Name) -> ();
        serialize_unit_variant(name: Name, index: u32, variant: Name) -> ();
        serialize_seq(len: Option<usize>) -> S::SerializeSeq;
        serialize_tuple(len: usize) -> S::SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> S::SerializeTupleStruct;
        serialize_tuple_variant(name: Name, i: u32, v: Name, len: usize) -> S::SerializeTupleVariant;
        serialize_map(len: Option<usize>) -> S::SerializeMap;
        serialize_struct(name: Name, len: usize) -> S::SerializeStruct;
        serialize_struct_variant(name: Name, i: u32, v: Name, len: usize) -> S::SerializeStructVariant;
    }
}
