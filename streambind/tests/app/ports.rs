//! Several inputs and outputs.

use streambind::prelude::*;

use crate::support::*;

const SECOND: &str = "bindings.f-in-1: { destination: words, group: g }";
const ODD: &str =
    "bindings.f-out-1: { destination: odd, content-type: text/plain, producer.required-groups: g }";

#[function(name = "f")]
fn merge(input: OneOf<u32, Message<String>>) -> String {
    match input {
        OneOf::First(number) => format!("#{number}"),
        OneOf::Second(word) => word.into_payload(),
    }
}

#[function(name = "f", outputs = 2)]
fn part(number: u32) -> Result<(Option<u32>, Vec<Message<u32>>), String> {
    Ok((
        Some(number).filter(|n| n % 2 == 0),
        (0..number % 2 * 2).map(|n| Message::new(number + 100 * n)).collect(),
    ))
}

#[tokio::test(start_paused = true)]
async fn each_input_has_its_own_type_and_dead_letters_and_all_reach_the_output() {
    let rig = Rig::default();
    let app = rig.start(merge, SECOND).await;
    for (destination, text) in [("in", "1"), ("in", "one"), ("words", "two")] {
        app.bridge().send(destination, text).await.unwrap();
        run_out().await;
    }
    assert_eq!(
        (rig.texts("out.g"), rig.texts("in.g.dlq")),
        (vec!["#1".into(), "two".into()], vec!["one".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_consumer_can_have_more_than_four_inputs_and_an_input_several_destinations() {
    #[consumer(name = "f")]
    fn five(input: OneOf<u8, u16, u32, OneOf<u64, i8>>, State(seen): State<Log<String>>) {
        seen.push(format!("{input:?}"));
    }
    let (rig, seen) = (Rig::default(), Log::<String>::default());
    let builder = rig.builder(five, "bindings.f-in-4.destination: 'a, b'").state(seen.clone());
    let app = builder.start().await.unwrap();
    for destination in ["a", "b", "f-in-2"] {
        app.bridge().send(destination, 7).await.unwrap();
        run_out().await;
    }
    assert_eq!(seen.take(), ["Fourth(Second(7))", "Fourth(Second(7))", "Third(7)"]);
}

#[tokio::test(start_paused = true)]
async fn each_output_has_its_own_settings_and_order_and_an_input_waits_for_its_own_outputs() {
    let rig = Rig::default();
    let app = rig.start(part, ODD).await;
    send(&app, 0..2000).await;
    run_out().await;
    assert_eq!(rig.numbers("out.g"), Vec::from_iter((0..2000).step_by(2)));
    assert_eq!(
        rig.numbers("odd.g"),
        Vec::from_iter((1..2000).step_by(2).flat_map(|n| [n, n + 100]))
    );
    assert_eq!(rig.messages("odd.g")[0].headers.get_str("contentType"), Some("text/plain"));
    app.shutdown().await.unwrap();

    let rig = Rig::default();
    let app = rig.start(part, "bindings.f-out-1.producer.on-unrouted: fail").await;
    send(&app, 0..2000).await;
    run_out().await;
    assert_eq!(rig.numbers("in.g.dlq"), Vec::from_iter((1..2000).step_by(2)));
    assert_eq!((rig.stats("out.g"), rig.stats("in.g")), ((1000, 0), (0, 0)));
}
