//! What each of the Java client's properties is in librdkafka.

use streambind_binder_common::matches;

use super::{
    layers::{Given, Role},
    native,
};

/// They tune the JVM's client, or what the runtime bounds in its own way.
const HARMLESS: &[&str] = &[
    "auto.commit.interval.ms",
    "auto.include.jmx.reporter",
    "basic.auth.*",
    "buffer.memory",
    "default.api.timeout.ms",
    "exclude.internal.topics",
    "max.block.ms",
    "max.poll.records",
    "metadata.max.idle.ms",
    "metric.reporters",
    "metrics.*",
    "partitioner.adaptive.partitioning.enable",
    "partitioner.availability.timeout.ms",
    "sasl.login.refresh.*",
    "schema.registry.*",
    "socket.connection.setup.timeout.max.ms",
    "spring.json.*",
    "ssl.*manager.algorithm",
    "ssl.*store.type",
    "ssl.key.password",
    "ssl.protocol",
    "ssl.provider",
];

/// The guarantees rest on how the binder sets these.
const RESERVED: &[&str] = &[
    "auto.commit.enable",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.partition.eof",
];

/// Ignoring one of these would change security, or where and how records are written.
const WEIGHTY: &[&str] =
    &["interceptor.*", "partitioner.*", "sasl.*", "security.*", "ssl.*", "transactional.id"];

/// Java takes more, which files use for "no limit".
const CEILINGS: [(&str, u64); 8] = [
    ("fetch.max.bytes", 2_000_000_000),
    ("fetch.min.bytes", 100_000_000),
    ("max.partition.fetch.bytes", 1_000_000_000),
    ("max.poll.interval.ms", 86_400_000),
    ("message.max.bytes", 1_000_000_000),
    ("request.timeout.ms", 300_000),
    ("session.timeout.ms", 1_800_000),
    // Three times this, in microseconds, must fit 32 bits, or librdkafka's cache keeps nothing.
    ("topic.metadata.refresh.interval.ms", 700_000),
];

/// librdkafka's properties for one of the Java client's. Reports one that has no counterpart.
pub(super) fn translate(name: &str, given: &Given<'_>, role: Role) -> Vec<(String, String)> {
    let is_among = |patterns: &[&str]| patterns.iter().any(|pattern| matches(pattern, name));
    let (value, lower) = (given.value.as_str(), given.value.to_lowercase());
    let (names, value): (&[&str], &str) = match (name, lower.as_str()) {
        ("ssl.endpoint.identification.algorithm", "") => (&[name], "none"),
        (_, "") | ("partitioner.ignore.keys", "false") => return Vec::new(),
        ("max.request.size", _) if role != Role::Producer => return Vec::new(),
        // OpenSSL takes nothing older, and cannot be kept from taking this.
        ("ssl.enabled.protocols", list) if list.contains("tlsv1.2") => return Vec::new(),
        _ if is_among(HARMLESS) => return Vec::new(),
        _ if is_among(RESERVED) => {
            if lower != "false" {
                given.warn("has no effect here; a record is committed only once it is handled");
            }
            return Vec::new();
        }
        ("auto.offset.reset", "none") => (&[name], "error"),
        ("compression.gzip.level" | "compression.lz4.level" | "compression.zstd.level", _) => {
            (&["compression.level"], value)
        }
        ("fetch.max.wait.ms", _) => (&["fetch.wait.max.ms"], value),
        ("isolation.level", _) => (&[name], &lower.replace('-', "_")),
        ("max.request.size", _) => (&["message.max.bytes"], value),
        ("metadata.max.age.ms", _) => (&["topic.metadata.refresh.interval.ms"], value),
        ("delivery.timeout.ms", _) => (&["message.timeout.ms"], value),
        ("partition.assignment.strategy", _) => (&[name], &assignors(given)),
        ("receive.buffer.bytes" | "send.buffer.bytes", "-1") => return Vec::new(),
        ("receive.buffer.bytes", _) => (&["socket.receive.buffer.bytes"], value),
        ("send.buffer.bytes", _) => (&["socket.send.buffer.bytes"], value),
        ("request.timeout.ms", _) => (&[name, "socket.timeout.ms"], value),
        _ => (&[name], value),
    };
    let is_above = |(name, most): &&(&str, u64)| {
        *name == names[0] && value.parse().is_ok_and(|n: u64| n > *most)
    };
    let value =
        &CEILINGS.iter().find(is_above).map_or(value.to_owned(), |(_, most)| most.to_string());
    match native::check(names[0], value) {
        Some(Ok(())) => return names.iter().map(|name| ((*name).into(), value.into())).collect(),
        Some(Err(why)) => given.fail(why),
        None if is_among(WEIGHTY) => given.fail("is not supported, and is too important to ignore"),
        None => given.warn("is not a property of Kafka's clients that is known here"),
    }
    Vec::new()
}

/// A member cannot offer both kinds here, and one that offers both in Java acts as an eager one.
fn assignors(given: &Given<'_>) -> String {
    let name = |class: &str| match class.trim().rsplit('.').next().unwrap_or_default() {
        "RangeAssignor" | "range" => Some("range"),
        "RoundRobinAssignor" | "roundrobin" => Some("roundrobin"),
        "CooperativeStickyAssignor" | "cooperative-sticky" => Some("cooperative-sticky"),
        _ => None,
    };
    let mut names: Vec<_> = given.value.split(',').filter_map(name).collect();
    if names.len() > 1 {
        names.retain(|name| *name != "cooperative-sticky");
    }
    if names.is_empty() {
        given.fail("only the range, round-robin and cooperative sticky assignors are supported");
    }
    names.join(",")
}
