//! What joins a transaction. `faults` shows that each takes effect once.

use rdkafka::Message as _;
use streambind::prelude::*;

use crate::cluster::*;

const TRANSACTIONS: &str =
    "kafka.binder.transaction.transaction-id-prefix: $tx-, bindings.side.destination: $side";

/// Sends its attempt aside. Then 1 fails once, and 2 each time.
#[function(name = "f")]
async fn sends_aside(message: Message<u32>, bridge: StreamBridge) -> Result<u32, HandlerError> {
    let (number, attempt) = (*message.payload(), message.attempt());
    bridge.send("side", format!("{number}.{attempt}")).await?;
    if number == 2 || (number, attempt) == (1, 1) { Err("no".into()) } else { Ok(number) }
}

#[consumer(name = "f", blocking)]
fn sends_while_blocking(number: u32, bridge: StreamBridge) -> Result<(), HandlerError> {
    tokio::runtime::Handle::current().block_on(bridge.send("side", number))?;
    if number == 0 { Err(HandlerError::discard("no")) } else { Ok(()) }
}

#[tokio::test]
async fn a_handlers_sends_commit_with_its_input_and_a_failed_attempts_do_not() {
    let cluster = Cluster::new();
    let app = cluster.start(sends_aside, TRANSACTIONS).await;
    cluster.send(&app, 0..4).await;
    assert_eq!(cluster.values("$side", 3).await, ["0.1", "1.2", "3.1"]);
    assert_eq!(cluster.values("$out", 3).await, ["0", "1", "3"]);
    assert_eq!(cluster.values("error.$in.$g", 1).await, ["2"]);
    app.shutdown().await.unwrap();
    assert_eq!(cluster.committed("$g", "$in"), [(0, 4)].into());
    let metrics = ["f-in-0", "f-out-0"].map(|binding| app.metrics(binding).unwrap());
    assert_eq!((metrics[0].dead_lettered, metrics[1].published), (1, 3));
}

#[tokio::test]
async fn keys_are_written_with_the_transactional_producers_serializer() {
    let cluster = Cluster::new();
    let keys = "@p.message-key-expression: payload, kafka.binder.transaction.producer.configuration.key.serializer: org.apache.kafka.common.serialization.LongSerializer";
    let app = cluster.start(relay, &format!("{TRANSACTIONS}, {keys}")).await;
    cluster.send(&app, [42]).await;
    assert_eq!(cluster.read("$out", 1).await[0].key().unwrap(), 42i64.to_be_bytes());
}

#[tokio::test]
async fn a_blocking_handlers_sends_join_too() {
    let cluster = Cluster::new();
    let app = cluster.start(sends_while_blocking, TRANSACTIONS).await;
    cluster.send(&app, 0..2).await;
    assert_eq!(cluster.values("$side", 1).await, ["1"]);
}

#[tokio::test]
async fn many_records_share_a_transaction_also_with_static_assignment() {
    let cluster = Cluster::new();
    let app =
        cluster.start(relay, &format!("{TRANSACTIONS}, @c.auto-rebalance-enabled: false")).await;
    cluster.send(&app, 0..10_000).await;
    // Each transaction takes an offset for its end.
    let marks = cluster.read("$out", 10_000).await[9999].offset() - 9999;
    assert!(marks < 1000, "{marks} transactions");
}

#[tokio::test]
async fn an_output_that_is_refused_sends_its_input_alone_to_the_dead_letters() {
    let cluster = Cluster::new();
    cluster.create("$out", 1, &[("max.message.bytes", "5000")]).await;
    let app = cluster.start(inflates, TRANSACTIONS).await;
    let sizes = || [1, 6000].into_iter().chain([400; 50]).chain([2_000_000, 2]);
    cluster.send(&app, sizes()).await;
    let outputs = cluster.values("$out", 52).await;
    assert!(outputs.iter().map(|text| text.len() as u32).eq(sizes().filter(|size| *size < 5000)));
    assert_eq!(cluster.values("error.$in.$g", 2).await, ["6000", "2000000"]);
    assert_eq!(app.metrics("f-in-0").unwrap().received, 54);
}

#[tokio::test]
async fn a_batch_whose_output_is_refused_is_dead_lettered_whole() {
    #[function(name = "f")]
    fn inflates_each(sizes: Batch<usize>) -> Vec<Message<String>> {
        sizes.into_iter().map(|size| size.map(inflates)).collect()
    }
    let cluster = Cluster::new();
    let batches = "kafka.consumer.max-poll-records: 3, default.consumer.batch-timeout: 1h";
    let app = cluster.start(inflates_each, &format!("{TRANSACTIONS}, {batches}")).await;
    cluster.send(&app, [1, 2_000_000, 2, 3, 4, 5]).await;
    assert_eq!(cluster.values("$out", 3).await, ["xxx", "xxxx", "xxxxx"]);
    assert_eq!(cluster.values("error.$in.$g", 3).await, ["1", "2000000", "2"]);
}

#[tokio::test]
async fn a_batch_is_repeated_whole_if_one_of_it_is_and_a_polls_sends_join() {
    let cluster = Cluster::new();
    let polled = "function.autodetect: false, pollable-source: f, default.consumer: { batch-mode: true, batch-size: 3, batch-timeout: 1s }";
    let app = cluster.start(relay, &format!("{TRANSACTIONS}, {polled}")).await;
    cluster.send(&app, 0..3).await;
    let (bridge, calls) = (app.bridge(), Log::<()>::default());
    let handle = async |batch: Batch<u32>| {
        calls.push(());
        if calls.len() == 1 {
            batch.fail(1, HandlerError::requeue("later"));
        }
        bridge.send("side", format!("{} in call {}", batch.len(), calls.len())).await?;
        Ok(())
    };
    for _ in 0..2 {
        within(app.bindings().poll("f-in-0", std::time::Duration::MAX, handle)).await.unwrap();
    }
    assert_eq!(cluster.values("$side", 1).await, ["3 in call 2"]);
}
