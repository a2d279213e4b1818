//! streambind on the in-process broker: macros, YAML and default settings.

use harness::{Order, Run, SENDERS};
use streambind::{RunningApp, prelude::*};

const PIPELINE: &str = "
streambind:
  default-binder: memory
  bindings:
    orders-out-0: { destination: orders }
    price-in-0: { destination: orders, group: pricing }
    price-out-0: { destination: priced }
    count-in-0: { destination: priced, group: counting }
";

const ONE_HOP: &str = "
streambind:
  default-binder: memory
  bindings:
    count-in-0: { destination: orders, group: counting }
";

#[supplier]
fn orders(State(count): State<u64>) -> impl Stream<Item = Order> {
    futures_util::stream::iter(harness::supply(count))
}

#[function]
async fn price(order: Order) -> Order {
    order.priced()
}

#[consumer]
async fn count(order: Order) {
    harness::arrived(&order);
}

async fn run(yaml: &str, messages: u64, load: impl AsyncFnOnce(&RunningApp)) {
    let app = App::builder().config_yaml(yaml).state(messages).start().await.expect("it starts");
    load(&app).await;
    app.shutdown().await.expect("it stops cleanly");
}

async fn pipeline(messages: u64) {
    run(PIPELINE, messages, async |_| harness::finished().await).await;
}

async fn send(messages: u64) {
    run(ONE_HOP, messages, async |app| {
        let send = |share| send_each(app.bridge(), share);
        harness::from_tasks(SENDERS, messages, send).await;
    })
    .await;
}

async fn latency(per_second: u64, messages: u64) {
    run(ONE_HOP, messages, async |app| {
        let bridge = app.bridge();
        harness::paced(per_second, messages, move |order| send_each(bridge.clone(), [order])).await;
    })
    .await;
}

async fn send_each(bridge: StreamBridge, share: impl IntoIterator<Item = Order>) {
    for order in share {
        bridge.send("orders", order).await.expect("a confirm");
    }
}

fn main() {
    harness::main(vec![
        Run::new("memory/pipeline", "streambind", pipeline),
        Run::new("memory/send", "streambind", send),
        Run::new("memory/latency-1000", "streambind", |messages| latency(1000, messages)),
        Run::new("memory/latency-100", "streambind", |messages| latency(100, messages)),
    ]);
}
