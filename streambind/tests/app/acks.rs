use streambind::{binder::Disposition, prelude::*};

use crate::support::*;

#[consumer(name = "f")]
fn keeps_acks(_: u32, ack: Ack, State(acks): State<Log<Ack>>) {
    acks.push(ack);
}

#[consumer(name = "f")]
async fn takes_a_second(_: u32) {
    advance(1000).await;
}

#[tokio::test(start_paused = true)]
async fn auto_acks_after_the_handler_and_none_before_it() {
    for (mode, unacked) in [("auto", 1), ("none", 0)] {
        let rig = Rig::default();
        let app = rig.start(takes_a_second, &format!("default.consumer.ack-mode: {mode}")).await;
        send(&app, 0..3).await;
        advance(500).await;
        assert_eq!(rig.stats("in.g"), (2, unacked), "{mode}");
        run_out().await;
        assert_eq!(rig.stats("in.g"), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_collect_acks_and_use_them_later_in_any_order() {
    let (rig, acks) = (Rig::default(), Log::<Ack>::default());
    let app = rig.builder(keeps_acks, "").state(acks.clone()).start().await.unwrap();
    send(&app, 0..1000).await;
    acks.wait_for(1000).await;
    let mut acks = acks.take();
    let oldest = acks.remove(0);
    acks.into_iter().rev().for_each(Ack::ack);
    advance(1).await;
    assert_eq!(rig.stats("in.g"), (0, 1));
    oldest.ack();
    advance(1).await;
    assert_eq!(rig.stats("in.g"), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn acks_that_are_never_used_bound_the_intake_and_show_in_health() {
    let (rig, acks) = (Rig::default(), Log::<Ack>::default());
    let app = rig.builder(keeps_acks, "").state(acks.clone()).start().await.unwrap();
    send(&app, 0..9000).await;
    run_out().await;
    assert_eq!(rig.stats("in.g"), (808, 8192));
    assert_has(problems(&app), &["f-in-0", "8192 wait for an `Ack`"]);
    acks.take().into_iter().for_each(Ack::ack);
    advance(1).await;
    assert_eq!((rig.stats("in.g"), problems(&app)), ((0, 808), String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_consumers_ack_counts_at_once_and_a_later_error_does_not_undo_it() {
    #[consumer(name = "f")]
    async fn acks_first(_: u32, ack: Ack) -> Result<(), String> {
        advance(100).await;
        ack.ack();
        advance(1000).await;
        Err("too late".into())
    }
    let rig = Rig::default();
    let app = rig.start(acks_first, "").await;
    send(&app, [1]).await;
    advance(500).await;
    assert_eq!(rig.stats("in.g"), (0, 0));
    run_out().await;
    assert_eq!((rig.stats("in.g.dlq"), app.metrics("f-in-0").unwrap().retried), ((0, 0), 0));
}

#[tokio::test(start_paused = true)]
async fn the_ack_of_a_failed_attempt_no_longer_counts() {
    #[consumer(name = "f")]
    fn leaks(_: u32, ack: Ack, State(acks): State<Log<Ack>>) -> Result<(), String> {
        acks.push(ack);
        Err("failed".into())
    }
    let (rig, acks) = (Rig::default(), Log::<Ack>::default());
    let app = rig.builder(leaks, "").state(acks.clone()).start().await.unwrap();
    send(&app, [1]).await;
    acks.wait_for(1).await;
    acks.take().into_iter().for_each(Ack::ack);
    advance(500).await;
    assert_eq!(rig.stats("in.g"), (0, 1));
    run_out().await;
    assert_eq!((rig.stats("in.g"), rig.numbers("in.g.dlq")), ((0, 0), vec![1]));
}

#[tokio::test(start_paused = true)]
async fn an_ack_from_an_old_connection_does_not_settle_a_new_delivery() {
    let (rig, acks) = (Rig::default(), Log::<Ack>::default());
    let app = rig.builder(keeps_acks, "").state(acks.clone()).start().await.unwrap();
    send(&app, [1]).await;
    acks.wait_for(1).await;
    let stale = acks.take();
    rig.broker.disconnect_all();
    acks.wait_for(1).await;
    stale.into_iter().for_each(Ack::ack);
    advance(1).await;
    assert_eq!(rig.stats("in.g"), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn acks_are_coalesced() {
    #[consumer(name = "f")]
    fn instant(_: u32) {}
    let rig = Rig::default();
    let app = rig.start(instant, "").await;
    send(&app, 0..10_000).await;
    advance(1).await;
    let settlements = rig.faults.with(|script| script.settlements.clone());
    assert!(settlements.len() < 100, "{}", settlements.len());
    assert!(settlements.iter().all(|settlement| settlement.cumulative));
    assert!(settlements.into_iter().flat_map(|settlement| settlement.deliveries).eq(0..10_000));
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_settles_in_order_gets_only_acks_in_order() {
    #[consumer(name = "f")]
    fn requeues_one(message: Message<u32>) -> Result<(), HandlerError> {
        if *message.payload() == 1 && !message.redelivered() {
            Err(HandlerError::requeue("later"))
        } else {
            Ok(())
        }
    }
    let rig = Rig::default();
    rig.faults.with(|script| (script.settles_in_order, script.lanes) = (true, Some(2)));
    let app = rig.start(requeues_one, "").await;
    send(&app, 0..6).await;
    run_out().await;
    let settlements = rig.faults.with(|script| script.settlements.clone());
    assert!(settlements.iter().all(|settlement| settlement.disposition == Disposition::Ack));
    let order: Vec<_> =
        settlements.into_iter().flat_map(|settlement| settlement.deliveries).collect();
    assert_eq!(order, [0, 2, 4, 1, 3, 5]);
}

#[tokio::test(start_paused = true)]
async fn the_output_of_a_rejected_input_holds_that_input_and_no_other() {
    #[function(name = "f")]
    fn rejects_one(number: u32, ack: Ack) -> u32 {
        if number == 1 {
            ack.reject()
        } else {
            ack.ack()
        }
        number
    }
    #[consumer]
    async fn slowly(_: ErrorMessage) {
        advance(10).await;
    }
    let rig = Rig::default();
    let settings = "default.consumer.recoverer: slowly, memory.binder.queue-capacity: 2";
    let app = rig.builder(rejects_one, settings).function(slowly).start().await.unwrap();
    rig.faults.with(|script| script.withholds_confirms = true);
    send(&app, 0..3).await;
    advance(1000).await;
    assert_eq!(rig.stats("in.g"), (0, 3));
    rig.faults.with(|script| script.withholds_confirms = false);
    advance(1000).await;
    assert_eq!((rig.numbers("out.g"), rig.stats("in.g")), (vec![0, 1], (0, 1)));
}
