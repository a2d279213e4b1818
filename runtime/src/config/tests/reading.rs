//! From files and the environment to values.

use super::*;

#[test]
fn every_spelling_of_a_key_means_the_same() {
    for yaml in [
        "streambind:\n  bindings:\n    audit_log-in-0:\n      consumer:\n        max-attempts: 5",
        "spring.cloud.stream.bindings.auditLog-in-0.consumer.maxAttempts: '5'",
        "spring:\n  cloud.stream:\n    bindings.AUDIT-LOG-IN-0: { consumer.max_attempts: ' 5 ' }",
        "\u{feff}Streambind:\r\n  bindings:\r\n    \"[auditLog-in-0]\":\r\n      Consumer: { MaxAttempts: 5 }\r\n",
        "streambind:\n\u{a0}\u{a0}bindings:\n \u{a0} auditLog-in-0.consumer.max-attempts:\u{a0}'\"5\"'",
        "base: &base { max-attempts: 5, concurrency: 9 }\nstreambind.bindings.auditlog-in-0.consumer: { concurrency: 1, <<: *base }",
        "streambind.bindings.auditlog-in-0.consumer.max-attempts: 4\n---\n---\nspring.cloud.stream.bindings.auditlog-in-0.consumer.max-attempts: 5",
    ] {
        let plan = plan(yaml);
        assert_eq!((input(&plan).max_attempts, input(&plan).concurrency), (5, 1), "{yaml}");
    }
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
fn variables_alone_can_make_binders_bindings_and_lists() {
    let environment = [
        ("STREAMBIND_BINDERS_MAIN_LOFT_TYPE", "pigeon"),
        ("SPRING_CLOUD_STREAM_BINDINGS_INVOICEIN0_DESTINATION_0_", "a"),
        ("SPRING_CLOUD_STREAM_BINDINGS_INVOICEIN0_DESTINATION_1_", "b"),
        ("STREAMBIND_BINDINGS_BIG_GROUP_OUT_0_DESTINATION", "groups"),
        ("STREAMBIND_BINDINGS_ALERTS_PRODUCER_REQUIREDGROUPS", "on-call"),
    ];
    let empty = tempfile::tempdir().unwrap();
    let setup = Setup { environment: &environment, folder: Some(empty.path()), ..Setup::default() };
    let plan = Setup { no_default_binder: true, ..setup }.plan();
    assert_eq!(
        bindings(&plan),
        ["invoice-in-0", "invoice-in-0", "invoice-out-0", "alerts", "big-group-out-0"]
    );
    assert_eq!((&*plan.binders[0].name, &*plan.binders[0].type_name), ("main-loft", "pigeon"));
    assert_eq!(plan.functions[0].inputs[1].destination, "b");
    assert_eq!(
        (&*plan.outputs[1].required_groups[0], &*plan.outputs[2].destination),
        ("on-call", "groups")
    );
}

#[test]
fn json_in_a_variable_outranks_the_other_variables() {
    let environment = [
        ("SPRING_APPLICATION_JSON", r#"{"streambind":{"bindings.invoice-in-0":{"group":"json"}}}"#),
        ("STREAMBIND_BINDINGS_INVOICEIN0_GROUP", "plain"),
    ];
    let plan = Setup { yaml: &[""], environment: &environment, ..Setup::default() }.plan();
    assert_eq!(input(&plan).group.as_deref(), Some("json"));
}

#[test]
fn a_placeholder_can_be_escaped_random_or_left_by_maven() {
    let yaml = r"
        info.version: @project.version@
        streambind.bindings.invoice-in-0:
          destination: \${a}-${random.int[7,8]}-${random.long(1)}
          group: @name@ # filled in by the build
        name: shop";
    let plan = plan(yaml);
    assert_eq!(
        (&*input(&plan).destination, input(&plan).group.as_deref()),
        ("${a}-7-0", Some("shop"))
    );
}

#[test]
fn keys_that_miss_their_binding_get_a_warning() {
    for (yaml, parts) in [
        ("server.cloud.stream.bindings.invoice-in-0.destination: a", &["is not under"][..]),
        ("streambind.bindings.invoice-in-0.group: '\"a\"'", &["quotes are a part"]),
        ("spring.cloud.stream.bindings.default.group: a", &["beside `bindings`"]),
        (
            "spring.cloud.stream.kafka.bindings.invoce-in-0.consumer.enable-dlq: true",
            &["`invoice-in-0`?"],
        ),
        (
            "spring.cloud.stream.bindings.input.group: a",
            &["function.bindings.<function>-in-0: input"],
        ),
        (
            "streambind.binders.a.environment.spring.consumer.group-id: a",
            &["no effect on a binder"],
        ),
    ] {
        assert_has(&warnings(yaml), parts);
    }
}

#[test]
fn a_destination_that_has_only_a_binders_keys_is_an_output() {
    let plan = plan("spring.cloud.stream.rabbit.bindings.parcels.producer.routing-key: a");
    assert_eq!(bindings(&plan), ["parcels"]);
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
        "config/b/application.yml",
    ] {
        let path = folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = format!("\u{feff}streambind.bindings.invoice-in-0.destination: é/{file}\r\n");
        std::fs::write(path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
            .unwrap();
        assert_eq!(input(&setup.plan()).destination, format!("é/{file}"));
    }
    let last = folder.path().join("config/b/application.yml");
    std::fs::write(&last, b"# caf\xe9\nstreambind.bindings.invoice-in-0.destination: fine")
        .unwrap();
    assert_eq!(input(&setup.plan()).destination, "fine");
    std::fs::write(&last, b"streambind.bindings.invoice-in-0.destination: caf\xe9").unwrap();
    assert_has(&setup.faults(), &["application.yml:1", "not UTF-8"]);
}

#[test]
fn a_map_takes_entries_from_the_environment_too() {
    let yaml = ["spring.kafka.properties: { sasl.jaas.config: file, linger.ms: 5 }"];
    let environment = [
        ("SPRING_KAFKA_PROPERTIES_SASL_JAAS_CONFIG", "secret"),
        ("SPRING_KAFKA_PROPERTIES_CLIENT_RACK", "a"),
    ];
    let reader = Setup { yaml: &yaml, environment: &environment, ..Setup::default() }.reader();
    let map = reader.unwrap().root().map("kafka.properties");
    let expected = [("client.rack", "a"), ("linger.ms", "5"), ("sasl.jaas.config", "secret")];
    assert!(map.iter().map(|(key, value)| (&**key, &**value)).eq(expected), "{map:?}");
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
        (format!("a: &a [{}]\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(10_000)), "64 MB"),
        (format!("{}: 1", "a.".repeat(501)), "1000 bytes"),
        (format!("a: [{}]", "1,".repeat(100_001)), "100000 keys"),
        (
            (0..101).map(|n| format!("streambind.binders.b{n}.type: memory\n")).collect(),
            "100 binders",
        ),
        (
            format!(
                "streambind.bindings.a.producer: {{ partition-key-expression: 1, partition-count: 10000, required-groups: [{}] }}",
                "g,".repeat(11)
            ),
            "100000 queues",
        ),
        ("a:\n\tb: 1".to_owned(), "plain spaces"),
        ("a: 1\n---\n".repeat(1001), "1000 documents"),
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
