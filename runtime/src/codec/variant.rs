//! An enum whose variant a header names, and whose body is that variant's content.

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, VariantAccess,
    Visitor, value::StrDeserializer,
};

#[derive(Clone, Copy)]
pub(super) struct Tag<'a> {
    pub(super) header: &'a str,
    pub(super) value: Option<&'a str>,
}

pub(super) struct Tagged<'a, D>(pub(super) Tag<'a>, pub(super) D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Tagged<'_, D> {
    type Error = D::Error;

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let Self(Tag { header, value }, body) = self;
        let missing = || Error::custom(format_args!("the header `{header}` is missing"));
        let whole = value.ok_or_else(missing)?;
        // A Java class's name has its package and outer classes in front.
        let simple = whole.rsplit(['.', '$']).next().unwrap_or(whole);
        let is_simple = !variants.contains(&whole) && variants.contains(&simple);
        visitor.visit_enum(Chosen(if is_simple { simple } else { whole }, body))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.1.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

struct Chosen<'a, D>(&'a str, D);

impl<'de, D: Deserializer<'de>> EnumAccess<'de> for Chosen<'_, D> {
    type Error = D::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), D::Error> {
        Ok((seed.deserialize(StrDeserializer::new(self.0))?, self))
    }
}

impl<'de, D: Deserializer<'de>> VariantAccess<'de> for Chosen<'_, D> {
    type Error = D::Error;

    fn unit_variant(self) -> Result<(), D::Error> {
        IgnoredAny::deserialize(self.1).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, D::Error> {
        seed.deserialize(self.1)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, D::Error> {
        self.1.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.1.deserialize_struct("", fields, visitor)
    }
}
