use streambind::{IntoFunction, RunningApp, binder::ErrorKind, prelude::*};

use crate::support::*;

type Calls = Log<Vec<u32>>;

async fn start<M>(rig: &Rig, f: impl IntoFunction<M>, consumer: &str) -> (RunningApp, Calls) {
    let (calls, settings) = (Calls::default(), format!("default.consumer: {{ {consumer} }}"));
    (rig.builder(f, &settings).state(calls.clone()).start().await.unwrap(), calls)
}

/// 13 is rejected, and 7 fails once.
#[function(name = "f")]
fn sum(batch: Batch<u32>, State(calls): State<Calls>) -> u32 {
    calls.push(batch.payloads().copied().collect());
    let mut sum = 0;
    for (index, message) in batch.iter().enumerate() {
        match (message.payload(), message.attempt()) {
            (13, _) => batch.fail(index, HandlerError::reject("unlucky")),
            (7, 1) => batch.fail(index, "not yet"),
            (number, _) => sum += number,
        }
    }
    sum
}

#[tokio::test(start_paused = true)]
async fn a_batch_goes_when_it_is_full_or_its_first_message_has_waited() {
    let rig = Rig::default();
    let (app, calls) = start(&rig, sum, "batch-size: 3, batch-timeout: 1s, prefetch: 1").await;
    send(&app, 0..4).await;
    advance(600).await;
    assert_eq!(calls.take(), [[0, 1, 2]]);
    send(&app, [4]).await;
    advance(399).await;
    assert_eq!(calls.len(), 0);
    advance(2).await;
    assert_eq!((calls.take(), rig.numbers("out.g")), (vec![vec![3, 4]], vec![3, 7]));

    send(&app, 100..1000).await;
    run_out().await;
    assert!(calls.take().iter().all(|batch| batch.len() == 3));
}

#[tokio::test(start_paused = true)]
async fn an_item_that_cannot_be_decoded_is_dead_lettered_alone_and_the_rest_keep_their_headers() {
    #[consumer(name = "f")]
    fn pairs(batch: Batch<u32>, State(calls): State<Calls>) {
        calls.push(
            batch
                .iter()
                .flat_map(|m| [*m.payload(), m.headers().get_i64("n").unwrap() as u32])
                .collect(),
        );
        batch.fail(2, HandlerError::reject("the third that came through"));
    }
    let rig = Rig::default();
    let (app, calls) = start(&rig, pairs, "batch-mode: true").await;
    let messages = (1..)
        .zip(["1", "2", "x", "4", "5"])
        .map(|(n, body)| Message::new(body).with_header("n", n));
    app.bridge().send_all("in", messages).await.unwrap();
    run_out().await;
    app.bridge().send("in", "y").await.unwrap();
    run_out().await;
    assert_eq!(calls.take(), [[1, 1, 2, 2, 4, 4, 5, 5]]);
    assert_eq!((rig.texts("in.g.dlq").concat(), rig.stats("in.g")), ("x4y".into(), (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn only_the_items_that_failed_are_retried_and_the_next_batch_waits() {
    let rig = Rig::default();
    let (app, calls) = start(&rig, sum, "batch-size: 4").await;
    send(&app, [1, 7, 13, 2, 3]).await;
    run_out().await;
    assert_eq!(calls.take(), [vec![1, 7, 13, 2], vec![7], vec![3]]);
    assert_eq!((rig.numbers("out.g"), rig.numbers("in.g.dlq")), (vec![3, 7, 3], vec![13]));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_fails_whole_is_halved_until_the_bad_item_is_alone() {
    #[function(name = "f")]
    fn fragile(batch: Batch<u32>, State(calls): State<Calls>) -> Vec<Message<u32>> {
        calls.push(batch.payloads().copied().collect());
        assert!(batch.payloads().all(|number| *number != 5));
        batch.into_iter().collect()
    }
    let rig = Rig::default();
    let (app, calls) = start(&rig, fragile, "max-attempts: 2").await;
    send(&app, 0..8).await;
    run_out().await;
    assert_eq!(Vec::from_iter(calls.take().iter().map(Vec::len)), [8, 8, 4, 4, 2, 1, 1, 2]);
    assert_eq!(
        (rig.numbers("out.g"), rig.numbers("in.g.dlq")),
        (vec![0, 1, 2, 3, 4, 6, 7], vec![5])
    );
}

#[tokio::test(start_paused = true)]
async fn a_batch_waits_for_its_outputs_and_is_recovered_if_one_is_refused() {
    let rig = Rig::default();
    let (app, _) = start(&rig, sum, "").await;
    rig.faults.with(|script| script.withholds_confirms = true);
    send(&app, [1, 13, 2]).await;
    advance(1000).await;
    assert!(rig.stats("in.g").1 >= 2);
    rig.faults.with(|script| script.withholds_confirms = false);
    advance(1).await;
    assert_eq!(rig.stats("in.g"), (0, 0));

    rig.faults.with(|script| script.send_errors.push_back(Some(ErrorKind::Refused)));
    send(&app, [4, 5]).await;
    run_out().await;
    assert_eq!(rig.numbers("in.g.dlq"), [13, 4, 5]);
}

#[tokio::test(start_paused = true)]
async fn one_ack_settles_the_whole_batch_but_for_the_items_that_failed() {
    #[consumer(name = "f")]
    fn later(batch: Batch<u32>, ack: Ack) {
        tokio::spawn(async move {
            advance(5000).await;
            batch.fail(1, "too late for a retry");
            ack.ack();
        });
    }
    let rig = Rig::default();
    let (app, _) = start(&rig, later, "").await;
    send(&app, 0..3).await;
    advance(4000).await;
    assert_eq!(rig.stats("in.g"), (0, 3));
    run_out().await;
    assert_eq!((rig.stats("in.g"), rig.numbers("in.g.dlq")), ((0, 0), vec![1]));
}

#[tokio::test(start_paused = true)]
async fn a_stop_hands_back_what_waits_and_drains_a_partial_batch_from_memory() {
    let rig = Rig::default();
    let (app, _) = start(&rig, sum, "batch-size: 2, batch-timeout: 1h").await;
    send(&app, [1, 7, 3]).await;
    advance(10).await;
    app.shutdown().await.unwrap();
    assert_eq!((rig.numbers("out.g"), rig.numbers("in.g")), (vec![1], vec![7, 3]));

    let calls = Calls::default();
    let yaml = "streambind: { default-binder: memory, bindings.f-in-0: { destination: in, consumer.batch-timeout: 1h } }";
    let app =
        App::builder().config_yaml(yaml).function(sum).state(calls.clone()).start().await.unwrap();
    send(&app, [1, 2]).await;
    app.shutdown().await.unwrap();
    assert_eq!(calls.take().concat(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn with_an_ordering_key_batches_still_fill_and_each_key_keeps_its_order() {
    let rig = Rig::default();
    let (app, calls) =
        start(&rig, sum, "concurrency: 2, batch-size: 50, ordering-key-expression: headers.key")
            .await;
    let messages = (100..1100).map(|n: u32| Message::new(n).with_header("key", n % 100));
    app.bridge().send_all("in", messages).await.unwrap();
    run_out().await;
    let calls = calls.take();
    assert!(calls.len() < 60, "{} calls", calls.len());
    let mut all = calls.concat();
    all.sort_by_key(|number| number % 100);
    assert!(all.len() == 1000 && all.chunks(10).all(|key| key.is_sorted()));
}

#[tokio::test]
async fn batch_mode_and_the_parameter_must_agree() {
    #[consumer(name = "f")]
    fn list(_: Vec<u32>) {}
    let rig = Rig::default();
    assert_has(
        refusal(rig.builder(list, "default.consumer.batch-mode: true")).await,
        &["must take a `Batch<T>`"],
    );
    let wrong = "default.consumer: { batch-mode: false, batch-size: 9000 }";
    assert_has(
        refusal(rig.builder(sum, wrong)).await,
        &["can only be true", "above the limit of 8192"],
    );
}

#[tokio::test(start_paused = true)]
async fn halving_opens_no_circuit_and_does_not_outlast_a_stop() {
    #[consumer(name = "f")]
    async fn slow(batch: Batch<u32>) -> Result<(), &'static str> {
        advance(500).await;
        if batch.payloads().any(|number| *number == 0) { Err("zero") } else { Ok(()) }
    }
    let rig = Rig::default();
    let (app, _) = start(&rig, slow, "circuit-breaker.enabled: true").await;
    send(&app, 0..100).await;
    advance(15_000).await;
    assert_eq!((rig.stats("in.g"), rig.numbers("in.g.dlq")), ((0, 0), vec![0]));
    app.shutdown().await.unwrap();

    let (app, _) = start(&rig, slow, "max-attempts: 1").await;
    send(&app, [0; 100]).await;
    advance(1000).await;
    app.shutdown().await.unwrap();
    assert_eq!(rig.stats("in.g").0 + rig.stats("in.g.dlq").0, 101);
}
