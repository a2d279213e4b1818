//! ruststream on RabbitMQ, with publisher confirms.

use std::{num::NonZeroU16, time::Duration};

use harness::{BROKER_SENDERS, Run};
use ruststream_lapin::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize, Outgoing)]
#[serde(transparent)]
struct Order(harness::Order);

fn output() -> ConfirmsPublish {
    Publish::default().exchange("out").persistent(true).confirms()
}

fn priced(order: &Order) -> Order {
    harness::arrived(&order.0);
    Order(order.0.clone().priced())
}

#[subscriber(RabbitQueue::new("in.g").batch_wait(Duration::from_millis(1)))]
async fn count(order: &Order) -> HandlerOutcome {
    harness::arrived(&order.0);
    HandlerOutcome::ack()
}

#[subscriber(RabbitQueue::new("in.g").batch_wait(Duration::from_millis(1)))]
async fn count_batch(orders: &[Order]) -> HandlerOutcome {
    orders.iter().for_each(|order| harness::arrived(&order.0));
    HandlerOutcome::ack()
}

#[subscriber(RabbitQueue::new("in.g").batch_wait(Duration::from_millis(1)), reply("out"))]
async fn price(order: &Order) -> Order {
    priced(order)
}

/// Keeps order, and waits once for a whole batch's confirms.
#[subscriber(RabbitQueue::new("in.g").batch_wait(Duration::from_millis(1)))]
async fn price_batch(orders: &[Order], Out(out): Out<impl OwnedTransactions>) -> HandlerOutcome {
    let mut batch = out.transaction().await.expect("a transaction");
    for order in orders {
        batch.message(&priced(order)).to("out").publish().await.expect("a publish");
    }
    batch.commit().await.map_or(HandlerOutcome::retry(), |()| HandlerOutcome::ack())
}

#[derive(Clone, Copy, Debug)]
enum Style {
    /// One message at a time.
    Plain,
    Workers,
    Batches,
}

async fn receive(has_output: bool, style: Style, prefetch: u16) {
    let broker = LapinBroker::new(harness::broker())
        .prefetch(NonZeroU16::new(prefetch).expect("a prefetch"));
    let app = RustStream::new(AppInfo::new("bench", "0")).with_broker(broker, |b| {
        match (has_output, style) {
            (false, Style::Plain) => _ = b.include(count),
            (false, Style::Workers) => _ = b.include(count.workers(nonzero!(64))),
            (false, Style::Batches) => _ = b.include(count_batch.batch(nonzero!(250))),
            (true, Style::Plain) => _ = b.include(price).out_reply(output()),
            (true, Style::Workers) => {
                _ = b.include(price.workers(nonzero!(256))).out_reply(output())
            }
            (true, Style::Batches) => {
                b.include(price_batch.batch(nonzero!(500))).out(DefaultSlot, output()).build()
            }
        }
    });
    let _running = app.start().await.expect("it starts");
    harness::rounds(harness::receive).await;
}

async fn send(senders: u64, batch: usize) {
    let broker = LapinBroker::new(harness::broker()).bindable();
    let egress = broker.bind(output());
    let running = RustStream::new(AppInfo::new("bench", "0"))
        .with_broker(broker, |_| {})
        .start()
        .await
        .expect("it starts");
    let publisher = &*Box::leak(Box::new(running.publisher(egress).await.expect("a publisher")));
    let send_share = |mut orders: Box<dyn Iterator<Item = harness::Order> + Send>| async move {
        loop {
            let orders: Vec<_> = orders.by_ref().take(batch).map(Order).collect();
            match &orders[..] {
                [] => return,
                [order] => publisher.message(order).to("out").publish().await.expect("a confirm"),
                _ => {
                    let mut batch = publisher.owned_transaction().await.expect("a transaction");
                    for order in &orders {
                        batch.message(order).to("out").publish().await.expect("a publish");
                    }
                    batch.commit().await.expect("confirms");
                }
            }
            orders.iter().for_each(|order| harness::arrived(&order.0));
        }
    };
    harness::rounds(async |messages| harness::from_tasks(senders, messages, send_share).await)
        .await;
}

fn main() {
    let mut runs = Vec::new();
    for (scenario, has_output) in [("rabbit/consume", false), ("rabbit/process", true)] {
        let with = |style, prefetch| {
            Run::new(scenario, "ruststream", move |_| receive(has_output, style, prefetch))
        };
        runs.push(with(Style::Plain, 64));
        runs.push(with(Style::Plain, 1000).tuned("prefetch 1000"));
        runs.push(with(Style::Workers, 1000).tuned("workers, prefetch 1000").unordered());
        runs.push(with(Style::Batches, 1000).tuned("batches, prefetch 1000"));
    }
    runs.push(Run::new("rabbit/send", "ruststream", |_| send(BROKER_SENDERS, 1)));
    runs.push(
        Run::new("rabbit/send", "ruststream", |_| send(BROKER_SENDERS, 1))
            .single_threaded(true)
            .tuned("one thread"),
    );
    runs.push(Run::new("rabbit/send-all", "ruststream", |_| send(1, 1)));
    runs.push(
        Run::new("rabbit/send-all", "ruststream", |_| send(1, 1000)).tuned("1000 to a commit"),
    );
    harness::main(runs);
}
