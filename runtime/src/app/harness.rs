//! What the test kit and the conformance suite need of the runtime.

use std::sync::Arc;

use super::{AppBuilder, RunningApp};
use crate::{
    binder::{Binder, BinderError, Connection, Source},
    config::{Origin, is_port_name, relaxed_name},
    function::{Ack, AckCell, Decision},
};

#[derive(Default)]
pub(super) struct Harness {
    /// Set for an app under test.
    pub(super) only_binder: Option<String>,
    pub(super) overrides: Option<Origin>,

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
    builder.harness.overrides = Some(Origin::Yaml(overrides.to_owned()));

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
