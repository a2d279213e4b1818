//! Where a group starts, and what it commits.

use rdkafka::admin::AdminOptions;
use streambind::prelude::*;
use tokio::sync::watch;

use crate::cluster::*;

/// Notes each number, and waits at 3 until the gate opens.
#[consumer(name = "f")]
async fn stops_at_three(
    number: u32,
    State(seen): State<Log<u32>>,
    State(mut gate): State<watch::Receiver<bool>>,
) {
    seen.push(number);
    if number == 3 {
        gate.wait_for(|is_open| *is_open).await.unwrap();
    }
}

const BY_KEY: &str = "kafka.binder.auto-add-partitions: false, bindings.f-in-0.consumer: { concurrency: 4, ordering-key-expression: payload }";

#[tokio::test]
async fn no_commit_passes_an_unfinished_record_while_later_keys_go_on() {
    let (cluster, seen, gate) = (Cluster::new(), Log::<u32>::default(), watch::Sender::new(false));
    cluster.create("$in", 1, &[]).await;
    let settings = format!("{BY_KEY}, shutdown.graceful: false");
    let start = || {
        cluster
            .builder(stops_at_three, &settings)
            .state(seen.clone())
            .state(gate.subscribe())
            .start()
    };
    let app = start().await.unwrap();
    cluster.send(&app, 0..100).await;
    within(seen.wait_for(100)).await;
    eventually("a commit up to the record", async || {
        cluster.committed("$g", "$in") == [(0, 3)].into()
    })
    .await;
    app.shutdown().await.unwrap();
    assert_eq!(cluster.committed("$g", "$in"), [(0, 3)].into());

    seen.take();
    gate.send_replace(true);
    let _app = start().await.unwrap();
    within(seen.wait_for(97)).await;
    assert!(seen.take().contains(&3));
    eventually("the whole commit", async || cluster.committed("$g", "$in") == [(0, 100)].into())
        .await;
}

#[tokio::test]
async fn a_shutdown_finishes_what_lies_below_the_highest_started_record() {
    let (cluster, seen, gate) = (Cluster::new(), Log::<u32>::default(), watch::Sender::new(false));
    cluster.create("$in", 1, &[]).await;
    let app = cluster
        .builder(stops_at_three, BY_KEY)
        .state(seen.clone())
        .state(gate.subscribe())
        .start()
        .await
        .unwrap();
    cluster.send(&app, [3, 3, 3, 7, 3]).await;
    within(seen.wait_for(2)).await;
    let open = async {
        health_says(&app, "told to stop").await;
        gate.send_replace(true);
    };
    tokio::join!(app.shutdown(), open).0.unwrap();
    assert_eq!(seen.take().iter().filter(|number| **number == 3).count(), 3);
    assert_eq!(cluster.committed("$g", "$in"), [(0, 4)].into());
}

#[tokio::test]
async fn no_commit_passes_an_unconfirmed_output() {
    let cluster = Cluster::new();
    let proxy = servers::Proxy::start_for_kafka(cluster.kafka.port).await.unwrap();
    let settings = format!("@p.configuration.bootstrap.servers: '127.0.0.1:{}'", proxy.port);
    let app = cluster.start(relay, &settings).await;
    cluster.send(&app, [1]).await;
    eventually("the first commit", async || cluster.committed("$g", "$in") == [(0, 1)].into())
        .await;
    proxy.refuse();
    cluster.send(&app, [2, 3]).await;
    health_says(&app, "Kafka does not confirm").await;
    assert_eq!(cluster.committed("$g", "$in"), [(0, 1)].into());
    proxy.reset();
    assert_eq!(cluster.values("$out", 3).await, ["1", "2", "3"]);
    eventually("the last commit", async || cluster.committed("$g", "$in") == [(0, 3)].into()).await;
}

#[tokio::test]
async fn start_offset_counts_for_a_new_group_and_with_reset_offsets_for_any() {
    let cluster = Cluster::new();
    cluster.create("$in", 1, &[]).await;
    cluster.produce("$in", 0, None, Some(b"0"), &[]).await;
    // Each run starts, sends its number, and stops once it has that.
    let runs = [
        ("start-offset: latest", vec!["1"]),
        ("start-offset: earliest", vec!["2"]),
        ("start-offset: earliest, reset-offsets: true", vec!["0", "1", "2", "3"]),
    ];
    for (number, (settings, expected)) in (1..).zip(runs) {
        let (app, seen) = cluster.watch(&format!("@c: {{ {settings} }}")).await;
        cluster.send(&app, [number]).await;
        assert_eq!(texts(&seen, expected.len()).await, expected, "{settings}");
        app.shutdown().await.unwrap();
    }
    cluster.produce("$in", 0, None, Some(b"missed"), &[]).await;
    let (app, seen) = cluster.watch("@c: { start-offset: latest, reset-offsets: true }").await;
    cluster.send(&app, [4]).await;
    assert_eq!(texts(&seen, 1).await, ["4"]);
}

#[tokio::test]
async fn a_group_that_starts_at_the_latest_record_has_an_offset_before_its_first_delivery() {
    let cluster = Cluster::new();
    cluster.create("$in", 1, &[]).await;
    cluster.produce("$in", 0, None, Some(b"0"), &[]).await;
    let _app = cluster.watch("@c: { start-offset: latest, destination-is-pattern: true }").await;
    eventually("an offset", async || cluster.committed("$g", "$in") == [(0, 1)].into()).await;
}

#[tokio::test]
async fn a_topic_that_is_made_anew_is_read_from_its_start() {
    let cluster = Cluster::new();
    // It hears nothing until the new topic is longer than the old.
    let proxy = servers::Proxy::start_for_kafka(cluster.kafka.port).await.unwrap();
    let (app, seen) = cluster
        .watch(&format!("@c.configuration.bootstrap.servers: '127.0.0.1:{}'", proxy.port))
        .await;
    cluster.send(&app, [0]).await;
    assert_eq!(texts(&seen, 1).await, ["0"]);
    proxy.refuse();
    cluster.admin().delete_topics(&[&cluster.name("$in")], &AdminOptions::new()).await.unwrap();
    eventually("the topic to go", async || cluster.partitions("$in") == 0).await;
    cluster.create("$in", 1, &[]).await;
    for value in [b"a", b"b"] {
        cluster.produce("$in", 0, None, Some(value), &[]).await;
    }
    proxy.reset();
    assert_eq!(texts(&seen, 2).await, ["a", "b"]);
}
