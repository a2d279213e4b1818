//! From values to a plan, or to its faults.

use super::*;

#[test]
fn a_binding_with_no_settings_has_springs_defaults() {
    let plan = plan("streambind.bindings.invoice-in-0:");
    let (input, output) = (input(&plan), &plan.outputs[0]);
    assert_eq!(
        (&*input.destination, &input.group, &*input.format.content_type),
        ("invoice-in-0", &None, "application/json")
    );
    assert_eq!(
        (input.max_attempts, input.ack_mode, &input.recoverer),
        (3, AckMode::Auto, &Recoverer::DeadLetter)
    );
    assert_eq!([1, 2, 5, u32::MAX].map(|n| input.back_off.after(n).as_secs()), [1, 2, 10, 10]);
    assert_eq!(
        (&*output.destination, output.send_timeout.as_secs(), output.on_unrouted),
        ("invoice-out-0", 30, OnUnrouted::Keep)
    );
}

#[test]
fn defaults_merge_leaf_by_leaf() {
    let plan = plan(
        "streambind:
           default: { group: all, consumer: { max-attempts: 9, concurrency: 4, recoverer: discard }, producer.send-timeout: 1m }
           bindings.invoice-in-0: { consumer.max-attempts: 2, error-handler-definition: onError }",
    );
    let input = input(&plan);
    assert_eq!(
        (input.group.as_deref(), input.max_attempts, input.concurrency),
        (Some("all"), 2, 4)
    );
    assert_eq!(input.recoverer, Recoverer::Function("onError".into(), 3));
    assert_eq!(plan.dynamic.unwrap().send_timeout, Duration::from_secs(60));
}

#[test]
fn the_definition_or_else_the_bindings_choose_the_functions() {
    let defined = plan("spring.cloud.function.definition: ' auditLog ; orders;'");
    assert_eq!(
        (bindings(&defined), &defined.unbound[..]),
        (vec!["auditLog-in-0", "orders-out-0"], &["invoice".to_owned()][..])
    );
    assert_eq!(
        bindings(&plan("streambind.bindings.invoice-out-0.destination: x")),
        ["invoice-in-0", "invoice-out-0"]
    );
    let only =
        |yaml| Setup { yaml: &[yaml], functions: Some(&FUNCTIONS[2..]), ..Setup::default() }.plan();
    assert_eq!(bindings(&only("")), ["audit_log-in-0"]);
    assert_eq!(bindings(&only("streambind.function.autodetect: false")), [""; 0]);
}

#[test]
fn a_renamed_binding_is_configured_under_its_new_name() {
    let plan = plan(
        "spring.cloud.stream: { function.bindings: { invoice-in-0: input, invoice-out-0: output }, bindings.input.destination: x }",
    );
    assert_eq!(
        (bindings(&plan), &*input(&plan).destination, &*plan.outputs[0].destination),
        (vec!["input", "output"], "x", "output")
    );
}

#[test]
fn every_fault_is_listed_with_its_line_key_and_nearest_spelling() {
    let faults = faults(
        "streambind:
  function.definition: invoice;audit_lg
  function.bindings.invoce-out-0: x
  default-bindr: memory
  bindings:
    invoice-in-0:
      group: ${UNSET}
      max-attempts: 5
      consumer:
        maxAtempts: 5
        concurrency: 0
        ack-mode: manul
        recoverer: deadleter
        timeout: soon
    invoce-in-0:
      destination: x
  shutdown: 5s",
    );
    let expected = [
        "config_yaml:2: streambind.function.definition: unknown function `audit_lg`; did you mean `audit_log`?",
        "config_yaml:3: streambind.function.bindings.invoce-out-0: no function has this binding; did you mean `invoice-out-0`?",
        "config_yaml:4: streambind.default-bindr: unknown key; did you mean `streambind.default-binder`?",
        "config_yaml:7: streambind.bindings.invoice-in-0.group: `UNSET` is not set; set it, or give a default as in `${UNSET:value}`",
        "config_yaml:8: streambind.bindings.invoice-in-0.max-attempts: unknown key; did you mean `streambind.bindings.invoice-in-0.consumer.max-attempts`?",
        "config_yaml:10: streambind.bindings.invoice-in-0.consumer.maxAtempts: unknown key; did you mean `streambind.bindings.invoice-in-0.consumer.max-attempts`?",
        "config_yaml:11: streambind.bindings.invoice-in-0.consumer.concurrency: `0` is not a whole number of at least 1",
        "config_yaml:12: streambind.bindings.invoice-in-0.consumer.ack-mode: `manul` is not one of auto, manual, none; did you mean `manual`?",
        "config_yaml:13: streambind.bindings.invoice-in-0.consumer.recoverer: unknown recoverer `deadleter`; did you mean `dead-letter`?",
        "config_yaml:14: streambind.bindings.invoice-in-0.consumer.timeout: `soon` is not a duration, such as 500ms, 30s or 5m",
        "config_yaml:16: streambind.bindings.invoce-in-0.destination: no function has the input `invoce-in-0`; did you mean `invoice-in-0`?",
        "config_yaml:17: streambind.shutdown: takes keys below it, not a value",
    ];
    assert_eq!(faults.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn under_springs_prefixes_an_unknown_key_is_a_warning() {
    let warnings = warnings(
        "spring.cloud:
           function.definitions: invoice
           stream.bindings:
             invoice-in-0: { grup: a, consumer.retryable-exceptions.java.io.IOException: false }
             invoce-out-0.destination: x
             other-in-0.destination: x",
    );
    assert_has(
        &warnings,
        &[
            "did you mean `spring.cloud.function.definition`?",
            "did you mean `spring.cloud.stream.bindings.invoice-in-0.group`?",
            "`HandlerError::reject`",
            "only the bridge can use it; did you mean `invoice-out-0`?",
            "no function has the input `other-in-0`",
        ],
    );
}

#[test]
fn a_spring_key_that_would_change_delivery_is_never_ignored() {
    for setting in ["dynamic-destinations: a", "dynamicDestinations: [a, b]"] {
        assert_has(&faults(&format!("spring.cloud.stream.{setting}")), &["is not supported"]);
    }
    assert_eq!(
        bindings(&plan("spring.cloud.stream.bindings.auditLog-in-0.consumer.batch-mode: false"))
            .len(),
        1
    );
}

#[test]
fn functions_and_settings_must_fit() {
    assert_has(&faults("streambind.function.definition: payments"), &["use that_crate as _;"]);
    assert_has(
        &faults("streambind.bindings.invoice-in-0.consumer.ack-mode: MANUAL"),
        &["take an `Ack`"],
    );
    assert_has(
        &faults("streambind.bindings.invoice-in-0.consumer.recoverer: auditLog"),
        &["`ErrorMessage`"],
    );
    assert_has(
        &faults("streambind.bindings.invoice-out-0.destination: a,b"),
        &["only one destination"],
    );
    let with = |yaml, functions| {
        Setup { yaml: &[yaml], functions: Some(functions), ..Setup::default() }.faults()
    };
    assert_has(
        &with("streambind.default.consumer.ack-mode: auto", &[("manual", Shape::CONSUMER)]),
        &["only be `manual`"],
    );
    assert_has(&with("", &[("a_b", Shape::CONSUMER), ("aB", Shape::SUPPLIER)]), &["two functions"]);
}

#[test]
fn a_binder_is_chosen_in_order_and_never_by_accident() {
    let binder = |settings: &str, no_default_binder| {
        let yaml = ["streambind.function.definition: auditLog", settings];
        let plan = Setup { yaml: &yaml, no_default_binder, ..Setup::default() }.resolve();
        plan.map_or_else(
            |faults| faults.join("\n"),
            |(plan, _)| plan.binders[input(&plan).binder].name.clone(),
        )
    };
    assert_eq!(
        binder("streambind: { default-binder: memory, default.binder: pigeon }", false),
        "pigeon"
    );
    assert_eq!(binder("streambind.default-binder: pigeon", false), "pigeon");
    assert_eq!(binder("streambind.binders.loft.type: pigeon", false), "memory");
    assert_eq!(
        binder(
            "streambind.binders: { loft.type: pigeon, spare: { type: memory, default-candidate: false } }",
            true
        ),
        "loft"
    );
    assert_has(&binder("spring.rabbitmq.host: x", true), &["cargo feature `rabbit`"]);
    assert_has(&binder("streambind.default-binder: memroy", true), &["did you mean `memory`?"]);
    for unclear in ["", "spring: { rabbitmq.host: x, kafka.bootstrap-servers: y }"] {
        assert_has(&binder(unclear, true), &["`streambind.default-binder`"]);
    }
}

#[test]
fn a_partitioned_input_reads_its_instances_partitions() {
    let partitions = |app: &str, consumer: &str, environment| {
        let yaml = format!(
            "streambind: {{ {app} bindings.auditLog-in-0: {{ group: g, consumer: {{ partitioned: true, {consumer} }} }} }}"
        );
        let plan = Setup { yaml: &[&yaml], environment, ..Setup::default() }.plan();
        plan.functions[0].inputs.iter().map(|input| input.partition.unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(partitions("", "", &[]), [0]);
    assert_eq!(partitions("", "", &[("CF_INSTANCE_INDEX", "4")]), [4]);
    assert_eq!(
        partitions("instance-index: 1,", "instance-index: -1", &[("INSTANCE_INDEX", "4")]),
        [1]
    );
    assert_eq!(partitions("instance-index: 1,", "instance-index: 2", &[]), [2]);
    assert_eq!(partitions("instance-index-list: '3,1',", "instance-index: 2", &[]), [1, 3]);
    assert_has(
        &faults("streambind.bindings.auditLog-in-0.consumer.partitioned: true"),
        &["needs a `group`"],
    );
    let bad = faults(
        "streambind.bindings.orders-out-0.producer.partition-key-expression: payload.id ^ 2",
    );
    assert_has(&bad, &["config_yaml:1", "partition-key-expression", "position 12"]);
}

#[test]
fn slips_that_would_leave_an_app_idle_or_anonymous_do_not_pass_in_silence() {
    assert_has(
        &faults("streambnd.default-binder: memory"),
        &["config_yaml:1", "did you mean `streambind`?"],
    );
    assert_has(
        &warnings("streambind.bindings.order-out-0.destination: x"),
        &["did you mean `orders-out-0`?"],
    );
    assert_has(
        &warnings("streambind.bindings.invoice-out-0.consumer.max-attempts: 2"),
        &["no effect"],
    );
    assert_has(
        &faults("streambind.bindings.invoice-in-0.producer.on-unrouted: bogus"),
        &["`bogus`"],
    );
    let yaml = ["streambind.bindings.invoice-in-0.group: billing"];
    let plan = Setup {
        yaml: &yaml,
        environment: &[("STREAMBIND_BINDINGS_INVOICEIN0_GROUP", "")],
        ..Setup::default()
    }
    .plan();
    assert_eq!(input(&plan).group.as_deref(), Some("billing"));
}
