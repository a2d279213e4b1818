use streambind::{AppBuilder, prelude::*};

use crate::support::*;

#[function]
fn echo(text: String) -> String {
    text
}

#[function]
fn shout(text: String) -> String {
    text.to_uppercase()
}

#[function]
fn measure(text: String) -> usize {
    text.len()
}

#[function]
fn twice(number: u8) -> u32 {
    u32::from(number) * 2
}

#[consumer]
fn swallow(_: String, ack: Ack) {
    ack.ack();
}

#[function]
fn flow(texts: Inputs<String>) -> impl Stream<Item = String> {
    texts.map(Held::into_inner)
}

fn routed(rig: &Rig, definition: &str, settings: &str) -> AppBuilder {
    let builder = rig.builder(echo, settings).function(shout).function(measure).function(twice);
    builder.function(swallow).function(flow).config_yaml(defined(definition))
}

async fn route(builder: AppBuilder, header: &str, names: &[&str]) {
    let app = builder.start().await.unwrap();
    let message = |name: &&str| Message::new("abc").with_header(header, *name);
    app.bridge().send_all("in", names.iter().map(message)).await.unwrap();
    run_out().await;
}

#[tokio::test(start_paused = true)]
async fn the_expression_names_the_function_and_any_other_name_is_dead_lettered() {
    let rig = Rig::default();
    let builder =
        routed(&rig, "functionRouter", r#"function.routing-expression: "headers['kind']""#);
    route(builder, "kind", &["shout", "swallow", "shuot", "", "flow", "functionRouter", "Echo"])
        .await;
    assert_eq!((rig.texts("out.g"), rig.stats("in.g")), (vec!["ABC".into(), "abc".into()], (0, 0)));
    let errors = [
        "did you mean `shout`?",
        "it gives ``",
        "`flow` must take one message",
        "unknown function `functionRouter`",
    ];
    assert_has(rig.errors(), &errors);
}

#[tokio::test(start_paused = true)]
async fn a_sender_can_name_a_composition_only_if_no_expression_is_configured() {
    let header = "spring.cloud.function.definition";
    for (settings, sent) in [
        ("function.routing.enabled: true", "ABC"),
        (r#"function.routing-expression: "'measure'""#, "3"),
    ] {
        let rig = Rig::default();
        let builder = routed(&rig, "functionRouter", settings)
            .config_yaml("streambind.function.definition: ''");
        route(builder, header, &["echo|shout"]).await;
        assert_eq!(rig.texts("out.g"), [sent]);
    }
    let rig = Rig::default();
    route(
        routed(&rig, "functionRouter", ""),
        "spring.cloud.function.routing-expression",
        &["'echo'"],
    )
    .await;
    assert_eq!(rig.stats("in.g.dlq"), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_router_composes_and_converts_values_whose_types_differ() {
    let rig = Rig::default();
    let expression = r#"function.routing-expression: "payload == 'ABC' ? 'measure' : 'echo'""#;
    route(routed(&rig, "shout|functionRouter|twice", expression), "any", &["x"]).await;
    assert_eq!(rig.numbers("out.g"), [6]);
}

#[tokio::test(start_paused = true)]
async fn a_result_goes_to_its_own_destination_with_the_settings_of_that() {
    #[function(name = "f")]
    fn sort(number: Message<u32>) -> Message<u32> {
        let copy = Message::new(*number.payload());
        let copy = number
            .headers()
            .iter()
            .fold(copy, |copy, (name, value)| copy.with_header(name, value.clone()));
        match number.payload() {
            0 => copy,
            1 => copy.with_destination("plain"),
            2 => copy.with_header("spring.cloud.stream.sendto.destination", "keyed"),
            _ => copy.with_destination("nowhere-out-0"),
        }
    }
    let keyed = "bindings.keyed.producer: { partition-key-expression: payload, partition-selector-expression: 1, partition-count: 2, required-groups: g }";
    let rig = Rig::default();
    let app = rig.start(sort, keyed).await;
    let forged = |number: u32| {
        Message::new(number).with_header("spring.cloud.stream.sendto.destination", "forged")
    };
    app.bridge().send_all("in", (0..4).map(forged)).await.unwrap();
    run_out().await;
    let queues = ["out.g", "plain.unrouted", "keyed.g-1", "in.g.dlq"];
    assert_eq!(queues.map(|queue| rig.numbers(queue)), [[0], [1], [2], [3]]);
    assert_eq!(rig.messages("keyed.g-1")[0].headers.iter().count(), 1);
    let error = app.bridge().send("in", Message::new(1).with_destination("out")).await.unwrap_err();
    assert_has(error, &["a destination of its own"]);
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
enum Event {
    Placed {
        cents: u32,
    },
    #[serde(rename = "com.acme.Paid")]
    Paid(Payment),
    Closed,
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Payment {
    card: String,
}

#[tokio::test(start_paused = true)]
async fn a_header_chooses_an_enums_variant_both_ways() {
    #[function(name = "f")]
    fn relay(event: Event) -> Event {
        event
    }
    let rig = Rig::default();
    let app = rig.start(relay, "bindings: { f-in-0.consumer.type-header: __TypeId__, f-out-0.producer.type-header: type }").await;
    let sent = [
        ("com.acme.Events$Placed", r#"{"cents":5}"#),
        ("com.acme.Paid", r#"{"card":"x"}"#),
        ("Closed", "{}"),
        ("Placed", r#"{"cents":"five"}"#),
        ("Lost", "{}"),
    ];
    let messages = sent.map(|(name, body)| Message::new(body).with_header("__TypeId__", name));
    app.bridge().send_all("in", messages.into_iter().chain([Message::new("{}")])).await.unwrap();
    run_out().await;
    assert_eq!(rig.texts("out.g"), sent.map(|(_, body)| body)[..3]);
    let name = |message: streambind::Envelope| message.headers.get_str("type").unwrap().to_owned();
    assert_eq!(
        Vec::from_iter(rig.messages("out.g").into_iter().map(name)),
        ["Placed", "com.acme.Paid", "Closed"]
    );
    assert_has(
        rig.errors(),
        &["cents: invalid type", "unknown variant `Lost`", "the header `__TypeId__` is missing"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_tag_in_the_body_chooses_an_enums_variant() {
    #[derive(serde::Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Add { amount: i32 },
        Take { amount: i32 },
    }
    #[function(name = "f")]
    fn signed(change: Tagged) -> i32 {
        match change {
            Tagged::Add { amount } => amount,
            Tagged::Take { amount } => -amount,
        }
    }
    let rig = Rig::default();
    let app = rig.start(signed, "").await;
    app.bridge()
        .send_all("in", [r#"{"type":"Add","amount":1}"#, r#"{"amount":2,"type":"Take"}"#])
        .await
        .unwrap();
    run_out().await;
    assert_eq!(rig.texts("out.g"), ["1", "-2"]);
}
