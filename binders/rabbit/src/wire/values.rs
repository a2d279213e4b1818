//! Header values as the fields of an AMQP table.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lapin::types::{AMQPValue as Field, DecimalValue, FieldArray, FieldTable};
use streambind_runtime::{HeaderValue as Value, binder::BinderError};

use crate::errors::short;

pub(crate) fn table<'a>(
    entries: impl IntoIterator<Item = (&'a str, &'a Value)>,
) -> Result<FieldTable, BinderError> {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(short("a header's name", name)?, field(value)?);
    }
    Ok(table)
}

pub(super) fn field(value: &Value) -> Result<Field, BinderError> {
    Ok(match value {
        Value::Null => Field::Void,
        Value::Text(text) => Field::LongString(text.as_bytes().into()),
        Value::Bytes(bytes) => Field::ByteArray(bytes.to_vec().into()),
        Value::Bool(holds) => Field::Boolean(*holds),
        Value::Byte(n) => Field::ShortShortInt(*n),
        Value::Short(n) => Field::ShortInt(*n),
        Value::Int(n) => Field::LongInt(*n),
        Value::Long(n) => Field::LongLongInt(*n),
        Value::Float(n) => Field::Float(*n),
        Value::Double(n) => Field::Double(*n),
        Value::Decimal(digits, scale) => {
            Field::DecimalValue(DecimalValue { scale: *scale, value: *digits as u32 })
        }
        Value::Timestamp(time) => Field::Timestamp(seconds(*time)),
        Value::List(items) => Field::FieldArray(FieldArray::from(
            items.iter().map(field).collect::<Result<Vec<_>, _>>()?,
        )),
        Value::Map(headers) => Field::FieldTable(table(headers.iter())?),
        other => Field::LongString(other.to_string().into()),
    })
}

pub(super) fn value(field: &Field) -> Value {
    match field {
        Field::Void => Value::Null,
        Field::ShortString(text) => text.as_str().into(),
        Field::LongString(text) => str::from_utf8(text.as_bytes())
            .map_or_else(|_| text.as_bytes().to_vec().into(), Value::from),
        Field::ByteArray(bytes) => bytes.as_slice().to_vec().into(),
        Field::Boolean(holds) => (*holds).into(),
        Field::ShortShortInt(n) => (*n).into(),
        Field::ShortShortUInt(n) => (*n).into(),
        Field::ShortInt(n) => (*n).into(),
        Field::ShortUInt(n) => (*n).into(),
        Field::LongInt(n) => (*n).into(),
        Field::LongUInt(n) => (*n).into(),
        Field::LongLongInt(n) => (*n).into(),
        Field::Float(n) => (*n).into(),
        Field::Double(n) => (*n).into(),
        Field::DecimalValue(decimal) => Value::Decimal(decimal.value as i32, decimal.scale),
        Field::Timestamp(seconds) => time(*seconds),
        Field::FieldArray(items) => Value::List(items.as_slice().iter().map(value).collect()),
        Field::FieldTable(table) => Value::Map(
            table.inner().iter().map(|(name, field)| (name.as_str(), value(field))).collect(),
        ),
    }
}

pub(super) fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// A number, if it is past what the system can hold as a time.
pub(super) fn time(seconds: u64) -> Value {
    UNIX_EPOCH
        .checked_add(Duration::from_secs(seconds))
        .map_or_else(|| seconds.into(), Value::Timestamp)
}
