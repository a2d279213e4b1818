//! The limit on RabbitMQ: direct loops on the client library, with pipelined confirms and
//! coalesced acks, and the properties that streambind sends.

use std::time::UNIX_EPOCH;

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{join_all, maybe_done},
    stream,
};
use harness::{BROKER_SENDERS, Order, Run};
use lapin::{BasicProperties, Channel, Connection, PublisherConfirm, options::*};

/// Each channel has a connection of its own, as consuming and publishing do in streambind.
async fn channel() -> Channel {
    let connection =
        Connection::connect(&harness::broker(), Default::default()).await.expect("a connection");
    let channel = connection.create_channel().await.expect("a channel");
    channel.confirm_select(ConfirmSelectOptions::default()).await.expect("confirms");
    channel
}

/// Whatever has come, decoded, with the last delivery tag.
async fn orders(channel: &Channel, prefetch: u16) -> impl Stream<Item = (Vec<Order>, u64)> + use<> {
    channel.basic_qos(prefetch, BasicQosOptions::default()).await.expect("a prefetch");
    let consumer =
        channel.basic_consume("in.g".into(), "".into(), Default::default(), Default::default());
    consumer
        .await
        .expect("a consumer")
        .map(|delivery| delivery.expect("a delivery"))
        .ready_chunks(512)
        .map(|deliveries| {
            let orders = deliveries
                .iter()
                .map(|delivery| serde_json::from_slice(&delivery.data).expect("an order"));
            (
                orders.inspect(harness::arrived).collect(),
                deliveries[deliveries.len() - 1].delivery_tag,
            )
        })
}

async fn ack(channel: &Channel, tag: u64) {
    channel.basic_ack(tag, BasicAckOptions { multiple: true }).await.expect("an ack");
}

async fn publish(channel: &Channel, exchange: &str, order: Order) -> PublisherConfirm {
    let properties = BasicProperties::default()
        .with_content_type("application/json".into())
        .with_message_id(uuid::Uuid::from_u128(fastrand::u128(..)).to_string().into())
        .with_timestamp(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs())
        .with_delivery_mode(2);
    let (options, body) = (
        BasicPublishOptions { mandatory: true, immediate: false },
        serde_json::to_vec(&order).expect("JSON"),
    );
    channel
        .basic_publish(exchange.into(), exchange.into(), options, &body, properties)
        .await
        .expect("a publish")
}

async fn confirmed(confirms: impl IntoIterator<Item = PublisherConfirm>) {
    for confirm in confirms {
        assert!(confirm.await.expect("a confirm").is_ack());
    }
}

async fn start_consuming(prefetch: u16) {
    let input = channel().await;
    let mut orders = orders(&input, prefetch).await;
    tokio::spawn(async move {
        while let Some((_, tag)) = orders.next().await {
            ack(&input, tag).await;
        }
    });
}

async fn consume(prefetch: u16) {
    start_consuming(prefetch).await;
    harness::rounds(harness::receive).await;
}

/// Queues the order's frames at once, with no wait for the socket. Resolves on its confirm.
fn send_now(channel: &'static Channel, order: Order) -> impl Future<Output = ()> {
    let sending = async move { confirmed([publish(channel, "out", order).await]).await };
    let mut sending = Box::pin(maybe_done(sending));
    sending.as_mut().now_or_never();
    sending
}

async fn process(prefetch: u16) {
    let (input, output) = (channel().await, &*Box::leak(Box::new(channel().await)));
    let mut orders = orders(&input, prefetch).await;
    let (sent, mut unconfirmed) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some((orders, tag)) = orders.next().await {
            let confirms: Vec<_> =
                orders.into_iter().map(|order| send_now(output, order.priced())).collect();
            sent.send((confirms, tag)).expect("the acking task");
        }
    });
    let confirmed = stream::poll_fn(move |cx| unconfirmed.poll_recv(cx))
        .then(async |(confirms, tag)| {
            for confirm in confirms {
                confirm.await;
            }
            tag
        })
        .ready_chunks(512);
    tokio::spawn(async move {
        confirmed.for_each(async |tags| ack(&input, tags[tags.len() - 1]).await).await;
    });
    harness::rounds(harness::receive).await;
}

async fn send() {
    let output = &*Box::leak(Box::new(channel().await));
    let send_each = |orders: Box<dyn Iterator<Item = Order> + Send>| async move {
        for order in orders {
            let id = order.id;
            confirmed([publish(output, "out", order).await]).await;
            harness::passed(id);
        }
    };
    harness::rounds(async |count| harness::from_tasks(BROKER_SENDERS, count, send_each).await)
        .await;
}

/// Keeps up to `bursts` bursts of 250 messages unconfirmed.
async fn send_all(bursts: usize) {
    let output = &*Box::leak(Box::new(channel().await));
    let send_burst = move |orders: Vec<Order>| async move {
        let ids: Vec<_> = orders.iter().map(|order| order.id).collect();
        confirmed(join_all(orders.into_iter().map(|order| publish(output, "out", order))).await)
            .await;
        ids.into_iter().for_each(harness::passed);
    };
    let send_share =
        |orders| stream::iter(orders).chunks(250).map(send_burst).buffered(bursts).collect::<()>();
    harness::rounds(async |count| harness::from_tasks(1, count, send_share).await).await;
}

async fn latency(per_second: u64) {
    start_consuming(1000).await;
    let output = &*Box::leak(Box::new(channel().await));
    let send = move |order| async move { confirmed([publish(output, "in", order).await]).await };
    harness::rounds(async |count| harness::paced(per_second, count, send).await).await;
}

fn main() {
    let mut runs = Vec::new();
    for window in [500, 1000, 3000, 8000] {
        let tuning = format!("{window} in flight");
        runs.push(Run::new("rabbit/consume", "limit", move |_| consume(window)).tuned(&tuning));
        runs.push(Run::new("rabbit/process", "limit", move |_| process(window)).tuned(&tuning));
        runs.push(
            Run::new("rabbit/send-all", "limit", move |_| send_all(usize::from(window) / 250))
                .tuned(&tuning),
        );
    }
    for (tuning, is_one_thread) in [("one thread", true), ("a thread to a core", false)] {
        runs.push(
            Run::new("rabbit/send", "limit", |_| send())
                .single_threaded(is_one_thread)
                .tuned(tuning),
        );
    }
    runs.push(Run::new("rabbit/latency-1000", "limit", |_| latency(1000)));
    runs.push(Run::new("rabbit/latency-100", "limit", |_| latency(100)));
    harness::main(runs);
}
