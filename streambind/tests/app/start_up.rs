use streambind::{Error, Function, prelude::*};

use crate::support::*;

#[function]
fn invoice(number: u32) -> u32 {
    number
}

#[consumer]
fn audit_log(_: u32) {}

#[supplier]
fn idle() -> Option<u32> {
    None
}

#[tokio::test(start_paused = true)]
async fn the_plan_is_logged_in_a_few_lines_that_hold_no_secret() {
    let logs = Captured::start();
    let yaml = "
        spring.rabbitmq: { password: hunter2, pasword: hunter2 }
        streambind:
          default-binder: memory
          bindings:
            invoice-in-0: { destination: orders, group: billing, consumer: { max-attempts: 5, concurrency: 2 } }
            invoice-out-0: { destination: invoices }
            auditLog-in-0: { destination: 'invoices, refunds' }";
    let builder =
        App::builder().config_yaml(yaml).function(invoice).function(audit_log).function(idle);
    let _app = builder.start().await.unwrap();
    assert_has(
        logs.text(),
        &[
            "invoice-in-0 <- orders on memory, group billing, 2 at once, 5 attempts, then dead-letter",
            "invoice-out-0 -> invoices on memory",
            "auditLog-in-0 <- refunds on memory, no group (gets its own copies, and misses those sent while it is down)",
            "not bound: idle",
        ],
    );
    assert!(
        logs.text().lines().count() <= 7 && !logs.text().contains("hunter2"),
        "{}",
        logs.text()
    );
}

#[tokio::test]
async fn a_fault_stops_start_up_before_anything_connects() {
    fn plain(_: u32) {}
    let rig = Rig::default();
    let twice = Function::consumer("f", |_: u32, _: Ack, _: Ack| async { Ok(()) });
    let builder = rig.builder(twice, "memory.binder.queue-capacty: 1").function(plain);
    let Err(Error::Config(error)) = builder.start().await else { panic!("expected a fault") };
    assert_eq!(error.faults().len(), 3, "{error}");
    assert_has(
        error,
        &[
            "plain` has no `#[supplier]`",
            "takes an `Ack`",
            "`streambind.memory.binder.queue-capacity`?",
        ],
    );
    assert!(rig.faults.with(|script| script.connects.is_empty()));
}

#[tokio::test(start_paused = true)]
async fn named_binders_are_separate_brokers_with_their_own_settings() {
    let yaml = "
        streambind:
          binders:
            wide: { type: memory }
            narrow: { type: memory, environment.spring.cloud.stream.memory.binder.max-message-size: 2 }
          bindings:
            source: { destination: same, binder: wide }
            invoice-in-0: { destination: same, group: g, binder: wide }
            invoice-out-0: { destination: same, binder: narrow }";
    let app = App::builder().config_yaml(yaml).function(invoice).start().await.unwrap();
    app.bridge().send_all("source", [1, 100]).await.unwrap();
    advance(1).await;
    let (input, output) =
        (app.metrics("invoice-in-0").unwrap(), app.metrics("invoice-out-0").unwrap());
    assert_eq!(
        (input.received, input.dead_lettered, output.unrouted, output.refused),
        (2, 1, 1, 1)
    );
    assert_has(app.bridge().send("elsewhere", 1).await.unwrap_err(), &["default-binder"]);
}

#[tokio::test(start_paused = true)]
async fn an_app_needs_no_function_to_send_and_a_required_group_needs_no_consumer() {
    #[derive(serde::Serialize)]
    struct Empty {}
    let app = streambind::testing::TestApp::bridge_only().await;
    app.send("anywhere", Empty {}).await;
    assert_eq!(app.received::<String>("anywhere").await, ["{}"]);

    let (rig, idle) =
        (Rig::default(), streambind::Function::consumer("f", |_: u32| async { Ok(()) }));
    let app = rig.start(idle, "bindings.f-out-0.producer.required-groups: 'a,b'").await;
    app.bridge().send("f-out-0", 1).await.unwrap();
    assert_eq!(["out.a", "out.b"].map(|queue| rig.numbers(queue)), [[1]; 2]);
}

#[tokio::test]
async fn settings_that_a_function_cannot_use_get_a_warning() {
    let (rig, log) = (Rig::default(), Captured::start());
    let pair = streambind::Function::function("f", |n: u32| async move {
        Ok(streambind::Outputs::value((n, n)))
    });
    let settings = "bindings: { f-in-0.consumer.batch-size: 5, f-out-0.content-type: application/msgpak, f-out-1.destination: b }";
    let _app = rig.start(pair, settings).await;
    assert_has(
        log.text(),
        &["takes no `Batch<T>`", "cannot carry `(u32, u32)`", "`#[function(outputs = N)]`"],
    );
}
