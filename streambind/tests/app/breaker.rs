use streambind::{RunningApp, prelude::*};
use tokio::time::Instant;

use crate::support::*;

/// When each call was made. The database is down for the first two minutes.
#[derive(Clone)]
struct Database(Instant, Log<u64>);

#[function(name = "f")]
fn store(number: u32, State(Database(start, calls)): State<Database>) -> Result<u32, HandlerError> {
    calls.push(start.elapsed().as_secs());
    match number {
        1000.. => Err(HandlerError::reject("invalid")),
        500.. => Err("poison".into()),
        _ if start.elapsed().as_secs() < 120 => Err("no database".into()),
        _ => Ok(number),
    }
}

async fn start(rig: &Rig, consumer: &str) -> (RunningApp, Log<u64>) {
    let (calls, settings) = (
        Log::default(),
        format!("default.consumer: {{ circuit-breaker.enabled: true, {consumer} }}"),
    );
    let builder = rig.builder(store, &settings).state(Database(Instant::now(), calls.clone()));
    (builder.start().await.unwrap(), calls)
}

#[tokio::test(start_paused = true)]
async fn an_outage_costs_a_few_probes_and_not_the_backlog() {
    let rig = Rig::default();
    let (app, calls) = start(&rig, "").await;
    send(&app, 0..400).await;
    advance(100_000).await;
    assert_eq!(calls.take(), [0, 1, 3, 3, 4, 9, 19, 39, 79]);
    assert_has(problems(&app), &["the circuit is open", "no database"]);
    run_out().await;
    assert_eq!(
        (rig.numbers("in.g.dlq"), rig.numbers("out.g")),
        (vec![0, 1, 2], Vec::from_iter(3..400))
    );
    assert_eq!(problems(&app), "");
}

#[tokio::test(start_paused = true)]
async fn one_call_probes_at_a_time_and_a_pause_or_a_stop_waits_for_none() {
    let rig = Rig::default();
    let (app, calls) = start(&rig, "concurrency: 8, max-attempts: 1").await;
    send(&app, 0..400).await;
    advance(1000).await;
    calls.take();
    advance(39_000).await;
    assert_eq!(calls.take(), [5, 15, 35]);
    let start = Instant::now();
    app.bindings().pause("f-in-0").await.unwrap();
    app.bindings().resume("f-in-0").await.unwrap();
    app.shutdown().await.unwrap();
    assert!(start.elapsed().is_zero() && rig.stats("in.g.dlq").0 < 12);
    assert_eq!(rig.stats("in.g").0 + rig.stats("in.g.dlq").0, 400);
}

#[tokio::test(start_paused = true)]
async fn rejections_do_not_open_it_and_a_run_of_poison_does_not_keep_it_open() {
    let rig = Rig::default();
    let (app, calls) = start(&rig, "").await;
    send(&app, 1000..1020).await;
    advance(1).await;
    assert_eq!(calls.len(), 20);
    send(&app, (500..510).chain([1])).await;
    run_out().await;
    assert_eq!((rig.stats("in.g.dlq").0, rig.numbers("out.g")), (30, vec![1]));
}

#[tokio::test(start_paused = true)]
async fn it_opens_without_retries_too_and_a_stop_keeps_a_message_that_is_acknowledged_already() {
    let rig = Rig::default();
    let (app, calls) =
        start(&rig, "default-retryable: false, ack-mode: none, circuit-breaker.wait: 1h").await;
    send(&app, 0..400).await;
    advance(1000).await;
    app.shutdown().await.unwrap();
    assert_eq!(
        (calls.len(), rig.numbers("in.g.dlq"), rig.stats("in.g")),
        (5, Vec::from_iter(0..6), (394, 0))
    );
}
