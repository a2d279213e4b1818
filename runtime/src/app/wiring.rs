//! From a plan to running parts.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    RunningApp,
    feedback::{Destinations, Writers},
    prepare::{Prepared, source_of},
    running::Core,
    shutdown::{self, Tasks},
    summary,
};
use crate::{
    binder::Source,
    config::{FunctionPlan, InputPlan, Recoverer},
    container::{Container, Parts},
    function::{Body, Scope},
    link::Link,
    observe::Monitor,
    output::{Caller, Registry, StreamBridge, inside_app},
    supplier::Supplier,
};

/// Starts every part. They connect in the background.
pub(super) fn launch(mut prepared: Prepared) -> RunningApp {
    summary::log(&prepared);
    let binders = std::mem::take(&mut prepared.binders);
    let plan = &prepared.plan;
    let monitor = Monitor::new();
    let inputs = plan
        .functions
        .iter()
        .flat_map(|function| function.inputs.iter().map(move |input| (function, input)));
    let inputs: Vec<_> =
        inputs.map(|(function, input)| (function, input, source_of(input))).collect();

    let links =
        plan.binders.iter().zip(binders).enumerate().map(|(index, (binder_plan, binder))| {
            let sources = inputs.iter().filter(|(_, input, _)| input.binder == index);
            Link::start(
                binder_plan,
                binder,
                sources.map(|(_, _, source)| source.clone()).collect(),
                &monitor,
            )
        });
    let links: Vec<_> = links.collect();
    let registry =
        Arc::new(Registry::start(plan, &links, &monitor, prepared.any_name_is_a_destination));
    let wiring =
        Wiring { prepared: &prepared, writers: Writers::new(plan), links, registry, monitor };

    let mut tasks = Tasks::default();
    let (mut containers, mut subscriptions) = (Vec::new(), Vec::new());
    for (function, input, source) in inputs {
        let (subscribed, subscription) = oneshot::channel();
        let (container, task) =
            Container::start(wiring.container(function, input, source), subscribed);
        tasks.containers.push(Some(task));
        containers.push(container);
        subscriptions.push(subscription);
    }
    let suppliers: Vec<_> =
        plan.functions.iter().filter_map(|function| wiring.supplier(function)).collect();

    let Wiring { links, registry, monitor, .. } = wiring;
    let core = Arc::new(Core {
        monitor,
        links,
        registry,
        containers,
        started: CancellationToken::new(),
        hurry: CancellationToken::new(),
    });
    let settings = plan.shutdown.clone();
    RunningApp::supervise(core.clone(), async move {
        if core.monitor.stop.run_until_cancelled(connect(&core, subscriptions)).await == Some(true)
        {
            tracing::info!("started");
            for supplier in suppliers {
                let name = supplier.scope.binding.clone();
                let task =
                    core.monitor.spawn(&name, inside_app(supplier.run(core.monitor.clone())));
                tasks.suppliers.push((name, task));
            }
            core.started.cancel();
        }
        core.monitor.stop.cancelled().await;
        shutdown::run(&core, tasks, &settings).await
    })
}

/// Returns whether every part is ready. A part that cannot be ends the app itself.
async fn connect(core: &Core, subscriptions: Vec<oneshot::Receiver<()>>) -> bool {
    let mut is_ready = true;
    for link in &core.links {
        is_ready &= link.connected().await.is_ok();
    }
    for subscription in subscriptions {
        is_ready &= subscription.await.is_ok();
    }
    for output in &core.registry.bound {
        is_ready &= output.opened().await.is_ok();
    }
    is_ready
}

struct Wiring<'a> {
    prepared: &'a Prepared,
    writers: Writers<'a>,
    links: Vec<Arc<Link>>,
    registry: Arc<Registry>,
    monitor: Arc<Monitor>,
}

impl<'a> Wiring<'a> {
    fn container(&self, function: &'a FunctionPlan, input: &InputPlan, source: Source) -> Parts {
        let functions = &self.prepared.functions;
        let upstream = self.writers.upstream(function);
        let output = function.output.map(|index| self.registry.bound[index].clone());
        Parts {
            plan: input.clone(),
            source,
            link: self.links[input.binder].clone(),
            function: functions[function.function].clone(),
            recoverer: match input.recoverer {
                Recoverer::Function(_, index) => Some(functions[index].clone()),
                _ => None,
            },
            output,
            scope: self.scope(&input.binding, &input.content_type, upstream),
            registry: self.registry.clone(),
            monitor: self.monitor.clone(),
        }
    }

    fn supplier(&self, function: &FunctionPlan) -> Option<Supplier> {
        let Body::Supplier { is_polled, supply } =
            self.prepared.functions[function.function].body.clone()
        else {
            return None;
        };
        let output = self.registry.bound[function.output?].clone();
        let scope = self.scope(&output.plan().binding, "", Destinations::default());
        Some(Supplier { scope, supply, is_polled, poller: function.poller.clone()?, output })
    }

    fn scope(&self, binding: &str, content_type: &str, upstream: Destinations) -> Scope {
        Scope {
            binding: binding.to_owned(),
            content_type: content_type.to_owned(),
            states: self.prepared.states.clone(),
            bridge: StreamBridge::new(self.registry.clone(), Caller::Function(upstream)),
        }
    }
}
