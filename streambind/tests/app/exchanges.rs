//! Exchanges and queues on the in-process broker. A test on RabbitMQ compares the two at random.

use streambind::{ExchangeType, HeaderValue, Topology, prelude::*, testing::TestApp};
use tokio::time::Instant;

use crate::support::*;

#[consumer(name = "f")]
fn notes(number: u32, State(log): State<Log<u32>>) {
    log.push(number);
}

#[tokio::test]
async fn a_file_for_rabbit_routes_the_same_way_in_a_test() {
    #[function]
    fn tag(order: Message<String>) -> String {
        let header = |name| order.headers().get_str(name).unwrap();
        format!("{} {}", header("amqp_receivedExchange"), header("amqp_receivedRoutingKey"))
    }
    #[consumer]
    fn picky(_: String) -> Result<(), HandlerError> {
        Err(HandlerError::reject("no"))
    }
    let yaml = "
spring.cloud.stream:
  default-binder: local
  binders.local: { type: rabbit, environment.spring.cloud.stream.rabbit.default: { consumer.prefix: p., producer.prefix: p. } }
  bindings:
    tag-in-0: { destination: orders, group: g }
    tag-out-0.destination: tags
    picky-in-0: { destination: tags, group: g }
  rabbit.bindings:
    tag-in-0.consumer.binding-routing-key: order.*
    tag-out-0.producer: { exchange-type: direct, routing-key-expression: payload }
    picky-in-0.consumer: { exchange-type: direct, binding-routing-key: p.orders order.paid, auto-bind-dlq: true, republish-to-dlq: false }
  rabbit.topology:
    queues: [{ name: everything }]
    bindings: [{ exchange: p.orders, queue: everything }]";
    let app = TestApp::start(App::builder().config_yaml(yaml).function(tag).function(picky))
        .await
        .unwrap();
    for key in ["order.paid", "refund.paid", "order.sent"] {
        app.send("orders", Message::new("x").with_header("amqp_receivedRoutingKey", key)).await;
    }
    app.send("orders", "with the destination as its key").await;
    app.send("tag-in-0", "with the binding's").await;
    assert_eq!(
        app.received::<String>("tags").await,
        ["p.orders order.paid", "p.orders order.sent", "p.orders order.*"]
    );
    let letters = app.dead_letters("picky-in-0").await;
    assert_eq!(
        (letters.len(), letters[0].headers().get_str("x-first-death-queue")),
        (1, Some("p.tags.g"))
    );
    assert_eq!(app.broker().stats("everything").ready, 5);
}

#[tokio::test(start_paused = true)]
async fn springs_retry_loop_goes_round_on_time_and_counts_its_deaths() {
    #[consumer(name = "f")]
    fn counts(
        message: Message<u32>,
        State(log): State<Log<(i64, Instant)>>,
    ) -> Result<(), HandlerError> {
        let deaths = match message.headers().get("x-death") {
            Some(HeaderValue::List(deaths)) if let HeaderValue::Map(last) = &deaths[0] => {
                last.get_i64("count").unwrap()
            }
            _ => 0,
        };
        log.push((deaths, Instant::now()));
        if deaths < 3 { Err(HandlerError::reject("again")) } else { Ok(()) }
    }
    let (rig, log, start) = (Rig::default(), Log::<(i64, Instant)>::default(), Instant::now());
    let settings = "default.consumer.recoverer: nack, memory.default.consumer: { auto-bind-dlq: true, dlq-ttl: 5000, dlq-dead-letter-exchange: '' }";
    let app = rig.builder(counts, settings).state(log.clone()).start().await.unwrap();
    send(&app, [1]).await;
    run_out().await;
    let calls = log.take().into_iter().map(|(deaths, time)| (deaths, (time - start).as_secs()));
    assert_eq!(Vec::from_iter(calls), [(0, 0), (1, 5), (2, 10), (3, 15)]);
}

#[tokio::test(start_paused = true)]
async fn the_smaller_ttl_wins_and_a_ring_without_a_consumer_ends() {
    let rig = Rig::default();
    let onward = |topology: Topology, name, next| {
        topology
            .queue(name)
            .with("x-message-ttl", 1000)
            .with("x-dead-letter-exchange", "")
            .with("x-dead-letter-routing-key", next)
    };
    let ring = onward(onward(Topology::new(), "a", "b"), "b", "a")
        .exchange("x", ExchangeType::Fanout)
        .bind("x", "a", "");
    let app = rig
        .builder(notes, "")
        .state(Log::<u32>::default())
        .declare("memory", ring)
        .start()
        .await
        .unwrap();
    let lasting =
        |millis: u32| Message::new(millis).with_header("amqp_expiration", millis.to_string());
    app.bridge().send_all("x", [400, 5000].map(lasting)).await.unwrap();
    for (wait, a, b) in [
        (399, &[400, 5000][..], &[][..]),
        (1, &[5000], &[400]),
        (600, &[], &[400, 5000]),
        (1000, &[], &[]),
    ] {
        advance(wait).await;
        assert_eq!((&*rig.numbers("a"), &*rig.numbers("b")), (a, b));
    }
    let error = app
        .bridge()
        .send("x", Message::new(1).with_header("amqp_expiration", "1s"))
        .await
        .unwrap_err();
    assert_has(error, &["amqp_expiration"]);
}

#[tokio::test(start_paused = true)]
async fn a_queue_can_have_one_consumer_at_a_time() {
    for key in ["single-active-consumer", "exclusive"] {
        let (rig, logs) = (Rig::default(), [Log::<u32>::default(), Log::default()]);
        let builder = |log: &Log<u32>| {
            rig.builder(notes, &format!("memory.default.consumer.{key}: true")).state(log.clone())
        };
        let first = builder(&logs[0]).start().await.unwrap();
        let _second = tokio::spawn(builder(&logs[1]).start());
        advance(1).await;
        send(&first, 0..500).await;
        logs[0].wait_for(500).await;
        first.bindings().stop("f-in-0").await.unwrap();
        send(&first, 0..10).await;
        run_out().await;
        assert_eq!(logs.each_ref().map(Log::len), [500, 10]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_can_go_with_its_last_consumer_or_some_time_after() {
    for (key, lasts) in [("durable-subscription: false", 0), ("expires: 5000", 4000)] {
        let rig = Rig::default();
        let app = rig
            .builder(notes, &format!("memory.default.consumer.{key}"))
            .state(Log::<u32>::default())
            .start()
            .await
            .unwrap();
        run_out().await;
        app.bindings().stop("f-in-0").await.unwrap();
        advance(lasts).await;
        assert_eq!(app.bridge().send("in", 1).await.unwrap().routed(), lasts > 0);
        advance(1001).await;
        assert!(!app.bridge().send("in", 2).await.unwrap().routed());
    }
}

#[tokio::test]
async fn a_faulty_declaration_names_its_cause() {
    let rig = Rig::default();
    let builder = |settings| rig.builder(notes, settings).state(Log::<u32>::default());
    for (settings, parts) in [
        ("memory.topology.queues: [{ ttl: 5 }]", &["queues[0].ttl", "needs its `name`"][..]),
        ("memory.topology.queues.audit.ttl: 5", &["item of a list", "- name: audit"]),
        ("memory.topology.queues: [{ name: q, max-lenght: 5 }]", &["unknown key", "max-length"]),
        ("memory.topology.queues: [{ name: q, overflow-behavior: wait }]", &["`drop-head`"]),
        ("memory.topology.exchanges: [{ name: x, type: tropic }]", &["did you mean `topic`"]),
        ("memory.topology.bindings: [{ exchange: x, queue: q }]", &["`q`", "no such queue"]),
        ("'memory.topology.queues[3].ttl': soon", &["queues[3].ttl", "not a duration"]),
        ("memory.topology.queues: [{ name: in.g, ttl: 30d }]", &["`in.g` with other settings"]),
        (
            "memory.topology.bindings: [{ exchange: x, queue: in.g, arguments.x-match: al }]",
            &["one of all, any"],
        ),
        ("memory.binder.data-dir: elsewhere", &["`Broker::open`"]),
    ] {
        assert_has(refusal(builder(settings)).await, parts);
    }
    let topology = Topology::new().queue("q").with("x-max-length", "many");
    assert_has(
        refusal(builder("").declare("memory", topology.clone())).await,
        &["`x-max-length` must be a number"],
    );
    assert_has(refusal(builder("").declare("memroy", topology)).await, &["did you mean `memory`"]);
}

#[tokio::test(start_paused = true)]
async fn a_queues_own_limit_replaces_the_capacity_and_waiting_dead_letters_are_bounded() {
    let rig = Rig::default();
    let settings = "memory.binder.queue-capacity-bytes: 1MB, memory.topology.queues: [
        { name: recent, max-length: 30 },
        { name: feeder, max-length: 0, dead-letter-exchange: '', dead-letter-routing-key: full },
        { name: full, max-length-bytes: 1, overflow-behavior: reject-publish }],
        bindings.direct.destination: amq.default, memory.bindings.direct.producer.routing-key-expression: headers.to";
    let app = rig.builder(notes, settings).state(Log::<u32>::default()).start().await.unwrap();
    let large = |to| {
        (0..100).map(move |_| Message::new(Bytes::from(vec![0; 1 << 20])).with_header("to", to))
    };
    app.bridge().send_all("direct", large("recent")).await.unwrap();
    assert_has(
        app.bridge().send_all("direct", large("feeder")).await.unwrap_err(),
        &["its dead letters find no room"],
    );
    assert_eq!(
        ["recent", "full", "feeder"].map(|queue| rig.stats(queue)),
        [(30, 0), (1, 0), (0, 4)]
    );
}

#[tokio::test]
async fn a_later_list_replaces_an_earlier_one_and_a_missing_exchange_loses_no_dead_letter() {
    let rig = Rig::default();
    let earlier = "memory.topology: { queues: [{ name: a, ttl: 0 }, { name: b }], bindings: [{ exchange: in, queue: none }] }";
    let later = "streambind.memory: { topology: { queues: [{ name: c, max-length: 1, dead-letter-exchange: typo }], bindings: [] },
                 default.producer.routing-key: c }";
    let app = rig
        .builder(notes, earlier)
        .config_yaml(later)
        .state(Log::<u32>::default())
        .start()
        .await
        .unwrap();
    app.bridge().send_all("amq.default", [1, 2]).await.unwrap();
    assert_eq!(
        (rig.numbers("c"), rig.numbers("c.unrouted"), rig.broker.delete_queue("b")),
        (vec![2], vec![1], false)
    );
}
