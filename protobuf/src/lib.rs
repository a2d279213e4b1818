//! The Protobuf codec. Programs use it through the `protobuf` feature of the `streambind` crate.
//!
//! Protobuf is no serde format, so a [`Proto`] passes through serde as the bytes of its encoding.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, Visitor, value},
    ser::{self, Impossible},
};
use streambind_runtime::{Codec, Decoding, FormatError, register_codec};

/// A payload that `prost` encodes, under the content type `application/x-protobuf`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proto<T>(pub T);

impl<T> Deref for Proto<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Proto<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: prost::Message> Serialize for Proto<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return Err(ser::Error::custom("set `content-type: application/x-protobuf`"));
        }
        serializer.serialize_bytes(&self.0.encode_to_vec())
    }
}

impl<'de, T: prost::Message + Default> Deserialize<'de> for Proto<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FromBytes(PhantomData))
    }
}

struct FromBytes<T>(PhantomData<T>);

impl<T: prost::Message + Default> Visitor<'_> for FromBytes<T> {
    type Value = Proto<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the content type application/x-protobuf")
    }

    fn visit_bytes<E: de::Error>(self, body: &[u8]) -> Result<Proto<T>, E> {
        T::decode(body).map(Proto).map_err(E::custom)
    }
}

struct Protobuf;

impl Codec for Protobuf {
    const CONTENT_TYPES: &[&str] =
        &["application/x-protobuf", "application/protobuf", "application/vnd.google.protobuf"];

    fn encode(value: &impl Serialize, body: &mut Vec<u8>) -> Result<(), FormatError> {
        Ok(value.serialize(Writer(body))?)
    }

    fn decode(body: &[u8], payload: Decoding<'_>) -> Result<(), FormatError> {
        payload.read(Reader(body))
    }
}

register_codec!(Protobuf);

fn not_a_proto<T>() -> Result<T, value::Error> {
    Err(de::Error::custom("the payload must be a `Proto<T>`"))
}

struct Reader<'a>(&'a [u8]);

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, value::Error> {
        visitor.visit_borrowed_bytes(self.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, value::Error> {
        visitor.visit_some(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

type Name = &'static str;
type Never = Impossible<(), value::Error>;

macro_rules! refuse {
    ($($method:ident $(<$T:ident>)? ($($ty:ty),*) -> $output:ty;)*) => {$(
        fn $method $(<$T: Serialize + ?Sized>)? (self, $(_: $ty),*) -> Result<$output, value::Error> {
            not_a_proto()
        }
    )*};
}

impl Serializer for Writer<'_> {
    type Ok = ();
    type Error = value::Error;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_bytes(self, encoded: &[u8]) -> Result<(), value::Error> {
        self.0.extend_from_slice(encoded);
        Ok(())
    }

    refuse! {
        serialize_bool(bool) -> (); serialize_char(char) -> (); serialize_str(&str) -> ();
        serialize_f32(f32) -> (); serialize_f64(f64) -> ();
        serialize_i8(i8) -> (); serialize_i16(i16) -> (); serialize_i32(i32) -> (); serialize_i64(i64) -> ();
        serialize_u8(u8) -> (); serialize_u16(u16) -> (); serialize_u32(u32) -> (); serialize_u64(u64) -> ();
        serialize_none() -> (); serialize_some<T>(&T) -> ();
        serialize_unit() -> (); serialize_unit_struct(Name) -> (); serialize_unit_variant(Name, u32, Name) -> ();
        serialize_newtype_struct<T>(Name, &T) -> (); serialize_newtype_variant<T>(Name, u32, Name, &T) -> ();
        serialize_seq(Option<usize>) -> Never; serialize_map(Option<usize>) -> Never;
        serialize_tuple(usize) -> Never; serialize_tuple_struct(Name, usize) -> Never;
        serialize_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }
}
