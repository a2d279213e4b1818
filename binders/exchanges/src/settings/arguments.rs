//! The settings that become a queue's arguments. The dead-letter queue has each with `dlq-` before it.

use std::time::Duration;

use streambind_runtime::{
    HeaderValue,
    binder::{ByteSize, Schema, Section},
};

use crate::declaration::Arguments;

enum Kind {
    Number,
    Millis,
    Size,
    Text,
    /// `true` sets the argument to this text, or without one to `true`.
    Switch(Option<&'static str>),
}

/// An unset key adds no argument, since every declarer of a queue must send the same ones.
const KEYS: [(&str, &str, Kind); 11] = [
    ("ttl", "x-message-ttl", Kind::Millis),
    ("expires", "x-expires", Kind::Millis),
    ("max-length", "x-max-length", Kind::Number),
    ("max-length-bytes", "x-max-length-bytes", Kind::Size),
    ("max-priority", "x-max-priority", Kind::Number),
    ("overflow-behavior", "x-overflow", Kind::Text),
    ("lazy", "x-queue-mode", Kind::Switch(Some("lazy"))),
    ("single-active-consumer", "x-single-active-consumer", Kind::Switch(None)),
    ("quorum.enabled", "x-queue-type", Kind::Switch(Some("quorum"))),
    ("quorum.delivery-limit", "x-delivery-limit", Kind::Number),
    ("quorum.initial-group-size", "x-quorum-initial-group-size", Kind::Number),
];

/// `queues` has the prefix of each one's keys, and what to call it.
pub(crate) fn declare(schema: &mut Schema, path: &str, queues: &[(&str, &str)]) {
    for (prefix, queue) in queues {
        for (key, argument, kind) in &KEYS {
            let doc = match kind {
                Kind::Switch(value) => {
                    format!("Whether the {queue} has `{argument}: {}`.", value.unwrap_or("true"))
                }
                Kind::Millis => format!("The {queue}'s `{argument}`, as a duration."),
                Kind::Size => format!("The {queue}'s `{argument}`, as a size."),
                _ => format!("The {queue}'s `{argument}`."),
            };
            schema.keys(path, &[(&format!("{prefix}{key}"), &doc)]);
        }
    }
}

pub(crate) fn read(section: &Section<'_>, prefix: &str) -> Arguments {
    let is_quorum = section.get(&format!("{prefix}quorum.enabled")) == Some(true);
    let keys = KEYS.iter().filter(|(key, ..)| is_quorum || !key.starts_with("quorum."));
    let arguments = keys.filter_map(|(key, argument, kind)| {
        let key = format!("{prefix}{key}");
        let value = match kind {
            Kind::Number => section.get::<i32>(&key)?.into(),
            Kind::Millis => number(section.get::<Duration>(&key)?.as_millis() as u64),
            Kind::Size if section.get::<String>(&key)? == "0" => 0.into(),
            Kind::Size => number(section.get::<ByteSize>(&key)?.0 as u64),
            Kind::Text => section.get::<String>(&key)?.into(),
            Kind::Switch(text) => {
                section.get::<bool>(&key)?.then(|| text.map_or(true.into(), HeaderValue::from))?
            }
        };
        Some(((*argument).to_owned(), value))
    });
    let arguments: Arguments = arguments.collect();
    for (key, argument, _) in &KEYS {
        if let Some(why) = arguments.get(*argument).and_then(|value| fault(argument, value)) {
            section.fail(&format!("{prefix}{key}"), why);
        }
    }
    arguments
}

/// As narrow as Spring's, where it fits.
fn number(value: u64) -> HeaderValue {
    i32::try_from(value).map_or(value.into(), Into::into)
}

/// What is wrong with one of a queue's arguments.
pub(crate) fn fault(argument: &str, value: &HeaderValue) -> Option<&'static str> {
    let is_within =
        |range: std::ops::RangeInclusive<i64>| value.as_i64().is_some_and(|n| range.contains(&n));
    let (holds, why) = match argument {
        "x-overflow" => (
            matches!(value.as_str(), Some("drop-head" | "reject-publish" | "reject-publish-dlx")),
            "must be `drop-head`, `reject-publish` or `reject-publish-dlx`",
        ),
        "x-max-priority" => (is_within(0..=255), "must be a number from 0 to 255"),
        "x-expires" => (is_within(1..=i64::MAX), "must be a number of at least 1"),
        "x-message-ttl" | "x-max-length" | "x-max-length-bytes" => {
            (is_within(0..=i64::MAX), "must be a number of at least 0")
        }
        _ => return None,
    };
    (!holds).then_some(why)
}
