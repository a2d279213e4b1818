use streambind::{AppBuilder, prelude::*, testing::TestApp};

use crate::support::*;

/// Fails if it is ever encoded or decoded.
struct Secret(u32);

impl serde::Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("it was encoded"))
    }
}

impl<'de> serde::Deserialize<'de> for Secret {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom("it was decoded"))
    }
}

type Calls = Log<String>;

#[function]
fn hide(number: Message<u32>, State(calls): State<Calls>) -> Option<Secret> {
    calls.push(format!("hide {}", number.id()));
    Some(Secret(*number.payload())).filter(|secret| secret.0 != 0)
}

#[function]
async fn reveal(secret: Message<Secret>, State(calls): State<Calls>) -> Result<u32, String> {
    calls.push(format!("reveal {}", secret.id()));
    advance(1).await;
    let number = secret.payload().0;
    if number == 13 || (number == 7 && secret.attempt() == 1) {
        Err("unlucky".into())
    } else {
        Ok(number + 100)
    }
}

#[function]
fn split(number: u32) -> Vec<Message<Secret>> {
    [number, number + 1].map(|part| Message::new(Secret(part))).into()
}

#[function]
fn upper(text: String) -> String {
    text.to_uppercase()
}

#[function]
fn reverse(text: String) -> String {
    text.chars().rev().collect()
}

#[function]
fn greet(_: u32) -> &'static str {
    "\"hello\""
}

#[consumer]
fn note(text: Option<String>, State(calls): State<Calls>) {
    calls.push(text.unwrap());
}

#[consumer]
fn keep(_: Secret, ack: Ack, State(acks): State<Log<Ack>>) {
    acks.push(ack);
}

#[supplier]
fn first_three() -> impl Stream<Item = u32> {
    futures_util::stream::iter([1, 13, 3])
}

fn all(builder: AppBuilder, calls: &Calls) -> AppBuilder {
    let builder = builder.function(reveal).function(split).function(upper).function(reverse);
    builder.function(greet).function(note).function(keep).function(first_three).state(calls.clone())
}

fn composed(rig: &Rig, definition: &str, calls: &Calls) -> AppBuilder {
    all(rig.builder(hide, ""), calls).config_yaml(defined(definition))
}

#[tokio::test(start_paused = true)]
async fn values_pass_unencoded_and_a_retry_starts_at_the_first_stage_with_the_same_id() {
    let (rig, calls, log) = (Rig::default(), Calls::default(), Captured::start());
    let app = composed(&rig, "hide|reveal", &calls).start().await.unwrap();
    let message = |number: u32| {
        Message::new(number).with_id(format!("m{number}")).with_header("tenant", "acme")
    };
    app.bridge().send_all("in", [0, 7, 1].map(message)).await.unwrap();
    run_out().await;
    assert_eq!(
        calls.take(),
        ["hide m0", "hide m7", "reveal m7", "hide m7", "reveal m7", "hide m1", "reveal m1"]
    );
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![107, 101], (0, 0)));
    assert_eq!(rig.messages("out.g")[0].headers.get_str("tenant"), Some("acme"));
    assert_has(log.text(), &["not bound: split, upper"]);
}

#[tokio::test(start_paused = true)]
async fn an_input_that_is_split_sends_all_of_its_parts_or_none() {
    let (rig, calls) = (Rig::default(), Calls::default());
    let app = composed(&rig, "split,reveal", &calls).start().await.unwrap();
    send(&app, [1, 12, 6]).await;
    run_out().await;
    assert_eq!(
        (rig.numbers("out.g"), rig.numbers("in.g.dlq")),
        (vec![101, 102, 106, 107], vec![12])
    );
}

#[tokio::test(start_paused = true)]
async fn a_later_stages_acks_must_all_be_used_and_one_that_is_never_reached_holds_nothing() {
    let (rig, calls, acks) = (Rig::default(), Calls::default(), Log::<Ack>::default());
    let app = composed(&rig, "split|keep", &calls).state(acks.clone()).start().await.unwrap();
    send(&app, [1]).await;
    run_out().await;
    for (ack, unacked) in acks.take().into_iter().zip([1, 0]) {
        ack.ack();
        advance(1).await;
        assert_eq!(rig.stats("in.g"), (0, unacked));
    }
    app.shutdown().await.unwrap();

    let app = composed(&rig, "hide|keep", &calls).state(acks.clone()).start().await.unwrap();
    send(&app, [0]).await;
    run_out().await;
    assert_eq!((rig.stats("in.g"), acks.len(), rig.stats("in.g.dlq")), ((0, 0), 0, (0, 0)));
}

#[tokio::test]
async fn each_composition_has_bindings_of_its_own_and_one_that_ends_in_a_consumer_has_no_output() {
    let yaml = "spring.cloud.function.definition: upper|reverse; reverse | upper; greet|note
spring.cloud.stream.bindings.upper|reverse-in-0.destination: piped";
    let calls = Calls::default();
    let app = TestApp::start(all(App::builder().config_yaml(yaml), &calls)).await.unwrap();
    app.send("piped", "abc").await;
    app.send("reverseupper-in-0", "xyz").await;
    app.send("greetnote-in-0", 1).await;
    assert_eq!(app.received::<String>("upperreverse-out-0").await, ["CBA"]);
    assert_eq!(app.received::<String>("reverseupper-out-0").await, ["ZYX"]);
    assert_eq!(calls.take(), ["\"hello\""]);
    assert_eq!(app.app().bindings().states("greetnote-out-0"), []);
}

#[tokio::test(start_paused = true)]
async fn a_supplier_can_come_first_and_a_stop_lets_its_item_through_the_rest() {
    for (millis, sent) in [(100, &[101, 103][..]), (0, &[101])] {
        let (rig, calls) = (Rig::default(), Calls::default());
        let builder =
            App::builder().binder("memory", rig.broker.binder()).function(hide).config_yaml(
                "streambind:
               default-binder: memory
               memory.binder.drain-on-shutdown: false
               function.definition: first_three|hide|reveal
               default: { destination: out, producer.required-groups: g }",
            );
        let app = all(builder, &calls).start().await.unwrap();
        calls.wait_for(2).await;
        if millis > 0 {
            advance(millis).await;
        }
        app.shutdown().await.unwrap();
        assert_eq!(rig.numbers("out.g"), sent);
    }
}

#[tokio::test]
async fn stages_that_do_not_fit_are_named_at_start_up() {
    for (definition, expected) in [
        (
            "upper|hide",
            "`hide` cannot follow `upper`: `upper` gives `alloc::string::String`, and `hide` takes `u32`",
        ),
        ("note|upper", "`note` has no output"),
        ("upper|first_three", "`first_three` does not take one message"),
        ("upper|revrse", "unknown function `revrse`; did you mean `reverse`?"),
        ("first_three|greet|note", "has neither an input nor an output"),
        ("split|keep", "`keep` takes `State<"),
    ] {
        let builder = composed(&Rig::default(), definition, &Calls::default());
        assert_has(refusal(builder).await, &[expected]);
    }
    let yaml =
        "streambind: { function.definition: upper|reverse, bindings.upper-in-0.destination: in }";
    let builder = all(App::builder().default_binder("memory").config_yaml(yaml), &Calls::default());
    assert_has(
        refusal(builder).await,
        &["only as a part of `upper|reverse`, which has `upperreverse-in-0`"],
    );
}
