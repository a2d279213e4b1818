//! Slow work, and members that come and go.

use streambind::prelude::*;
use tokio::sync::watch;

use crate::cluster::*;

type Gate = watch::Receiver<bool>;

/// Notes each partition that it reads, and waits in partition 0 until the gate opens.
#[consumer(name = "f")]
async fn stops_in_zero(
    message: Message<Bytes>,
    State(seen): State<Log<i64>>,
    State(mut gate): State<Gate>,
) {
    let partition = message.headers().get_i64("kafka_receivedPartitionId").unwrap();
    seen.push(partition);
    if partition == 0 {
        gate.wait_for(|is_open| *is_open).await.unwrap();
    }
}

#[consumer(name = "f")]
fn fails_twice(
    message: Message<u32>,
    State(attempts): State<Log<u32>>,
) -> Result<(), &'static str> {
    attempts.push(message.attempt());
    if message.attempt() < 3 { Err("not yet") } else { Ok(()) }
}

fn in_partition(partition: i32, size: usize) -> Message<Bytes> {
    Message::new(Bytes::from(vec![b'1'; size])).with_header("kafka_partitionId", partition)
}

#[tokio::test]
async fn back_offs_longer_than_the_poll_interval_cause_no_rebalance() {
    let (cluster, attempts) = (Cluster::new(), Log::<u32>::default());
    let settings = "default.consumer: { back-off-initial-interval: 3s, back-off-max-interval: 4s },
        @c.configuration: { max.poll.interval.ms: 5000, session.timeout.ms: 5000 }";
    let start = || cluster.builder(fails_twice, settings).state(attempts.clone()).start();
    let apps = [start().await.unwrap(), start().await.unwrap()];
    cluster.send(&apps[0], [1]).await;
    eventually("a commit", async || cluster.committed("$g", "$in") == [(0, 1)].into()).await;
    assert_eq!(attempts.take(), [1, 2, 3]);
}

#[tokio::test]
async fn a_partition_that_stands_still_holds_up_no_other_however_much_it_has() {
    // Beyond the window in count, and in bytes.
    for (count, size) in [(40_000, 10), (150, 512 << 10)] {
        let (cluster, seen, gate) =
            (Cluster::new(), Log::<i64>::default(), watch::Sender::new(false));
        let builder = cluster.builder(stops_in_zero, "bindings.f-in-0.consumer.concurrency: 2");
        let app = builder.state(seen.clone()).state(gate.subscribe()).start().await.unwrap();
        let (bridge, topic) = (app.bridge(), cluster.name("$in"));
        bridge.send_all(&topic, (0..count).map(|_| in_partition(0, size))).await.unwrap();
        bridge.send_all(&topic, (0..1000).map(|_| in_partition(1, 10))).await.unwrap();
        within(seen.wait_for(1001)).await;
        assert!(app.metrics("f-in-0").unwrap().received < 1000 + count as u64 / 2);
        gate.send_replace(true);
        within(seen.wait_for(1000 + count)).await;
        app.shutdown().await.unwrap();
        assert_eq!(seen.len(), 1000 + count);
        assert_eq!(cluster.committed("$g", "$in"), [(0, count as i64), (1, 1000)].into());
    }
}

#[tokio::test]
async fn a_handler_that_outlasts_a_revocation_stalls_no_one_and_commits_nothing() {
    let (cluster, seen, gates) =
        (Cluster::new(), Log::<i64>::default(), [false; 2].map(watch::Sender::new));
    cluster.create("$in", 1, &[]).await;
    // The range assignor gives the one partition to the member whose id sorts first.
    let start = |id: &str, gate: Gate| {
        let settings =
            format!("kafka.binder.revoke-timeout: 200ms, @c.configuration.client.id: {id}");
        cluster.builder(stops_in_zero, &settings).state(seen.clone()).state(gate).start()
    };
    let first = start("z", gates[0].subscribe()).await.unwrap();
    cluster.send(&first, [1, 2]).await;
    within(seen.wait_for(1)).await;
    let _second = within(start("a", gates[1].subscribe())).await.unwrap();
    within(seen.wait_for(2)).await;

    gates[0].send_replace(true);
    first.shutdown().await.unwrap();
    assert_eq!(cluster.committed("$g", "$in"), [].into());
    gates[1].send_replace(true);
    eventually("the successor's commit", async || {
        cluster.committed("$g", "$in") == [(0, 2)].into()
    })
    .await;
}

#[tokio::test]
async fn a_revocation_ends_a_back_off_at_once() {
    let (cluster, attempts) = (Cluster::new(), Log::<u32>::default());
    let start = |id: &str, back_off: &str| {
        let settings = format!(
            "kafka.binder.revoke-timeout: 2m, @c.configuration.client.id: {id},
             default.consumer: {{ back-off-initial-interval: {back_off}, back-off-max-interval: 1h }}"
        );
        cluster.builder(fails_twice, &settings).state(attempts.clone()).start()
    };
    let first = start("z", "1h").await.unwrap();
    cluster.send(&first, [1]).await;
    within(attempts.wait_for(1)).await;
    let _second = within(start("a", "1")).await.unwrap();
    within(attempts.wait_for(4)).await;
    assert_eq!((attempts.take(), cluster.partitions("error.$in.$g")), (vec![1, 1, 2, 3], 0));
}

#[tokio::test]
async fn members_share_a_group_under_the_newer_protocol_too() {
    let (cluster, seen) = (Cluster::new(), [Seen::default(), Seen::default()]);
    let settings = "instance-count: 2, @c.configuration: { group.protocol: consumer, session.timeout.ms: '', heartbeat.interval.ms: '' }";
    let start = |seen: &Seen| cluster.builder(records, settings).state(seen.clone()).start();
    let apps = [start(&seen[0]).await.unwrap(), start(&seen[1]).await.unwrap()];
    let sent = std::cell::Cell::new(0);
    eventually("work for both", async || {
        apps[0]
            .bridge()
            .send_all(&cluster.name("$in"), [in_partition(0, 1), in_partition(1, 1)])
            .await
            .unwrap();
        sent.set(sent.get() + 1);
        seen.iter().all(|seen| seen.len() > 0)
    })
    .await;
    let all = [(0, sent.get()), (1, sent.get())].into();
    eventually("all commits", async || cluster.committed("$g", "$in") == all).await;
    assert_eq!(seen[0].len() + seen[1].len(), 2 * sent.get() as usize);
}
