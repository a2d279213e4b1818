use std::{collections::HashMap, future::ready};

use futures_util::stream;
use streambind::{binder::ErrorKind, prelude::*, testing::TestApp};

use crate::support::*;

/// Drops each input at once, which is the least care that a function can take.
#[function(name = "f")]
fn threes(numbers: Inputs<u32>) -> impl Stream<Item = Result<u32, String>> {
    numbers.map(Held::into_inner).chunks(3).map(|window| {
        assert!(!window.contains(&666));
        if window.contains(&13) { Err("unlucky".into()) } else { Ok(window.iter().sum()) }
    })
}

#[tokio::test(start_paused = true)]
async fn inputs_are_acknowledged_only_once_their_window_is_confirmed() {
    let rig = Rig::default();
    let app = rig.start(threes, "").await;
    rig.faults.with(|script| script.withholds_confirms = true);
    send(&app, 1..=4).await;
    advance(1000).await;
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![6], (0, 4)));
    rig.faults.with(|script| script.withholds_confirms = false);
    advance(1000).await;
    assert_eq!(rig.stats("in.g"), (0, 1));

    app.shutdown().await.unwrap();
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![6, 4], (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn no_kind_of_failure_ends_the_binding_or_loses_an_input() {
    let rig = Rig::default();
    let app = rig.start(threes, "").await;
    app.bridge().send("in", "x").await.unwrap();
    send(&app, [1, 13, 2, 1, 1, 1, 3, 666, 4, 2, 2, 2]).await;
    run_out().await;
    rig.faults.with(|script| script.send_errors.push_back(Some(ErrorKind::Refused)));
    send(&app, [7, 8, 9]).await;
    run_out().await;
    send(&app, [3, 3, 3]).await;
    run_out().await;
    assert_eq!(rig.texts("in.g.dlq").join(" "), "x 1 13 2 3 666 4 7 8 9");
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![3, 6, 9], (0, 0)));
    assert_has(rig.errors(), &["cannot decode", "unlucky", "panicked", "an output was refused"]);
}

#[tokio::test(start_paused = true)]
async fn an_input_that_is_still_held_waits_though_later_ones_have_had_their_output() {
    #[function(name = "f")]
    fn pairs(numbers: Inputs<u32>) -> impl Stream<Item = Option<u32>> {
        let mut open = HashMap::<u32, Held<u32>>::new();
        numbers.map(move |number| match open.remove(&(*number % 10)) {
            Some(first) => Some(*first + *number),
            None => open.insert(*number % 10, number).map(|_| 0),
        })
    }
    let rig = Rig::default();
    let app = rig.start(pairs, "").await;
    for (sent, unacked) in [(&[1, 2, 12][..], 3), (&[11], 0)] {
        send(&app, sent.to_vec()).await;
        advance(1000).await;
        assert_eq!(rig.stats("in.g"), (0, unacked));
    }
    assert_eq!(rig.numbers("out.g"), [14, 12]);
}

#[tokio::test(start_paused = true)]
async fn an_error_fails_its_own_input_when_work_finishes_out_of_order() {
    async fn work(number: Held<u32>) -> Result<u32, String> {
        advance(u64::from(*number)).await;
        if *number == 13 { Err("unlucky".into()) } else { Ok(*number) }
    }
    #[function(name = "f")]
    fn unordered(numbers: Inputs<u32>) -> impl Stream<Item = Result<u32, String>> {
        numbers.map(work).buffer_unordered(4)
    }
    #[function(name = "f")]
    fn ordered(numbers: Inputs<u32>) -> impl Stream<Item = Result<u32, String>> {
        numbers.map(work).buffered(4)
    }
    let rigs = [Rig::default(), Rig::default()];
    for app in [rigs[0].start(unordered, "").await, rigs[1].start(ordered, "").await] {
        send(&app, [50, 13, 5]).await;
        run_out().await;
    }
    assert_eq!((rigs[0].numbers("out.g"), rigs[0].numbers("in.g.dlq")), (vec![5, 50], vec![13]));
    assert!(rigs[1].numbers("out.g") == [50, 5] && rigs[1].numbers("in.g.dlq").contains(&13));
}

#[tokio::test(start_paused = true)]
async fn state_lasts_across_messages_and_inputs_and_one_input_can_be_failed() {
    #[function(name = "f")]
    async fn balance(
        changes: Inputs<OneOf<u32, u32>>,
    ) -> Result<impl Stream<Item = Option<u32>>, String> {
        let mut total = 0;
        Ok(changes.map(move |change| {
            match *change {
                OneOf::First(added) => total += added,
                OneOf::Second(taken) if taken <= total => total -= taken,
                _ => {
                    change.fail("overdrawn");
                    return None;
                }
            }
            Some(total)
        }))
    }
    let (rig, log) = (Rig::default(), Captured::start());
    let app = rig
        .start(balance, "bindings.f-in-1: { destination: take, group: g, consumer.concurrency: 2 }")
        .await;
    for (destination, amount) in [("in", 5), ("take", 9), ("take", 2), ("in", 1)] {
        app.bridge().send(destination, amount).await.unwrap();
        run_out().await;
    }
    assert_eq!((rig.numbers("out.g"), rig.numbers("take.g.dlq")), (vec![5, 3, 4], vec![9]));
    assert_has(log.text(), &["concurrency: has no effect on a function over a stream"]);
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_fills_the_window_is_flushed_and_told_how_to_avoid_that() {
    #[function(name = "f")]
    fn rare(numbers: Inputs<u32>) -> impl Stream<Item = u32> {
        numbers.map(Held::into_inner).filter(|number| ready(*number == 24))
    }
    let (rig, log) = (Rig::default(), Captured::start());
    let app = rig.start(rare, "default.consumer.prefetch: 10").await;
    send(&app, 0..25).await;
    run_out().await;
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![24], (0, 0)));
    assert_has(log.text(), &["yield `None` for those that it skips"]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_never_ends_holds_up_a_stop_only_until_its_next_item() {
    #[function(name = "f")]
    fn each_second(numbers: Inputs<u32>) -> impl Stream<Item = u32> {
        let ticks = stream::repeat(()).then(|()| advance(1000)).map(|()| None);
        let mut sum = 0;
        stream::select(numbers.map(Some), ticks).filter_map(move |next| {
            sum += next.as_deref().unwrap_or(&0);
            ready(next.is_none().then(|| std::mem::take(&mut sum)))
        })
    }
    let rig = Rig::default();
    let app = rig.start(each_second, "").await;
    send(&app, [1, 2]).await;
    advance(10).await;
    app.shutdown().await.unwrap();
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![3], (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_function_that_cannot_start_keeps_its_inputs_and_is_called_again() {
    #[consumer(name = "f")]
    fn fussy(
        numbers: Inputs<u32>,
        State(calls): State<Log<()>>,
    ) -> Result<impl Stream<Item = ()>, String> {
        calls.push(());
        if calls.len() < 5 { Err("no database".into()) } else { Ok(numbers.take(1).map(drop)) }
    }
    let (rig, calls) = (Rig::default(), Log::<()>::default());
    for (millis, left) in [(1500, 3), (60_000, 0)] {
        let app = rig.builder(fussy, "").state(calls.clone()).start().await.unwrap();
        send(&app, 0..left as u32).await;
        advance(millis).await;
        assert_eq!(problems(&app).contains("no database"), left > 0);
        app.shutdown().await.unwrap();
        assert_eq!((rig.stats("in.g"), rig.stats("in.g.dlq")), ((left, 0), (0, 0)));
    }
}

#[tokio::test]
async fn windows_in_memory_are_flushed_along_the_whole_chain_and_a_consumer_has_no_output() {
    #[consumer]
    fn store(sums: Inputs<u32>, State(seen): State<Log<Vec<u32>>>) -> impl Stream<Item = ()> {
        sums.chunks(10).map(move |window| seen.push(window.iter().map(|sum| **sum).collect()))
    }
    let yaml = "streambind: { default-binder: memory, bindings: { f-in-0.destination: in, f-out-0.destination: sums, store-in-0.destination: sums } }";
    let seen = Log::<Vec<u32>>::default();
    let builder =
        || App::builder().config_yaml(yaml).function(threes).function(store).state(seen.clone());
    let app = builder().start().await.unwrap();
    assert_eq!(app.bindings().states("store-out-0"), []);
    send(&app, 1..=4).await;
    app.shutdown().await.unwrap();
    assert_eq!(seen.take().concat(), [6, 4]);

    let app = TestApp::start(builder()).await.unwrap();
    for number in 1..=4 {
        app.send("in", number).await;
    }
    assert_eq!((app.received::<u32>("sums").await, seen.len()), (vec![6], 0));
}
