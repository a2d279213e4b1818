//! The plan, as start-up logs it.

use std::fmt::Write;

use super::prepare::Prepared;
use crate::{
    config::{AckMode, InputPlan, OutputPlan},
    expression::PartitionHash,
    function::Body,
};

pub(super) fn log(prepared @ Prepared { plan, functions, .. }: &Prepared) {
    for bound in &plan.functions {
        for input in &bound.inputs {
            tracing::info!("{}", describe_input(prepared, input));
        }
        let Some(output) =
            bound.output.map(|index| describe_output(prepared, &plan.outputs[index]))
        else {
            continue;
        };
        match (&functions[bound.function].body, &bound.poller) {
            (Body::Supplier { is_polled: true, .. }, Some(poller)) => {
                tracing::info!("{output}, polled every {:?}", poller.fixed_delay)
            }
            (Body::Supplier { .. }, _) => tracing::info!("{output}, from a stream"),
            (Body::Handler { .. }, _) => tracing::info!("{output}"),
        }
    }
    let of_functions: foldhash::HashSet<_> =
        plan.functions.iter().filter_map(|function| function.output).collect();
    for (_, output) in
        plan.outputs.iter().enumerate().filter(|(index, _)| !of_functions.contains(index))
    {
        tracing::info!("{}, for the bridge", describe_output(prepared, output));
    }
    if !plan.unbound.is_empty() {
        tracing::warn!(
            "not bound: {}; configure a binding for each, or list them in `function.definition`",
            plan.unbound.join(", ")
        );
    }
}

fn describe_input(Prepared { plan, binders, .. }: &Prepared, input: &InputPlan) -> String {
    let capabilities = binders[input.binder].capabilities();
    let mut line = format!(
        "{} <- {} on {}",
        input.binding, input.destination, plan.binders[input.binder].name
    );
    let _ = match &input.group {
        Some(group) => write!(line, ", group {group}"),
        None => {
            write!(line, ", no group (gets its own copies, and misses those sent while it is down)")
        }
    };
    if let Some(partition) = input.partition.filter(|_| !capabilities.has_partitions) {
        let _ = write!(line, ", partition {partition}");
    }
    line.push_str(match input.ack_mode {
        AckMode::Auto => "",
        AckMode::Manual => ", manual ack",
        AckMode::None => ", ack on receipt",
    });
    if capabilities.transactional {
        line.push_str(", in transactions");
    }
    if input.concurrency > 1 {
        let _ = write!(line, ", {} at once", input.concurrency);
    }
    let attempts = if input.max_attempts == 1 { "attempt" } else { "attempts" };
    format!("{line}, {} {attempts}, then {}", input.max_attempts, input.recoverer)
}

fn describe_output(Prepared { plan, binders, .. }: &Prepared, output: &OutputPlan) -> String {
    let mut line = format!(
        "{} -> {} on {}",
        output.binding, output.destination, plan.binders[output.binder].name
    );
    if let Some(partitioner) = &output.partitioner {
        let more =
            if binders[output.binder].capabilities().has_partitions { " or more" } else { "" };
        let _ = write!(line, ", {}{more} partitions by {}", partitioner.count, partitioner.key);
        line.push_str(match (&partitioner.selector, partitioner.hash) {
            (Some(_), _) => "",
            (None, PartitionHash::Murmur2) => {
                " (as in Spring Cloud Stream 5.1 and later; see `partition-hash`)"
            }
            (None, PartitionHash::HashCode) => " (as in Spring Cloud Stream up to 5.0)",
        });
    }
    match &output.required_groups[..] {
        [] => line,
        groups => format!("{line}, kept for {}", groups.join(" and ")),
    }
}
