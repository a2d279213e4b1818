//! A message's headers as a record's.

use std::io::Write;

use rdkafka::message::{Header, OwnedHeaders};
use streambind_runtime::{HeaderValue, binder::Envelope};

use super::{FOREIGN, HeaderPatterns, ID, TYPES, typed};

/// Spring never writes these. A record that has one all the same keeps it as a dead letter.
const SPRINGS_OWN: [&str; 4] = ["id", "timestamp", "deliveryAttempt", "scst_nativeHeadersPresent"];

/// After `kafka_`: what describes a record, and is not one of its headers.
const OF_RECORD: [&str; 13] = [
    "data",
    "deliveryAttempt",
    "groupId",
    "messageKey",
    "offset",
    "partitionId",
    "receivedMessageKey",
    "receivedPartitionId",
    "receivedTimestamp",
    "receivedTopic",
    "timestamp",
    "timestampType",
    "topic",
];

/// Holds buffers, to use again for each message.
#[derive(Default)]
pub(crate) struct Writer {
    types: Vec<u8>,
    id: Vec<u8>,
}

impl Writer {
    /// With no `patterns`, it writes a copy: all the headers that the original had.
    pub(crate) fn headers(
        &mut self,
        message: &Envelope,
        topic: &str,
        patterns: Option<&HeaderPatterns>,
    ) -> OwnedHeaders {
        let passes = |name: &str| {
            patterns.is_none_or(|patterns| patterns.admit(name) && !SPRINGS_OWN.contains(&name))
                && ![TYPES, ID, FOREIGN].contains(&name)
                && !name.strip_prefix("kafka_").is_some_and(|rest| OF_RECORD.contains(&rest))
        };
        let foreign = message.headers.get(FOREIGN);
        let mut headers = OwnedHeaders::new_with_capacity(4);
        self.types.clear();
        for (key, value) in message.headers.iter().filter(|(name, _)| passes(name)) {
            let (bytes, class) =
                as_received(foreign, key, value).unwrap_or_else(|| typed::write(key, value));
            headers = headers.insert(Header { key, value: bytes.as_deref() });
            if let Some(class) = class {
                self.list(key, class);
            }
        }
        if patterns.is_none_or(|patterns| patterns.admit(ID)) {
            self.id.clear();
            let _ = write!(self.id, "{}@{topic}", message.id);
            headers = headers.insert(Header { key: ID, value: Some(&self.id) });
        }
        if self.types.is_empty() {
            return headers;
        }
        self.types.push(b'}');
        headers.insert(Header { key: TYPES, value: Some(&self.types) })
    }

    fn list(&mut self, name: &str, class: &str) {
        for (before, text) in
            [(if self.types.is_empty() { b'{' } else { b',' }, name), (b':', class)]
        {
            self.types.push(before);
            let _ = serde_json::to_writer(&mut self.types, text);
        }
    }
}

/// The bytes and class with which a header came, if it has not been changed since.
#[inline]
fn as_received<'a>(
    foreign: Option<&'a HeaderValue>,
    name: &str,
    value: &HeaderValue,
) -> Option<typed::Written<'a>> {
    let HeaderValue::Map(foreign) = foreign? else { return None };
    let HeaderValue::List(pair) = foreign.get(name)? else { return None };
    let [HeaderValue::Text(class), HeaderValue::Bytes(bytes)] = &pair[..] else { return None };
    (typed::read(name, bytes, Some(class)) == *value)
        .then(|| (Some(bytes[..].into()), Some(&**class)))
}
