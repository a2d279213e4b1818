//! The top level of a payload, where some values bypass the codec.

use std::{borrow::Cow, cell::RefCell, sync::Arc};

use bytes::Bytes;
use serde::{
    Serialize, Serializer,
    ser::{Error, SerializeStruct, SerializeStructVariant},
};

use super::pool::Pool;

pub(super) enum Written {
    /// The value went to the codec.
    Encoded,
    Raw(Bytes),
    Tombstone,
}

/// What a value's top level needs, and what it turns out to be.
pub(super) struct Notes<'a> {
    pub(super) pool: &'a mut Pool,
    pub(super) written: Written,
    pub(super) variant: Option<&'a mut Option<&'static str>>,
}

/// Serializes as its value does, unless that is raw, `None`, a `Result`, or an enum whose variant
/// is to be noted.
pub(super) struct Rooted<'a, T>(&'a T, RefCell<Notes<'a>>);

impl<'a, T> Rooted<'a, T> {
    #[inline]
    pub(super) fn new(value: &'a T, notes: Notes<'a>) -> Self {
        Self(value, notes.into())
    }

    #[inline]
    pub(super) fn into_written(self) -> Written {
        self.1.into_inner().written
    }
}

impl<T: Serialize> Serialize for Rooted<'_, T> {
    #[inline]
    fn serialize<S: Serializer>(&self, codec: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Root { codec, raw: is_raw::<T>(), notes: &mut self.1.borrow_mut() })
    }
}

struct Root<'a, 'b, S> {
    codec: S,
    raw: bool,
    notes: &'a mut Notes<'b>,
}

impl<S: Serializer> Root<'_, '_, S> {
    /// What the codec makes of it is ignored.
    fn bypass(self, written: Written) -> Result<S::Ok, S::Error> {
        self.notes.written = written;
        self.codec.serialize_unit()
    }

    fn write_raw(self, data: &[u8]) -> Result<S::Ok, S::Error> {
        let bytes = self.notes.pool.copy(data);
        self.bypass(Written::Raw(bytes))
    }

    /// Returns whether the variant's name stays out of the body.
    fn note(&mut self, variant: Name) -> bool {
        self.notes.variant.as_mut().map(|noted| **noted = Some(variant)).is_some()
    }
}

/// The fields of a struct variant, with its name around them or without.
enum Fields<S: Serializer> {
    Named(S::SerializeStructVariant),
    Bare(S::SerializeStruct),
}

impl<S: Serializer> SerializeStructVariant for Fields<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: Name,
        value: &T,
    ) -> Result<(), S::Error> {
        match self {
            Self::Named(fields) => fields.serialize_field(key, value),
            Self::Bare(fields) => fields.serialize_field(key, value),
        }
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        match self {
            Self::Named(fields) => fields.end(),
            Self::Bare(fields) => fields.end(),
        }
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

impl<S: Serializer> Serializer for Root<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = S::SerializeSeq;
    type SerializeTuple = S::SerializeTuple;
    type SerializeTupleStruct = S::SerializeTupleStruct;
    type SerializeTupleVariant = S::SerializeTupleVariant;
    type SerializeMap = S::SerializeMap;
    type SerializeStruct = S::SerializeStruct;
    type SerializeStructVariant = Fields<S>;

    fn is_human_readable(&self) -> bool {
        self.codec.is_human_readable()
    }

    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        if self.raw { self.write_raw(text.as_bytes()) } else { self.codec.serialize_str(text) }
    }

    fn serialize_bytes(self, data: &[u8]) -> Result<S::Ok, S::Error> {
        if self.raw { self.write_raw(data) } else { self.codec.serialize_bytes(data) }
    }

    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        self.bypass(Written::Tombstone)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        value.serialize(Root { raw: is_raw::<T>(), ..self })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.codec.serialize_newtype_struct(name, value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        mut self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        if name == "Result" && matches!(variant, "Ok" | "Err") {
            return Err(S::Error::custom("a `Result` is not a payload; handle it first, with `?`"));
        }
        if self.note(variant) {
            return value.serialize(self.codec);
        }
        self.codec.serialize_newtype_variant(name, index, variant, value)
    }

    fn serialize_unit_variant(
        mut self,
        name: Name,
        index: u32,
        variant: Name,
    ) -> Result<S::Ok, S::Error> {
        if self.note(variant) {
            return self.codec.serialize_struct(variant, 0)?.end();
        }
        self.codec.serialize_unit_variant(name, index, variant)
    }

    fn serialize_tuple_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        len: usize,
    ) -> Result<S::SerializeTupleVariant, S::Error> {
        if self.notes.variant.is_some() {
            let why =
                format_args!("with a `type-header`, `{variant}` needs one value or named fields");
            return Err(S::Error::custom(why));
        }
        self.codec.serialize_tuple_variant(name, index, variant, len)
    }

    fn serialize_struct_variant(
        mut self,
        name: Name,
        index: u32,
        variant: Name,
        len: usize,
    ) -> Result<Fields<S>, S::Error> {
        if self.note(variant) {
            return self.codec.serialize_struct(variant, len).map(Fields::Bare);
        }
        self.codec.serialize_struct_variant(name, index, variant, len).map(Fields::Named)
    }

    forward! {
        serialize_bool(v: bool) -> S::Ok;
        serialize_char(v: char) -> S::Ok;
        serialize_f32(v: f32) -> S::Ok;
        serialize_f64(v: f64) -> S::Ok;
        serialize_i8(v: i8) -> S::Ok;
        serialize_i16(v: i16) -> S::Ok;
        serialize_i32(v: i32) -> S::Ok;
        serialize_i64(v: i64) -> S::Ok;
        serialize_i128(v: i128) -> S::Ok;
        serialize_u8(v: u8) -> S::Ok;
        serialize_u16(v: u16) -> S::Ok;
        serialize_u32(v: u32) -> S::Ok;
        serialize_u64(v: u64) -> S::Ok;
        serialize_u128(v: u128) -> S::Ok;
        serialize_unit() -> S::Ok;
        serialize_unit_struct(name: Name) -> S::Ok;
        serialize_seq(len: Option<usize>) -> S::SerializeSeq;
        serialize_tuple(len: usize) -> S::SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> S::SerializeTupleStruct;
        serialize_map(len: Option<usize>) -> S::SerializeMap;
        serialize_struct(name: Name, len: usize) -> S::SerializeStruct;
    }
}
