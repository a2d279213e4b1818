//! The app's own settings, as a serde type.

use std::{
    any::type_name,
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use serde::de::{
    self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor,
    value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
};

use super::{
    ConfigError, Fault, FromSetting, Reader,
    branch::{Branch, Leaf},
    key::fold,
};

pub(crate) fn read<T: DeserializeOwned>(reader: &Reader, prefix: &str) -> Result<T, ConfigError> {
    let (leaves, flat) = (Leaf::all(&reader.properties), RefCell::default());
    let branch = Branch::new(&leaves).at(prefix);
    loop {
        let read =
            T::deserialize(Value { branch: branch.clone(), reader, flat: &flat, text: None });
        let (mut faults, _) = reader.take_findings();
        match read {
            Ok(value) if faults.is_empty() => return Ok(value),
            Err(Error::Again) => continue,
            Err(Error::Fault(fault) | Error::HasKeys(fault)) if faults.is_empty() => {
                faults.push(fault)
            }
            _ => {}
        }
        return Err(ConfigError(faults));
    }
}

#[derive(Debug)]
enum Error {
    Fault(Fault),
    /// A plain value is wanted, and there are only keys below it.
    HasKeys(Fault),
    /// A type of map has turned out to hold plain values.
    Again,
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Fault(Fault::new(message.to_string()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) | Self::HasKeys(fault) => fault.fmt(f),
            Self::Again => f.write_str("a map's keys hold dots"),
        }
    }
}

impl std::error::Error for Error {}

#[derive(Clone)]
struct Value<'a> {
    branch: Branch<'a>,
    reader: &'a Reader,
    /// The types of map whose values are plain, so that a dot is part of a key. Serde shows a
    /// value's type only after its key, so they are learnt by trying.
    flat: &'a RefCell<BTreeSet<&'static str>>,
    /// In place of the branch's own: a key, or an item of a list that has commas.
    text: Option<String>,
}

impl<'a> Value<'a> {
    fn with(&self, branch: Branch<'a>) -> Self {
        Self { branch, text: None, ..*self }
    }

    fn with_text(&self, text: &str) -> Self {
        Self { text: Some(text.into()), ..self.with(self.branch.bare()) }
    }

    fn own_text(&self) -> Option<String> {
        self.text.clone().or_else(|| Some(self.reader.resolve(self.branch.value()?)))
    }

    fn text(&self) -> Result<String, Error> {
        self.own_text().ok_or_else(|| match self.branch.has_keys() {
            true => Error::HasKeys(self.branch.fault("takes a value, not keys below it")),
            false => Error::Fault(self.branch.fault("is not set")),
        })
    }

    fn is_absent(&self) -> bool {
        !self.branch.has_keys() && self.own_text().is_none_or(|text| text.is_empty())
    }

    fn parsed<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Error> {
        let text = self.text()?;
        parse(text.trim())
            .map_err(|why| Error::Fault(self.branch.fault(format!("`{text:.200}` is {why}"))))
    }

    /// Gives a place to a fault that serde or the user's type has raised.
    fn placed<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| match error {
            Error::Fault(Fault { key: None, message, .. }) => {
                Error::Fault(self.branch.fault(message))
            }
            other => other,
        })
    }

    fn pairs(
        &self,
        children: Vec<(String, Branch<'a>)>,
    ) -> MapDeserializer<'a, std::vec::IntoIter<(Self, Self)>, Error> {
        let pair = |(name, branch): (String, _)| {
            let value = self.with(branch);
            (value.with_text(&name), value)
        };
        MapDeserializer::new(Vec::from_iter(children.into_iter().map(pair)).into_iter())
    }

    fn refuse_text(&self) -> Result<(), Error> {
        match self.branch.has_keys() || self.is_absent() {
            true => Ok(()),
            false => Err(Error::Fault(self.branch.fault("takes keys below it, not a value"))),
        }
    }
}

/// Stops an error from being taken for that of a plain value in the map above.
fn settled<T>(result: Result<T, Error>) -> Result<T, Error> {
    result.map_err(
        |error| if let Error::HasKeys(fault) = error { Error::Fault(fault) } else { error },
    )
}

impl<'de> IntoDeserializer<'de, Error> for Value<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $ty:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let why = concat!("not a number of the type `", stringify!($ty), "`");
            self.placed(visitor.$visit(self.parsed(|text| text.parse::<$ty>().map_err(|_| why.into()))?))
        }
    )*};
}

macro_rules! forward {
    ($to:ident: $($method:ident($($ty:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $ty,)* visitor: V) -> Result<V::Value, Error> {
            self.$to(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'de> {
    type Error = Error;

    numbers! {
        deserialize_i8 visit_i8 i8 deserialize_i16 visit_i16 i16 deserialize_i32 visit_i32 i32
        deserialize_i64 visit_i64 i64 deserialize_i128 visit_i128 i128
        deserialize_u8 visit_u8 u8 deserialize_u16 visit_u16 u16 deserialize_u32 visit_u32 u32
        deserialize_u64 visit_u64 u64 deserialize_u128 visit_u128 u128
        deserialize_f32 visit_f32 f32 deserialize_f64 visit_f64 f64
    }
    forward!(deserialize_string: deserialize_str() deserialize_char() deserialize_identifier() deserialize_bytes() deserialize_byte_buf());
    forward!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    forward!(deserialize_unit: deserialize_ignored_any() deserialize_unit_struct(&'static str));

    /// Text is taken for a number or a truth only where that loses nothing: `007` stays text.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        fn exactly<T: std::str::FromStr + ToString>(text: &str) -> Option<T> {
            text.parse().ok().filter(|value: &T| value.to_string() == text)
        }
        if self.branch.items().is_some() {
            return self.deserialize_seq(visitor);
        }
        let Some(text) = self.own_text().filter(|_| !self.branch.has_keys()) else {
            return self.deserialize_map(visitor);
        };
        self.placed(match (exactly(&text), exactly(&text), exactly::<f64>(&text)) {
            (Some(truth), ..) => visitor.visit_bool(truth),
            (_, Some(whole), _) => visitor.visit_i64(whole),
            (.., Some(number)) if number.is_finite() => visitor.visit_f64(number),
            _ => visitor.visit_string(text),
        })
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.parsed(bool::from_setting)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.placed(visitor.visit_string(self.text()?))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_absent() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items: Vec<_> = match self.branch.items().filter(|_| self.text.is_none()) {
            Some(items) => items.into_iter().map(|item| self.with(item)).collect(),
            None if self.is_absent() => Vec::new(),
            None => {
                let text = self.text()?;
                let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
                items.map(|item| self.with_text(item)).collect()
            }
        };
        self.placed(settled(SeqDeserializer::new(items.into_iter()).deserialize_seq(visitor)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.refuse_text()?;
        let is_flat = self.flat.borrow().contains(type_name::<V>());
        let read = visitor.visit_map(self.pairs(self.branch.children(is_flat)));
        if matches!(read, Err(Error::HasKeys(_))) && self.flat.borrow_mut().insert(type_name::<V>())
        {
            return Err(Error::Again);
        }
        self.placed(settled(read))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if (name, fields) == ("Duration", &["secs", "nanos"]) && !self.branch.has_keys() {
            let time = self.parsed(Duration::from_setting)?;
            return visitor.visit_seq(SeqDeserializer::new(
                [time.as_secs(), time.subsec_nanos().into()].into_iter(),
            ));
        }
        self.refuse_text()?;
        // A field and its alias may be one key here.
        let fields: BTreeMap<_, _> = fields.iter().map(|field| (fold(field), *field)).collect();
        let mut children = self.branch.without_variables().children(false);
        children.retain(|(name, _)| !fields.contains_key(&fold(name)));
        let known = fields.values().map(|field| (field.to_string(), self.branch.at(field)));
        children.extend(known.filter(|(_, branch)| !branch.is_empty()));
        self.placed(settled(visitor.visit_map(self.pairs(children))))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let spelled = |text: String| {
            variants
                .iter()
                .find(|name| fold(name) == fold(&text))
                .map_or(text, |name| name.to_string())
        };
        self.placed(match self.own_text().filter(|_| !self.branch.ends_in_keys()) {
            Some(text) => visitor.visit_enum(spelled(text).into_deserializer()),
            None => {
                let children = self.branch.children(false).into_iter();
                let children = children.map(|(name, branch)| (spelled(name), branch)).collect();
                settled(visitor.visit_enum(MapAccessDeserializer::new(self.pairs(children))))
            }
        })
    }
}
