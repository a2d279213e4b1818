//! Cases that run whole apps on the binder.

use std::collections::BTreeSet;

use streambind_runtime::{
    Bytes, Function, HandlerError, Message, Outputs, SendErrorKind, binder::Queue,
};
use tokio::sync::mpsc;

use crate::case::{Case, connection, take};

const RELAY: &str = "relay-in-0: { destination: $in, group: $g }, relay-out-0.destination: $out";

fn relay() -> Function {
    Function::function("relay", |number: u32| async move { Ok(Outputs::value(number)) })
}

pub async fn each_group_gets_every_message_and_its_members_compete(case: Case) {
    // Each member keeps its first message until the other has one, which shows that both get work.
    let both_at_work = std::sync::Arc::new(tokio::sync::Barrier::new(2));
    let (seen, mut shared) = mpsc::unbounded_channel();
    let mut members = Vec::new();
    for _ in 0..2 {
        let (seen, first) = (seen.clone(), parking_lot::Mutex::new(Some(both_at_work.clone())));
        let member = Function::consumer("member", move |message: Message<u32>| {
            let (first, _) = (first.lock().take(), seen.send(message));
            async move {
                if let Some(barrier) = first {
                    barrier.wait().await;
                }
                Ok(())
            }
        });
        let binding =
            "member-in-0: { destination: $in, group: $shared, consumer.instance-count: 2 }";
        members.push(case.start(binding, member).await);
    }
    let (other, mut alone) = case.collector("destination: $in, group: $alone").await;
    // Keys spread them over the partitions of a broker that has some.
    let keyed = (0..200).map(|number: u32| Message::new(number).with_key(number.to_string()));
    other.bridge().send_all(&case.destination("in"), keyed).await.expect("confirms");

    for inbox in [&mut shared, &mut alone] {
        assert_eq!(BTreeSet::from_iter(take(inbox, 200).await), BTreeSet::from_iter(0..200));
    }
    for member in members {
        member.shutdown().await.expect("a clean stop");
    }
    assert!(shared.is_empty(), "no message went to both members");
}

pub async fn anonymous_subscribers_each_get_a_copy_and_miss_what_is_sent_while_away(case: Case) {
    let (stays, mut first) = case.collector("destination: $in").await;
    let (leaves, mut second) = case.collector("destination: $in").await;
    case.send(&stays, "in", 0..1).await;
    assert_eq!(take(&mut second, 1).await, [0]);
    leaves.shutdown().await.expect("a clean stop");
    case.send(&stays, "in", 1..2).await;
    let (_returns, mut second) = case.collector("destination: $in").await;
    case.send(&stays, "in", 2..3).await;
    assert_eq!(take(&mut second, 1).await, [2]);
    assert_eq!(take(&mut first, 3).await, [0, 1, 2]);
}

pub async fn a_required_group_gets_what_was_sent_before_it_started(case: Case) {
    let sender =
        case.sender("news: { destination: $in, producer.required-groups: [$a, $b] }").await;
    assert!(sender.bridge().send("news", 7).await.expect("a confirm").routed());
    sender.shutdown().await.expect("a clean stop");
    for group in ["a", "b"] {
        let (_app, mut inbox) = case.collector(&format!("destination: $in, group: ${group}")).await;
        assert_eq!(take(&mut inbox, 1).await, [7]);
    }
}

pub async fn a_function_keeps_order(case: Case) {
    let (_collector, mut inbox) = case.collector("destination: $out, group: $g").await;
    let app = case.start(RELAY, relay()).await;
    case.send(&app, "in", 0..5000).await;
    assert_eq!(take(&mut inbox, 5000).await, Vec::from_iter(0..5000));
}

pub async fn each_key_goes_to_one_partition_and_keeps_its_order(mut case: Case) {
    let producer = "producer: { partition-key-expression: payload, partition-selector-expression: '#root', partition-count: 3, required-groups: $g }";
    let sender = case.sender(&format!("source: {{ destination: $in, {producer} }}")).await;
    sender.bridge().send_all("source", 0..300).await.expect("confirms");
    let input = |instance| {
        format!(
            "destination: $in, group: $g, consumer: {{ partitioned: true, concurrency: 4, instance-count: 3, {instance} }}"
        )
    };
    case.partition_by_index();
    let (_one, mut one) = case.collector(&input("instance-index: 1")).await;
    let (_others, mut others) = case.collector(&input("instance-index-list: [0, 2]")).await;
    let of = |partition, numbers: &[u32]| {
        numbers.iter().copied().filter(|n| n % 3 == partition).collect::<Vec<_>>()
    };
    let (all, one, others) =
        (Vec::from_iter(0..300), take(&mut one, 100).await, take(&mut others, 200).await);
    assert_eq!(
        [of(0, &others), one, of(2, &others)],
        [0, 1, 2].map(|partition| of(partition, &all))
    );
}

pub async fn a_failed_message_is_dead_lettered_intact_for_its_group_alone(case: Case) {
    let (_other, mut others) =
        case.collector("destination: $in, group: $other, consumer.recoverer: discard").await;
    let (app, mut inbox) = case.collector("destination: $in, group: $g").await;
    let poison = Message::new(Bytes::from_static(b"\xffnot a number"))
        .with_id("poison")
        .with_header("tenant", "acme");
    app.bridge().send(&case.destination("in"), poison.clone()).await.expect("a confirm");
    case.send(&app, "in", 1..2).await;
    assert_eq!((take(&mut inbox, 1).await, take(&mut others, 1).await), (vec![1], vec![1]));
    app.shutdown().await.expect("a clean stop");

    let reader = case.sender("").await;
    let connection = connection(&reader).await;
    let (failed, other) = (case.source("in", "g"), case.source("in", "other"));
    let letters = connection.browse(Queue::DeadLetters(&failed), 10).await.expect("a list");
    let [letter] = &letters[..] else { panic!("expected one dead letter, got {letters:?}") };
    assert_eq!((&letter.id, letter.payload.as_ref()), (poison.id(), Some(poison.payload())));
    assert_eq!(letter.headers.get_str("tenant"), Some("acme"));
    assert!(
        letter
            .headers
            .get_str("x-exception-message")
            .is_some_and(|error| error.contains("cannot decode"))
    );
    for queue in [Queue::Input(&failed), Queue::DeadLetters(&other)] {
        assert_eq!(connection.depth(queue).await.expect("a depth"), 0, "{queue:?}");
    }
}

pub async fn a_requeued_message_comes_again(case: Case) {
    let (seen, mut inbox) = mpsc::unbounded_channel();
    let fussy = Function::consumer("fussy", move |message: Message<u32>| {
        let result =
            if message.redelivered() { Ok(()) } else { Err(HandlerError::requeue("later")) };
        let _ = seen.send(message);
        async { result }
    });
    let app = case.start("fussy-in-0: { destination: $in, group: $g }", fussy).await;
    let receipt = app.bridge().send(&case.destination("in"), 7).await.expect("a confirm");
    for redelivered in [false, true] {
        let message = inbox.recv().await.expect("a delivery");
        assert_eq!((message.id(), message.redelivered()), (receipt.id(), redelivered));
    }
}

pub async fn an_oversized_message_is_refused_and_its_neighbours_are_not(case: Case) {
    let (app, mut inbox) = case.collector("destination: $in, group: $g").await;
    let (bridge, name) = (app.bridge(), case.destination("in"));
    let huge = Bytes::from(vec![b'1'; case.fixture.max_message_size() + 1]);
    let (before, refused, after) =
        tokio::join!(bridge.send(&name, 1), bridge.send(&name, huge), bridge.send(&name, 2));
    let refused = refused.expect_err("a refusal");
    assert_eq!(
        (refused.kind(), refused.maybe_sent()),
        (SendErrorKind::Refused, false),
        "{refused}"
    );
    assert!(before.is_ok() && after.is_ok(), "{before:?}, {after:?}");
    assert_eq!(BTreeSet::from_iter(take(&mut inbox, 2).await), [1, 2].into());
}

pub async fn a_message_with_no_subscriber_is_confirmed(case: Case) {
    let (app, name) = (case.sender("").await, case.destination("nobody"));
    let receipt = app.bridge().send(&name, 7).await.expect("a confirm");
    assert_eq!(receipt.routed(), !case.fixture.reports_unrouted());
    if !receipt.routed() {
        let kept =
            connection(&app).await.browse(Queue::Unrouted("", &name), 10).await.expect("a list");
        assert_eq!(kept.iter().map(|message| &message.id).collect::<Vec<_>>(), [receipt.id()]);
    }
}

pub async fn nothing_is_lost_when_connections_break_under_load(case: Case) {
    const COUNT: u32 = 5000;
    let (_collector, mut inbox) = case.collector("destination: $out, group: $g").await;
    let app = case.start(RELAY, relay()).await;
    let mut missing = BTreeSet::from_iter(0..COUNT);
    for start in (0..COUNT).step_by(1000) {
        let disturb = async {
            while missing.contains(&start) {
                missing.remove(&take(&mut inbox, 1).await[0]);
            }
            case.fixture.disconnect().await;
        };
        tokio::join!(case.send(&app, "in", start..start + 1000), disturb);
    }
    while !missing.is_empty() {
        missing.remove(&take(&mut inbox, 1).await[0]);
    }
    app.shutdown().await.expect("a clean stop");
}

pub async fn a_graceful_shutdown_under_load_causes_no_duplicates(case: Case) {
    const COUNT: u32 = 5000;
    let sender = case.sender("source: { destination: $in, producer.required-groups: $g }").await;
    let (_collector, mut inbox) = case.collector("destination: $out, group: $g").await;
    let mut seen = Vec::new();
    for start in (0..COUNT).step_by(1000) {
        case.send(&sender, "in", start..start + 1000).await;
        let app = case.start(RELAY, relay()).await;
        seen.extend(take(&mut inbox, 100).await);
        app.shutdown().await.expect("a clean stop");
    }
    let _app = case.start(RELAY, relay()).await;
    case.send(&sender, "in", COUNT..COUNT + 1).await;
    while seen.last() != Some(&COUNT) {
        seen.extend(take(&mut inbox, 1).await);
    }
    if !case.fixture.returns_in_order() {
        seen.sort_unstable();
    }
    assert!(
        seen.iter().copied().eq(0..=COUNT),
        "{} messages arrived, not each once in order",
        seen.len()
    );
}
