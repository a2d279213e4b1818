//! Spring's keys for Kafka. Nothing here needs a server.

mod binder;
mod binding;
mod client;
mod java;
mod layers;
mod native;
mod security;

pub(crate) use binder::BinderKeys;
pub(crate) use binding::{Consumer, Producer, StartOffset, TopicSpec, input_defaults};
pub(crate) use client::Client;
use streambind_runtime::binder::{Schema, Section};

pub(crate) fn declare(schema: &mut Schema) {
    binder::declare(schema);
    layers::declare(schema);
    for path in ["kafka.bindings.*", "kafka.default"] {
        binding::declare(schema, path);
    }
}

/// A binding's `consumer` or `producer` settings, over the defaults.
fn side<'a>(settings: &Section<'a>, binding: &str, side: &str) -> Section<'a> {
    settings.at("kafka").binding(binding).at(side)
}
