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
        count: settings.partition_count.0.min(MAX_PARTITIONS) as u32,
    })
}

/// The binding's settings, and then the app's.
fn levels(consumer: &Section<'_>) -> [InstanceSettings; 2] {
    [consumer.read(), consumer.reader().root().read()]
}

fn count(consumer: &Section<'_>) -> Option<u32> {
    levels(consumer).iter().find_map(|level| level.instance_count.0)
}

/// This instance's index, and how many there are.
pub(super) fn instance(consumer: &Section<'_>) -> (u32, u32) {
    let platform = || {
        ["instance.index", "cf.instance.index"]
            .iter()
            .find_map(|name| consumer.reader().root().outside(name).value())
    };
    let index = levels(consumer).iter().find_map(|level| level.instance_index.0).or_else(platform);
    (index.unwrap_or(0), count(consumer).unwrap_or(1).max(1))
}

/// The partitions of this instance.
pub(super) fn indexes(consumer: &Section<'_>) -> Vec<u32> {
    let mut lists = levels(consumer).into_iter().map(|level| level.instance_index_list);
    let mut indexes = lists.find(|list| !list.is_empty()).unwrap_or(vec![instance(consumer).0]);
    indexes.sort_unstable();
    indexes.dedup();
    if let (Some(count), [index]) = (count(consumer), &indexes[..])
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
