//! The partitions that an output writes and an input reads.

use super::{
    Section,
    settings::{InstanceSettings, PartitionSettings},
};
use crate::expression::{Partitioner, Root};

const MAX_PARTITIONS: usize = 10_000;

pub(super) fn partitioner(producer: &Section<'_>) -> Option<Partitioner> {
    let settings = producer.read::<PartitionSettings>();
    let either = |expression, name, root| {
        let by_name = producer
            .get::<String>(name)
            .and_then(|closure| producer.compile(name, &format!("@{closure}"), root));
        by_name.or_else(|| producer.compile(expression, &producer.get::<String>(expression)?, root))
    };
    if settings.partition_count.0 > MAX_PARTITIONS {
        producer.fail("partition-count", format!("is above the limit of {MAX_PARTITIONS}"));
    }
    Some(Partitioner {
        key: either("partition-key-expression", "partition-key-extractor-name", Root::Message)?,
        hash: settings.partition_hash,
        key_type: settings.partition_key_type,
        selector: either("partition-selector-expression", "partition-selector-name", Root::Key),
        count: settings.partition_count.0 as u32,
    })
}

/// The partitions of this instance.
pub(super) fn indexes(consumer: &Section<'_>) -> Vec<u32> {
    let reader = consumer.reader();
    let levels = [consumer.read::<InstanceSettings>(), reader.root().read()];
    let platform = || {
        ["instance.index", "cf.instance.index"]
            .iter()
            .find_map(|name| reader.root().outside(name).value())
    };
    let mut indexes = match levels.iter().find(|level| !level.instance_index_list.is_empty()) {
        Some(level) => level.instance_index_list.clone(),
        None => vec![
            levels.iter().find_map(|level| level.instance_index.0).or_else(platform).unwrap_or(0),
        ],
    };
    indexes.sort_unstable();
    indexes.dedup();
    let count = levels.iter().find_map(|level| level.instance_count.0);
    if let (Some(count), [index]) = (count, &indexes[..])
        && *index >= count
    {
        consumer.warn(
            "partitioned",
            format!(
                "the instance index is {index}, which is not below the `instance-count` of {count}"
            ),
        );
    }
    indexes
}
