//! The visibility timeout.

use std::time::Duration;

use streambind::prelude::*;
use tokio::time::Instant;

use crate::support::*;

const TIMEOUT: &str = "default.consumer.visibility-timeout: 10s";

/// Takes as many seconds as its message says.
#[consumer(name = "f")]
async fn works(seconds: u32, State(log): State<Log<u32>>) {
    advance(u64::from(seconds) * 1000).await;
    log.push(seconds);
}

#[tokio::test(start_paused = true)]
async fn what_a_handler_that_hangs_has_taken_goes_to_another_instance() {
    #[consumer(name = "f")]
    async fn hangs(number: u32) {
        if number == 1 {
            std::future::pending().await
        }
    }
    let (rig, log) = (Rig::default(), Log::<u32>::default());
    let stuck = rig.start(hangs, TIMEOUT).await;
    send(&stuck, [0; 50].into_iter().chain([1, 2, 3])).await;
    advance(1).await;
    let (_other, start) =
        (rig.builder(works, TIMEOUT).state(log.clone()).start().await.unwrap(), Instant::now());
    log.wait_for(3).await;
    assert_eq!((log.take(), start.elapsed().as_secs()), (vec![1, 2, 3], 15));
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_message_waits_for_its_handler_does_not_count() {
    let (rig, log) = (Rig::default(), Log::<u32>::default());
    let app = rig
        .builder(works, &format!("{TIMEOUT}, default.consumer.prefetch: 9"))
        .state(log.clone())
        .start()
        .await
        .unwrap();
    send(&app, [9; 5]).await;
    run_out().await;
    assert_eq!((log.len(), rig.stats("in.g")), (5, (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_always_takes_too_long_is_recovered() {
    let (rig, log) = (Rig::default(), Log::<u32>::default());
    let app = rig.builder(works, TIMEOUT).state(log.clone()).start().await.unwrap();
    send(&app, [11, 1]).await;
    run_out().await;
    assert_eq!((log.take(), rig.stats("in.g")), (vec![11, 11, 11, 1], (0, 0)));
    assert_has(rig.errors(), &["`visibility-timeout`, 3 times"]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_extend_it_until_it_has_run_out() {
    #[consumer(name = "f")]
    async fn extends(job: Message<u32>, bindings: Bindings, State(log): State<Log<bool>>) {
        for _ in 0..if job.redelivered() { 0 } else { 3 } {
            advance(u64::from(*job.payload()) * 1000).await;
            log.push(bindings.extend("f-in-0", job.id(), Duration::from_secs(8)).await.unwrap());
        }
    }
    let (rig, log) = (Rig::default(), Log::<bool>::default());
    let app = rig.builder(extends, TIMEOUT).state(log.clone()).start().await.unwrap();
    send(&app, [7, 9]).await;
    run_out().await;
    assert_eq!(log.take(), [true, true, true, true, false, false]);
    assert_eq!((app.metrics("f-in-0").unwrap().received, rig.stats("in.g")), (3, (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn it_does_not_run_out_behind_an_open_circuit() {
    #[consumer(name = "f")]
    fn needs_database(_: u32, State(start): State<Instant>) -> Result<(), &'static str> {
        if start.elapsed().as_secs() < 100 { Err("no database") } else { Ok(()) }
    }
    let rig = Rig::default();
    let settings = "default.consumer: { visibility-timeout: 10s, concurrency: 9, circuit-breaker: { enabled: true, failures: 1, wait: 2m } }";
    let app = rig.builder(needs_database, settings).state(Instant::now()).start().await.unwrap();
    send(&app, [1, 2]).await;
    run_out().await;
    assert_eq!((app.metrics("f-in-0").unwrap().received, rig.errors()), (2, String::new()));
}

#[tokio::test(start_paused = true)]
async fn it_lets_a_stop_end_that_waits_for_an_ack() {
    #[consumer(name = "f")]
    fn parks(_: u32, ack: Ack, State(log): State<Log<Ack>>) {
        log.push(ack);
    }
    let (rig, log) = (Rig::default(), Log::<Ack>::default());
    let app = rig.builder(parks, TIMEOUT).state(log.clone()).start().await.unwrap();
    send(&app, [1, 2]).await;
    log.wait_for(2).await;
    let mut acks = log.take();
    let (stopped, ()) = tokio::join!(app.shutdown(), async {
        advance(1).await;
        acks.remove(0).requeue();
    });
    assert_eq!((stopped.is_ok(), rig.stats("in.g")), (true, (2, 0)));
}
