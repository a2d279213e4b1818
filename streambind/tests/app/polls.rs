use std::time::Duration;

use streambind::{BindingError, RunningApp, prelude::*};
use tokio::time::Instant;

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

#[consumer]
fn unbound(_: u32) {}

async fn start(rig: &Rig, settings: &str) -> (RunningApp, Bindings) {
    let app = rig
        .start(unbound, &format!("function.autodetect: false, pollable-source: f, {settings}"))
        .await;
    let bindings = app.bindings();
    (app, bindings)
}

#[tokio::test(start_paused = true)]
async fn a_poll_waits_for_one_message_and_nothing_is_taken_between_polls() {
    let (rig, mut seen) = (Rig::default(), Vec::new());
    let (app, bindings) = start(&rig, "").await;
    let (start, mut note) = (Instant::now(), |number: u32| {
        seen.push(number);
        async { Ok(()) }
    });
    assert_eq!(
        (bindings.poll("f-in-0", MINUTE, &mut note).await, start.elapsed()),
        (Ok(false), MINUTE)
    );
    let (polled, ()) = tokio::join!(bindings.poll("f-in-0", MINUTE, &mut note), async {
        advance(5000).await;
        send(&app, 0..3).await;
    });
    assert_eq!((polled, start.elapsed().as_secs()), (Ok(true), 65));
    run_out().await;
    assert_eq!((rig.stats("in.g"), problems(&app)), ((2, 0), String::new()));
    while bindings.poll("f-in-0", Duration::ZERO, &mut note).await.unwrap() {}
    assert_eq!((seen, rig.stats("in.g")), (vec![0, 1, 2], (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_polled_message_is_retried_requeued_timed_out_and_dead_lettered_like_any_other() {
    let (rig, seen) = (Rig::default(), Log::default());
    let (app, bindings) = start(&rig, "default.consumer: { timeout: 1s, max-attempts: 2 }").await;
    let handle = async |message: Message<u32>| {
        seen.push(*message.payload());
        match (message.payload(), message.redelivered()) {
            (1, false) => Err(HandlerError::requeue("later")),
            (2, _) => Err("never".into()),
            (3, _) => std::future::pending().await,
            _ => Ok(()),
        }
    };
    for number in 1..=3 {
        send(&app, [number]).await;
        while bindings.poll("f-in-0", MINUTE, handle).await.unwrap() {}
    }
    assert_eq!((seen.take(), rig.numbers("in.g.dlq")), (vec![1, 1, 2, 2, 3, 3], vec![2, 3]));
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_is_dropped_loses_nothing_and_a_stop_ends_one_that_waits() {
    let rig = Rig::default();
    let (app, bindings) = start(&rig, "").await;
    let poller = |bindings: Bindings| {
        tokio::spawn(async move {
            let name = String::from("f-in-0");
            bindings
                .poll(&name, Duration::MAX, async |_: u32| {
                    advance(name.len() as u64 * 1000).await;
                    Ok(())
                })
                .await
        })
    };
    for count in [0, 1] {
        send(&app, 0..count).await;
        let polling = poller(bindings.clone());
        advance(10).await;
        polling.abort();
        run_out().await;
        assert_eq!(rig.stats("in.g"), (count as usize, 0));
    }
    let pollers = [poller(bindings.clone()), poller(bindings)];
    advance(10).await;
    app.shutdown().await.unwrap();
    let [first, second] = pollers;
    assert_eq!(
        (first.await.unwrap(), second.await.unwrap()),
        (Ok(true), Err(BindingError::Stopped))
    );
    assert_eq!(rig.stats("in.g"), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn listed_bindings_keep_their_names_and_can_be_polled_in_batches() {
    let settings = "input-bindings: jobs, output-bindings: audit, source: news, bindings.jobs.consumer.batch-mode: true";
    let (app, bindings) = start(&Rig::default(), settings).await;
    assert!(["jobs", "audit", "news-out-0"].iter().all(|name| bindings.states(name).len() == 1));
    app.bridge().send_all("jobs", 0..5).await.unwrap();
    let five =
        async |batch: Batch<u32>| if batch.len() == 5 { Ok(()) } else { panic!("{batch:?}") };
    assert_eq!(bindings.poll("jobs", MINUTE, five).await, Ok(true));

    let one = async |_: u32| Ok(());
    assert_has(bindings.poll("jobs", MINUTE, one).await.unwrap_err(), &["take a `Batch<T>`"]);
    assert_has(
        bindings.poll("f-in-0", MINUTE, five).await.unwrap_err(),
        &["`consumer.batch-mode: true`"],
    );
    assert_has(bindings.poll("audit", MINUTE, one).await.unwrap_err(), &["`pollable-source`"]);
}
