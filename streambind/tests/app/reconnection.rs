use streambind::{binder::ErrorKind, prelude::*};
use tokio::time::Instant;

use crate::support::*;

#[function(name = "f")]
fn relay(number: u32) -> u32 {
    number
}

fn take_away(rig: &Rig, kind: ErrorKind) {
    rig.faults.with(|script| {
        script.connect_error = Some(kind);
        script.connects.clear();
    });
    rig.broker.disconnect_all();
}

#[tokio::test(start_paused = true)]
async fn waits_follow_the_back_off_with_jitter_and_then_everything_comes_back() {
    let rig = Rig::default();
    let settings =
        "reconnect: { interval: 1s, multiplier: 2, max-interval: 4s }, bindings.f-in-0.group: ''";
    let app = rig.start(relay, settings).await;
    advance(60_000).await;
    let lost_at = Instant::now();
    // Credentials that are refused after start-up may be restored, so even they are tried again.
    take_away(&rig, ErrorKind::Fatal);
    advance(14_000).await;
    assert_has(problems(&app), &["binder memory", "scripted Fatal"]);
    let connects = rig.faults.with(|script| script.connects.clone());
    assert_eq!(connects.iter().map(|(attempt, _)| *attempt).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
    assert!((connects[0].1 - lost_at).as_millis() <= 1);
    for (pair, seconds) in connects.windows(2).zip([1.0, 2.0, 4.0, 4.0]) {
        assert!((seconds..=seconds * 1.21).contains(&(pair[1].1 - pair[0].1).as_secs_f64()));
    }

    rig.faults.with(|script| script.connect_error = None);
    send(&app, [7]).await;
    run_out().await;
    assert_eq!((rig.numbers("out.g"), problems(&app)), (vec![7], String::new()));
}

#[tokio::test(start_paused = true)]
async fn spent_attempts_end_the_app_with_the_cause() {
    for (settings, attempts, cause) in [
        ("reconnect.attempts: 3", 3, "scripted Transient"),
        ("reconnect.attempts: 0", 0, "`reconnect.attempts` is 0"),
        ("reconnect.attempts: 9, binders.memory.reconnect.attempts: 2", 2, "at attempt 2"),
    ] {
        let rig = Rig::default();
        let app = rig.start(relay, settings).await;
        take_away(&rig, ErrorKind::Transient);
        assert_has(app.stopped().await.unwrap_err(), &["binder memory", cause]);
        assert_eq!(rig.faults.with(|script| script.connects.len()), attempts);
        assert!(!app.health().is_up());
    }
}

#[tokio::test(start_paused = true)]
async fn start_up_fails_at_once_on_refused_credentials_and_otherwise_after_its_attempts() {
    for (kind, settings, attempts) in [
        (ErrorKind::Fatal, "", 1),
        (ErrorKind::Transient, "reconnect.initial-attempts: 4", 4),
        (ErrorKind::Transient, "reconnect.attempts: 0", 1),
    ] {
        let rig = Rig::default();
        take_away(&rig, kind);
        assert_has(rig.builder(relay, settings).start().await.unwrap_err(), &["scripted"]);
        assert_eq!(rig.faults.with(|script| script.connects.len()), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn start_up_waits_for_a_broker_that_comes_late() {
    let rig = Rig::default();
    take_away(&rig, ErrorKind::Transient);
    let comes_late = async {
        run_out().await;
        rig.faults.with(|script| script.connect_error = None);
    };
    let (app, ()) = tokio::join!(rig.start(relay, ""), comes_late);
    assert!(app.health().is_up());
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_the_wait_at_once_and_fails_the_sends_that_waited() {
    let rig = Rig::default();
    let app = rig.start(relay, "reconnect: { interval: 1h, max-interval: 1h }").await;
    take_away(&rig, ErrorKind::Transient);
    let (bridge, start) = (app.bridge(), Instant::now());
    let stop = async {
        advance(1000).await;
        app.shutdown().await
    };
    let (sent, stopped) = tokio::join!(bridge.send("in", 1), stop);
    assert!(!sent.unwrap_err().maybe_sent());
    assert_eq!((stopped.is_ok(), start.elapsed().as_secs()), (true, 1));
}

#[tokio::test(start_paused = true)]
async fn unconfirmed_outputs_are_sent_again_on_the_new_connection() {
    let rig = Rig::default();
    let app = rig.start(relay, "").await;
    rig.faults.with(|script| script.withholds_confirms = true);
    let bridge = app.bridge();
    let outage = async {
        advance(1000).await;
        rig.broker.disconnect_all();
        advance(1000).await;
        rig.faults.with(|script| script.withholds_confirms = false);
    };
    let (receipts, ()) = tokio::join!(bridge.send_all("f-out-0", 0..3), outage);
    assert_eq!(rig.numbers("out.g"), [0, 1, 2, 0, 1, 2]);
    assert!(
        receipts
            .unwrap()
            .iter()
            .cycle()
            .zip(rig.messages("out.g"))
            .all(|(receipt, sent)| *receipt.id() == sent.id)
    );
}
