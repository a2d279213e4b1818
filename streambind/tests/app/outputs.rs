use streambind::{binder::ErrorKind, prelude::*};

use crate::support::*;

#[function(name = "f")]
fn relay(number: u32, State(calls): State<Log<u32>>) -> u32 {
    calls.push(number);
    number
}

#[tokio::test(start_paused = true)]
async fn handlers_run_on_while_confirms_are_out_and_inputs_wait_for_them() {
    let (rig, calls) = (Rig::default(), Log::<u32>::default());
    rig.faults.with(|script| script.withholds_confirms = true);
    let app = rig.builder(relay, "").state(calls.clone()).start().await.unwrap();
    send(&app, 0..100).await;
    advance(1).await;
    assert_eq!((calls.len(), rig.stats("out.g"), rig.stats("in.g")), (100, (100, 0), (0, 100)));
    rig.faults.with(|script| script.withholds_confirms = false);
    advance(1).await;
    assert_eq!(rig.stats("in.g"), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_manual_ack_in_a_function_waits_for_all_of_its_outputs() {
    #[function(name = "f")]
    fn split(number: u32, ack: Ack) -> Vec<Message<u32>> {
        ack.ack();
        (0..number).map(Message::new).collect()
    }
    let rig = Rig::default();
    let app = rig.start(split, "memory.binder.queue-capacity: 2").await;
    send(&app, [3]).await;
    advance(1).await;
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![0, 1], (0, 1)));
}

#[tokio::test(start_paused = true)]
async fn intake_slows_while_nothing_is_confirmed_and_health_says_so() {
    let (rig, calls) = (Rig::default(), Log::<u32>::default());
    rig.faults.with(|script| script.withholds_confirms = true);
    let app = rig
        .builder(relay, "default.producer.max-in-flight: 10")
        .state(calls.clone())
        .start()
        .await
        .unwrap();
    send(&app, 0..5000).await;
    run_out().await;
    assert_eq!(rig.stats("out.g"), (10, 0));
    assert!(calls.len() < 50 && rig.stats("in.g").1 < 100, "{} calls", calls.len());
    assert_has(problems(&app), &["f-out-0: cannot send"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_send_is_repeated_singly_with_its_id_and_without_the_handler() {
    let (rig, calls) = (Rig::default(), Log::<u32>::default());
    rig.faults.with(|script| script.withholds_confirms = true);
    let app = rig.builder(relay, "").state(calls.clone()).start().await.unwrap();
    send(&app, 0..3).await;
    advance(1).await;
    rig.faults.with(|script| {
        script.publishes.clear();
        script.send_errors = [Some(ErrorKind::Transient)].into();
    });
    send(&app, 3..4).await;
    advance(1).await;
    send(&app, 4..6).await;
    advance(1).await;
    let first_ids: Vec<_> = rig.messages("out.g").into_iter().map(|message| message.id).collect();
    rig.faults.with(|script| {
        script.publishes.clear();
        script.withholds_confirms = false;
    });
    run_out().await;

    assert_eq!(rig.numbers("out.g"), [0, 1, 2, 4, 5, 3, 4, 5]);
    assert!(rig.messages("out.g")[6..].iter().map(|message| &message.id).eq(&first_ids[3..]));
    assert_eq!(rig.faults.with(|script| script.publishes.clone()), [(1, 0); 3]);
    assert_eq!((calls.len(), rig.stats("in.g"), problems(&app)), (6, (0, 0), String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_refused_output_sends_only_its_own_input_to_recovery() {
    let rig = Rig::default();
    rig.faults.with(|script| script.send_errors = [None, None, Some(ErrorKind::Refused)].into());
    let app = rig.builder(relay, "").state(Log::<u32>::default()).start().await.unwrap();
    send(&app, 0..5).await;
    run_out().await;
    assert_eq!((rig.numbers("out.g"), rig.numbers("in.g.dlq")), (vec![0, 1, 3, 4], vec![2]));
}

#[tokio::test(start_paused = true)]
async fn an_output_that_is_denied_ends_the_app_and_hands_the_inputs_back() {
    let rig = Rig::default();
    rig.faults.with(|script| script.send_errors = [Some(ErrorKind::Fatal)].into());
    let app = rig.builder(relay, "").state(Log::<u32>::default()).start().await.unwrap();
    send(&app, [1]).await;
    assert_has(app.stopped().await.unwrap_err(), &["f-out-0", "scripted Fatal"]);
    assert_eq!((rig.stats("in.g"), rig.stats("in.g.dlq")), ((1, 0), (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn an_output_with_no_subscriber_is_kept_failed_or_dropped() {
    for (setting, kept, dead) in
        [("", vec![7], vec![]), ("fail", vec![], vec![7]), ("drop", vec![], vec![])]
    {
        let rig = Rig::default();
        let settings = format!(
            "bindings.f-out-0.producer: {{ required-groups: [], on-unrouted: '{setting}' }}"
        );
        let app = rig.builder(relay, &settings).state(Log::<u32>::default()).start().await.unwrap();
        send(&app, [7]).await;
        advance(1).await;
        assert_eq!(
            (rig.numbers("out.unrouted"), rig.numbers("in.g.dlq"), rig.stats("in.g")),
            (kept, dead, (0, 0))
        );
        assert_eq!(app.metrics("f-out-0").unwrap().unrouted, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn user_headers_and_trace_context_pass_on_and_those_of_the_hop_do_not() {
    #[function(name = "f")]
    fn plain(number: u32) -> u32 {
        number
    }
    #[function(name = "f")]
    fn fresh(number: u32) -> Message<u32> {
        Message::new(number).with_header("__TypeId__", "Number")
    }
    #[function(name = "f")]
    fn same(message: Message<u32>) -> Message<u32> {
        message
    }
    #[function(name = "f")]
    fn mapped(message: Message<u32>) -> Message<u32> {
        message.map(|number| number + 1).with_header("step", "2")
    }
    async fn headers<M>(f: impl streambind::IntoFunction<M>) -> String {
        let rig = Rig::default();
        let app = rig.start(f, "").await;
        let names = [
            "tenant",
            "traceparent",
            "__TypeId__",
            "x-death",
            "amqp_deliveryTag",
            "scst_partition",
            "spring.cloud.stream.sendto.destination",
        ];
        let message =
            names.iter().fold(Message::new(1), |message, name| message.with_header(name, "in"));
        app.bridge().send("in", message.with_header("contentType", "text/plain")).await.unwrap();
        advance(1).await;
        let output = &rig.messages("out.g")[0];
        let mut headers: Vec<_> = output
            .headers
            .iter()
            .map(|(name, value)| format!("{name}={}", value.as_str().unwrap()))
            .collect();
        headers.sort();
        headers.join(" ")
    }
    assert_eq!(headers(plain).await, "contentType=application/json tenant=in traceparent=in");
    assert_eq!(
        headers(fresh).await,
        "__TypeId__=Number contentType=application/json traceparent=in"
    );
    assert_eq!(headers(same).await, "contentType=text/plain tenant=in traceparent=in");
    assert_eq!(
        headers(mapped).await,
        "contentType=application/json step=2 tenant=in traceparent=in"
    );
}

#[tokio::test(start_paused = true)]
async fn a_function_and_the_bridge_choose_the_same_partition_and_a_null_key_fails() {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Order {
        customer_id: Option<u32>,
    }
    #[function(name = "f")]
    fn order(number: u32) -> Order {
        Order { customer_id: (number > 0).then_some(number) }
    }
    let rig = Rig::default();
    let app = rig.start(order, "bindings.f-out-0.producer: { partition-key-expression: payload.customerId, partition-count: 5, partition-hash: hash-code }").await;
    send(&app, [7, 0]).await;
    app.bridge().send("f-out-0", Order { customer_id: Some(7) }).await.unwrap();
    advance(1).await;
    assert_eq!((rig.stats("out.g-2"), rig.numbers("in.g.dlq")), ((2, 0), vec![0]));
    let error = app.bridge().send("f-out-0", Order { customer_id: None }).await.unwrap_err();
    assert_has(error, &["payload.customerId", "null"]);
}
