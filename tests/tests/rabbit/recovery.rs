//! Where failed messages go.

use lapin::{BasicProperties, types::AMQPValue};
use serde_json::{Value, json};
use streambind::prelude::*;

use crate::host::*;

#[consumer(name = "f")]
fn fails_on_one(number: u32, State(calls): State<Log<u32>>) -> Result<(), String> {
    calls.push(number);
    if number == 1 { Err("one".into()) } else { Ok(()) }
}

#[consumer(name = "f")]
fn manually(number: u32, ack: Ack, calls: State<Log<u32>>) -> Result<(), String> {
    fails_on_one(number, calls).map(|()| ack.ack())
}

#[tokio::test]
async fn by_default_a_dead_letter_queue_appears_and_neither_dlx_nor_an_argument_does() {
    let (host, calls) = (Host::new().await, Log::<u32>::default());
    let app = host.builder(fails_on_one, "").state(calls.clone()).start().await.unwrap();
    let before = host.topology();
    host.publish("in", "some.key", b"1", BasicProperties::default()).await;
    let letter = host.take("in.g.dlq", 1).await.remove(0);
    for (name, value) in [
        ("x-exception-message", text("one")),
        ("x-original-exchange", text("in")),
        ("x-original-routingKey", text("some.key")),
        ("retry-count", AMQPValue::LongLongInt(1)),
    ] {
        assert_eq!(header(&letter, name), Some(&value));
    }
    app.shutdown().await.unwrap();
    let added: Vec<_> = host.topology().into_iter().filter(|line| !before.contains(line)).collect();
    assert_eq!(
        (added, calls.len(), host.depth("in.g").await),
        (vec!["queues in.g.dlq true false false {x-queue-type:classic}".into()], 3, 0)
    );
}

#[tokio::test]
async fn springs_keys_choose_the_ack_mode_and_the_recoverer() {
    for (is_manual, keys, max_attempts, by_the_broker) in [
        (true, "acknowledge-mode: MANUAL, prefetch: 1", 2, false),
        (false, "acknowledge-mode: NONE", 1, false),
        (false, "transacted: true", 1, false),
        (false, "republish-to-dlq: false, requeue-rejected: true", 2, true),
    ] {
        let (host, calls) = (Host::new().await, Log::<u32>::default());
        let settings = format!(
            "default.consumer.max-attempts: {max_attempts}, $c: {{ auto-bind-dlq: true, {keys} }}"
        );
        let builder = if is_manual {
            host.builder(manually, &settings)
        } else {
            host.builder(fails_on_one, &settings)
        };
        let app = builder.state(calls.clone()).start().await.unwrap();
        for body in ["2", "not json", "1", "3"] {
            host.publish("in", "", body.as_bytes(), BasicProperties::default()).await;
        }
        let letters = host.take("in.g.dlq", 2).await;
        assert!(
            letters.iter().all(|letter| header(letter, "x-death").is_some() == by_the_broker),
            "{keys}"
        );
        within(calls.wait_for(2 + max_attempts)).await;
        app.shutdown().await.unwrap();
        assert_eq!(
            (calls.len(), host.depth("in.g").await, host.depth("in.g.dlq").await),
            (2 + max_attempts, 0, 0),
            "{keys}"
        );
    }
}

#[tokio::test]
async fn requeue_rejected_requeues_where_spring_would() {
    let (host, calls) = (Host::new().await, Log::<u32>::default());
    let settings =
        "default.consumer.max-attempts: 1, $c: { republish-to-dlq: false, requeue-rejected: true }";
    let app = host.builder(fails_on_one, settings).state(calls.clone()).start().await.unwrap();
    app.bridge().send("in", 1).await.unwrap();
    within(calls.wait_for(3)).await;
    app.shutdown().await.unwrap();
    assert_eq!(host.bodies("in.g", 1).await, ["1"]);
}

#[tokio::test]
async fn a_dead_letter_exchange_that_is_missing_unwritable_or_unbound_loses_nothing() {
    let (host, calls) = (Host::new().await, Log::<u32>::default());
    let user = format!("{}-user", host.name);
    host.api("PUT", &format!("users/{user}"), json!({ "password": "p", "tags": "" }));
    host.rabbit.permit(&host.name, &user, "^(in|out)").unwrap();
    let settings = format!(
        "rabbitmq: {{ username: {user}, password: p }}, default.consumer.max-attempts: 1, $c.dead-letter-exchange: morgue"
    );
    let app = host.builder(fails_on_one, &settings).state(calls.clone()).start().await.unwrap();
    app.bridge().send("in", 1).await.unwrap();

    health_says(&app, "access to exchange 'morgue'").await;
    host.rabbit.permit(&host.name, &user, ".*").unwrap();
    health_says(&app, "no exchange 'morgue'").await;
    host.api("PUT", "exchanges/@/morgue", json!({ "type": "direct" }));
    health_says(&app, "no queue takes the key `in.g` from the exchange `morgue`").await;
    host.declare("cold", json!({}));
    host.api("POST", "bindings/@/e/morgue/q/cold", json!({ "routing_key": "in.g" }));
    assert_eq!(host.bodies("cold", 1).await, ["1"]);
    eventually("health to recover", async || app.health().is_up()).await;
    app.shutdown().await.unwrap();
    assert_eq!((calls.len(), host.depth("in.g").await), (1, 0));
}

#[tokio::test]
async fn a_dead_letter_queue_that_is_deleted_comes_back() {
    let host = Host::new().await;
    let app = host.start(relay, "").await;
    for _ in 0..2 {
        app.bridge().send("in", "poison").await.unwrap();
        assert_eq!(host.bodies("in.g.dlq", 1).await, ["poison"]);
        host.api("DELETE", "queues/@/in.g.dlq", Value::Null);
    }
}

#[tokio::test]
async fn partitions_share_a_dead_letter_queue_whichever_side_was_first_and_a_discard_skips_it() {
    #[consumer(name = "f")]
    fn fails(number: u32) -> Result<(), HandlerError> {
        Err(if number == 3 { HandlerError::discard("three") } else { HandlerError::reject("no") })
    }
    let consumer = "bindings.f-in-0.consumer: { partitioned: true, multiplex: true, instance-index-list: '0,1' },
        $c: { auto-bind-dlq: true, republish-delivery-mode: NON_PERSISTENT }";
    let producer = "function.autodetect: false, $p.auto-bind-dlq: true, bindings.f-out-0: { destination: in,
        producer: { required-groups: g, partition-count: 2, partition-key-expression: payload, partition-hash: hash-code } }";
    for order in [[consumer, producer], [producer, consumer]] {
        let host = Host::new().await;
        let apps = [host.start(fails, order[0]).await, host.start(fails, order[1]).await];
        let sender = &apps[usize::from(order[1] == producer)];
        sender.bridge().send_all("f-out-0", [3, 1]).await.unwrap();
        let letter = host.take("in.g.dlq", 1).await.remove(0);
        assert_eq!((&letter.data[..], letter.routing_key.as_str()), (&b"1"[..], "in.g-1"));
        assert_eq!(header(&letter, "x-original-routingKey"), Some(&text("in-1")));
        assert_eq!(
            (header(&letter, "scst_partition"), *letter.properties.delivery_mode()),
            (None, Some(1))
        );
        sender.bridge().send("f-out-0", 0).await.unwrap();
        assert_eq!(host.take("in.g.dlq", 1).await[0].routing_key.as_str(), "in.g-0");
    }
}

#[tokio::test]
async fn a_senders_batch_or_springs_keys_make_a_batch_whose_messages_are_dead_lettered_singly() {
    #[consumer(name = "f")]
    fn fails(batch: Batch<String>, State(sizes): State<Log<usize>>) -> Result<(), &'static str> {
        sizes.push(batch.len());
        Err("no")
    }
    for is_packed in [true, false] {
        let (host, sizes) = (Host::new().await, Log::<usize>::default());
        let settings = format!(
            "default.consumer: {{ batch-mode: true, max-attempts: 1 }}, bindings.f-out-0.destination: in,
             $c: {{ enable-batching: true, batch-size: 2, receive-timeout: 3600000 }}, $p.batching-enabled: {is_packed}"
        );
        let app = host.builder(fails, &settings).state(sizes.clone()).start().await.unwrap();
        app.bridge().send_all("f-out-0", ["foo", "bar"]).await.unwrap();
        assert_eq!(
            (host.bodies("in.g.dlq", 2).await, sizes.take()),
            (vec!["foo".into(), "bar".into()], vec![2, 1, 1])
        );
    }
}
