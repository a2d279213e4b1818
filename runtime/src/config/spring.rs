//! Spring's keys that the runtime does not act on, and what it says about each.

use super::{Reader, Schema, Section, key, settings::BINDING_PATHS};

enum Treatment {
    /// It would change delivery or the bytes on the wire, so any value but these is refused.
    Unsupported(&'static [&'static str]),
    /// It means something only on a JVM, and the user has this to port.
    Port(&'static str),
    /// It changes nothing here.
    Harmless,
}

use Treatment::{Harmless, Port, Unsupported};

type Table = [(&'static str, Treatment)];

const APP: &Table = &[
    ("binding-retry-interval", Port("a broker that is away is retried as `reconnect.*` says")),
    ("dynamic-destinations", Unsupported(&[])),
    ("function.routing-expression", Unsupported(&[])),
    ("function.routing.enabled", Unsupported(&["false"])),
    ("function.scan.packages", Harmless),
    ("input-bindings", Unsupported(&[])),
    ("instance-count", Harmless),
    ("instance-index", Harmless),
    ("instance-index-list", Harmless),
    ("output-bindings", Unsupported(&[])),
    ("override-cloud-connectors", Harmless),
    ("pollable-source", Unsupported(&["none"])),
    ("source", Unsupported(&[])),
];

const CONSUMER: &Table = &[
    ("auto-startup", Unsupported(&["true"])),
    ("batch-mode", Unsupported(&["false"])),
    ("header-mode", Unsupported(&["headers"])),
    ("instance-count", Harmless),
    ("instance-index", Harmless),
    ("instance-index-list", Harmless),
    ("multiplex", Harmless),
    ("ordering-key-expression", Unsupported(&[])),
    ("partitioned", Unsupported(&["false"])),
    ("retry-mode", Unsupported(&["blocking"])),
    ("retry-template-name", Port("`max-attempts` and the back-off keys set the retries")),
    ("retryable-exceptions.**", Port("return `HandlerError::reject` to skip the retries")),
    ("use-native-decoding", Unsupported(&["false"])),
];

const PRODUCER: &Table = &[
    ("auto-startup", Unsupported(&["true"])),
    ("dynamic-partition-updates-enabled", Harmless),
    ("error-channel-enabled", Port("each send is confirmed, and fails where it was made")),
    ("header-mode", Unsupported(&["headers"])),
    ("partition-count", Harmless),
    ("partition-key-expression", Unsupported(&[])),
    ("partition-key-extractor-name", Unsupported(&[])),
    ("partition-selector-expression", Unsupported(&[])),
    ("partition-selector-name", Unsupported(&[])),
    ("use-native-encoding", Unsupported(&["false"])),
];

const POLLER: &Table = &[
    ("cron", Unsupported(&[])),
    ("fixed-rate", Unsupported(&[])),
    ("time-unit", Unsupported(&["milliseconds"])),
];

/// Spring Boot's keys that choose which files and documents apply.
const BOOT: [&str; 7] = [
    "spring.config.activate.on-profile",
    "spring.config.additional-location",
    "spring.config.import",
    "spring.config.location",
    "spring.profiles",
    "spring.profiles.active",
    "spring.profiles.include",
];

pub(super) fn declare(schema: &mut Schema) {
    let mut add = |path: &str, table: &Table| {
        table.iter().for_each(|(key, _)| schema.key(&format!("{path}.{key}")));
    };
    add("", APP);
    add("poller", POLLER);
    for binding in BINDING_PATHS {
        add(&format!("{binding}.consumer"), CONSUMER);
        add(&format!("{binding}.producer"), PRODUCER);
        add(&format!("{binding}.producer.poller"), POLLER);
    }
}

pub(super) fn check_app(reader: &Reader) {
    check(&reader.root(), APP);
    for entry in BOOT.iter().filter_map(|name| reader.properties.get(&key::canonical(name))) {
        if !entry.text.is_empty() {
            reader.fail(entry.fault("is not supported; name each file with `config_file`"));
        }
    }
}

pub(super) fn check_consumer(consumer: &Section<'_>) {
    check(consumer, CONSUMER);
}

pub(super) fn check_producer(producer: &Section<'_>) {
    check(producer, PRODUCER);
}

pub(super) fn check_poller(poller: &Section<'_>) {
    check(poller, POLLER);
}

fn check(section: &Section<'_>, table: &Table) {
    for (name, treatment) in table {
        match treatment {
            Unsupported(neutral) => {
                let value = section.get::<String>(name);
                if value.is_some_and(|value| !neutral.contains(&key::fold(&value).as_str())) {
                    section.fail(
                        name,
                        "is not supported, and ignoring it would change what is delivered",
                    );
                }
            }
            Port(advice) => {
                if let Some(entry) = section.at(name.trim_end_matches(".**")).any_entry() {
                    section.reader().warn(entry.fault(format!("has no effect here; {advice}")));
                }
            }
            Harmless => {}
        }
    }
}
