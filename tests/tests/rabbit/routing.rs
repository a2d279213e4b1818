//! Exchanges, keys, queue kinds and formats at work.

use std::io::Write;

use lapin::{BasicProperties, types::AMQPValue};
use serde_json::json;
use streambind::{HeaderValue, Headers, prelude::*};

use crate::host::*;

#[tokio::test]
async fn each_kind_of_exchange_routes_by_its_own_rule() {
    for (kind, binding, routed) in [
        (
            "topic",
            "binding-routing-key: 'eu.*,*.vip', binding-routing-key-delimiter: ','",
            [true, true, false],
        ),
        ("direct", "binding-routing-key: eu.plain", [true, false, false]),
        ("fanout", "", [true, true, true]),
        (
            "headers",
            "queue-binding-arguments: { x-match: all, Route: us.plain }",
            [false, false, true],
        ),
    ] {
        let host = Host::new().await;
        let settings = format!(
            "bindings.f-out-0.destination: in, $c: {{ exchange-type: {kind}, {binding} }},
             $p: {{ exchange-type: {kind}, routing-key-expression: headers.Route }}"
        );
        let (app, seen) = host.watch(&settings).await;
        let keys = ["eu.plain", "us.vip", "us.plain"];
        let receipts = app
            .bridge()
            .send_all("f-out-0", keys.map(|key| Message::new(key).with_header("Route", key)))
            .await
            .unwrap();
        assert!(receipts.iter().map(|receipt| receipt.routed()).eq(routed), "{kind}");
        let (arrived, kept): (Vec<_>, Vec<_>) =
            keys.iter().zip(routed).partition(|(_, is_routed)| *is_routed);
        assert!(texts(&seen, arrived.len()).await.iter().eq(arrived.iter().map(|(key, _)| **key)));
        for (message, (key, _)) in
            host.take("in.unrouted", kept.len() as u32).await.iter().zip(kept)
        {
            assert_eq!(header(message, "x-original-routingKey"), Some(&text(key)));
        }
    }
}

#[tokio::test]
async fn among_many_in_flight_exactly_the_unrouted_are_kept() {
    let host = Host::new().await;
    let settings = "bindings.f-out-0.destination: in, $c.binding-routing-key: 'true', $p.routing-key-expression: headers.known";
    let (app, seen) = host.watch(settings).await;
    let is_known = |number: &u32| number % 7 != 3;
    let messages =
        (0..3000).map(|number| Message::new(number).with_header("known", is_known(&number)));
    let receipts = app.bridge().send_all("f-out-0", messages).await.unwrap();
    assert!(
        receipts
            .iter()
            .map(|receipt| receipt.routed())
            .eq((0..3000).map(|number| is_known(&number)))
    );
    let (routed, kept): (Vec<u32>, Vec<u32>) = (0..3000).partition(is_known);
    assert!(texts(&seen, routed.len()).await.into_iter().eq(routed.iter().map(u32::to_string)));
    assert!(
        host.bodies("in.unrouted", kept.len() as u32)
            .await
            .into_iter()
            .eq(kept.iter().map(u32::to_string))
    );
}

#[tokio::test]
async fn an_unrouted_message_can_fail_be_dropped_or_go_to_an_alternate_exchange() {
    let host = Host::new().await;
    let settings =
        "bindings: { fails.producer.on-unrouted: fail, drops.producer.on-unrouted: drop },
        $p.alternate-exchange: { name: spare, binding.queue: spares }";
    let app = host.start(relay, settings).await;
    assert_has(
        app.bridge().send("fails", 1).await.unwrap_err(),
        &["no group subscribes to `fails`"],
    );
    assert!(!app.bridge().send("drops", 2).await.unwrap().routed());
    assert!(app.bridge().send("f-out-0", 3).await.unwrap().routed());
    assert_eq!(host.bodies("spares", 1).await, ["3"]);
    assert!(!host.topology().concat().contains("unrouted"));
}

#[tokio::test]
async fn an_existing_queue_and_the_default_exchange_need_no_declarations() {
    for destination in ["''", "amq.default"] {
        let host = Host::new().await;
        host.declare("legacy", json!({ "x-max-length": 99 }));
        let before = host.topology();
        let settings = format!(
            "bindings: {{ f-in-0.group: legacy, f-out-0.destination: {destination} }}, $p.routing-key: legacy,
             $c: {{ queue-name-group-only: true, bind-queue: false, declare-exchange: false }}"
        );
        let (app, seen) = host.watch(&settings).await;
        app.bridge().send("f-out-0", "hello").await.unwrap();
        assert_eq!((texts(&seen, 1).await, host.topology()), (vec!["hello".into()], before));
    }
}

#[tokio::test]
async fn a_priority_queue_delivers_the_most_urgent_first() {
    let host = Host::new().await;
    let sender =
        host.start(relay, "bindings.f-out-0.producer.required-groups: g, $p.max-priority: 5").await;
    let messages =
        [1, 5, 3].map(|priority| Message::new(priority).with_header("priority", priority));
    sender.bridge().send_all("f-out-0", messages).await.unwrap();
    let (_app, seen) = host.watch("bindings.f-in-0.destination: out, $c.max-priority: 5").await;
    assert_eq!(texts(&seen, 3).await, ["5", "3", "1"]);
}

#[tokio::test]
async fn anonymous_and_auto_delete_queues_go_with_their_app() {
    for settings in ["bindings.f-in-0.group: ''", "$c.durable-subscription: false"] {
        let host = Host::new().await;
        let (app, seen) = host.watch(settings).await;
        app.bridge().send_all("in", 0..2000).await.unwrap();
        assert_eq!(texts(&seen, 2000).await.len(), 2000);
        app.shutdown().await.unwrap();
        eventually("the queue to go", async || !host.topology().concat().contains("queues")).await;
    }
}

#[tokio::test]
async fn properties_and_every_type_of_header_cross_the_wire_both_ways() {
    let host = Host::new().await;
    let (app, seen) =
        host.watch("bindings.f-out-0: { destination: in, producer.required-groups: raw }").await;
    let values = [
        ("byte", HeaderValue::Byte(-1)),
        ("short", HeaderValue::Short(-2)),
        ("float", 0.5f32.into()),
        ("decimal", HeaderValue::Decimal(-1234, 2)),
        ("time", (std::time::UNIX_EPOCH + std::time::Duration::from_secs(86_400)).into()),
        (
            "list",
            HeaderValue::List(vec![
                1.into(),
                HeaderValue::Null,
                HeaderValue::Map(Headers::from_iter([("a", "b")])),
            ]),
        ),
        ("amqp_correlationId", "c-1".into()),
        ("amqp_replyTo", "answers".into()),
        ("amqp_type", "order".into()),
    ];
    let message = values.iter().fold(Message::new("x").with_id("m-1"), |message, (name, value)| {
        message.with_header(name, value.clone())
    });
    app.bridge().send("f-out-0", message).await.unwrap();

    within(seen.wait_for(1)).await;
    let received = seen.take().remove(0);
    for (name, value) in &values {
        assert_eq!(received.headers().get(name), Some(value));
    }
    assert_eq!(received.headers().get_str("amqp_receivedRoutingKey"), Some("in"));
    let raw = host.take("in.raw", 1).await.remove(0);
    let shown =
        |property: &Option<lapin::types::ShortString>| property.as_ref().unwrap().to_string();
    let properties = &raw.properties;
    assert_eq!(
        [properties.message_id(), properties.content_type(), properties.correlation_id()]
            .map(shown),
        ["m-1", "application/json", "c-1"]
    );
    assert_eq!(
        (*properties.delivery_mode(), properties.headers().as_ref().unwrap().inner().len()),
        (Some(2), 6)
    );
}

#[tokio::test]
async fn an_output_has_the_users_headers_and_nothing_of_the_hop() {
    #[function(name = "f")]
    fn second_time(message: Message<u32>) -> Result<u32, String> {
        if message.attempt() == 1 { Err("not yet".into()) } else { Ok(7) }
    }
    let host = Host::new().await;
    let _app = host
        .start(
            second_time,
            "bindings.f-out-0.producer.required-groups: g, $p.header-patterns: '*, !secret*'",
        )
        .await;
    let headers = [
        ("tenant", text("acme")),
        ("secret-word", text("x")),
        ("spring.cloud.stream.sendto.destination", text("elsewhere")),
    ];
    host.publish("in", "k", b"1", with_headers(headers).with_expiration("60000".into())).await;
    let output = host.take("out.g", 1).await.remove(0);
    assert_eq!(
        (output.properties.headers(), output.properties.expiration()),
        (with_headers([("tenant", text("acme"))]).headers(), &None)
    );
}

#[tokio::test]
async fn each_message_in_a_row_has_its_own_headers() {
    let host = Host::new().await;
    let (_app, seen) = host.watch("").await;
    let plain = BasicProperties::default;
    let kinds = [
        ("amqp_type", plain().with_type("a".into())),
        ("priority", plain().with_priority(3)),
        ("amqp_timestamp", plain().with_timestamp(1)),
        ("tenant", with_headers([("tenant", text("acme"))])),
    ];
    for (name, properties) in kinds {
        for (key, properties) in [("a", properties), ("a", plain()), ("b", plain())] {
            host.publish("in", key, b"1", properties).await;
        }
        within(seen.wait_for(3)).await;
        let messages = seen.take();
        let headers = messages.iter().map(Message::headers).map(|headers| {
            (headers.get(name).is_some(), headers.get_str("amqp_receivedRoutingKey").unwrap())
        });
        assert!(headers.eq([(true, "a"), (false, "a"), (false, "b")]), "{name}");
    }
}

#[tokio::test]
async fn header_patterns_leave_what_says_how_to_read_the_body() {
    let host = Host::new().await;
    let settings = "bindings.f-out-0.destination: in, $c.header-patterns: tenant, \
        $p: { header-patterns: tenant, batching-enabled: true, compress: true }";
    let (app, seen) = host.watch(settings).await;
    app.bridge().send_all("f-out-0", ["foo", "bar"]).await.unwrap();
    assert_eq!(texts(&seen, 2).await, ["foo", "bar"]);
}

/// An exchange with no queue returns a message just as the plugin returns each that it holds back.
#[tokio::test]
async fn only_a_message_with_no_delay_can_count_as_unrouted() {
    let host = Host::new().await;
    host.api("PUT", "exchanges/@/out", json!({ "type": "topic" }));
    let settings =
        "$p: { declare-exchange: false, delayed-exchange: true, delay-expression: payload }";
    let app = host.start(relay, settings).await;
    let receipts = app.bridge().send_all("f-out-0", [1000, 0]).await.unwrap();
    assert_eq!((receipts[0].routed(), receipts[1].routed()), (true, false));
    assert_eq!(host.bodies("out.unrouted", 1).await, ["0"]);
}

#[tokio::test]
async fn batches_and_each_of_springs_compressions_are_unpacked() {
    let host = Host::new().await;
    let settings = "bindings.f-out-0: { destination: in, producer.required-groups: raw }, $p: { batching-enabled: true, batch-size: 2, compress: true }";
    let (app, seen) = host.watch(settings).await;
    let receipts = app.bridge().send_all("f-out-0", ["foo", "bar", "baz"]).await.unwrap();
    within(seen.wait_for(3)).await;
    assert!(seen.take().iter().map(Message::id).eq(receipts.iter().map(|receipt| receipt.id())));
    let raw = host.take("in.raw", 2).await;
    assert_eq!(
        (header(&raw[0], "springBatchFormat"), header(&raw[1], "springBatchFormat")),
        (Some(&text("lengthHeader4")), None)
    );
    assert_eq!(header(&raw[0], "springAutoDecompress"), Some(&AMQPValue::Boolean(true)));

    let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    deflated.write_all(b"deflated").unwrap();
    let mut zipped = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zipped.start_file("amqp", zip::write::SimpleFileOptions::default()).unwrap();
    zipped.write_all(b"zipped").unwrap();
    for (encoding, body) in [
        ("deflate:UTF-8", deflated.finish().unwrap()),
        ("zip", zipped.finish().unwrap().into_inner()),
        ("UTF-8", b"plain".to_vec()),
    ] {
        host.publish(
            "in",
            "",
            &body,
            BasicProperties::default().with_content_encoding(encoding.into()),
        )
        .await;
    }
    assert_eq!(texts(&seen, 3).await, ["deflated", "zipped", "plain"]);
}

#[tokio::test]
async fn a_delayed_exchange_without_its_plugin_says_so_and_one_that_exists_gets_the_delay() {
    let host = Host::new().await;
    let settings = "$p: { delayed-exchange: true, delay-expression: payload + 1000 }";
    assert_has(
        host.builder(relay, settings).start().await.unwrap_err(),
        &["x-delayed-message", "rabbitmq_delayed_message_exchange"],
    );

    let _declarer = host.start(relay, "bindings.f-out-0.producer.required-groups: g").await;
    let app = host.start(relay, &format!("{settings}, $p.declare-exchange: false")).await;
    app.bridge().send("f-out-0", 7).await.unwrap();
    assert_eq!(
        header(&host.take("out.g", 1).await[0], "x-delay"),
        Some(&AMQPValue::LongLongInt(1007))
    );
}

#[tokio::test]
async fn an_anonymous_queue_has_springs_prefix_or_the_users() {
    for (key, start) in
        [("", "queues anonymous."), ("anonymous-group-prefix: mine.", "queues mine.")]
    {
        let host = Host::new().await;
        let settings =
            format!("bindings.f-in-0.group: '', $c: {{ queue-name-group-only: true, {key} }}");
        let _app = host.start(relay, &settings).await;
        assert_has(host.topology().concat(), &[start]);
    }
}

#[tokio::test]
async fn a_field_of_the_payload_is_the_routing_key_and_a_partition_is_added_to_it() {
    for (partitions, key) in [("", "eu"), ("partition-key-expression: 1", "eu-0")] {
        let host = Host::new().await;
        let settings = format!(
            "default.producer: {{ {partitions} }}, $p.routing-key-expression: payload.region"
        );
        let app = host.start(relay, &settings).await;
        host.declare("regional", json!({}));
        host.api("POST", "bindings/@/e/out/q/regional", json!({ "routing_key": key }));
        app.bridge().send("f-out-0", json!({ "region": "eu" })).await.unwrap();
        assert_eq!(host.bodies("regional", 1).await, [r#"{"region":"eu"}"#]);
    }
}

#[tokio::test]
async fn a_stopped_anonymous_input_can_start_again() {
    let host = Host::new().await;
    let (app, seen) = host.watch("bindings.f-in-0.group: ''").await;
    app.bindings().stop("f-in-0").await.unwrap();
    app.bridge().send("in", "missed").await.unwrap();
    within(app.bindings().start("f-in-0")).await.unwrap();
    app.bridge().send("in", "seen").await.unwrap();
    assert_eq!(texts(&seen, 1).await, ["seen"]);
}
