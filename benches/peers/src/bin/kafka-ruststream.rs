//! ruststream on Kafka, with tracked commits and a durable producer.

use futures_util::{StreamExt, future::join_all, stream};
use harness::{BROKER_SENDERS, Run};
use ruststream_rdkafka::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize, Outgoing)]
#[serde(transparent)]
struct Order(harness::Order);

fn output() -> &'static str {
    static TOPIC: std::sync::LazyLock<String> = std::sync::LazyLock::new(harness::output);
    &TOPIC
}

/// With a linger, it is tuned. librdkafka would then not wait a second whenever its queue is full.
fn broker(linger: Option<&str>) -> KafkaBroker {
    let broker = KafkaBroker::new([harness::broker()])
        .default_group(harness::input())
        .producer_config("acks", "all")
        .producer_config("enable.idempotence", "true");
    match linger {
        Some(linger) => {
            broker.producer_config("linger.ms", linger).config("fetch.queue.backoff.ms", "1")
        }
        None => broker,
    }
}

fn priced(order: &Order) -> Order {
    harness::arrived(&order.0);
    Order(order.0.clone().priced())
}

#[subscriber(KafkaTopic::new(harness::input()).commit(Commit::Tracked).start(StartOffset::Earliest))]
async fn count(order: &Order) -> HandlerOutcome {
    harness::arrived(&order.0);
    HandlerOutcome::ack()
}

#[subscriber(KafkaTopic::new(harness::input()).commit(Commit::Tracked).start(StartOffset::Earliest))]
async fn count_batch(orders: &[Order]) -> HandlerOutcome {
    orders.iter().for_each(|order| harness::arrived(&order.0));
    HandlerOutcome::ack()
}

#[subscriber(KafkaTopic::new(harness::input()).commit(Commit::Tracked).start(StartOffset::Earliest))]
async fn price(order: &Order, Out(out): Out<impl Publisher>) -> HandlerOutcome {
    let sent = out.message(&priced(order)).to(output()).publish().await;
    sent.map_or(HandlerOutcome::retry(), |()| HandlerOutcome::ack())
}

/// Keeps order, and waits once for a whole batch's confirms.
#[subscriber(KafkaTopic::new(harness::input()).commit(Commit::Tracked).start(StartOffset::Earliest))]
async fn price_batch(orders: &[Order], Out(out): Out<impl Publisher>) -> HandlerOutcome {
    let outputs: Vec<_> = orders.iter().map(priced).collect();
    let sent =
        join_all(outputs.iter().map(|order| out.message(order).to(output()).publish())).await;
    if sent.iter().all(Result::is_ok) { HandlerOutcome::ack() } else { HandlerOutcome::retry() }
}

#[derive(Clone, Copy)]
enum Style {
    /// One message at a time.
    Plain,
    Workers,
    Batches,
}

async fn receive(has_output: bool, style: Style, linger: Option<&str>) {
    let app = RustStream::new(AppInfo::new("bench", "0")).with_broker(broker(linger), |b| {
        match (has_output, style) {
            (false, Style::Batches) => _ = b.include(count_batch.batch(nonzero!(1000))),
            (false, _) => _ = b.include(count),
            (true, Style::Plain) => b.include(price).out(DefaultSlot, Publish::default()).build(),
            (true, Style::Workers) => b
                .include(price.workers(nonzero!(4096)))
                .out(DefaultSlot, Publish::default())
                .build(),
            (true, Style::Batches) => b
                .include(price_batch.batch(nonzero!(5000)))
                .out(DefaultSlot, Publish::default())
                .build(),
        }
    });
    let _running = app.start().await.expect("it starts");
    harness::rounds(harness::receive).await;
}

async fn send(senders: u64, in_flight: usize, linger: Option<&str>) {
    let broker = broker(linger).bindable();
    let egress = broker.bind(Publish::default());
    let app = RustStream::new(AppInfo::new("bench", "0")).with_broker(broker, |_| {});
    let running = app.start().await.expect("it starts");
    let publisher = &*Box::leak(Box::new(running.publisher(egress).await.expect("a publisher")));
    let send_one = move |order| async move {
        let order = Order(order);
        publisher.message(&order).to(output()).publish().await.expect("a confirm");
        harness::arrived(&order.0);
    };
    let send_share = |orders: Box<dyn Iterator<Item = harness::Order> + Send>| async move {
        if in_flight > 1 {
            return stream::iter(orders).for_each_concurrent(in_flight, send_one).await;
        }
        for order in orders {
            send_one(order).await;
        }
    };
    harness::rounds(async |messages| harness::from_tasks(senders, messages, send_share).await)
        .await;
}

fn main() {
    let with = |scenario, style, linger| {
        Run::new(scenario, "ruststream", move |_| {
            receive(scenario == "kafka/process", style, linger)
        })
    };
    let sending = |scenario, senders, in_flight, linger| {
        Run::new(scenario, "ruststream", move |_| send(senders, in_flight, linger))
    };
    harness::main(vec![
        with("kafka/consume", Style::Plain, None),
        with("kafka/consume", Style::Plain, Some("0")).tuned("no fetch back-off"),
        with("kafka/consume", Style::Batches, Some("0")).tuned("batches, no fetch back-off"),
        with("kafka/process", Style::Plain, None),
        with("kafka/process", Style::Workers, Some("1")).tuned("workers, linger 1 ms").unordered(),
        with("kafka/process", Style::Batches, Some("0")).tuned("batches, linger 0"),
        with("kafka/process", Style::Batches, Some("1")).tuned("batches, linger 1 ms"),
        sending("kafka/send", BROKER_SENDERS, 1, None),
        sending("kafka/send", BROKER_SENDERS, 1, Some("0")).tuned("linger 0"),
        sending("kafka/send", BROKER_SENDERS, 1, Some("0.1"))
            .single_threaded(true)
            .tuned("linger 0.1 ms, one thread"),
        sending("kafka/send-all", 1, 1, None),
        sending("kafka/send-all", 1, 10_000, Some("1")).tuned("10,000 in flight, linger 1 ms"),
    ]);
}
