//! ruststream on its in-memory broker, whose queues have no bound.

use harness::{Run, SENDERS};
use ruststream::memory::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize, Outgoing)]
#[serde(transparent)]
struct Order(harness::Order);

#[derive(Serialize, Outgoing)]
#[serde(transparent)]
struct Priced(harness::Order);

// A handler borrows its input, so it must copy what it passes on.
#[subscriber("orders", reply("priced"))]
async fn price(order: &Order) -> Priced {
    Priced(order.0.clone().priced())
}

#[subscriber("orders", reply("priced"))]
async fn price_batch(orders: &[Order]) -> Vec<Priced> {
    orders.iter().map(|order| Priced(order.0.clone().priced())).collect()
}

#[subscriber("priced")]
async fn count(order: &Order) -> HandlerOutcome {
    harness::arrived(&order.0);
    HandlerOutcome::ack()
}

#[subscriber("priced")]
async fn count_batch(orders: &[Order]) -> HandlerOutcome {
    orders.iter().for_each(|order| harness::arrived(&order.0));
    HandlerOutcome::ack()
}

#[derive(Clone, Copy, Debug, Default)]
struct Tuning {
    batches: bool,
    /// A publish never waits, so a sender that does not yield runs far ahead of its consumer.
    yield_every: Option<usize>,
    one_thread: bool,
}

async fn run(destination: &'static str, senders: u64, tuning: Tuning, messages: u64) {
    let broker = MemoryBroker::new();
    let app = RustStream::new(AppInfo::new("bench", "0")).with_broker(broker.clone(), |b| {
        if tuning.batches {
            b.include(price_batch.batch(nonzero!(64)));
            b.include(count_batch.batch(nonzero!(64)));
        } else {
            b.include(price);
            b.include(count);
        }
    });
    let running = app.start().await.expect("it starts");
    harness::from_tasks(senders, messages, |orders| {
        let publisher = broker.publisher();
        async move {
            for (index, order) in orders.enumerate() {
                publisher
                    .message(&Order(order))
                    .to(destination)
                    .publish()
                    .await
                    .expect("a publish");
                if tuning.yield_every.is_some_and(|every| (index + 1) % every == 0) {
                    futures_lite::future::yield_now().await;
                }
            }
        }
    })
    .await;
    running.shutdown().await.expect("it stops");
}

fn main() {
    let mut runs = Vec::new();
    for (scenario, destination, senders) in
        [("memory/pipeline", "orders", 1), ("memory/send", "priced", SENDERS)]
    {
        let with = |tuning: Tuning| {
            Run::new(scenario, "ruststream", move |messages| {
                run(destination, senders, tuning, messages)
            })
            .single_threaded(tuning.one_thread)
        };
        runs.push(with(Tuning::default()));
        for batches in [false, true] {
            for (yield_every, one_thread) in [
                (None, false),
                (Some(16), false),
                (Some(64), false),
                (Some(16), true),
                (Some(64), true),
            ] {
                let tuning = Tuning { batches, yield_every, one_thread };
                runs.push(with(tuning).tuned(format!("{tuning:?}")));
            }
        }
    }
    harness::main(runs);
}
