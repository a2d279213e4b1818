use streambind::{binder::ErrorKind, prelude::*};
use tokio::time::Instant;

use crate::support::*;

type Calls = Log<(u32, u32, Instant)>;

/// Fails on each number below 100.
#[consumer(name = "f")]
fn failing(message: Message<u32>, State(calls): State<Calls>) -> anyhow::Result<()> {
    calls.push((*message.payload(), message.attempt(), Instant::now()));
    anyhow::ensure!(*message.payload() >= 100, anyhow::anyhow!("disk full").context("cannot save"));
    Ok(())
}

/// Each call's number, attempt and second.
async fn calls(rig: &Rig, settings: &str, numbers: &[u32], seconds: u64) -> Vec<(u32, u32, u64)> {
    let (calls, start) = (Calls::default(), Instant::now());
    let app = rig.builder(failing, settings).state(calls.clone()).start().await.unwrap();
    send(&app, numbers.to_vec()).await;
    advance(seconds * 1000).await;
    app.shutdown().await.unwrap();
    calls.take().into_iter().map(|(n, attempt, at)| (n, attempt, (at - start).as_secs())).collect()
}

#[tokio::test(start_paused = true)]
async fn by_default_there_are_three_attempts_that_hold_up_the_next_message() {
    let calls = calls(&Rig::default(), "", &[1, 100], 60).await;
    assert_eq!(calls, [(1, 1, 0), (1, 2, 1), (1, 3, 3), (100, 1, 3)]);
}

#[tokio::test(start_paused = true)]
async fn waits_grow_by_the_multiplier_up_to_the_limit() {
    let settings = "default.consumer: { max-attempts: 5, back-off-initial-interval: 2s, back-off-multiplier: 3, back-off-max-interval: 10000 }";
    let seconds: Vec<_> =
        calls(&Rig::default(), settings, &[1], 60).await.iter().map(|call| call.2).collect();
    assert_eq!(seconds, [0, 2, 8, 18, 28]);
}

#[tokio::test(start_paused = true)]
async fn a_requeue_backs_off_more_each_time_and_lets_later_messages_by() {
    let rig = Rig::default();
    let calls =
        calls(&rig, "default.consumer: { max-attempts: 1, recoverer: requeue }", &[1, 100], 10)
            .await;
    assert_eq!(calls, [(1, 1, 0), (100, 1, 0), (1, 1, 1), (1, 1, 3), (1, 1, 7)]);
    assert_eq!(rig.stats("in.g"), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_requeue_with_no_back_off_is_still_no_hot_loop() {
    let settings =
        "default.consumer: { max-attempts: 1, recoverer: requeue, back-off-initial-interval: 0 }";
    assert!((50..=101).contains(&calls(&Rig::default(), settings, &[1], 1).await.len()));
}

#[tokio::test(start_paused = true)]
async fn where_errors_are_not_retryable_by_default_one_can_opt_in() {
    #[consumer(name = "f")]
    fn picky(number: u32, State(calls): State<Log<u32>>) -> Result<(), HandlerError> {
        calls.push(number);
        Err(if number == 1 { "plain".into() } else { HandlerError::retry("opted in") })
    }
    let (rig, calls) = (Rig::default(), Log::<u32>::default());
    let builder = rig.builder(picky, "default.consumer.default-retryable: false");
    let app = builder.state(calls.clone()).start().await.unwrap();
    send(&app, [1, 2]).await;
    run_out().await;
    assert_eq!((calls.take(), rig.numbers("in.g.dlq")), (vec![1, 2, 2, 2], vec![1, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_keeps_the_message_and_says_what_failed() {
    let rig = Rig::default();
    let app = rig.builder(failing, "").state(Calls::default()).start().await.unwrap();
    app.bridge()
        .send("in", Message::new(1).with_key("k").with_header("tenant", "acme"))
        .await
        .unwrap();
    run_out().await;
    let letter = &rig.messages("in.g.dlq")[0];
    assert_eq!(letter.key.as_deref(), Some(b"k".as_slice()));
    for (name, value) in [
        ("tenant", "acme"),
        ("contentType", "application/json"),
        ("x-exception-message", "cannot save"),
        ("x-exception-stacktrace", "cannot save: disk full"),
        ("x-original-group", "g"),
    ] {
        assert_eq!(letter.headers.get_str(name), Some(value));
    }
    let metrics = app.metrics("f-in-0").unwrap();
    assert_eq!((metrics.received, metrics.retried, metrics.dead_lettered), (1, 2, 1));
}

#[tokio::test(start_paused = true)]
async fn while_dead_lettering_fails_the_message_is_held_and_health_says_why() {
    for kind in [ErrorKind::Transient, ErrorKind::Refused, ErrorKind::Fatal] {
        let (rig, calls) = (Rig::default(), Calls::default());
        rig.faults.with(|script| script.dead_letter_error = Some(kind));
        let builder = rig.builder(failing, "default.consumer.max-attempts: 1");
        let app = builder.state(calls.clone()).start().await.unwrap();
        send(&app, [1, 100]).await;
        advance(60_000).await;
        assert_eq!((rig.stats("in.g"), calls.len()), ((0, 1), 2), "{kind:?}");
        assert_has(problems(&app), &["f-in-0", "scripted"]);
        assert!(
            (2..20).contains(&rig.faults.with(|script| script.dead_letter_attempts)),
            "{kind:?}"
        );

        rig.faults.with(|script| script.dead_letter_error = None);
        run_out().await;
        assert_eq!((rig.stats("in.g"), rig.numbers("in.g.dlq"), calls.len()), ((0, 0), vec![1], 2));
        assert_eq!(problems(&app), "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_recoverer_function_gets_the_message_and_the_error() {
    #[consumer]
    fn on_error(failed: ErrorMessage, State(log): State<Log<String>>) {
        let message = failed.message();
        log.push(format!(
            "{} {:?} {} {:#}",
            failed.binding(),
            message.payload(),
            message.attempt(),
            failed.error()
        ));
    }
    let (rig, log) = (Rig::default(), Log::<String>::default());
    let builder =
        rig.builder(failing, "default.error-handler-definition: onError").function(on_error);
    let app = builder.state(Calls::default()).state(log.clone()).start().await.unwrap();
    send(&app, [1]).await;
    run_out().await;
    assert_eq!(log.take(), [r#"f-in-0 b"1" 3 cannot save: disk full"#]);
}
