use std::{path::Path, time::Duration};

use super::*;

/// How many inputs and outputs a function has.
#[derive(Clone, Copy)]
struct Shape(super::Shape, usize, usize);

impl Shape {
    const SUPPLIER: Self = Self(super::Shape::Supplier, 0, 1);
    const FUNCTION: Self = Self(super::Shape::Handler, 1, 1);
    const CONSUMER: Self = Self(super::Shape::Handler, 1, 0);
    const RECOVERER: Self = Self(super::Shape::Recoverer, 1, 0);
}

const FUNCTIONS: [(&str, Shape); 4] = [
    ("orders", Shape::SUPPLIER),
    ("invoice", Shape::FUNCTION),
    ("audit_log", Shape::CONSUMER),
    ("on_error", Shape::RECOVERER),
];

#[derive(Default)]
struct Setup<'a> {
    yaml: &'a [&'a str],
    folder: Option<&'a Path>,
    environment: &'a [(&'a str, &'a str)],
    functions: Option<&'a [(&'a str, Shape)]>,
    no_default_binder: bool,
}

impl Setup<'_> {
    /// The plan and the warnings, or the faults.
    fn resolve(&self) -> Result<(Plan, Vec<String>), Vec<String>> {
        let lines = |faults: &[Fault]| faults.iter().map(Fault::to_string).collect::<Vec<_>>();
        let origins: Vec<_> = self.yaml.iter().map(|text| Origin::Yaml((*text).into())).collect();
        let environment =
            self.environment.iter().map(|(name, value)| ((*name).into(), (*value).into()));
        let properties = Properties::load_from(
            &origins,
            None,
            self.folder.unwrap_or(Path::new("")),
            environment.collect(),
        );
        let reader =
            Reader::new(properties.map_err(|error| lines(error.faults()))?, Default::default());
        let signature = |(name, shape): &(&str, Shape)| Signature {
            name: (*name).into(),
            shape: shape.0,
            inputs: vec![false; shape.1],
            outputs: shape.2,
            stages: Vec::new(),
            takes_ack: name.contains("manual"),
        };
        let wishes = Wishes {
            functions: &self
                .functions
                .unwrap_or(&FUNCTIONS)
                .iter()
                .map(signature)
                .collect::<Vec<_>>(),
            binder_types: &["memory", "pigeon"],
            default_binder: (!self.no_default_binder).then_some("memory"),
            only_binder: None,
            input_defaults: &|_, _, _| InputDefaults::default(),
        };
        let mut schema = Schema::default();
        let plan = resolve(&reader, &wishes, &mut schema);
        schema.check(&reader);
        reader
            .finish()
            .map(|warnings| (plan, lines(&warnings)))
            .map_err(|error| lines(error.faults()))
    }

    fn plan(&self) -> Plan {
        let (plan, warnings) = self.resolve().unwrap();
        assert_eq!(warnings, [""; 0]);
        plan
    }

    fn faults(&self) -> String {
        self.resolve().err().expect("a fault").join("\n")
    }
}

fn plan(yaml: &str) -> Plan {
    Setup { yaml: &[yaml], ..Setup::default() }.plan()
}

fn faults(yaml: &str) -> String {
    Setup { yaml: &[yaml], ..Setup::default() }.faults()
}

fn warnings(yaml: &str) -> String {
    Setup { yaml: &[yaml], ..Setup::default() }.resolve().unwrap().1.join("\n")
}

fn input(plan: &Plan) -> &InputPlan {
    plan.functions.iter().flat_map(|function| &function.inputs).next().unwrap()
}

fn bindings(plan: &Plan) -> Vec<&str> {
    let inputs = plan
        .functions
        .iter()
        .flat_map(|function| &function.inputs)
        .map(|input| input.binding.as_str());
    inputs.chain(plan.outputs.iter().map(|output| output.binding.as_str())).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

#[test]
fn every_spelling_of_a_key_means_the_same() {
    for yaml in [
        "streambind:\n  bindings:\n    audit_log-in-0:\n      consumer:\n        max-attempts: 5",
        "spring.cloud.stream.bindings.auditLog-in-0.consumer.maxAttempts: '5'",
        "spring:\n  cloud.stream:\n    bindings.AUDIT-LOG-IN-0: { consumer.max_attempts: ' 5 ' }",
        "\u{feff}Streambind:\r\n  bindings:\r\n    \"[auditLog-in-0]\":\r\n      Consumer: { MaxAttempts: 5 }\r\n",
        "base: &base { max-attempts: 5, concurrency: 9 }\nstreambind.bindings.auditlog-in-0.consumer: { concurrency: 1, <<: *base }",
        "streambind.bindings.auditlog-in-0.consumer.max-attempts: 4\n---\n---\nspring.cloud.stream.bindings.auditlog-in-0.consumer.max-attempts: 5",
    ] {
        let plan = plan(yaml);
        assert_eq!((input(&plan).max_attempts, input(&plan).concurrency), (5, 1), "{yaml}");
    }
}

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
fn scalars_stay_as_written_and_a_later_list_replaces_an_earlier() {
    let yaml = [
        "streambind.bindings: { invoice-in-0: { destination: 007, group: no }, invoice-out-0.producer.required-groups: [a, b, c] }",
        "streambind.bindings.invoice-out-0.producer:\n  required-groups[0]: x\n  required-groups[1]: y",
    ];
    let plan = Setup { yaml: &yaml, ..Setup::default() }.plan();
    assert_eq!((&*input(&plan).destination, input(&plan).group.as_deref()), ("007", Some("no")));
    assert_eq!(plan.outputs[0].required_groups, ["x", "y"]);
}

#[test]
fn placeholders_take_variables_keys_and_defaults() {
    let yaml = "
        spring.application.name: shop
        server.secret: ${UNSET_AND_UNUSED}
        streambind.bindings.invoice-in-0:
          destination: ${STAGE}-${topic.name}-${A:${B:http://x:1}}
          group: ${spring.application.name}
          consumer.timeout: ${TIMEOUT:}";
    let plan = Setup {
        yaml: &[yaml],
        environment: &[("STAGE", "dev"), ("TOPIC_NAME", "t")],
        ..Setup::default()
    }
    .plan();
    let input = input(&plan);
    assert_eq!(
        (&*input.destination, input.group.as_deref(), input.timeout),
        ("dev-t-http://x:1", Some("shop"), None)
    );
}

#[test]
fn the_environment_overrides_files_in_both_of_springs_forms() {
    for name in [
        "STREAMBIND_BINDINGS_INVOICEIN0_CONSUMER_MAXATTEMPTS",
        "SPRING_CLOUD_STREAM_BINDINGS_INVOICE_IN_0_CONSUMER_MAX_ATTEMPTS",
    ] {
        let yaml = ["streambind.bindings.invoice-in-0.consumer.max-attempts: 2"];
        let setup = |value| {
            Setup { yaml: &yaml, environment: &[(name, value)], ..Setup::default() }.resolve()
        };
        assert_eq!(input(&setup("8").unwrap().0).max_attempts, 8);
        assert_has(&setup("x").err().unwrap()[0], &["environment", name, "`x` is not"]);
    }
    let stray = Setup {
        yaml: &[""],
        environment: &[("STREAMBIND_SHUTDWN_TIMEOUT", "1")],
        ..Setup::default()
    };
    assert_has(&stray.resolve().unwrap().1[0], &["STREAMBIND_SHUTDWN_TIMEOUT"]);
}

#[test]
fn files_are_found_where_spring_looks_and_layered_in_its_order() {
    let folder = tempfile::tempdir().unwrap();
    let setup = Setup { folder: Some(folder.path()), ..Setup::default() };
    assert_has(&setup.faults(), &["no configuration found", "config"]);
    for file in [
        "application.yaml",
        "application.yml",
        "config/application.yml",
        "config/a/application.yml",
        "config/b/application.yaml",
    ] {
        let path = folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = format!("\u{feff}streambind.bindings.invoice-in-0.destination: é/{file}\r\n");
        std::fs::write(path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
            .unwrap();
        assert_eq!(input(&setup.plan()).destination, format!("é/{file}"));
    }
    let last = folder.path().join("config/b/application.yaml");
    std::fs::write(&last, b"# caf\xe9\nstreambind.bindings.invoice-in-0.destination: fine")
        .unwrap();
    assert_eq!(input(&setup.plan()).destination, "fine");
    std::fs::write(&last, b"streambind.bindings.invoice-in-0.destination: caf\xe9").unwrap();
    assert_has(&setup.faults(), &["application.yaml:1", "not UTF-8"]);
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
fn a_map_takes_entries_from_the_environment_too() {
    let origins =
        [Origin::Yaml("spring.kafka.properties: { sasl.jaas.config: file, linger.ms: 5 }".into())];
    let variables = [
        ("SPRING_KAFKA_PROPERTIES_SASL_JAAS_CONFIG", "secret"),
        ("SPRING_KAFKA_PROPERTIES_CLIENT_RACK", "a"),
    ];
    let environment =
        variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let properties = Properties::load_from(&origins, None, Path::new(""), environment).unwrap();
    let map = Reader::new(properties, Default::default()).root().map("kafka.properties");
    let expected = [("client.rack", "a"), ("linger.ms", "5"), ("sasl.jaas.config", "secret")];
    assert!(map.iter().map(|(key, value)| (&**key, &**value)).eq(expected), "{map:?}");
}

#[test]
fn a_spring_key_that_would_change_delivery_is_never_ignored() {
    for setting in ["bindings.invoice-in-0.consumer.retry-mode: delayed", "dynamic-destinations: a"]
    {
        assert_has(&faults(&format!("spring.cloud.stream.{setting}")), &["is not supported"]);
    }
    assert_has(&faults("spring.profiles.active: prod"), &["not supported"]);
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
fn durations_and_sizes_read_as_in_spring() {
    for (text, millis) in [
        ("250", 250),
        ("2S", 2000),
        ("5 m", 300_000),
        ("1d", 86_400_000),
        ("PT1.5S", 1500),
        ("pt1h1m", 3_660_000),
    ] {
        assert_eq!(Duration::from_setting(text), Ok(Duration::from_millis(millis)), "{text}");
    }
    for text in ["1.5s", "-1", "s", "P", "PT5", "1h30m", "99999999999999d", "PTinfS"] {
        assert!(Duration::from_setting(text).is_err(), "{text}");
    }
    assert_eq!(ByteSize::from_setting("16MB"), Ok(ByteSize(16 << 20)));
}

#[test]
fn a_file_that_is_not_yaml_or_is_past_a_limit_is_refused() {
    let laughs: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let doubling: String = (1..30).map(|n| format!("a{n}: ${{a{0}}}${{a{0}}}\n", n - 1)).collect();
    for (yaml, cause) in [
        ("a:\n  b: 1\n c: 2".to_owned(), "config_yaml:3: not valid YAML"),
        ("a: 1\na: 2".to_owned(), "config_yaml:2"),
        ("streambind.default-binder=memory".to_owned(), "key: value"),
        (format!("a: '{}'", "x".repeat(4 << 20)), "4 MB"),
        (format!("{}1{}", "{a: ".repeat(100), "}".repeat(100)), "64 deep"),
        ("- ".repeat(100_000), "limit"),
        (format!("a0: &a0 x\n{laughs}"), "alias"),
        ("a: ${b}\nb: ${a}\nstreambind.default-binder: ${a}".to_owned(), "cycle"),
        (format!("a0: x\n{doubling}streambind.default-binder: ${{a29}}"), "1000 placeholders"),
    ] {
        assert_has(&faults(&yaml), &[cause]);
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
        "streambind.bindings.orders-out-0.producer.partition-key-expression: payload.id % 2",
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
