//! Spring's keys for RabbitMQ. Nothing here needs the client library.

mod arguments;
mod binding;
mod patterns;
mod server;

pub(crate) use arguments::Arguments;
pub(crate) use binding::{Consumer, ExchangeType, Layout, Producer, input_defaults};
pub(crate) use patterns::HeaderPatterns;
pub(crate) use server::{Address, Server};
use streambind_runtime::binder::{Schema, Section};

pub(crate) fn declare(schema: &mut Schema) {
    server::declare(schema);
    for path in ["rabbit.bindings.*", "rabbit.default"] {
        binding::declare(schema, path);
    }
}

/// A binding's `consumer` or `producer` settings, over the defaults.
fn side<'a>(settings: &Section<'a>, binding: &str, side: &str) -> Section<'a> {
    settings.at("rabbit.bindings").named(binding).or(&settings.at("rabbit.default")).at(side)
}
