//! Which messages can come back to the function that sent them.

use foldhash::HashMap;

use crate::config::{FunctionPlan, Plan};

/// Binders by index, under the name of a destination on them.
pub(super) type Destinations = HashMap<String, Vec<usize>>;

/// The app's functions, under each binder and destination that they write to.
pub(super) struct Writers<'a>(HashMap<(usize, &'a str), Vec<&'a FunctionPlan>>);

impl<'a> Writers<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let mut writers = HashMap::<_, Vec<_>>::default();
        for function in &plan.functions {
            for output in function.outputs.iter().map(|index| &plan.outputs[*index]) {
                writers
                    .entry((output.binder, output.destination.as_str()))
                    .or_default()
                    .push(function);
            }
        }
        Self(writers)
    }

    /// The destinations whose messages lead to `function`, directly or through other functions.
    pub(super) fn upstream(&self, function: &'a FunctionPlan) -> Destinations {
        let mut upstream = Destinations::default();
        let mut pending = vec![function];
        while let Some(function) = pending.pop() {
            for input in &function.inputs {
                let binders = upstream.entry(input.destination.clone()).or_default();
                if !binders.contains(&input.binder) {
                    binders.push(input.binder);
                    pending.extend(
                        self.0.get(&(input.binder, &input.destination)).into_iter().flatten(),
                    );
                }
            }
        }
        upstream
    }
}
