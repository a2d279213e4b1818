use std::sync::{Arc, OnceLock};

use streambind::{Function, Outputs, RunningApp, SendErrorKind, prelude::*};
use tokio::time::Instant;

use crate::support::*;

/// Takes as many seconds as the number says, and also sends it through the bridge.
#[function(name = "f")]
async fn slow(seconds: u32, bridge: StreamBridge) -> Result<u32, HandlerError> {
    advance(u64::from(seconds) * 1000).await;
    bridge.send("out", seconds + 100).await?;
    Ok(seconds)
}

#[consumer(name = "f")]
fn fails(_: u32) -> Result<(), String> {
    Err("no".into())
}

/// Stops the app a second after it got `numbers`. Returns the result, and the seconds it took.
async fn stop_during(app: &RunningApp, numbers: &[u32]) -> (Result<(), String>, u64) {
    send(app, numbers.to_vec()).await;
    advance(1000).await;
    let start = Instant::now();
    (
        app.shutdown().await.map_err(|error| error.to_string()),
        (start.elapsed().as_millis() as u64 + 500) / 1000,
    )
}

#[tokio::test(start_paused = true)]
async fn a_running_handler_finishes_with_the_bridge_open_and_no_other_starts() {
    let rig = Rig::default();
    let app = rig.start(slow, "default.consumer.prefetch: 10").await;
    assert_eq!(stop_during(&app, &[3, 4, 5]).await, (Ok(()), 2));
    assert_eq!(
        (rig.numbers("out.g"), rig.numbers("in.g"), rig.stats("in.g").1),
        (vec![103, 3], vec![4, 5], 0)
    );
    assert!(app.shutdown().await.is_ok(), "stopping twice is harmless");
    assert_eq!(app.bridge().send("in", 1).await.unwrap_err().kind(), SendErrorKind::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_outlasts_the_timeout_is_handed_back() {
    let rig = Rig::default();
    let (result, seconds) = stop_during(&rig.start(slow, "").await, &[60]).await;
    assert_has(result.unwrap_err(), &["`shutdown.timeout` of 25s", "f-in-0"]);
    run_out().await;
    assert_eq!(
        (seconds, rig.stats("in.g"), rig.stats("in.g.dlq"), rig.stats("out.g")),
        (25, (1, 0), (0, 0), (0, 0))
    );
}

#[tokio::test(start_paused = true)]
async fn the_wait_can_be_endless_or_none() {
    for (settings, seconds, left) in
        [("shutdown.timeout: -1", 599, 0), ("shutdown.graceful: false", 0, 1)]
    {
        let rig = Rig::default();
        assert_eq!(stop_during(&rig.start(slow, settings).await, &[600]).await, (Ok(()), seconds));
        assert_eq!(rig.stats("in.g"), (left, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_in_a_back_off_is_handed_back_at_once() {
    for settings in ["max-attempts: 2", "max-attempts: 1, recoverer: requeue"] {
        let rig = Rig::default();
        let app = rig
            .start(
                fails,
                &format!("default.consumer: {{ back-off-initial-interval: 9s, {settings} }}"),
            )
            .await;
        assert_eq!(stop_during(&app, &[1]).await, (Ok(()), 0));
        assert_eq!((rig.stats("in.g"), rig.stats("in.g.dlq")), ((1, 0), (0, 0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_broker_no_longer_has_is_seen_through() {
    for (settings, seconds) in [("max-attempts: 2", 8), ("max-attempts: 1, recoverer: requeue", 0)]
    {
        let rig = Rig::default();
        let app = rig.start(fails, &format!("default.consumer: {{ ack-mode: none, back-off-initial-interval: 9s, {settings} }}")).await;
        assert_eq!(stop_during(&app, &[1]).await, (Ok(()), seconds));
        assert_eq!((rig.stats("in.g"), rig.numbers("in.g.dlq")), ((0, 0), vec![1]));
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_confirms_and_reports_those_that_never_come() {
    #[function(name = "f")]
    fn relay(number: u32) -> u32 {
        number
    }
    for confirms_after in [5, 500] {
        let rig = Rig::default();
        rig.faults.with(|script| script.withholds_confirms = true);
        let app = rig.start(relay, "").await;
        let confirm = async {
            advance(confirms_after * 1000).await;
            rig.faults.with(|script| script.withholds_confirms = false);
        };
        match tokio::join!(stop_during(&app, &[1]), confirm).0 {
            (Ok(()), seconds) => {
                assert_eq!((confirms_after, seconds, rig.stats("in.g")), (5, 4, (0, 0)))
            }
            (Err(error), seconds) => {
                assert_has(error, &["f-out-0: 1 messages were not confirmed"]);
                assert_eq!((confirms_after, seconds, rig.stats("in.g")), (500, 25, (1, 0)));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_app_stops_it_and_leaves_no_task() {
    let rig = Rig::default();
    let app = rig.start(slow, "").await;
    send(&app, [3]).await;
    advance(1000).await;
    drop(app);
    run_out().await;
    assert_eq!((rig.stats("in.g"), rig.numbers("out.g")), ((0, 0), vec![103, 3]));
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

/// `in` to `middle` by a function, and on to `end` through the app's own bridge.
async fn chain(settings: &str, millis: u64) -> (RunningApp, Log<u32>) {
    let (done, stashed) = (Log::default(), Arc::new(OnceLock::<StreamBridge>::new()));
    let first =
        Function::function("first", |number: u32| async move { Ok(Outputs::value(number)) });
    let second = Function::consumer(
        "second",
        |number: u32, State(bridge): State<Arc<OnceLock<StreamBridge>>>| async move {
            bridge.get().unwrap().send("end", number).await?;
            Ok(())
        },
    );
    let third =
        Function::consumer("third", move |number: u32, State(done): State<Log<u32>>| async move {
            if millis > 0 {
                advance(millis).await;
            }
            done.push(number);
            Ok(())
        });
    let yaml = format!(
        "streambind: {{ default-binder: memory, default.group: g, {settings} bindings: {{
           third-in-0.destination: end, second-in-0.destination: middle,
           first-in-0.destination: in, first-out-0.destination: middle }} }}"
    );
    let builder = App::builder().config_yaml(yaml).function(third).function(second).function(first);
    let app = builder.state(done.clone()).state(stashed.clone()).start().await.unwrap();
    stashed.set(app.bridge()).unwrap();
    (app, done)
}

#[tokio::test(start_paused = true)]
async fn queues_in_memory_are_drained_along_the_whole_chain() {
    let (app, done) = chain("memory.binder.queue-capacity: 50,", 100).await;
    send(&app, 0..140).await;
    assert!(done.len() < 50);
    app.shutdown().await.unwrap();
    assert_eq!(done.take(), Vec::from_iter(0..140));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_confirmed_send_is_handled_though_senders_race_the_shutdown() {
    for _ in 0..30 {
        let (app, done) = chain("memory.binder.queue-capacity: 200,", 0).await;
        let senders = [app.bridge(), app.bridge()].map(|bridge| {
            tokio::spawn(async move {
                let mut confirmed = 0;
                while bridge.send("in", 1).await.is_ok() {
                    confirmed += 1;
                }
                confirmed
            })
        });
        done.wait_for(100).await;
        app.shutdown().await.unwrap();
        let [a, b] = senders;
        assert_eq!(done.len(), a.await.unwrap() + b.await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn work_left_in_memory_fails_the_shutdown() {
    let (app, done) = chain("shutdown.timeout: 2500,", 1000).await;
    send(&app, 0..10).await;
    assert_has(
        app.shutdown().await.unwrap_err(),
        &["third-in-0", "8 messages in `end.g` were not handled"],
    );
    assert_eq!(done.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn retries_go_on_while_memory_is_drained_and_dead_letters_left_there_are_logged() {
    let logs = Captured::start();
    let app = Rig::default().start(fails, "memory.binder.drain-on-shutdown: true").await;
    app.bridge().send("in", Message::new(7).with_id("seven")).await.unwrap();
    app.shutdown().await.unwrap();
    assert_has(
        logs.text(),
        &["1 dead letters in `in.g.dlq`", r#"dead letter "seven" in `in.g.dlq`: "no": "7""#],
    );
}
