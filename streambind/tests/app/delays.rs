//! Delayed messages and retries, and going back in time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use streambind::{SendErrorKind, prelude::*};
use tokio::time::Instant;

use crate::support::*;

type Arrivals = Log<(u32, Instant)>;

#[consumer(name = "f")]
fn notes(number: u32, State(log): State<Arrivals>) {
    log.push((number, Instant::now()));
}

fn after(millis: u32) -> Message<u32> {
    Message::new(millis).with_delay(Duration::from_millis(millis.into()))
}

fn since(start: Instant, log: &Arrivals) -> Vec<(u32, u128)> {
    log.take().into_iter().map(|(number, time)| (number, (time - start).as_millis())).collect()
}

#[tokio::test(start_paused = true)]
async fn each_way_to_ask_for_a_delay_is_kept_to_the_millisecond() {
    let (rig, log, start) = (Rig::default(), Arrivals::default(), Instant::now());
    let settings = "bindings: { own: { destination: in, producer.delay-expression: payload * 2 }, springs.destination: in },
                    memory.bindings.springs.producer.delay-expression: payload * 3";
    let app = rig.builder(notes, settings).state(log.clone()).start().await.unwrap();
    let bridge = app.bridge();
    bridge
        .send_all("in", [after(86_400_000), after(0), Message::new(7).with_header("x-delay", "7")])
        .await
        .unwrap();
    bridge.send_all("own", [Message::new(10), after(15)]).await.unwrap();
    bridge.send("springs", 100).await.unwrap();
    advance(100_000_000).await;
    assert_eq!(
        since(start, &log),
        [(0, 0), (7, 7), (15, 15), (10, 20), (100, 300), (86_400_000, 86_400_000)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_delay_that_cannot_be_kept_is_refused() {
    #[function]
    fn first(number: u32) -> Message<u32> {
        after(number)
    }
    let rig = Rig::default();
    let app = rig.builder(first, "").config_yaml(defined("first|first")).start().await.unwrap();
    for (delay, why) in [("soon", "not a number"), ("40000000000", "365 days")] {
        let error = app
            .bridge()
            .send("in", Message::new(1).with_header("x-delay", delay))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), SendErrorKind::Refused);
        assert_has(error, &[why]);
    }
    send(&app, [5]).await;
    run_out().await;
    assert_has(rig.errors(), &["last stage can have a delay"]);

    rig.faults.with(|script| script.lacks_delays = true);
    for key in ["f-in-0.consumer.retry-mode: delayed", "f-out-0.producer.delay-expression: 5"] {
        assert_has(
            refusal(rig.builder(notes, &format!("bindings.{key}")).state(Arrivals::default()))
                .await,
            &["has no delays"],
        );
    }
    let app = rig.builder(notes, "").state(Arrivals::default()).start().await.unwrap();
    assert_has(app.bridge().send("in", after(5)).await.unwrap_err(), &["has no delays"]);
}

#[tokio::test(start_paused = true)]
async fn a_due_message_is_kept_if_no_queue_takes_it_and_waits_if_its_queue_is_full() {
    let rig = Rig::default();
    let settings = "memory.binder.queue-capacity: 2, bindings.f-in-0.consumer.auto-startup: false";
    let log = Arrivals::default();
    let app = rig.builder(notes, settings).state(log.clone()).start().await.unwrap();
    app.bridge().send_all("in", (1..=30).map(after)).await.unwrap();
    app.bridge().send("nobody", after(50)).await.unwrap();
    run_out().await;
    assert_eq!((rig.stats("in.g").0, rig.numbers("nobody.unrouted")), (20, vec![50]));
    let error = app.bridge().send_all("in", (0..11).map(|_| after(60_000))).await.unwrap_err();
    assert_has(error, &["too many messages are delayed", "data-dir"]);
    app.bindings().start("f-in-0").await.unwrap();
    run_out().await;
    assert_eq!(log.len(), 40);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_what_is_due_soon_and_reports_the_rest() {
    let (rig, log) = (Rig::default(), Arrivals::default());
    let builder = rig.builder(notes, "memory.binder.drain-on-shutdown: true");
    let app = builder.state(log.clone()).start().await.unwrap();
    app.bridge().send_all("in", [after(3000), after(60_000)]).await.unwrap();
    let start = Instant::now();
    assert_has(app.shutdown().await.unwrap_err(), &["1 delayed messages were not yet due"]);
    assert_eq!((since(start, &log), start.elapsed().as_secs()), (vec![(3000, 3000)], 3));
}

#[tokio::test(start_paused = true)]
async fn in_a_batch_each_delayed_retry_has_its_own_count() {
    #[consumer(name = "f")]
    fn fails(batch: Batch<u32>, State(log): State<Arrivals>) {
        for (index, number) in batch.payloads().enumerate() {
            log.push((*number, Instant::now()));
            batch.fail(index, HandlerError::from("no"));
        }
    }
    let (rig, log, start) = (Rig::default(), Arrivals::default(), Instant::now());
    let app = rig
        .builder(fails, "default.consumer.retry-mode: delayed")
        .state(log.clone())
        .start()
        .await
        .unwrap();
    // Another group's count, as a Spring function would pass it on.
    app.bridge()
        .send("in", Message::new(1).with_header("x-streambind-attempts", "2 in other"))
        .await
        .unwrap();
    advance(1150).await;
    send(&app, [2]).await;
    run_out().await;
    assert_eq!(
        since(start, &log),
        [(1, 100), (1, 1200), (2, 1200), (2, 2300), (1, 3300), (2, 4400)]
    );
    assert_eq!((rig.numbers("in.g.dlq"), app.metrics("f-in-0").unwrap().retried), (vec![1, 2], 4));
    assert!(rig.messages("in.g.dlq")[0].headers.get("x-streambind-attempts").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_rewind_reaches_as_far_as_the_retention_and_needs_the_group_to_itself() {
    let (rig, log, start) = (Rig::default(), Arrivals::default(), SystemTime::now());
    let builder = |settings| rig.builder(notes, settings).state(log.clone());
    let plain = builder("bindings.f-in-0.group: plain").start().await.unwrap();
    assert_has(
        plain.bindings().rewind("f-in-0", start).await.unwrap_err(),
        &["consumer.retention"],
    );
    assert_has(plain.bindings().rewind("f-out-0", start).await.unwrap_err(), &["not an input"]);
    plain.shutdown().await.unwrap();

    let retained = "memory.bindings.f-in-0.consumer.retention: 1h";
    let (app, other) =
        (builder(retained).start().await.unwrap(), builder(retained).start().await.unwrap());
    for number in 0..4 {
        send(&app, [number]).await;
        advance(25 * 60_000).await;
    }
    assert_has(app.bindings().rewind("f-in-0", start).await.unwrap_err(), &["other instances"]);
    other.shutdown().await.unwrap();
    app.bindings().pause("f-in-0").await.unwrap();
    send(&app, [4]).await;
    log.take();
    app.bindings().rewind("f-in-0", UNIX_EPOCH).await.unwrap();
    advance(1).await;
    assert_eq!(log.len(), 0, "it is paused, as it was");
    app.bindings().resume("f-in-0").await.unwrap();
    advance(1).await;
    assert_eq!(Vec::from_iter(log.take().into_iter().map(|(number, _)| number)), [2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn an_order_during_a_rewind_holds_after_it() {
    #[consumer(name = "f")]
    async fn slow(_: u32) {
        advance(1000).await;
    }
    let rig = Rig::default();
    let app = rig.start(slow, "memory.default.consumer.retention: 1d").await;
    send(&app, [1]).await;
    advance(1).await;
    let bindings = app.bindings();
    let (rewound, stopped) = tokio::join!(bindings.rewind("f-in-0", UNIX_EPOCH), async {
        advance(1).await;
        bindings.stop("f-in-0").await
    });
    run_out().await;
    assert_eq!((rewound, stopped, rig.stats("in.g")), (Ok(()), Ok(()), (1, 0)));
}
