//! streambind on RabbitMQ: macros, YAML and default settings.

use harness::{BROKER_SENDERS, Order, Run};
use streambind::prelude::*;

#[consumer]
async fn count(order: Order) {
    harness::arrived(&order);
}

#[function]
async fn price(order: Order) -> Order {
    harness::arrived(&order);
    order.priced()
}

const COUNT: &str = "count-in-0: { destination: in, group: g }";
const PRICE: &str = "price-in-0: { destination: in, group: g }, price-out-0.destination: out";

async fn serve(bindings: &str, round: impl AsyncFn(StreamBridge, u64)) {
    let yaml = format!(
        "spring.rabbitmq.addresses: {}\nstreambind.bindings: {{ {bindings} }}",
        harness::broker()
    );
    let app = App::builder().config_yaml(yaml).start().await.expect("it starts");
    harness::rounds(async |messages| round(app.bridge(), messages).await).await;
}

async fn receive(_: StreamBridge, messages: u64) {
    harness::receive(messages).await;
}

async fn send(bridge: StreamBridge, messages: u64) {
    let send_each = |orders: Box<dyn Iterator<Item = Order> + Send>| {
        let bridge = bridge.clone();
        async move {
            for order in orders {
                bridge.send("out", &order).await.expect("a confirm");
                harness::arrived(&order);
            }
        }
    };
    harness::from_tasks(BROKER_SENDERS, messages, send_each).await;
}

async fn send_all(bridge: StreamBridge, messages: u64) {
    let receipts = bridge.send_all("out", harness::supply(messages)).await.expect("confirms");
    (0..receipts.len() as u64).for_each(harness::passed);
    harness::finished().await;
}

async fn latency(per_second: u64) {
    serve(COUNT, async |bridge, messages| {
        let send = move |order| {
            let bridge = bridge.clone();
            async move { drop(bridge.send("in", order).await.expect("a confirm")) }
        };
        harness::paced(per_second, messages, send).await;
    })
    .await;
}

fn main() {
    let three_bindings: &str =
        format!("{PRICE}, count-in-0: {{ destination: idle, group: g }}").leak();
    harness::main(vec![
        Run::new("rabbit/consume", "streambind", |_| serve(COUNT, receive)),
        Run::new("rabbit/process", "streambind", |_| serve(PRICE, receive)),
        Run::new("rabbit/send", "streambind", |_| serve("", send)),
        Run::new("rabbit/send-all", "streambind", |_| serve("", send_all)),
        Run::new("rabbit/latency-1000", "streambind", |_| latency(1000)),
        Run::new("rabbit/latency-100", "streambind", |_| latency(100)),
        Run::new("rabbit/footprint", "streambind", move |_| serve(three_bindings, receive)),
    ]);
}
