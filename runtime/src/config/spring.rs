//! Spring's keys that the runtime does not act on, and what it says about each.

use super::{
    Reader, Schema,
    Unserved::{self, Advice, Harmless, Refused},
    settings::BINDING_PATHS,
};

type Table = [(&'static str, Unserved)];

const APP: &Table = &[
    ("binding-retry-interval", Advice("a broker that is away is retried as `reconnect.*` says")),
    ("dynamic-destinations", Refused(&[])),
    ("function.scan.packages", Harmless),
    ("override-cloud-connectors", Harmless),
];

pub(super) const CONSUMER: &Table = &[
    ("multiplex", Harmless),
    ("retry-template-name", Advice("`max-attempts` and the back-off keys set the retries")),
    ("retryable-exceptions.**", Advice("return `HandlerError::reject` to skip the retries")),
];

pub(super) const PRODUCER: &Table =
    &[("error-channel-enabled", Advice("each send is confirmed, and fails where it was made"))];

/// Some binders act on these.
const WIRE: &Table = &[
    ("consumer.header-mode", Refused(&["headers"])),
    ("consumer.use-native-decoding", Refused(&["false"])),
    ("producer.header-mode", Refused(&["headers"])),
    ("producer.use-native-encoding", Refused(&["false"])),
];

pub(super) const POLLER: &Table = &[("time-unit", Refused(&["milliseconds"]))];

pub(super) fn declare(schema: &mut Schema) {
    schema.unserved("", APP);
    for binding in BINDING_PATHS {
        schema.unserved(&format!("{binding}.consumer"), CONSUMER);
        schema.unserved(&format!("{binding}.producer"), PRODUCER);
        schema.unserved(&format!("{binding}.producer.poller"), POLLER);
    }
    schema.unserved("poller", POLLER);
}

/// For a binding whose binder has no options for its wire format. `side` is `consumer` or `producer`.
pub(crate) fn refuse_wire_options(reader: &Reader, binding: &str, side: &str) {
    let own: Vec<_> = WIRE.iter().copied().filter(|(key, _)| key.starts_with(side)).collect();
    reader.root().binding(binding).check_unserved(&own);
}

pub(super) fn check_app(reader: &Reader) {
    reader.root().check_unserved(APP);
}
