use std::io::Read;

use lapin::{BasicProperties, types::AMQPValue};
use serde_json::{Value, json};
use streambind::{Function, prelude::*};

use crate::host::*;

#[tokio::test]
async fn a_refusal_at_start_up_names_the_cause_and_the_fix_and_no_secret() {
    let (host, logs) = (Host::new().await, Captured::start());
    let user = format!("{}-user", host.name);
    host.api("PUT", &format!("users/{user}"), json!({ "password": "hunter2", "tags": "" }));
    host.api(
        "PUT",
        &format!("permissions/@/{user}"),
        json!({ "configure": "^(in|out)$", "write": ".*", "read": ".*" }),
    );
    for (settings, parts) in [
        (
            "rabbitmq.password: hunter2".to_owned(),
            &["refused the user `guest`", "`spring.rabbitmq.username` and `password`"][..],
        ),
        ("rabbitmq.virtual-host: nowhere".into(), &["nowhere", "`spring.rabbitmq.virtual-host`"]),
        (
            format!("rabbitmq: {{ username: {user}, password: hunter2 }}"),
            &["f-in-0", "queue `in.g`", "set_permissions"],
        ),
        (
            "rabbitmq.addresses: 'amqp://u:hunter2@host:port'".into(),
            &["rabbitmq.addresses", "host[:port]"],
        ),
        ("$c: { bind-queue: false, missing-queues-fatal: true }".into(), &["no queue 'in.g'"]),
        (format!("bindings.f-in-0.group: {}", "g".repeat(300)), &["255 bytes"]),
        ("$c.container-type: stream".into(), &["container-type", "not supported"]),
        ("rabbitmq.ssl.verify-hostname: false".into(), &["verify-hostname", "not supported"]),
    ] {
        let error = within(host.builder(relay, &settings).start()).await.unwrap_err().to_string();
        assert_has(&error, parts);
        assert!(!format!("{error}{}", logs.text()).contains("hunter2"));
    }
}

#[tokio::test]
async fn a_queue_or_exchange_that_exists_with_other_arguments_is_used_with_a_warning() {
    let (host, logs) = (Host::new().await, Captured::start());
    host.declare("in.g", json!({ "x-message-ttl": 60_000 }));
    host.api("PUT", "exchanges/@/in", json!({ "type": "fanout" }));
    let (app, seen) = host.watch("$c.ttl: 5000").await;
    app.bridge().send("in", "hello").await.unwrap();
    assert_eq!(texts(&seen, 1).await, ["hello"]);
    assert_has(
        logs.text(),
        &[
            "the queue `in.g` exists with other settings",
            "x-message-ttl",
            "make the configuration match",
            "the exchange `in`",
        ],
    );
}

#[tokio::test]
async fn keys_that_do_not_do_what_they_seem_to_get_a_warning() {
    let (host, logs) = (Host::new().await, Captured::start());
    let yaml = "spring:
        rabbitmq.listener.simple: { prefetch: 5, retry.enabled: true }
        cloud.stream.rabbit: { binder.default.consumer.auto-bind-dlq: true, default.producer.transacted: true }";
    let _app = host.builder(relay, "").config_yaml(yaml).start().await.unwrap();
    assert_has(
        logs.text(),
        &[
            "listener.simple.prefetch: has no effect here; set a binding's `consumer.prefetch`",
            "`consumer.max-attempts`",
            "does not roll back with a database",
            "did you mean `spring.cloud.stream.rabbit.default.consumer.auto-bind-dlq`?",
        ],
    );
}

#[tokio::test]
async fn a_body_that_cannot_be_unpacked_is_dead_lettered_as_it_came() {
    let host = Host::new().await;
    let (_app, seen) = host.watch("rabbitmq.max-inbound-message-body-size: 1MB").await;
    let encoded =
        |encoding: &str| BasicProperties::default().with_content_encoding(encoding.into());
    let batched = || with_headers([("springBatchFormat", text("lengthHeader4"))]);
    for (body, properties, cause) in [
        (gzip(&vec![0; 4 << 20]), encoded("gzip"), "max-inbound-message-body-size"),
        (b"plain".to_vec(), encoded("gzip"), "cannot be unpacked"),
        (b"plain".to_vec(), encoded("zip"), "cannot be unpacked"),
        (b"\0\0\0\x01a\xff\xff\xff\xff".to_vec(), batched(), "do not add up"),
        (gzip(b"\xff"), batched().with_content_encoding("gzip".into()), "do not add up"),
        (Vec::new(), batched(), "do not add up"),
        (vec![0; 1 << 20], batched(), "more than 100000"),
    ] {
        host.publish("in", "", &body, properties.clone()).await;
        let letter = host.take("in.g.dlq", 1).await.remove(0);
        assert!(
            letter.data == body
                && letter.properties.content_encoding() == properties.content_encoding()
        );
        assert_has(
            header(&letter, "x-exception-message").unwrap().as_long_string().unwrap(),
            &[cause],
        );
    }
    let odd = [
        ("time", AMQPValue::Timestamp(u64::MAX)),
        ("bytes", AMQPValue::LongString(vec![0xff].into())),
        ("x-delivery-count", text("no")),
    ];
    host.publish(
        "in",
        "",
        b"fine",
        with_headers(odd).with_timestamp(u64::MAX).with_content_type("\"".into()),
    )
    .await;
    assert_eq!(texts(&seen, 1).await, ["fine"]);
}

#[tokio::test]
async fn a_body_that_unpacks_to_more_than_the_broker_takes_is_dead_lettered_compressed() {
    let (host, body) = (Host::new().await, vec![b'x'; 17 << 20]);
    let _app = host.start(relay, "").await;
    host.publish(
        "in",
        "",
        &gzip(&body),
        BasicProperties::default().with_content_encoding("gzip".into()),
    )
    .await;
    let letter = host.take("in.g.dlq", 1).await.remove(0);
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&letter.data[..]).read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == body && letter.properties.content_encoding() == &Some("gzip".into()));
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(body, flate2::Compression::fast())
        .read_to_end(&mut packed)
        .unwrap();
    packed
}

fn publish_unreadable(host: &Host) {
    let nested = (0..80).fold(json!(1), |inner, _| json!({ "a": inner }));
    let message = json!({ "routing_key": "", "payload": "1", "payload_encoding": "string", "properties": { "headers": nested } });
    host.api("POST", "exchanges/@/in/publish", message);
}

#[tokio::test]
async fn an_unreadable_message_is_not_tried_until_a_quorum_queue_deletes_it() {
    let host = Host::new().await;
    let (app, seen) = host.watch("$c.quorum: { enabled: true, delivery-limit: 4 }").await;
    publish_unreadable(&host);
    health_says(&app, "More tries could make RabbitMQ delete it").await;
    assert_eq!(host.depth("in.g").await, 1);

    host.api("DELETE", "queues/@/in.g/contents", Value::Null);
    eventually("a new consumer", async || app.health().is_up()).await;
    app.bridge().send("in", "next").await.unwrap();
    assert_eq!(texts(&seen, 1).await, ["next"]);
}

#[tokio::test]
async fn a_message_that_the_client_cannot_read_stops_only_its_own_queue_and_health_names_it() {
    let host = Host::new().await;
    let seen = Seen::default();
    let other = Function::consumer(
        "other",
        |message: Message<Bytes>, State(seen): State<Seen>| async move {
            seen.push(message);
            Ok(())
        },
    );
    let builder = host
        .builder(relay, "bindings.other-in-0: { destination: elsewhere, group: g }")
        .function(other);
    let app = builder.state(seen.clone()).start().await.unwrap();
    publish_unreadable(&host);

    health_says(&app, "the queue `in.g` holds a message that cannot be read").await;
    app.bridge().send_all("elsewhere", 0..500).await.unwrap();
    within(seen.wait_for(500)).await;
    assert!(seen.take().iter().all(|message| !message.redelivered()));

    let removed = async || {
        host.api("DELETE", "queues/@/in.g/contents", Value::Null);
        app.bridge().send("in", 2).await.unwrap();
        app.metrics("f-in-0").unwrap().received > 0
    };
    eventually("the queue to work again", removed).await;
}
