//! The Java client's properties, from each place where Spring takes them.

use std::collections::BTreeMap;

use streambind_runtime::binder::{
    ByteSize, Schema, Section,
    Unserved::{self, Advice, Harmless, Refused},
};

use super::{BinderKeys, binding::SHORTHANDS};

/// A property's value, and where it was written.
#[derive(Clone)]
pub(super) struct Given<'a> {
    pub(super) value: String,
    place: Section<'a>,
    key: String,
}

impl Given<'_> {
    pub(super) fn fail(&self, message: impl Into<String>) {
        self.place.fail(&self.key, message);
    }

    pub(super) fn lack(&self, message: impl Into<String>) {
        self.place.lack(&self.key, message);
    }

    pub(super) fn warn(&self, message: impl Into<String>) {
        self.place.warn(&self.key, message);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Admin,
    Consumer,
    Producer,
}

/// By the Java client's names, with `ssl.bundle` and JAAS's `options.*` for Spring's own.
#[derive(Default)]
pub(super) struct Properties<'a>(pub(super) BTreeMap<String, Given<'a>>);

#[derive(Clone, Copy)]
enum Unit {
    Text,
    Millis,
    Bytes,
}

/// Spring Boot's keys, with the property that each sets.
type Table = [(&'static str, &'static str, Unit)];

const EVERY_CLIENT: &Table = &[
    ("bootstrap-servers", "bootstrap.servers", Unit::Text),
    ("client-id", "client.id", Unit::Text),
    ("security.protocol", "security.protocol", Unit::Text),
    ("ssl.bundle", "ssl.bundle", Unit::Text),
    ("ssl.key-password", "ssl.key.password", Unit::Text),
    ("ssl.key-store-certificate-chain", "ssl.keystore.certificate.chain", Unit::Text),
    ("ssl.key-store-key", "ssl.keystore.key", Unit::Text),
    ("ssl.key-store-location", "ssl.keystore.location", Unit::Text),
    ("ssl.key-store-password", "ssl.keystore.password", Unit::Text),
    ("ssl.key-store-type", "ssl.keystore.type", Unit::Text),
    ("ssl.protocol", "ssl.protocol", Unit::Text),
    ("ssl.trust-store-certificates", "ssl.truststore.certificates", Unit::Text),
    ("ssl.trust-store-location", "ssl.truststore.location", Unit::Text),
    ("ssl.trust-store-password", "ssl.truststore.password", Unit::Text),
    ("ssl.trust-store-type", "ssl.truststore.type", Unit::Text),
];

const CONSUMER: &Table = &[
    ("auto-commit-interval", "auto.commit.interval.ms", Unit::Millis),
    ("auto-offset-reset", "auto.offset.reset", Unit::Text),
    ("enable-auto-commit", "enable.auto.commit", Unit::Text),
    ("fetch-max-wait", "fetch.max.wait.ms", Unit::Millis),
    ("fetch-min-size", "fetch.min.bytes", Unit::Bytes),
    ("group-id", "group.id", Unit::Text),
    ("heartbeat-interval", "heartbeat.interval.ms", Unit::Millis),
    ("isolation-level", "isolation.level", Unit::Text),
    ("key-deserializer", "key.deserializer", Unit::Text),
    ("max-poll-interval", "max.poll.interval.ms", Unit::Millis),
    ("max-poll-records", "max.poll.records", Unit::Text),
    ("value-deserializer", "value.deserializer", Unit::Text),
];

const PRODUCER: &Table = &[
    ("acks", "acks", Unit::Text),
    ("batch-size", "batch.size", Unit::Bytes),
    ("buffer-memory", "buffer.memory", Unit::Bytes),
    ("compression-type", "compression.type", Unit::Text),
    ("key-serializer", "key.serializer", Unit::Text),
    ("retries", "retries", Unit::Text),
    ("value-serializer", "value.serializer", Unit::Text),
];

/// Under `spring.kafka`: what Spring's binder does not use either.
const UNSERVED: &[(&str, Unserved)] = &[
    ("admin.auto-create", Harmless),
    ("admin.close-timeout", Harmless),
    ("admin.fail-fast", Harmless),
    ("admin.modify-topic-configs", Harmless),
    ("admin.operation-timeout", Harmless),
    ("listener.**", Harmless),
    ("listener.concurrency", Advice("set a binding's `consumer.concurrency`")),
    (
        "producer.transaction-id-prefix",
        Advice("set `kafka.binder.transaction.transaction-id-prefix`"),
    ),
    ("retry.**", Harmless),
    ("streams.**", Harmless),
    // Those of the Kafka Streams binder.
    ("streams.binder.**", Refused(&[])),
    ("streams.bindings.**", Refused(&[])),
    ("template.**", Harmless),
];

/// librdkafka's other names for properties that the binder has defaults for, or looks at.
const ALIASES: [(&str, &str); 7] = [
    ("compression.codec", "compression.type"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("message.send.max.retries", "retries"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

const JAAS: [&str; 2] = ["kafka.jaas", "kafka.binder.jaas"];

const MAPS: &[(&str, &str)] = &[
    ("configuration.**", "Properties of every client, over those of `spring.kafka`."),
    ("consumer-properties.**", "Properties of the consumers, over those."),
    ("producer-properties.**", "Properties of the producers, over those."),
];

const JAAS_KEYS: &[(&str, &str)] = &[
    ("enabled", "False leaves the options out."),
    ("options.**", "`username` and `password`, where there is no `sasl.jaas.config`."),
];

pub(super) fn declare(schema: &mut Schema) {
    schema.keys("kafka.binder", MAPS);
    for (path, own) in [
        ("kafka", &[][..]),
        ("kafka.admin", &[]),
        ("kafka.consumer", CONSUMER),
        ("kafka.producer", PRODUCER),
    ] {
        for (key, property, _) in EVERY_CLIENT.iter().chain(own) {
            schema.keys(path, &[(key, &format!("The client's `{property}`."))]);
        }
        schema.keys(path, &[("properties.**", "Any of the client's properties.")]);
    }
    for path in JAAS {
        schema.keys(path, JAAS_KEYS);
        schema.unserved(path, &[("control-flag", Harmless), ("login-module", Harmless)]);
    }
    schema
        .keys("kafka", &[("listener.ack-mode", "The default of each Kafka binding's `ack-mode`.")]);
    schema.unserved("kafka", UNSERVED);
}

impl<'a> Properties<'a> {
    /// Lays each place over the last. `own` is a binding's `consumer` or `producer`.
    pub(super) fn gather(settings: &Section<'a>, role: Role, own: Option<&Section<'a>>) -> Self {
        let (kafka, binder, mut all) =
            (settings.at("kafka"), settings.at("kafka.binder"), Self::default());
        kafka.check_unserved(UNSERVED);
        let (name, table) = match role {
            Role::Admin => ("admin", &[][..]),
            Role::Consumer => ("consumer", CONSUMER),
            Role::Producer => ("producer", PRODUCER),
        };
        let keys = binder.read::<BinderKeys>();
        if let Some(own) = own.filter(|_| role == Role::Producer) {
            all.set("acks", &binder, "required-acks", keys.required_acks.clone());
            all.add_keys(own, &SHORTHANDS.map(|(key, property)| (key, property, Unit::Text)));
        }
        for jaas in JAAS.map(|path| settings.at(path)) {
            if jaas.get("enabled") != Some(false) {
                all.add_map(&jaas, "options", "options.");
            }
        }
        for (place, own_keys) in [(kafka.clone(), &[][..]), (kafka.at(name), table)] {
            all.add_keys(&place, EVERY_CLIENT);
            all.add_keys(&place, own_keys);
            all.add_map(&place, "properties", "");
        }
        all.set("bootstrap.servers", &binder, "brokers", keys.bootstrap_servers());
        all.add_map(&binder, "configuration", "");
        all.add_map(&binder, &format!("{name}-properties"), "");
        if let Some(group) = all.0.remove("group.id") {
            group.warn("has no effect, as in Spring; set each binding's `group`");
        }
        own.inspect(|own| all.add_map(own, "configuration", ""));
        all
    }

    /// Removes a property, and returns it unless it is empty.
    pub(super) fn take(&mut self, name: &str) -> Option<Given<'a>> {
        self.0.remove(name).filter(|given| !given.value.is_empty())
    }

    fn set(&mut self, name: &str, place: &Section<'a>, key: &str, value: Option<String>) {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, java)| java);
        let given =
            |value| (name.to_owned(), Given { value, place: place.clone(), key: key.into() });
        self.0.extend(value.map(given));
    }

    fn add_keys(&mut self, place: &Section<'a>, table: &Table) {
        for (key, name, unit) in table {
            let value = match unit {
                Unit::Text => place.get(key),
                Unit::Millis => {
                    place.get(key).map(|d: std::time::Duration| d.as_millis().to_string())
                }
                Unit::Bytes => place.get(key).map(|size: ByteSize| size.0.to_string()),
            };
            self.set(name, place, key, value);
        }
    }

    fn add_map(&mut self, place: &Section<'a>, map: &str, prefix: &str) {
        for (key, value) in place.map(map) {
            self.set(&format!("{prefix}{key}"), &place.at(map), &key, Some(value));
        }
    }
}
