//! The settings that become a queue's arguments. The dead-letter queue has each with `dlq-` before it.

use std::collections::BTreeMap;

use streambind_runtime::{
    HeaderValue,
    binder::{Schema, Section},
};

pub(crate) type Arguments = BTreeMap<String, HeaderValue>;

enum Kind {
    Number,
    Text,
    /// `true` sets the argument to this text, or without one to `true`.
    Switch(Option<&'static str>),
}

/// An unset key adds no argument, since every declarer of a queue must send the same ones.
const KEYS: [(&str, &str, Kind); 11] = [
    ("ttl", "x-message-ttl", Kind::Number),
    ("expires", "x-expires", Kind::Number),
    ("max-length", "x-max-length", Kind::Number),
    ("max-length-bytes", "x-max-length-bytes", Kind::Number),
    ("max-priority", "x-max-priority", Kind::Number),
    ("overflow-behavior", "x-overflow", Kind::Text),
    ("lazy", "x-queue-mode", Kind::Switch(Some("lazy"))),
    ("single-active-consumer", "x-single-active-consumer", Kind::Switch(None)),
    ("quorum.enabled", "x-queue-type", Kind::Switch(Some("quorum"))),
    ("quorum.delivery-limit", "x-delivery-limit", Kind::Number),
    ("quorum.initial-group-size", "x-quorum-initial-group-size", Kind::Number),
];

pub(super) fn declare(schema: &mut Schema, path: &str) {
    for (prefix, queue) in [("", "queue"), ("dlq-", "dead-letter queue")] {
        for (key, argument, kind) in &KEYS {
            let doc = match kind {
                Kind::Switch(value) => {
                    format!("Whether the {queue} has `{argument}: {}`.", value.unwrap_or("true"))
                }
                _ => format!("The {queue}'s `{argument}`."),
            };
            schema.keys(path, &[(&format!("{prefix}{key}"), &doc)]);
        }
    }
}

pub(super) fn read(section: &Section<'_>, prefix: &str) -> Arguments {
    let is_quorum = section.get(&format!("{prefix}quorum.enabled")) == Some(true);
    let keys = KEYS.iter().filter(|(key, ..)| is_quorum || !key.starts_with("quorum."));
    let arguments = keys.filter_map(|(key, argument, kind)| {
        let key = format!("{prefix}{key}");
        let value = match kind {
            Kind::Number => section.get::<i32>(&key)?.into(),
            Kind::Text => section.get::<String>(&key)?.into(),
            Kind::Switch(text) => {
                section.get::<bool>(&key)?.then(|| text.map_or(true.into(), HeaderValue::from))?
            }
        };
        Some(((*argument).to_owned(), value))
    });
    arguments.collect()
}
