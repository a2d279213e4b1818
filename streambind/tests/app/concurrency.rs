use std::iter::repeat_n;

use streambind::prelude::*;
use tokio::time::Instant;

use crate::support::*;

/// Takes as many milliseconds as the number says, in whole hundreds.
#[consumer(name = "f")]
async fn timed(number: u32, State(done): State<Log<u32>>) {
    if number >= 100 {
        advance(u64::from(number / 100 * 100)).await;
    }
    done.push(number);
}

#[tokio::test(start_paused = true)]
async fn as_many_calls_run_at_once_as_concurrency_says() {
    for (concurrency, seconds) in [(1, 12), (4, 3), (100, 1)] {
        let (rig, done, start) = (Rig::default(), Log::<u32>::default(), Instant::now());
        let builder = rig.builder(timed, &format!("default.consumer.concurrency: {concurrency}"));
        let app = builder.state(done.clone()).start().await.unwrap();
        send(&app, [1000; 12]).await;
        done.wait_for(12).await;
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_message_holds_back_no_finished_or_waiting_one() {
    let (rig, done) = (Rig::default(), Log::<u32>::default());
    let app = rig
        .builder(timed, "default.consumer.concurrency: 2")
        .state(done.clone())
        .start()
        .await
        .unwrap();
    send(&app, repeat_n(1, 3000).chain([60_000]).chain(repeat_n(1, 20_000))).await;
    advance(1).await;
    assert_eq!((done.len(), rig.stats("in.g")), (23_000, (0, 1)));
}

#[tokio::test(start_paused = true)]
async fn each_lane_keeps_its_order_while_lanes_run_side_by_side() {
    let (rig, done, start) = (Rig::default(), Log::<u32>::default(), Instant::now());
    rig.faults.with(|script| script.lanes = Some(2));
    let app = rig
        .builder(timed, "default.consumer.concurrency: 8")
        .state(done.clone())
        .start()
        .await
        .unwrap();
    send(&app, [900, 100, 2, 501, 3, 705]).await;
    done.wait_for(6).await;
    assert_eq!((done.take(), start.elapsed().as_secs()), (vec![501, 3, 900, 100, 2, 705], 1));
}

#[tokio::test(start_paused = true)]
async fn slow_jobs_are_shared_evenly_with_an_instance_that_joins_later() {
    let (rig, first, second) = (Rig::default(), Log::<u32>::default(), Log::<u32>::default());
    let app = rig.builder(timed, "").state(first.clone()).start().await.unwrap();
    send(&app, [1000; 20]).await;
    advance(10).await;
    let _other = rig.builder(timed, "").state(second.clone()).start().await.unwrap();
    run_out().await;
    assert_eq!((first.len(), second.len()), (10, 10));
}

#[tokio::test(start_paused = true)]
async fn prefetch_fixes_the_window_for_each_concurrent_call() {
    let rig = Rig::default();
    let builder = rig.builder(timed, "default.consumer: { prefetch: 5, concurrency: 2 }");
    let app = builder.state(Log::<u32>::default()).start().await.unwrap();
    send(&app, [1000; 30]).await;
    advance(10).await;
    assert_eq!(rig.stats("in.g"), (20, 10));
}

#[tokio::test(flavor = "multi_thread")]
async fn blocking_handlers_run_side_by_side_off_the_async_workers() {
    #[consumer(name = "f", blocking)]
    fn meets(
        number: u32,
        State(all): State<std::sync::Arc<std::sync::Barrier>>,
        State(done): State<Log<u32>>,
    ) {
        all.wait();
        done.push(number);
    }
    let (rig, done) = (Rig::default(), Log::<u32>::default());
    let builder = rig.builder(meets, "default.consumer.concurrency: 64").state(done.clone());
    let app =
        builder.state(std::sync::Arc::new(std::sync::Barrier::new(64))).start().await.unwrap();
    send(&app, 0..64).await;
    done.wait_for(64).await;
    assert_eq!(done.take().iter().sum::<u32>(), 63 * 64 / 2);
}

#[tokio::test(start_paused = true)]
async fn an_ordering_key_keeps_each_keys_order_while_keys_run_side_by_side() {
    for key in ["headers.account", "'@parity'"] {
        let (rig, done, start) = (Rig::default(), Log::<u32>::default(), Instant::now());
        let settings =
            format!("default.consumer: {{ concurrency: 8, ordering-key-expression: {key} }}");
        let builder = rig
            .builder(timed, &settings)
            .expression("parity", |number: Message<u32>| number.payload() % 2);
        let app = builder.state(done.clone()).start().await.unwrap();
        let messages =
            [900, 100, 2, 501, 3, 705].map(|n| Message::new(n).with_header("account", n % 2));
        app.bridge().send_all("in", messages).await.unwrap();
        done.wait_for(6).await;
        assert_eq!((done.take(), start.elapsed().as_secs()), (vec![501, 3, 900, 100, 2, 705], 1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_blocking_call_that_timed_out_keeps_its_place_until_it_returns() {
    type Gate = std::sync::Arc<tokio::sync::RwLock<()>>;
    #[consumer(name = "f", blocking)]
    fn hangs(number: u32, State(gate): State<Gate>, State(started): State<Log<u32>>) {
        started.push(number);
        drop(gate.blocking_read());
    }
    let (rig, started, gate) = (Rig::default(), Log::<u32>::default(), Gate::default());
    let closed = gate.write().await;
    let builder =
        rig.builder(hangs, "default.consumer: { timeout: 10ms, back-off-initial-interval: 0 }");
    let app = builder.state(started.clone()).state(gate.clone()).start().await.unwrap();
    send(&app, 0..3).await;
    started.wait_for(1).await;
    streambind::__private::harness::idle(&app).await;
    assert_eq!((started.take(), rig.numbers("in.g.dlq")), (vec![0], vec![0, 1, 2]));
    drop(closed);
}
