use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream};
use streambind::{IntoFunction, RunningApp, prelude::*};

use crate::support::*;

#[derive(Clone, Default)]
struct Counter(Arc<AtomicU32>);

impl Counter {
    fn next(&self) -> u32 {
        self.0.fetch_add(1, Relaxed)
    }
}

async fn start<M>(rig: &Rig, supplier: impl IntoFunction<M>, yaml: &str) -> (RunningApp, Counter) {
    let counter = Counter::default();
    let builder = App::builder()
        .binder("memory", rig.faults.around(rig.broker.binder()))
        .default_binder("memory");
    let base = "streambind: { memory.binder.drain-on-shutdown: false, default: { destination: out, producer.required-groups: g } }";
    let builder =
        builder.config_yaml(base).config_yaml(yaml).function(supplier).state(counter.clone());
    (builder.start().await.unwrap(), counter)
}

#[supplier]
fn counts(State(counter): State<Counter>) -> u32 {
    counter.next()
}

#[supplier]
fn endless(State(counter): State<Counter>) -> impl Stream<Item = u32> {
    stream::repeat_with(move || counter.next())
}

#[tokio::test(start_paused = true)]
async fn the_poller_sets_the_pace() {
    let own = "streambind.bindings.counts-out-0.producer.poller";
    for (yaml, sent) in [
        (String::new(), 11),
        ("spring.integration.poller.fixed-delay: 5s".into(), 3),
        ("spring.cloud.stream.poller.fixed-delay: 2000".into(), 6),
        (format!("{own}: {{ initial-delay: 8s, max-messages-per-poll: 4 }}"), 12),
        (format!("{own}.initial-delay: 8s\nspring.integration.poller.fixed-delay: 5s"), 3),
    ] {
        let rig = Rig::default();
        let _app = start(&rig, counts, &yaml).await;
        advance(10_500).await;
        assert_eq!(rig.numbers("out.g"), Vec::from_iter(0..sent), "{yaml}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_poll_ends_at_none_an_error_or_a_panic_and_the_next_one_comes() {
    #[supplier]
    async fn moody(State(counter): State<Counter>) -> anyhow::Result<Option<u32>> {
        match counter.next() {
            2 | 8.. => Ok(None),
            4 => anyhow::bail!("no stock"),
            6 => std::panic::resume_unwind(Box::new("boom")),
            number => Ok(Some(number)),
        }
    }
    let rig = Rig::default();
    let (app, _) = start(&rig, moody, "streambind.poller.max-messages-per-poll: -1").await;
    advance(500).await;
    for (sent, problem) in [
        (&[0, 1][..], ""),
        (&[0, 1, 3], "no stock"),
        (&[0, 1, 3, 5], "boom"),
        (&[0, 1, 3, 5, 7], ""),
    ] {
        assert_eq!((&rig.numbers("out.g")[..], app.health().is_up()), (sent, problem.is_empty()));
        assert_has(problems(&app), &[problem]);
        advance(1000).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_running_at_shutdown_has_its_result_sent() {
    #[supplier]
    async fn takes_its_time() -> u32 {
        advance(3000).await;
        7
    }
    let rig = Rig::default();
    let (app, _) = start(&rig, takes_its_time, "").await;
    advance(1000).await;
    app.shutdown().await.unwrap();
    assert_eq!(rig.numbers("out.g"), [7]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_runs_no_further_ahead_than_the_broker_allows() {
    let rig = Rig::default();
    let (app, counter) = start(&rig, endless, "").await;
    run_out().await;
    assert_eq!(rig.numbers("out.g"), Vec::from_iter(0..10_000));
    assert!(counter.next() < 12_000);
    assert_has(app.shutdown().await.unwrap_err(), &["endless-out-0", "were not confirmed"]);
}

#[tokio::test(start_paused = true)]
async fn each_item_of_a_slow_stream_goes_at_once_and_a_failed_one_ends_nothing() {
    #[supplier]
    async fn trickle(
        State(counter): State<Counter>,
    ) -> Result<impl Stream<Item = Result<Option<Message<u32>>, String>>, String> {
        if counter.next() == 0 {
            return Err("not yet".into());
        }
        Ok(stream::iter(0..).then(|number| async move {
            advance(1000).await;
            if number == 1 {
                Err("bad item".into())
            } else {
                Ok((number != 2).then(|| Message::new(number)))
            }
        }))
    }
    let rig = Rig::default();
    let (app, _) = start(&rig, trickle, "").await;
    advance(5500).await;
    assert_eq!(rig.numbers("out.g"), [0, 3]);
    app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_nothing_but_errors_is_no_hot_loop() {
    #[supplier]
    fn broken(State(counter): State<Counter>) -> impl Stream<Item = Result<u32, String>> {
        stream::repeat_with(move || Err(format!("error {}", counter.next())))
    }
    let (_app, counter) = start(&Rig::default(), broken, "").await;
    advance(10_000).await;
    assert!(counter.next() < 1020);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_stream_ends_the_app_after_what_came_before_it() {
    #[supplier]
    fn doomed() -> impl Stream<Item = u32> {
        stream::iter(0..).map(|number| {
            if number < 3 { number } else { std::panic::resume_unwind(Box::new("boom")) }
        })
    }
    let rig = Rig::default();
    let (app, _) = start(&rig, doomed, "").await;
    assert_has(app.stopped().await.unwrap_err(), &["doomed-out-0", "boom"]);
    assert_eq!(rig.numbers("out.g"), [0, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn cron_and_a_fixed_rate_keep_their_times_however_long_a_poll_takes() {
    #[supplier]
    async fn slow(State(counter): State<Counter>) -> u32 {
        advance(2000).await;
        counter.next()
    }
    let rig = Rig::default();
    let _app = start(&rig, slow, "spring.integration.poller.fixed-rate: 5s").await;
    advance(60_500).await;
    assert_eq!(rig.stats("out.g").0, 12);

    // The first comes within 10 s, as the real clock has it.
    let rig = Rig::default();
    let yaml = "streambind.default.producer.poller: { cron: '0/10 * * * * ?', initial-delay: 1h }";
    let (_app, counter) = start(&rig, counts, yaml).await;
    advance(10_100).await;
    assert!(counter.next() >= 1);
    let before = rig.stats("out.g").0;
    advance(605_000).await;
    assert!((60..=61).contains(&(rig.stats("out.g").0 - before)));
}

#[tokio::test(start_paused = true)]
async fn a_supplier_that_is_paused_or_not_started_sends_nothing_and_a_stream_goes_on_where_it_was()
{
    #[supplier(name = "counts")]
    fn ticks(State(counter): State<Counter>) -> impl Stream<Item = u32> {
        stream::repeat(()).then(|()| advance(1000)).map(move |()| counter.next())
    }
    let (rigs, yaml) =
        ([Rig::default(), Rig::default()], "streambind.default.producer.auto-startup: false");
    for (rig, (app, _)) in
        rigs.iter().zip([start(&rigs[0], counts, yaml).await, start(&rigs[1], ticks, yaml).await])
    {
        let bindings = app.bindings();
        run_out().await;
        assert_eq!(rig.stats("out.g").0, 0);
        for is_stopped in [false, true] {
            bindings.start("counts-out-0").await.unwrap();
            advance(2500).await;
            let name = "counts-out-0";
            if is_stopped { bindings.stop(name).await } else { bindings.pause(name).await }
                .unwrap();
            run_out().await;
        }
        assert_eq!(rig.numbers("out.g"), [0, 1, 2, 3, 4, 5][..rig.stats("out.g").0]);
        assert_eq!(rig.stats("out.g").0, 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_supplier_can_have_several_outputs_and_choose_destinations() {
    #[supplier(outputs = 2)]
    fn spread() -> impl Stream<Item = (u32, Message<u32>)> {
        stream::iter([1, 2]).map(|n| (n, Message::new(n).with_destination(format!("n{n}"))))
    }
    let rig = Rig::default();
    let (app, _) = start(&rig, spread, "").await;
    run_out().await;
    app.shutdown().await.unwrap();
    assert_eq!(
        ["out.g", "n1.g", "n2.g"].map(|queue| rig.numbers(queue)),
        [vec![1, 2], vec![1], vec![2]]
    );
}
