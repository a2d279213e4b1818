//! How a consumer is set up, and where it starts to read. All of it blocks.

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{CommitMode, Consumer},
};
use streambind_runtime::binder::{BinderError, ErrorKind, Group, Source};

use super::events::Member;
use crate::{
    binder::Plan,
    client::{CALL_TIMEOUT, classify, existing_partitions},
    inspect::{all_partitions, resolve},
    settings::{Client, StartOffset},
    topics::{TooFew, check_count},
};

fn start_offset(plan: &Plan, source: &Source) -> Option<StartOffset> {
    let consumer = plan.consumer(&source.binding);
    consumer.keys.start_offset.or(match (consumer.client.get("auto.offset.reset"), &source.group) {
        (Some("latest" | "largest" | "end"), _) | (None, Group::Anonymous(_)) => {
            Some(StartOffset::Latest)
        }
        (Some("error"), _) => None,
        _ => Some(StartOffset::Earliest),
    })
}

pub(super) fn client(plan: &Plan, source: &Source) -> Client {
    let consumer = plan.consumer(&source.binding);
    let is_pattern = consumer.keys.destination_is_pattern;
    let reset = match (start_offset(plan, source), &source.group) {
        // It starts from offsets that `begin` commits, so a partition without one is new.
        (Some(StartOffset::Latest), Group::Anonymous(_)) if !is_pattern => "earliest",
        (Some(StartOffset::Latest), _) => "latest",
        (Some(StartOffset::Earliest), _) => "earliest",
        (None, _) => "error",
    };
    let client = consumer
        .client
        .clone()
        .with("group.id", plan.group(source))
        .with("auto.offset.reset", reset);
    let debug = client.get("debug").map_or("metadata".into(), |own| format!("{own},metadata"));
    let client = client.with("debug", debug);
    // A pattern must not feed the input its own dead letters.
    let own = format!("^__,^{}$", plan.dead_letter_topic(source).replace('.', "[.]"));
    if is_pattern { client.or(&[("topic.blacklist", &own)]) } else { client }
}

/// Subscribes, or else returns the partitions that are this instance's.
pub(super) fn begin(
    plan: &Plan,
    source: &Source,
    consumer: &Member,
) -> Result<Option<TopicPartitionList>, BinderError> {
    let (keys, topic) = (&plan.consumer(&source.binding).keys, &source.destination);
    let failed = |error| {
        classify(
            format_args!("cannot read `{topic}` as the group `{}`", plan.group(source)),
            &error,
        )
    };
    if keys.destination_is_pattern {
        let invalid = |_| {
            BinderError::new(
                ErrorKind::Fatal,
                format!("`{topic}` is not a POSIX regular expression"),
            )
        };
        return consumer.subscribe(&[&posix(topic)]).map(|()| None).map_err(invalid);
    }
    let count = existing_partitions(consumer.client(), topic, 1)?;
    let mut own = all_partitions(topic, count);
    if !keys.auto_rebalance_enabled {
        let readers = source.readers;
        check_count(topic, count, readers.instances, TooFew::Fail)?;
        let indexes = (0..count)
            .filter(|index| index % readers.instances == readers.index % readers.instances);
        own = indexes.map(|index| (topic.clone(), index as i32, Offset::Invalid)).collect();
    }
    if start_offset(plan, source) == Some(StartOffset::Latest) {
        // "Latest" means now, and not whenever the group has agreed on its partitions.
        let committed = consumer.committed_offsets(own.clone(), CALL_TIMEOUT).map_err(failed)?;
        let new =
            committed.to_topic_map().into_iter().filter(|(_, offset)| *offset == Offset::Invalid);
        let new: TopicPartitionList = new.collect();
        if new.count() > 0 {
            let pinned = consumer
                .commit(&resolve(consumer, &new, Offset::End).map_err(failed)?, CommitMode::Sync);
            // A named group takes no commit from outside while it has members.
            pinned.or_else(|error| {
                if matches!(source.group, Group::Named(_)) { Ok(()) } else { Err(failed(error)) }
            })?;
        }
    }
    if keys.auto_rebalance_enabled {
        consumer.subscribe(&[topic]).map(|()| None).map_err(failed)
    } else {
        Ok(Some(own))
    }
}

/// Applies `reset-offsets` to the partitions that this process has not had before.
pub(super) fn reset(plan: &Plan, source: &Source, assigned: &TopicPartitionList) {
    let edge = match start_offset(plan, source)
        .filter(|_| plan.consumer(&source.binding).keys.reset_offsets)
    {
        Some(StartOffset::Earliest) => Offset::Beginning,
        Some(StartOffset::Latest) => Offset::End,
        None => return,
    };
    for mut partition in assigned.elements() {
        if plan.resets.lock().insert((
            source.binding.clone(),
            partition.topic().into(),
            partition.partition(),
        )) {
            let _ = partition.set_offset(edge);
        }
    }
}

/// Java's pattern must match a whole name, and has classes that POSIX spells out.
fn posix(java: &str) -> String {
    let pattern = java.trim_start_matches('^').trim_end_matches('$');
    format!(
        "^({})$",
        pattern.replace(r"\d", "[0-9]").replace(r"\w", "[A-Za-z0-9_]").replace("(?:", "(")
    )
}
