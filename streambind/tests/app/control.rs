use streambind::{
    BindingError,
    BindingState::{self, *},
    prelude::*,
};

use crate::support::*;

#[function(name = "f")]
async fn slow(number: u32) -> u32 {
    advance(100).await;
    number
}

fn state(bindings: &Bindings, name: &str) -> BindingState {
    bindings.states(name)[0].1
}

#[tokio::test(start_paused = true)]
async fn a_pause_lets_the_running_handler_finish_and_a_stop_hands_the_rest_back() {
    let rig = Rig::default();
    let app = rig.start(slow, "default.consumer.prefetch: 3").await;
    let bindings = app.bindings();
    send(&app, 0..6).await;
    advance(150).await;
    bindings.pause("f-in-0").await.unwrap();
    assert_eq!((state(&bindings, "f-in-0"), rig.numbers("out.g")), (Paused, vec![0, 1]));
    run_out().await;
    assert_eq!((rig.stats("in.g"), problems(&app)), ((2, 2), String::new()));

    bindings.resume("F_IN_0").await.unwrap();
    advance(50).await;
    bindings.stop("f-in-0").await.unwrap();
    assert_eq!((state(&bindings, "f-in-0"), rig.stats("in.g")), (Stopped, (3, 0)));
    bindings.resume("f-in-0").await.unwrap();
    run_out().await;
    assert_eq!(rig.stats("in.g"), (3, 0));

    bindings.start("f-in-0").await.unwrap();
    run_out().await;
    assert_eq!((state(&bindings, "f-in-0"), rig.numbers("out.g")), (Running, Vec::from_iter(0..6)));
}

#[tokio::test(start_paused = true)]
async fn a_binding_without_auto_startup_collects_its_messages_and_waits() {
    let rig = Rig::default();
    let app = rig.start(slow, "default.consumer.auto-startup: false").await;
    send(&app, [1]).await;
    run_out().await;
    assert_eq!((state(&app.bindings(), "f-in-0"), rig.stats("in.g")), (Stopped, (1, 0)));
    app.bindings().start("f-in-0").await.unwrap();
    run_out().await;
    assert_eq!(rig.numbers("out.g"), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_pause_or_stop_its_own_binding_and_no_later_message_starts() {
    #[function(name = "f")]
    async fn halts(number: u32, bindings: Bindings) -> Result<u32, BindingError> {
        match number {
            300 => bindings.pause("f-in-0").await?,
            600 => bindings.stop("f-in-0").await?,
            _ => {}
        }
        Ok(number)
    }
    let rig = Rig::default();
    let app = rig.start(halts, "").await;
    send(&app, 0..1000).await;
    for handled in [301, 601, 1000] {
        run_out().await;
        assert_eq!(rig.numbers("out.g"), Vec::from_iter(0..handled));
        app.bindings().start("f-in-0").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn each_destination_has_a_state_and_after_a_shutdown_none_is_running() {
    let app = Rig::default().start(slow, "bindings.f-in-0.destination: 'a,b,c'").await;
    let bindings = app.bindings();
    assert_eq!(bindings.states("f-in-0"), ["a", "b", "c"].map(|name| (name.into(), Running)));
    assert_eq!((state(&bindings, "f-out-0"), bindings.states("g-in-0")), (Running, vec![]));
    assert_eq!(bindings.stop("g-in-0").await, Err(BindingError::Unknown("g-in-0".into())));
    assert_has(bindings.stop("f-out-0").await.unwrap_err(), &["choose an input or a supplier"]);

    app.shutdown().await.unwrap();
    assert!(
        ["f-in-0", "f-out-0"]
            .iter()
            .flat_map(|name| bindings.states(name))
            .all(|(_, state)| state == Stopped)
    );
    assert_eq!(bindings.start("f-in-0").await, Err(BindingError::Stopped));
}

#[tokio::test(start_paused = true)]
async fn what_a_paused_binding_leaves_in_memory_fails_the_shutdown_at_once() {
    let app = Rig::default()
        .start(
            slow,
            "memory.binder.drain-on-shutdown: true, bindings.f-out-0.producer.required-groups: ''",
        )
        .await;
    send(&app, 0..5).await;
    advance(50).await;
    app.bindings().pause("f-in-0").await.unwrap();
    let error = app.shutdown().await.unwrap_err().to_string();
    assert!(
        error.contains("4 messages in `in.g` were not handled") && !error.contains("ran out"),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resume_that_follows_a_pause_at_once_is_never_missed() {
    #[supplier]
    fn zeros() -> impl Stream<Item = u32> {
        futures_util::stream::repeat(0)
    }
    #[consumer(name = "f")]
    fn ignore(_: u32) {}
    let yaml = "streambind: { default-binder: memory, bindings: { zeros-out-0.destination: a, f-in-0.destination: a } }";
    let app =
        App::builder().config_yaml(yaml).function(zeros).function(ignore).start().await.unwrap();
    let bindings = app.bindings();
    for _ in 0..300 {
        bindings.pause("f-in-0").await.unwrap();
        let resumed =
            tokio::time::timeout(std::time::Duration::from_secs(60), bindings.resume("f-in-0"));
        assert_eq!((resumed.await, state(&bindings, "f-in-0")), (Ok(Ok(())), Running));
    }
}
