//! Random topologies and operations, on the in-process broker and on RabbitMQ, must end alike.
//!
//! A TTL is 0 or an hour, so no result depends on timing. `SEEDS=a..b` runs others.

use std::{
    future::poll_fn,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use fastrand::Rng;
use lapin::{Channel, options::*};
use streambind::{
    __private::harness,
    App, HeaderValue, RunningApp,
    binder::{
        Connection, Credit, Disposition, Envelope, Queue, Routing, Settlement, Source,
        Subscription, Taken, Target,
    },
};

use crate::host::*;

const EXCHANGES: [&str; 3] = ["x0", "x1", "x2"];
const QUEUES: [&str; 4] = ["q0", "q1", "q2", "q3"];
/// Several queues feed these at once, so their order is not compared.
const DEAD: [&str; 2] = ["d0", "d1"];
/// It rejects what has no room, and only the default exchange feeds it.
const STRICT: &str = "strict";

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn key(rng: &mut Rng, words: &[&str]) -> String {
    let count = [0, 1, 1, 1, 2, 2, 3][rng.usize(..7)];
    Vec::from_iter((0..count).map(|_| pick(rng, words))).join(".")
}

/// Under the root of either binder.
fn topology(rng: &mut Rng) -> String {
    let kinds = ["topic", "topic", "direct", "fanout", "headers"];
    let exchanges = Vec::from_iter(EXCHANGES.iter().chain(&["dlx"]).map(|name| {
        let alternate = if *name == "dlx" { "" } else { pick(rng, &["", "", "x0", "x1"]) };
        format!(
            "{{ name: {name}, type: {}, alternate-exchange: '{alternate}' }}",
            pick(rng, &kinds)
        )
    }));
    let queues = QUEUES.map(|name| {
        let options = [
            pick(rng, &["", "", "max-length: 1,", "max-length: 4,", "max-length-bytes: 40,"]),
            pick(rng, &["", "", "max-priority: 2,"]),
            pick(rng, &["", "", "", "", "ttl: 0,", "ttl: 3600000,", "ttl: 3600000,"]),
            pick(
                rng,
                &[
                    "",
                    "dead-letter-exchange: dlx,",
                    "dead-letter-exchange: dlx, dead-letter-routing-key: a,",
                    "dead-letter-exchange: '', dead-letter-routing-key: d1,",
                ],
            ),
        ];
        format!("{{ {} name: {name} }}", options.concat())
    });
    let mut bindings = Vec::new();
    for queue in QUEUES.iter().chain(&DEAD).flat_map(|queue| [queue; 3]) {
        let exchange = if DEAD.contains(queue) { "dlx" } else { pick(rng, &EXCHANGES) };
        let arguments = [
            pick(
                rng,
                &[
                    "",
                    "x-match: all,",
                    "x-match: any,",
                    "x-match: any-with-x,",
                    "x-match: all-with-x,",
                ],
            ),
            pick(rng, &["", "h: a,", "h: b,"]),
            pick(rng, &["", "x-h: a,"]),
            pick(rng, &["i: a", "i: b"]),
        ];
        let key = key(rng, &["a", "b", "*", "#"]);
        bindings.push(format!(
            "{{ exchange: {exchange}, queue: {queue}, routing-key: '{key}', arguments: {{ {} }} }}",
            arguments.concat()
        ));
    }
    let strict = pick(rng, &["max-length: 2", "max-length-bytes: 30"]);
    format!(
        "{{ topology: {{ exchanges: [{}], bindings: [{}],
             queues: [{}, {{ name: d0 }}, {{ name: d1 }}, {{ name: {STRICT}, {strict}, overflow-behavior: reject-publish }}] }},
           default.producer: {{ declare-exchange: false, routing-key-expression: headers.k }},
           default.consumer: {{ queue-name-group-only: true, bind-queue: false }} }}",
        exchanges.join(", "),
        bindings.join(", "),
        queues.join(", ")
    )
}

fn message(rng: &mut Rng, number: usize, key: String) -> Envelope {
    let mut message = Envelope::new(Some(format!("{number:0$}", rng.usize(3..20)).into()));
    message.headers.insert("k", key);
    for name in ["h", "i", "x-h"] {
        if rng.u8(..3) > 0 {
            message.headers.insert(name, pick(rng, &["a", "b"]));
        }
    }
    match rng.u8(..12) {
        0 => message.headers.insert("amqp_expiration", "0"),
        1 => message.headers.insert("amqp_expiration", "3600000"),
        2 => message.headers.insert("CC", HeaderValue::List(vec!["a".into()])),
        _ => {}
    }
    // RabbitMQ overlooks an expired message that has jumped the queue.
    if rng.bool() && message.headers.get_str("amqp_expiration") != Some("0") {
        message.headers.insert("priority", rng.i32(0..4));
    }
    message
}

fn source(queue: &str) -> Source {
    Source::new("probe", "unused", Some(queue))
}

/// `None` if the broker has no room for it.
async fn publish(
    connection: &dyn Connection,
    exchange: &str,
    message: &Envelope,
) -> Option<Routing> {
    let mut publisher =
        connection.publisher(&Target::destination("", exchange, false)).await.unwrap();
    let Poll::Ready(taken) =
        poll_fn(|cx| Poll::Ready(publisher.poll_publish(cx, &message.clone().into()))).await
    else {
        return None;
    };
    match taken.unwrap() {
        Taken::Decided(confirm) => confirm.result.ok(),
        Taken::Sent(_) => poll_fn(|cx| publisher.poll_confirm(cx)).await.result.ok(),
    }
}

/// All that a consumer could tell, but for the times of its deaths.
fn describe(message: &Envelope) -> String {
    let names = [
        "amqp_receivedExchange",
        "amqp_receivedRoutingKey",
        "amqp_expiration",
        "x-first-death-queue",
        "x-first-death-reason",
        "x-last-death-exchange",
    ];
    let mut text =
        format!("{:?} {:?}", message.payload, names.map(|name| message.headers.get_str(name)));
    if let Some(HeaderValue::List(deaths)) = message.headers.get("x-death") {
        for death in deaths {
            let HeaderValue::Map(death) = death else { panic!("{death:?}") };
            let fields =
                ["queue", "reason", "count", "exchange", "routing-keys", "original-expiration"];
            text += &format!("{:?}", fields.map(|name| death.get(name)));
        }
    }
    text
}

/// One queue's consumer on each broker.
struct Readers {
    subscription: Box<dyn Subscription>,
    channel: Channel,
    /// The numbers of its unsettled deliveries, from 0.
    held: std::ops::Range<u64>,
}

struct Pair {
    host: Host,
    /// In memory, and on RabbitMQ.
    connections: [Arc<dyn Connection>; 2],
    story: Vec<String>,
    _apps: [RunningApp; 2],
}

impl Pair {
    async fn new(topology: String) -> Self {
        let host = Host::new().await;
        let start = async |binder| {
            let yaml = format!(
                "streambind: {{ default-binder: {binder}, function.autodetect: false, {binder}: {topology} }}"
            );
            App::builder()
                .config_yaml(host.yaml(host.rabbit.port))
                .config_yaml(yaml)
                .function(relay)
                .start()
                .await
                .unwrap()
        };
        let apps = [start("memory").await, start("rabbit").await];
        let connections = [
            harness::connection(&apps[0]).await.unwrap(),
            harness::connection(&apps[1]).await.unwrap(),
        ];
        Self { host, connections, story: vec![topology], _apps: apps }
    }

    #[track_caller]
    fn agree<T: PartialEq + std::fmt::Debug>(&self, ours: T, rabbits: T) {
        assert_eq!(ours, rabbits, "after:\n{}", self.story.join("\n"));
    }

    async fn readers(&self, queue: &str) -> Readers {
        let subscription =
            self.connections[0].subscribe(&source(queue), Credit::new(1)).await.unwrap();
        Readers { subscription, channel: self.host.channel().await, held: 0..0 }
    }

    /// RabbitMQ takes a moment to move dead letters and to take messages back.
    async fn await_same_depths(&self, channel: &Channel) {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        for queue in QUEUES.iter().chain(&DEAD).chain(&[STRICT]) {
            let (ours, start) = (
                self.connections[0].depth(Queue::Input(&source(queue))).await.unwrap(),
                Instant::now(),
            );
            let rabbits = async || {
                channel
                    .queue_declare((*queue).into(), passive, Default::default())
                    .await
                    .unwrap()
                    .message_count()
                    .into()
            };
            while rabbits().await != ours {
                if start.elapsed() > Duration::from_secs(20) {
                    self.agree((queue, ours), (queue, rabbits().await));
                }
            }
        }
    }

    async fn take(&self, queue: &str, readers: &mut Readers) {
        let got =
            readers.channel.basic_get(queue.into(), BasicGetOptions::default()).await.unwrap();
        let mut deliveries = Vec::new();
        if self.connections[0].depth(Queue::Input(&source(queue))).await.unwrap() > 0 {
            poll_fn(|cx| readers.subscription.poll_receive(cx, Credit::new(1), &mut deliveries))
                .await
                .unwrap();
            readers.held.end += 1;
        }
        let ours = deliveries
            .pop()
            .map(|one| (one.messages[0].payload.clone().unwrap(), one.redeliveries > 0));
        self.agree(ours, got.map(|got| (got.delivery.data.into(), got.delivery.redelivered)));
    }

    /// The first `count` that it holds, in one go.
    async fn settle(
        &self,
        queue: &str,
        readers: &mut Readers,
        count: u64,
        disposition: Disposition,
    ) {
        let deliveries = readers.held.start..readers.held.start + count;
        readers.held.start = deliveries.end;
        let (tag, channel) = (deliveries.end, &readers.channel);
        readers.subscription.settle(&[Settlement { deliveries, disposition, cumulative: true }]);
        match disposition {
            Disposition::Ack => channel.basic_ack(tag, BasicAckOptions { multiple: true }).await,
            _ => {
                channel
                    .basic_nack(
                        tag,
                        BasicNackOptions {
                            multiple: true,
                            requeue: disposition == Disposition::Requeue,
                        },
                    )
                    .await
            }
        }
        .unwrap();
        // The queue answers this after it has seen to that.
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        channel.queue_declare(queue.into(), passive, Default::default()).await.unwrap();
    }
}

async fn compare(seed: u64) -> usize {
    let rng = &mut Rng::with_seed(seed);
    let mut pair = Pair::new(topology(rng)).await;
    pair.story.push(format!("with the seed {seed}"));
    let (queues, mut all_readers) = ([&QUEUES[..], &[STRICT]].concat(), Vec::new());
    for queue in &queues {
        all_readers.push(pair.readers(queue).await);
    }
    let channel = pair.host.channel().await;
    for number in 0..80 {
        let index = rng.usize(..queues.len());
        let (queue, readers) = (queues[index], &mut all_readers[index]);
        match rng.u8(..10) {
            kind @ 0..5 => {
                let (exchange, key) = match kind {
                    0 => ("amq.default", queue.into()),
                    _ => (pick(rng, &EXCHANGES), key(rng, &["a", "b"])),
                };
                let message = message(rng, number, key);
                pair.story.push(format!(
                    "publish to {exchange}: {:?} {:?}",
                    message.payload, message.headers
                ));
                let [ours, rabbit] = &pair.connections;
                pair.agree(
                    publish(&**ours, exchange, &message).await,
                    publish(&**rabbit, exchange, &message).await,
                );
            }
            8.. if !readers.held.is_empty() => {
                let count = rng.u64(1..=readers.held.end - readers.held.start);
                let disposition =
                    [Disposition::Ack, Disposition::Requeue, Disposition::Nack][rng.usize(..3)];
                pair.story.push(format!("{disposition:?} {count} of {queue}"));
                pair.settle(queue, readers, count, disposition).await;
            }
            _ => {
                pair.story.push(format!("take from {queue}"));
                for _ in 0..rng.u8(1..4) {
                    pair.take(queue, readers).await;
                }
            }
        }
        pair.await_same_depths(&channel).await;
    }
    let mut compared = 0;
    for queue in DEAD.iter().chain(&queues) {
        let mut lists = Vec::new();
        for connection in &pair.connections {
            let waiting = connection.browse(Queue::Input(&source(queue)), 1000).await.unwrap();
            // Browsing RabbitMQ takes each in turn, and so passes over those that have expired.
            let live = waiting
                .iter()
                .filter(|message| message.headers.get_str("amqp_expiration") != Some("0"));
            lists.push(Vec::from_iter(live.map(describe)));
        }
        lists.iter_mut().filter(|_| DEAD.contains(queue)).for_each(|list| list.sort());
        for index in 0..lists[0].len().max(lists[1].len()) {
            pair.agree((queue, lists[0].get(index)), (queue, lists[1].get(index)));
        }
        compared += lists[0].len();
    }
    compared
}

#[tokio::test]
async fn the_in_process_broker_does_as_rabbitmq_does() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..6".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut compared = 0;
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        compared += compare(seed).await;
    }
    assert!(compared > 0);
}
