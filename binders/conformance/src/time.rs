//! Cases about delays, timeouts and going back. A binder must serve each or refuse it.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use streambind_runtime::{
    __private::harness,
    Ack, Function, HandlerError, Message, RunningApp, SendErrorKind,
    binder::{Capabilities, Queue},
};
use tokio::sync::mpsc;

use crate::case::{Case, connection, take};

const IN: &str = "destination: $in, group: $g";
const OUT: &str = "out: { destination: $in, producer.required-groups: $g }";

fn capabilities(app: &RunningApp) -> Capabilities {
    harness::binder(app).capabilities()
}

/// Its payload is its delay. Returns whether the binder took it.
async fn delay(app: &RunningApp, millis: u32) -> bool {
    let message =
        Message::new(millis).with_id(format!("after {millis}")).with_key("k").with_header("h", 7);
    let sent =
        app.bridge().send("out", message.with_delay(Duration::from_millis(millis.into()))).await;
    let expected = (!capabilities(app).has_delays).then_some(SendErrorKind::Refused);
    assert_eq!(sent.as_ref().err().map(|error| error.kind()), expected, "{sent:?}");
    sent.is_ok()
}

pub async fn a_delayed_message_is_never_early_and_holds_no_other_up(case: Case) {
    let ((_app, mut inbox), sender) = (case.collector(IN).await, case.sender(OUT).await);
    if !delay(&sender, 3_600_000).await {
        return;
    }
    let mut waiting = Vec::new();
    for millis in [1500, 700, 130, 26, 1] {
        waiting.push((millis, Instant::now()));
        delay(&sender, millis).await;
    }
    while !waiting.is_empty() {
        let message = inbox.recv().await.expect("the app runs");
        let index = waiting.iter().position(|(millis, _)| millis == message.payload());
        let (millis, sent) = waiting.swap_remove(index.expect("one that is due, once"));
        assert!(sent.elapsed() >= Duration::from_millis(millis.into()), "{millis} ms is early");
        assert_eq!(
            (message.id().to_string(), message.key()),
            (format!("after {millis}"), Some(&b"k"[..]))
        );
        assert_eq!(message.headers().get_i64("h"), Some(7));
        let traces = ["delay", "death"];
        assert!(
            !message
                .headers()
                .iter()
                .any(|(name, _)| traces.iter().any(|trace| name.contains(trace))),
            "{message:?}"
        );
    }
}

pub async fn a_delayed_message_outlives_the_app_that_sent_it(case: Case) {
    let (sender, start) = (case.sender(OUT).await, Instant::now());
    if delay(&sender, 1000).await {
        sender.shutdown().await.expect("a clean stop");
        let (_app, mut inbox) = case.collector(IN).await;
        assert_eq!(take(&mut inbox, 1).await, [1000]);
        assert!(start.elapsed() >= Duration::from_secs(1));
    }
}

pub async fn a_delayed_retry_is_for_its_group_alone_and_lets_later_messages_go_on(case: Case) {
    let (seen, mut calls) = mpsc::unbounded_channel();
    let picky = Function::consumer("picky", move |message: Message<u32>| {
        let _ = seen.send((
            *message.payload(),
            message.attempt(),
            message.id().clone(),
            Instant::now(),
        ));
        let result =
            if *message.payload() == 0 { Err(HandlerError::from("not yet")) } else { Ok(()) };
        async { result }
    });
    let (other, mut inbox) = case.collector("destination: $in, group: $other").await;
    let retries = "consumer: { retry-mode: delayed, back-off-initial-interval: 300 }";
    let started = case.builder(&format!("picky-in-0: {{ {IN}, {retries} }}"), picky).start().await;
    if !capabilities(&other).has_delays {
        return assert!(started.expect_err("a refusal").to_string().contains("retry-mode"));
    }
    let app = started.expect("the app starts");
    case.send(&app, "in", 0..2).await;
    let mut all = Vec::new();
    for expected in [(0, 1), (1, 1), (0, 2), (0, 3)] {
        all.push(calls.recv().await.expect("a call"));
        assert_eq!(all.last().map(|call| (call.0, call.1)), Some(expected));
    }
    assert!(
        all[2].3 - all[0].3 >= Duration::from_millis(300)
            && all[3].3 - all[2].3 >= Duration::from_millis(600)
    );
    app.shutdown().await.expect("a clean stop");

    let (connection, source) = (connection(&other).await, case.source("in", "g"));
    let letters = connection.browse(Queue::DeadLetters(&source), 10).await.expect("a list");
    let described =
        letters.iter().map(|letter| (&letter.id, letter.headers.get_i64("x-exception-attempts")));
    assert_eq!(Vec::from_iter(described), [(&all[0].2, Some(3))]);
    case.send(&other, "in", 2..3).await;
    assert_eq!(take(&mut inbox, 3).await, [0, 1, 2]);
}

pub async fn an_unsettled_message_returns_after_its_visibility_timeout(case: Case) {
    let (seen, mut calls) = mpsc::unbounded_channel();
    let parks = Function::consumer("parks", move |message: Message<u32>, ack: Ack| {
        let _ = seen.send((message.redelivered(), ack));
        async { Ok(()) }
    });
    let (reader, binding) = (
        case.sender("").await,
        format!("parks-in-0: {{ {IN}, consumer.visibility-timeout: 500ms }}"),
    );
    let started = case.builder(&binding, parks).start().await;
    if capabilities(&reader).settles_in_order {
        return assert!(started.expect_err("a refusal").to_string().contains("visibility-timeout"));
    }
    let (app, start) = (started.expect("the app starts"), Instant::now());
    case.send(&app, "in", 0..1).await;
    let (first, second) =
        (calls.recv().await.expect("a call"), calls.recv().await.expect("a call"));
    assert!(!first.0 && second.0 && start.elapsed() >= Duration::from_millis(500));
    first.1.reject();
    second.1.ack();
    drop(calls);
    app.shutdown().await.expect("a clean stop");
    assert_eq!(
        app.metrics("parks-in-0").expect("counts").dead_lettered,
        0,
        "a late word counts for nothing"
    );
}

pub async fn a_group_rewinds_to_a_time_and_to_the_start(mut case: Case) {
    let can_rewind = case.retain();
    let (app, mut inbox) = case.collector(IN).await;
    let rewind = async |since| app.bindings().rewind("collect-in-0", since).await;
    case.send(&app, "in", 0..3).await;
    assert_eq!(take(&mut inbox, 3).await, [0, 1, 2]);
    // A broker may count in milliseconds.
    let middle = SystemTime::now() + Duration::from_millis(2);
    while SystemTime::now() < middle + Duration::from_millis(2) {
        tokio::task::yield_now().await;
    }
    case.send(&app, "in", 3..5).await;
    assert_eq!(take(&mut inbox, 2).await, [3, 4]);
    if can_rewind {
        for (since, first) in
            [(middle, 3), (UNIX_EPOCH, 0), (middle + Duration::from_secs(3600), 5)]
        {
            rewind(since).await.expect("it rewinds");
            assert_eq!(take(&mut inbox, 5 - first as usize).await, Vec::from_iter(first..5));
        }
    } else {
        assert!(rewind(middle).await.expect_err("a refusal").to_string().contains("cannot rewind"));
    }
    case.send(&app, "in", 5..6).await;
    assert_eq!(take(&mut inbox, 1).await, [5]);
}
