//! What is particular to the in-process broker.

use streambind::prelude::*;
use tokio::time::Instant;

use crate::support::*;

const SMALL: &str = "memory.binder.queue-capacity: 10";

#[consumer(name = "f")]
async fn slow(_: Bytes) {
    advance(1000).await;
}

#[consumer(name = "f")]
fn rejects(_: u32) -> Result<(), HandlerError> {
    Err(HandlerError::reject("no"))
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_is_full_by_count_or_by_bytes_slows_the_producer() {
    for limit in [SMALL, "memory.binder.queue-capacity-bytes: 1000"] {
        let (rig, start) = (Rig::default(), Instant::now());
        let app = rig.start(slow, limit).await;
        for _ in 0..31 {
            app.bridge().send("in", "x".repeat(100)).await.unwrap();
            assert!(rig.stats("in.g").0 <= 10);
        }
        assert_eq!(start.elapsed().as_secs(), 20);
    }
}

#[tokio::test(start_paused = true)]
async fn a_function_that_feeds_its_own_input_goes_on_under_pressure() {
    #[function(name = "f")]
    fn count_down(number: u32) -> Option<u32> {
        number.checked_sub(1)
    }
    #[consumer(name = "f")]
    async fn count_down_by_bridge(number: u32, bridge: StreamBridge) -> Result<(), HandlerError> {
        if number > 0 {
            bridge.send("in", number - 1).await?;
        }
        Ok(())
    }
    let settings = "memory.binder.queue-capacity: 1000, bindings.f-out-0.destination: in";
    for by_bridge in [false, true] {
        let (rig, start) = (Rig::default(), Instant::now());
        let builder = if by_bridge {
            rig.builder(count_down_by_bridge, settings)
        } else {
            rig.builder(count_down, settings)
        };
        let app = builder.start().await.unwrap();
        send(&app, vec![3; 20_000]).await;
        advance(1).await;
        assert_eq!((app.metrics("f-in-0").unwrap().received, rig.stats("in.g")), (80_000, (0, 0)));
        assert_eq!((start.elapsed().as_secs(), rig.stats("in.g.dlq")), (0, (0, 0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cycle_that_multiplies_its_messages_dead_letters_what_cannot_fit() {
    #[function(name = "f")]
    fn branch(depth: u32) -> Vec<Message<u32>> {
        (0..2).filter_map(|_| depth.checked_sub(1)).map(Message::new).collect()
    }
    let (rig, logs) = (Rig::default(), Captured::start());
    let app = rig
        .start(branch, "memory.binder.queue-capacity: 1000, bindings.f-out-0.destination: in")
        .await;
    send(&app, [14]).await;
    run_out().await;
    assert_eq!((rig.stats("in.g"), problems(&app)), ((0, 0), String::new()));
    let letter = &rig.messages("in.g.dlq")[0];
    assert_has(
        letter.headers.get_str("x-exception-message").unwrap(),
        &["come back faster", "`in.g` is full"],
    );
    assert_has(logs.text(), &["f-out-0: cannot send: the queue `in.g` is full"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_dead_letter_queue_loses_nothing_and_says_so() {
    for recoverer in ["dead-letter", "nack"] {
        let (rig, logs) = (Rig::default(), Captured::start());
        let app =
            rig.start(rejects, &format!("{SMALL}, default.consumer.recoverer: {recoverer}")).await;
        send(&app, 0..105).await;
        run_out().await;
        let (ready, unacked) = rig.stats("in.g");
        assert_eq!((rig.stats("in.g.dlq").0, ready + unacked), (100, 5));
        assert_has(logs.text(), &["`in.g.dlq` is full", "queue-capacity"]);
        if recoverer == "dead-letter" {
            assert_has(problems(&app), &["f-in-0 (dead letters)", "`in.g.dlq` is full"]);
        }

        let _reader = rig.start(slow, "bindings.f-in-0: { destination: in.g, group: dlq }").await;
        run_out().await;
        assert_eq!((rig.stats("in.g"), problems(&app)), ((0, 0), String::new()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_newest_unrouted_messages_are_kept_for_a_day() {
    let rig = Rig::default();
    let app = rig.start(slow, "").await;
    app.bridge().send_all("nobody", 0..100_005).await.unwrap();
    advance(23 * 3_600_000).await;
    assert!(rig.numbers("nobody.unrouted").into_iter().eq(5..100_005));
    run_out().await;
    assert_eq!(rig.stats("nobody.unrouted"), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn an_anonymous_subscribers_dead_letters_outlive_it() {
    let rig = Rig::default();
    let app = rig.start(rejects, "bindings.f-in-0.group: ''").await;
    send(&app, [1]).await;
    advance(1).await;
    app.shutdown().await.unwrap();
    assert_eq!(rig.numbers("in.anonymous.dlq"), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_cycle_waits_for_a_slow_group_that_is_not_part_of_it() {
    #[function(name = "f")]
    fn count_down(number: u32) -> Option<u32> {
        number.checked_sub(1)
    }
    let rig = Rig::default();
    let settings =
        format!("{SMALL}, bindings.f-out-0: {{ destination: in, producer.required-groups: away }}");
    let app = rig.start(count_down, &settings).await;
    send(&app, [500]).await;
    run_out().await;
    let _returns = rig.start(slow, "bindings.f-in-0.group: away").await;
    run_out().await;
    assert_eq!((app.metrics("f-in-0").unwrap().received, rig.stats("in.g.dlq")), (501, (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn unrouted_messages_of_all_destinations_share_one_limit() {
    let rig = Rig::default();
    let app = rig.start(slow, "").await;
    let body = Bytes::from(vec![0; 1 << 20]);
    for number in 0..400 {
        app.bridge().send(&format!("reply-{number}"), &body).await.unwrap();
        advance(1).await;
    }
    let kept: Vec<_> =
        (0..400).filter(|number| rig.stats(&format!("reply-{number}.unrouted")).0 > 0).collect();
    assert!((240..=272).contains(&kept.len()) && kept[0] == 400 - kept.len(), "{kept:?}");
}
