use std::time::{Duration, Instant};

use streambind::{prelude::*, testing::TestApp};

const PRODUCTION: &str = "
spring:
  rabbitmq: { host: broker.example, password: '${RABBIT_PASSWORD}' }
  cloud.stream:
    binders: { east.type: rabbit, west.type: kafka }
    rabbit.bindings.halve-in-0.consumer.auto-bind-dlq: true
    bindings:
      halve-in-0:
        { binder: east, destination: numbers, group: g, consumer.back-off-initial-interval: 60000 }
      halve-out-0: { binder: west, destination: halves, producer.required-groups: others }
";

#[function]
async fn halve(number: u32, bridge: StreamBridge) -> Result<u32, HandlerError> {
    bridge.send(&format!("seen-{}", number % 2), number).await?;
    if number % 2 == 1 { Err("odd".into()) } else { Ok(number / 2) }
}

async fn start() -> TestApp {
    TestApp::start(App::builder().config_yaml(PRODUCTION).function(halve)).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_production_configuration_runs_without_its_brokers_or_its_back_off() {
    let (app, start) = (start().await, Instant::now());
    for number in [8, 3, 6] {
        app.send("numbers", number).await;
    }
    assert_eq!(app.receive::<u32>("halves").await.into_payload(), 4);
    assert_eq!(app.received::<u32>("halve-out-0").await, [3]);
    assert_eq!(app.received::<u32>("seen-1").await, [3, 3, 3]);
    let letters = app.dead_letters("halve-in-0").await;
    assert_eq!((letters.len(), letters[0].payload::<u32>(), letters[0].error()), (1, 3, "odd"));
    app.shutdown().await.unwrap();
    assert!(start.elapsed() < Duration::from_secs(10), "the first back-off alone would be 10 s");
}

#[tokio::test]
async fn a_group_of_another_service_never_fills_up() {
    let app = start().await;
    app.bridge().send_all("numbers", vec![2; 12_000]).await.unwrap();
    assert_eq!(app.received::<u32>("halves").await.len(), 12_000);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "waited 10s for a message on `halves`")]
async fn a_message_that_never_comes_fails_the_test() {
    start().await.receive::<u32>("halve-out-0").await;
}

#[tokio::test]
#[should_panic(expected = "the app has no binding `half-out-0`")]
async fn a_misspelt_binding_fails_the_test() {
    start().await.received::<u32>("half-out-0").await;
}

#[tokio::test]
async fn sends_and_receipts_follow_the_bindings_formats() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    enum Event {
        Paid { cents: u32 },
        Ping,
    }
    #[function(name = "f")]
    fn echo(event: Event) -> Event {
        event
    }
    let yaml = "streambind.bindings: { f-in-0: { content-type: application/msgpack, consumer.type-header: a }, f-out-0.producer.type-header: b }";
    let app = TestApp::start(App::builder().config_yaml(yaml).function(echo)).await.unwrap();
    app.send("f-in-0", Event::Paid { cents: 5 }).await;
    app.send(
        "f-in-0",
        Message::new("").with_header("a", "Ping").with_header("contentType", "text/plain"),
    )
    .await;
    assert_eq!(app.received::<Event>("f-out-0").await, [Event::Paid { cents: 5 }, Event::Ping]);
}
