//! The limit in memory: tokio channels that carry batches, with the same codec work.

use harness::{Order, Run, SENDERS};
use tokio::sync::mpsc::{Receiver, Sender, channel};

const BATCH: usize = 256;
const CAPACITY: usize = 32;

/// Encoded orders in one buffer, and where each ends.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Batch {
    fn encode(orders: impl Iterator<Item = Order>, count: usize) -> Self {
        let mut batch =
            Self { bytes: Vec::with_capacity(count * 192), ends: Vec::with_capacity(count) };
        for order in orders.take(count) {
            serde_json::to_writer(&mut batch.bytes, &order).expect("an order encodes");
            batch.ends.push(batch.bytes.len());
        }
        batch
    }

    fn decode(&self) -> impl Iterator<Item = Order> {
        let text = str::from_utf8(&self.bytes).expect("UTF-8");
        let spans =
            self.ends.iter().scan(0, |start, end| Some(std::mem::replace(start, *end)..*end));
        spans.map(|span| serde_json::from_str(&text[span]).expect("an order decodes"))
    }
}

async fn produce(to: Sender<Batch>, orders: impl IntoIterator<Item = Order>, size: usize) {
    let mut orders = orders.into_iter().peekable();
    while orders.peek().is_some() {
        to.send(Batch::encode(&mut orders, size)).await.expect("a consumer");
        futures_lite::future::yield_now().await;
    }
}

fn consumer() -> Sender<Batch> {
    let (to, mut from): (_, Receiver<Batch>) = channel(CAPACITY);
    tokio::spawn(async move {
        while let Some(batch) = from.recv().await {
            batch.decode().for_each(|order| harness::arrived(&order));
        }
    });
    to
}

async fn pipeline(count: u64) {
    let (orders, mut from): (_, Receiver<Batch>) = channel(CAPACITY);
    let priced = consumer();
    tokio::spawn(async move {
        while let Some(batch) = from.recv().await {
            priced
                .send(Batch::encode(batch.decode().map(Order::priced), BATCH))
                .await
                .expect("a consumer");
            // Lets the consumer, which this has just woken, move to another thread.
            futures_lite::future::yield_now().await;
        }
    });
    harness::from_tasks(1, count, |share| produce(orders.clone(), share, BATCH)).await;
}

async fn send(count: u64) {
    let orders = consumer();
    harness::from_tasks(SENDERS, count, |share| produce(orders.clone(), share, BATCH)).await;
}

async fn latency(per_second: u64, count: u64) {
    let orders = consumer();
    harness::paced(per_second, count, move |order| produce(orders.clone(), [order], 1)).await;
}

fn main() {
    harness::main(vec![
        Run::new("memory/pipeline", "limit", pipeline),
        Run::new("memory/send", "limit", send),
        Run::new("memory/latency-1000", "limit", |count| latency(1000, count)),
        Run::new("memory/latency-100", "limit", |count| latency(100, count)),
    ]);
}
