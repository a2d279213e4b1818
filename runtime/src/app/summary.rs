//! The plan, as start-up logs it.

use std::fmt::Write;

use super::prepare::Prepared;
use crate::{
    config::{AckMode, InputPlan, OutputPlan, Reader, Shape},
    expression::PartitionHash,
    function::Body,
};

pub(super) fn log_sources(reader: &Reader) {
    let loaded = &reader.properties.loaded;
    if !loaded.files.is_empty() {
        tracing::info!("configured by {}", loaded.files.join(", "));
    }
    if !loaded.profiles.is_empty() {
        tracing::info!("profiles: {}", loaded.profiles.join(", "));
    }
}

pub(super) fn log(prepared @ Prepared { plan, functions, .. }: &Prepared) {
    for bound in &plan.functions {
        for input in &bound.inputs {
            let polled = if bound.function.is_none() { ", when code polls it" } else { "" };
            let waits = if input.auto_startup { "" } else { ", once it is started" };
            let is_stream =
                bound.function.is_some_and(|index| functions[index].shape() == Shape::Stream);
            tracing::info!("{}{polled}{waits}", describe_input(prepared, input, is_stream));
        }
        let body = bound.function.map(|index| &functions[index].body);
        let source = match (body, &bound.poller) {
            (Some(Body::Supplier { is_polled: true, .. }), Some(poller)) => {
                match (&poller.cron, poller.fixed_rate) {
                    (Some(cron), _) => format!(", polled at `{cron}`"),
                    (None, rate) => {
                        format!(", polled every {:?}", rate.unwrap_or(poller.fixed_delay))
                    }
                }
            }
            (Some(Body::Supplier { .. }), _) => ", from a stream".into(),
            _ => String::new(),
        };
        for output in bound.outputs.iter().map(|index| &plan.outputs[*index]) {
            let waits = if bound.poller.is_some() && !output.auto_startup {
                ", once it is started"
            } else {
                ""
            };
            tracing::info!("{}{source}{waits}", describe_output(prepared, output));
        }
    }
    let of_functions: foldhash::HashSet<_> =
        plan.functions.iter().flat_map(|function| &function.outputs).collect();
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

fn describe_input(
    Prepared { plan, binders, .. }: &Prepared,
    input: &InputPlan,
    is_stream: bool,
) -> String {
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
    if let Some(batch) = input.batch {
        let _ = write!(line, ", in batches of {} or of {:?}", batch.size, batch.timeout);
    }
    if is_stream {
        return format!("{line}, as a stream, and on a failure {}", input.recoverer);
    }
    if let Some(timeout) = input.visibility_timeout {
        let _ = write!(line, ", returned if unsettled after {timeout:?}");
    }
    if let Some(breaker) = input.breaker {
        let _ = write!(line, ", circuit open after {} failures", breaker.failures);
    }
    let attempts = if input.max_attempts == 1 { "attempt" } else { "attempts" };
    let waits = if input.delays_retries { " with waits on the broker" } else { "" };
    format!("{line}, {} {attempts}{waits}, then {}", input.max_attempts, input.recoverer)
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
