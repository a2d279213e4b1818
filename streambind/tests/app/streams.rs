use std::{collections::HashMap, future::ready};

use futures_util::stream::{self, BoxStream};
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

async fn work(number: &u32) -> Result<u32, String> {
    advance(u64::from(*number)).await;
    if *number == 13 { Err("unlucky".into()) } else { Ok(*number) }
}

#[tokio::test(start_paused = true)]
async fn an_error_fails_its_own_input_however_work_overlaps() {
    #[function(name = "f")]
    fn shaped(
        numbers: Inputs<u32>,
        State(shape): State<u8>,
    ) -> BoxStream<'static, Result<u32, String>> {
        let own = async |number: Held<u32>| work(&number).await;
        let keeping = async |(mut numbers, _last): (Inputs<u32>, Option<Held<u32>>)| {
            let number = numbers.next().await?;
            Some((work(&number).await, (numbers, Some(number))))
        };
        match shape {
            0 => numbers.then(own).boxed(),
            1 => numbers.map(own).buffered(4).boxed(),
            2 => numbers.map(own).buffer_unordered(4).boxed(),
            _ => stream::unfold((numbers, None), keeping).boxed(),
        }
    }
    for (shape, sent) in (0..4u8)
        .flat_map(|shape| [[50, 13, 5], [20, 100, 13], [13, 1, 2]].map(|sent| (shape, sent)))
    {
        let rig = Rig::default();
        let app =
            rig.builder(shaped, "default.consumer.prefetch: 9").state(shape).start().await.unwrap();
        send(&app, sent).await;
        advance(10_000).await;
        let _ = app.shutdown().await;
        let mut failed = rig.numbers("in.g.dlq");
        failed.retain(|number| shape == 0 || *number == 13);
        assert_eq!((rig.stats("out.g").0, failed), (2, vec![13]), "{shape} {sent:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_output_fails_only_the_input_that_it_came_from() {
    #[function(name = "f")]
    fn each(numbers: Inputs<u32>) -> impl Stream<Item = u32> {
        numbers.map(Held::into_inner)
    }
    let rig = Rig::default();
    let app = rig.start(each, "").await;
    let errors = (0..=2000).map(|number| (number == 2000).then_some(ErrorKind::Refused));
    rig.faults.with(|script| script.send_errors.extend(errors));
    send(&app, 0..3000).await;
    run_out().await;
    assert_eq!((rig.stats("out.g").0, rig.numbers("in.g.dlq")), (2999, vec![2000]));
}

#[tokio::test(start_paused = true)]
async fn what_a_stream_leaves_unanswered_at_its_end_comes_again() {
    #[function(name = "f")]
    fn one_of_four(numbers: Inputs<u32>) -> impl Stream<Item = Result<u32, String>> {
        numbers.map(async |number| work(&number).await).buffer_unordered(4).take(1)
    }
    let rig = Rig::default();
    let app = rig.start(one_of_four, "default.consumer.prefetch: 9").await;
    send(&app, [10, 20, 30, 40]).await;
    run_out().await;
    let mut sent = rig.numbers("out.g");
    sent.sort_unstable();
    assert_eq!((sent, rig.stats("in.g")), (vec![10, 20, 30, 40], (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_window_that_sends_nothing_at_a_stop_is_handed_back_whether_or_not_its_stream_ends() {
    #[function(name = "f")]
    fn tens(numbers: Inputs<u32>, State(goes_on): State<usize>) -> impl Stream<Item = u32> {
        let mut sum = 0;
        let sums = numbers.filter_map(move |number| {
            sum += *number;
            ready((sum >= 10).then(|| std::mem::take(&mut sum)))
        });
        sums.chain(stream::pending().take(goes_on))
    }
    for (goes_on, mode, queue) in
        [(0usize, "auto", "in.g"), (1, "auto", "in.g"), (0, "none", "in.g.dlq")]
    {
        let (rig, settings) = (Rig::default(), format!("default.consumer.ack-mode: {mode}"));
        let app = rig.builder(tens, &settings).state(goes_on).start().await.unwrap();
        send(&app, [4, 6, 1, 2]).await;
        advance(10).await;
        app.shutdown().await.unwrap();
        assert_eq!((rig.numbers("out.g"), rig.numbers(queue)), (vec![10], vec![1, 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_connection_no_window_counts_an_input_twice() {
    let rig = Rig::default();
    let app = rig.start(threes, "").await;
    send(&app, [1, 10]).await;
    advance(10).await;
    rig.broker.disconnect_all();
    advance(5000).await;
    app.shutdown().await.unwrap();
    assert_eq!(rig.numbers("out.g"), [11, 11]);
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
async fn a_filter_that_fills_the_window_goes_on_and_is_told_how_to_avoid_dead_letters() {
    #[function(name = "f")]
    fn rare(numbers: Inputs<u32>) -> impl Stream<Item = u32> {
        numbers.map(Held::into_inner).filter(|number| ready(*number == 24))
    }
    let (rig, log) = (Rig::default(), Captured::start());
    let app = rig.start(rare, "default.consumer.prefetch: 10").await;
    send(&app, 0..25).await;
    run_out().await;
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![24], (0, 0)));
    assert_eq!(rig.numbers("in.g.dlq"), Vec::from_iter(0..20));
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

#[tokio::test(start_paused = true)]
async fn a_backlog_in_memory_is_drained_through_a_window_that_it_overfills() {
    #[consumer(name = "f")]
    fn all(numbers: Inputs<u32>, State(sizes): State<Log<usize>>) -> impl Stream<Item = ()> {
        numbers.chunks(1000).map(move |window| sizes.push(window.len()))
    }
    let yaml = "streambind: { default-binder: memory, bindings.f-in-0: { destination: in, consumer.prefetch: 10 } }";
    let sizes = Log::<usize>::default();
    let app =
        App::builder().config_yaml(yaml).function(all).state(sizes.clone()).start().await.unwrap();
    send(&app, 0..95).await;
    app.shutdown().await.unwrap();
    assert_eq!(sizes.take().iter().sum::<usize>(), 95);
}
