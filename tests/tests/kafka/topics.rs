//! Provisioning, and which topics and partitions an input reads.

use std::collections::BTreeSet;

use rdkafka::{
    Message as _,
    admin::{AdminOptions, NewPartitions},
};

use crate::cluster::*;

#[tokio::test]
async fn topics_are_created_with_springs_counts_and_properties() {
    let cluster = Cluster::new();
    let settings = "instance-count: 2, bindings.f-in-0.consumer.concurrency: 3, kafka.binder.min-partition-count: 2,
        @c: { enable-dlq: true, topic.properties: { cleanup.policy: compact } }, @p.topic.properties.retention.ms: 1234567,
        bindings.placed.destination: $placed, kafka.bindings.placed.producer.topic.replicas-assignments: { 0: [1], 1: [1], 2: [1] }";
    let _app = cluster.start(relay, settings).await;
    let topics = ["$in", "$out", "error.$in.$g", "$placed"];
    assert_eq!(topics.map(|topic| cluster.partitions(topic)), [6, 2, 6, 3]);
    assert_eq!(cluster.property("$in", "cleanup.policy").await, "compact");
    assert_eq!(cluster.property("$out", "retention.ms").await, "1234567");
    assert_eq!(cluster.property("error.$in.$g", "cleanup.policy").await, "delete");
    assert_eq!(cluster.property("error.$in.$g", "retention.ms").await, "-1");
}

#[tokio::test]
async fn an_existing_topic_changes_only_if_that_is_asked_for() {
    let cluster = Cluster::new();
    cluster.create("$out", 2, &[("segment.ms", "7654321")]).await;
    let wanted =
        "bindings.f-out-0.producer.partition-count: 3, @p.topic.properties.retention.ms: 1234567";
    let error = cluster.builder(relay, wanted).start().await.unwrap_err();
    assert_has(error, &["has 2 partitions, and 3 are wanted", "auto-add-partitions"]);
    assert_ne!(cluster.property("$out", "retention.ms").await, "1234567");

    let allowed = "kafka.binder: { auto-add-partitions: true, auto-alter-topics: true }";
    let _app = cluster.start(relay, &format!("{wanted}, {allowed}")).await;
    assert_eq!(cluster.partitions("$out"), 3);
    eventually("the new property", async || {
        cluster.property("$out", "retention.ms").await == "1234567"
    })
    .await;
    assert_eq!(cluster.property("$out", "segment.ms").await, "7654321");
}

#[tokio::test]
async fn without_auto_create_the_app_says_what_is_missing_and_waits_for_it() {
    let (cluster, logs) = (Cluster::new(), Captured::start());
    let create = async {
        eventually("a word of the topic", async || logs.text().contains("in` does not exist"))
            .await;
        assert_eq!(cluster.partitions("$in"), 0);
        cluster.create("$in", 1, &[]).await;
    };
    let ((_app, seen), ()) = tokio::join!(
        cluster.watch("kafka.binder.auto-create-topics: false, bindings.f-out-0.destination: $in"),
        create
    );
    cluster.produce("$in", 0, None, Some(b"1"), &[]).await;
    assert_eq!(texts(&seen, 1).await, ["1"]);
}

#[tokio::test]
async fn keys_spread_over_the_real_partitions_and_over_new_ones_if_asked() {
    let cluster = Cluster::new();
    cluster.create("$out", 12, &[]).await;
    let settings = "bindings.f-out-0.producer: { partition-key-expression: payload, dynamic-partition-updates-enabled: true }";
    let app = cluster.start(relay, settings).await;
    app.bridge().send_all("f-out-0", (0..1000).chain(0..1000)).await.unwrap();
    let places = async |count| {
        let records = cluster.read("$out", count).await;
        BTreeSet::from_iter(
            records.iter().map(|record| (record.partition(), record.payload().unwrap().to_vec())),
        )
    };
    let first = places(2000).await;
    assert_eq!(
        (first.len(), BTreeSet::from_iter(first.iter().map(|place| place.0)).len()),
        (1000, 12)
    );

    let name = cluster.name("$out");
    cluster
        .admin()
        .create_partitions([&NewPartitions::new(&name, 13)], &AdminOptions::new())
        .await
        .unwrap();
    let sent = std::cell::Cell::new(2000);
    eventually("a record in the new partition", async || {
        app.bridge().send_all("f-out-0", 0..100).await.unwrap();
        sent.set(sent.get() + 100);
        places(sent.get()).await.last().unwrap().0 == 12
    })
    .await;
}

#[tokio::test]
async fn a_pattern_reads_whole_names_finds_new_topics_and_skips_its_own_dead_letters() {
    let cluster = Cluster::new();
    for topic in ["$in1", "$in1-more", "$in9"] {
        cluster.create(topic, 1, &[]).await;
        cluster.produce(topic, 0, None, Some(topic.as_bytes()), &[]).await;
    }
    let settings = r"bindings.f-in-0.destination: '$in[\d\-]\w?', @c: { destination-is-pattern: true, dlq-name: $in9, configuration.metadata.max.age.ms: 200 }";
    let (_app, seen) = cluster.watch(settings).await;
    assert_eq!(texts(&seen, 1).await, ["$in1"]);
    cluster.create("$in2", 1, &[]).await;
    cluster.produce("$in2", 0, None, Some(b"new"), &[]).await;
    assert_eq!(texts(&seen, 1).await, ["new"]);
}

#[tokio::test]
async fn static_assignment_takes_the_partitions_of_its_index_and_commits_them() {
    let cluster = Cluster::new();
    cluster.create("$in", 5, &[]).await;
    for partition in 0..5 {
        cluster.produce("$in", partition, None, Some(partition.to_string().as_bytes()), &[]).await;
    }
    let (app, seen) = cluster
        .watch("instance-count: 2, instance-index: 1, @c.auto-rebalance-enabled: false")
        .await;
    assert_eq!(BTreeSet::from_iter(texts(&seen, 2).await), ["1".to_owned(), "3".into()].into());
    app.shutdown().await.unwrap();
    assert_eq!(cluster.committed("$g", "$in"), [(1, 1), (3, 1)].into());
}

#[tokio::test]
async fn a_topic_gets_the_larger_count_never_shrinks_and_may_have_too_few_only_in_a_group() {
    for (least, created) in [(6, 6), (4, 5)] {
        let cluster = Cluster::new();
        cluster.create("$in", 7, &[]).await;
        let settings = format!(
            "kafka.binder: {{ min-partition-count: {least}, auto-add-partitions: true }}, default.producer.partition-count: 5"
        );
        let _app = cluster.start(relay, &settings).await;
        assert_eq!(["$in", "$out"].map(|topic| cluster.partitions(topic)), [7, created]);
    }
    let cluster = Cluster::new();
    cluster.create("$in", 2, &[]).await;
    cluster.start(relay, "instance-count: 3").await.shutdown().await.unwrap();
    let by_index = cluster.builder(relay, "instance-count: 3, @c.auto-rebalance-enabled: false");
    assert_has(
        within(by_index.start()).await.unwrap_err(),
        &["has 2 partitions, and 3 are wanted"],
    );
}

#[tokio::test]
async fn a_natively_encoded_value_is_still_partitioned() {
    let cluster = Cluster::new();
    let settings = "default.producer: { use-native-encoding: true, partition-count: 5, partition-key-expression: payload, partition-hash: hash-code },
        @p.configuration.value.serializer: org.apache.kafka.common.serialization.IntegerSerializer";
    cluster.start(relay, settings).await.bridge().send("f-out-0", 8).await.unwrap();
    let record = cluster.read("$out", 1).await.remove(0);
    assert_eq!((record.partition(), record.payload()), (3, Some(&[0, 0, 0, 8][..])));
}
