//! A switch for each binding in a plan.

use std::sync::Arc;

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Plan, relaxed_name},
    control::{Bindings, Desk, Part, Switch},
};

pub(super) struct Switches {
    /// By relaxed name, each with how many of its parts have been given out.
    all: HashMap<String, (Arc<Switch>, usize)>,
}

impl Switches {
    pub(super) fn new(plan: &Plan) -> Self {
        let mut inputs = HashMap::<_, Vec<_>>::default();
        for function in &plan.functions {
            for input in &function.inputs {
                let parts = inputs.entry(relaxed_name(&input.binding)).or_default();
                parts.push((input, function.function.is_none()));
            }
        }
        let mut all = HashMap::default();
        for (name, parts) in inputs {
            let ((first, is_polled), destinations) =
                (parts[0], parts.iter().map(|(input, _)| input.destination.clone()));
            let desk = is_polled.then(|| Desk::new(first.batch.is_some()));
            all.insert(
                name,
                (Switch::new(destinations.collect(), first.auto_startup, true, desk).into(), 0),
            );
        }
        let suppliers = plan.functions.iter().filter(|function| function.poller.is_some());
        let supplied: foldhash::HashSet<_> =
            suppliers.map(|supplier| supplier.outputs[0]).collect();
        for (index, output) in plan.outputs.iter().enumerate() {
            let is_supplied = supplied.contains(&index);
            let starts = output.auto_startup || !is_supplied;
            let switch = || {
                (Switch::new(vec![output.destination.clone()], starts, is_supplied, None).into(), 0)
            };
            all.entry(relaxed_name(&output.binding)).or_insert_with(switch);
        }
        Self { all }
    }

    /// For the next container of an input.
    pub(super) fn of_input(&mut self, binding: &str) -> Part {
        let (switch, given) = self.all.get_mut(&relaxed_name(binding)).expect("it is in the plan");
        *given += 1;
        Part { switch: switch.clone(), index: *given - 1 }
    }

    pub(super) fn of_output(&self, binding: &str) -> Part {
        Part { switch: self.all[&relaxed_name(binding)].0.clone(), index: 0 }
    }

    pub(super) fn bindings(&self, stop: CancellationToken) -> Bindings {
        let switches = self.all.iter().map(|(name, (switch, _))| (name.clone(), switch.clone()));
        Bindings::new(switches.collect(), stop)
    }
}
