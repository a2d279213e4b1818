//! One app, on the in-process broker with a `data-dir` and on RabbitMQ's persistent queues.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use harness::{Order, Run};
use streambind::{RunningApp, prelude::*};
use tokio::sync::Notify;

const BACKLOG: u64 = 10_000_000;

const BINDINGS: &str = "
streambind.default.consumer.auto-startup: false
streambind.bindings:
  price-in-0: { destination: in, group: g }
  price-out-0.destination: out
  sink-in-0: { destination: out, group: g }";

/// How far one function has got, and is to get.
struct Progress {
    next: AtomicU64,
    end: AtomicU64,
    reached: Notify,
}

static PRICED: Progress = Progress::new();
static SUNK: Progress = Progress::new();
static SENT: AtomicU64 = AtomicU64::new(0);

impl Progress {
    const fn new() -> Self {
        Self { next: AtomicU64::new(0), end: AtomicU64::new(0), reached: Notify::const_new() }
    }

    /// Returns whether it is the round's last.
    fn note(&self, order: &Order) -> bool {
        assert_eq!(order.id, self.next.fetch_add(1, Relaxed), "each order comes once, in order");
        let is_last = order.id + 1 == self.end.load(Relaxed);
        if is_last {
            self.reached.notify_one();
        }
        is_last
    }

    /// Runs an input for `count` messages, and until the broker has its outputs and its acks.
    async fn advance(&self, app: &RunningApp, input: &str, count: u64) {
        self.end.fetch_add(count, Relaxed);
        app.bindings().start(input).await.expect("it starts");
        self.reached.notified().await;
        app.bindings().stop(input).await.expect("it stops");
    }
}

#[function]
async fn price(order: Order) -> Order {
    PRICED.note(&order);
    order.priced()
}

#[consumer]
async fn sink(order: Order, bindings: Bindings) {
    if SUNK.note(&order) {
        bindings.stop("sink-in-0").await.expect("it stops");
    }
}

async fn send(app: &RunningApp, destination: &str, count: u64) {
    let Range { start, end } = SENT.fetch_add(count, Relaxed)..SENT.load(Relaxed);
    // The receipts of one call take memory too.
    for first in (start..end).step_by(200_000) {
        let orders = (first..end.min(first + 200_000)).map(Order::new);
        app.bridge().send_all(destination, orders).await.expect("confirms");
    }
}

async fn timed(count: u64, work: impl Future) {
    harness::begin();
    work.await;
    (0..count).for_each(harness::passed);
    harness::finished().await;
}

async fn serve(scenario: &str, subject: &str) {
    let broker = match subject {
        "rabbit" => format!("spring.rabbitmq.addresses: {}", harness::broker()),
        _ => format!(
            "streambind: {{ default-binder: memory, memory.binder.data-dir: '{}' }}",
            harness::broker()
        ),
    };
    let app =
        &App::builder().config_yaml(BINDINGS).config_yaml(broker).start().await.expect("it starts");
    if (scenario, subject) == ("backlog", "streambind") {
        send(app, "out", BACKLOG).await;
    }
    harness::rounds(async |count| {
        let drain = SUNK.advance(app, "sink-in-0", count);
        match scenario {
            "send" => timed(count, send(app, "out", count)).await,
            "process" => {
                send(app, "in", count).await;
                timed(count, PRICED.advance(app, "price-in-0", count)).await;
            }
            _ => return timed(count, async { tokio::join!(send(app, "out", count), drain) }).await,
        }
        drain.await;
    })
    .await;
}

fn main() {
    let pairs = [("send", "rabbit"), ("process", "rabbit"), ("backlog", "short queue")];
    let runs = pairs.into_iter().flat_map(|(scenario, other)| {
        ["streambind", other].map(|subject| {
            Run::new(&format!("durable/{scenario}"), subject, move |_| serve(scenario, subject))
        })
    });
    harness::main(runs.collect());
}
