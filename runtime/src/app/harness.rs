//! What the test kit and the conformance suite need of the runtime.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{AppBuilder, RunningApp};
use crate::{
    binder::{Binder, BinderError, Connection, Source},
    codec::{Format, decode_as},
    config::{is_port_name, relaxed_name},
    function::{Ack, AckCell, Batch, Decision, HandlerError},
    message::{Envelope, Message},
    output::seal_as,
};

#[derive(Default)]
pub(super) struct Harness {
    /// Set for an app under test.
    pub(super) only_binder: Option<String>,
    pub(super) any_name_is_a_destination: bool,
}

/// Puts every binding on `binder`, lays `overrides` over the configuration, and waits out no
/// back-off.
pub fn under_test(
    builder: AppBuilder,
    name: &str,
    binder: impl Binder + Clone,
    overrides: &str,
) -> AppBuilder {
    let mut builder = builder.binder(name, binder);
    builder.harness.only_binder = Some(name.to_owned());
    builder.sources.overrides = Some(overrides.to_owned());
    builder
}

/// An app with no functions and no configuration, whose bridge takes any name.
pub fn bridge_only() -> AppBuilder {
    let mut builder = super::App::builder().config_yaml("");
    builder.functions = Some(Vec::new());
    builder.harness.any_name_is_a_destination = true;
    builder
}

/// Waits until every message that was sent has been dealt with.
pub async fn idle(app: &RunningApp) {
    app.core.quiet(|_| true).await;
}

/// What the input `binding` consumes.
pub fn sources<'a>(app: &'a RunningApp, binding: &str) -> Vec<&'a Source> {
    let sources = app.core.containers.iter().map(|container| container.source());
    sources.filter(|source| relaxed_name(&source.binding) == relaxed_name(binding)).collect()
}

/// The first input binding on `destination`.
pub fn reader_of(app: &RunningApp, destination: &str) -> Option<String> {
    let mut sources = app.core.containers.iter().map(|container| container.source());
    sources.find(|source| source.destination == destination).map(|source| source.binding.clone())
}

/// The destination of the binding `name`, or else `name`, unless only a binding can have that name.
pub fn destination<'a>(app: &'a RunningApp, name: &'a str) -> Option<&'a str> {
    let mut outputs = app.core.registry.bound.iter().map(|output| output.plan());
    let output = outputs.find(|plan| relaxed_name(&plan.binding) == relaxed_name(name));
    let is_port = is_port_name(name, "in") || is_port_name(name, "out");
    let bound = output
        .map(|plan| &plan.destination)
        .or_else(|| Some(&sources(app, name).first()?.destination));
    bound.map(String::as_str).or((!is_port || app.core.registry.lenient).then_some(name))
}

/// That of a binding on `destination`: of an input if `prefers_input`, and otherwise of an output.
fn format<'a>(app: &'a RunningApp, destination: &str, prefers_input: bool) -> Option<&'a Format> {
    let input = app.core.containers.iter().find(|input| input.source().destination == destination);
    let output =
        app.core.registry.bound.iter().find(|output| output.plan().destination == destination);
    let (input, output) =
        (input.map(|input| input.format()), output.map(|output| &output.plan().format));
    if prefers_input { input.or(output) } else { output.or(input) }
}

/// Encodes a message in the format that is read at `destination`.
pub fn encode_for<T: Serialize>(
    app: &RunningApp,
    destination: &str,
    message: Message<T>,
) -> Result<Message<Option<Bytes>>, String> {
    let format = format(app, destination, true).unwrap_or(&Format::JSON);
    let sealed = seal_as(format, message).map_err(|error| error.to_string())?;
    let mut encoded = Message::new(sealed.payload).with_id(sealed.id);
    (encoded.headers, encoded.key) = (sealed.headers, sealed.key);
    Ok(encoded)
}

/// Whether `name` is an output binding.
pub fn is_output(app: &RunningApp, name: &str) -> bool {
    app.core
        .registry
        .bound
        .iter()
        .any(|output| relaxed_name(&output.plan().binding) == relaxed_name(name))
}

/// Decodes a message in the format that is written to `destination`.
pub fn decode_from<T: DeserializeOwned + 'static>(
    app: &RunningApp,
    destination: &str,
    envelope: &Envelope,
) -> Result<Message<T>, String> {
    decode_as(envelope, format(app, destination, false).unwrap_or(&Format::JSON))
}

/// A way to take the failures of a batch that belongs to no input.
pub fn failures<T>(
    batch: &Batch<T>,
) -> impl Fn() -> Vec<(usize, HandlerError)> + Send + Sync + use<T> {
    let failures = batch.failures.clone();
    move || std::mem::take(&mut *failures.lock())
}

/// The connection of the app's first binder.
pub async fn connection(app: &RunningApp) -> Result<Arc<dyn Connection>, BinderError> {
    app.core.links[0].connected().await
}

/// The app's first binder.
pub fn binder(app: &RunningApp) -> &dyn Binder {
    &*app.core.links[0].binder
}

/// An `Ack` that belongs to no message, and a way to learn what was done with it.
pub fn ack() -> (Ack, impl Fn() -> Option<Decision> + Send + Sync) {
    let cell = Arc::<AckCell>::default();
    (Ack::new(cell.clone()), move || cell.decision())
}
