//! Delays without the plugin, and extra declarations.

use std::time::Duration;

use serde_json::{Value, json};
use streambind::{ExchangeType, Topology, prelude::*};

use crate::host::*;

fn after(millis: u32) -> Message<u32> {
    Message::new(millis).with_delay(Duration::from_millis(millis.into()))
}

#[tokio::test]
async fn a_delayed_message_keeps_its_route_and_its_own_ttl_does_not_cut_the_wait() {
    let host = Host::new().await;
    let settings = "bindings.f-out-0.destination: in, $c: { exchange-type: direct, binding-routing-key: a },
                    $p: { exchange-type: direct, routing-key: a, delay-expression: payload, header-patterns: 'amqp_*' }";
    let ((app, seen), start) = (host.watch(settings).await, std::time::Instant::now());
    app.bridge()
        .send("f-out-0", Message::new(800).with_header("amqp_expiration", "1"))
        .await
        .unwrap();
    within(seen.wait_for(1)).await;
    assert!(start.elapsed() >= Duration::from_millis(800));
    let names = ["amqp_receivedExchange", "amqp_receivedRoutingKey"];
    let message = seen.take().remove(0);
    assert_eq!(names.map(|name| message.headers().get_str(name)), [Some("in"), Some("a")]);
}

#[tokio::test]
async fn what_no_queue_takes_is_kept_and_holds_nothing_up_and_the_helpers_are_few() {
    let host = Host::new().await;
    let (app, seen) = host.watch("").await;
    for destination in ["nobody", "nobody-else"] {
        app.bridge().send_all(destination, (1..=50).map(after)).await.unwrap();
    }
    app.bridge().send("in", after(50)).await.unwrap();
    assert_eq!(texts(&seen, 1).await, ["50"]);
    host.take("streambind.delay.due", 101).await;
    let helpers = host.topology().into_iter().filter(|line| line.starts_with("queues streambind"));
    assert_eq!(helpers.count(), 3);
}

#[tokio::test]
async fn a_due_message_outlasts_a_full_queue() {
    let host = Host::new().await;
    let settings = "bindings.f-out-0.producer.required-groups: g, $p: { max-length: 1, overflow-behavior: reject-publish }";
    let app = host.start(relay, settings).await;
    app.bridge().send_all("f-out-0", [1, 2, 3].map(after)).await.unwrap();
    eventually("a copy of each", async || host.depth("streambind.delay.due").await >= 3).await;
    assert_eq!(host.bodies("out.g", 1).await, ["1"]);
    // RabbitMQ tries again after three minutes.
    let held =
        || host.api("GET", "queues/@/streambind.delay.25ms", Value::Null)["messages_dlx"].clone();
    eventually("two held dead letters", async || held() == json!(2)).await;
}

#[tokio::test]
async fn a_delay_that_cannot_be_kept_is_refused_and_its_neighbours_are_not() {
    let host = Host::new().await;
    let (app, seen) = host.watch("").await;
    assert_has(
        app.bridge().send("amq.default", after(5)).await.unwrap_err(),
        &["default exchange"],
    );

    let user = format!("u{}", host.name);
    host.api("PUT", &format!("users/{user}"), json!({ "password": "p", "tags": "" }));
    host.rabbit.permit(&host.name, &user, "^(in|out)").unwrap();
    let login = format!(
        "rabbitmq: {{ username: {user}, password: p }}, default.consumer.auto-startup: false"
    );
    let limited = host.start(relay, &login).await;
    assert_has(
        limited.bridge().send("in", after(5)).await.unwrap_err(),
        &["cannot delay", "streambind.delay"],
    );
    limited.bridge().send("in", 6).await.unwrap();
    assert_eq!(texts(&seen, 1).await, ["6"]);
}

#[tokio::test]
async fn extra_declarations_can_use_those_of_the_bindings() {
    let host = Host::new().await;
    let yaml = "rabbit.topology: { queues: [{ name: copies, ttl: 60000 }], bindings: [{ exchange: out, queue: copies }] }";
    let more = Topology::new().exchange("more", ExchangeType::Fanout).bind("more", "in.g", "");
    let _app = host.builder(relay, yaml).declare("rabbit", more).start().await.unwrap();
    host.publish("more", "", b"7", Default::default()).await;
    assert_eq!(host.bodies("copies", 1).await, ["7"]);
    assert!(
        host.topology().contains(
            &"queues copies true false false {x-message-ttl:60000,x-queue-type:classic}".into()
        ),
        "{:?}",
        host.topology()
    );
}

#[tokio::test]
async fn retries_go_on_once_a_deleted_queue_is_back() {
    #[function(name = "f")]
    fn reluctant(number: Message<u32>) -> Result<u32, &'static str> {
        if number.attempt() > 1 { Ok(*number.payload()) } else { Err("not yet") }
    }
    let host = Host::new().await;
    let settings =
        "default.consumer.retry-mode: delayed, bindings.f-out-0.producer.required-groups: g";
    let app = host.start(reluctant, settings).await;
    app.bridge().send("in", 1).await.unwrap();
    assert_eq!(host.bodies("out.g", 1).await, ["1"]);
    host.api("DELETE", "queues/@/in.g", Value::Null);
    eventually("the queue to be back", async || {
        app.bridge().send("in", 2).await.is_ok_and(|sent| sent.routed())
    })
    .await;
    assert_eq!(host.bodies("out.g", 1).await, ["2"]);
}
