//! The command, as a user runs it.

use std::{fs, process::Command};

use serde_json::{Value, json};

/// Runs it in a folder that has `files`. Returns its exit code and its output.
fn run(files: &[(&str, &str)], arguments: &[&str], variables: &[(&str, &str)]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_streambind"));
    command.current_dir(&folder).env_clear().envs(variables.iter().copied()).args(arguments);
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn check(yaml: &str, options: &[&str]) -> Value {
    let (code, text) =
        run(&[("a.yml", yaml)], &[&["check", "a.yml", "--format", "json"], options].concat(), &[]);
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(code, i32::from(report["errors"] != json!([])), "{report:#}");
    report
}

/// The fields of each binding.
fn columns(report: &Value, fields: &[&str]) -> Value {
    assert_eq!(report["errors"], json!([]));
    let row = |binding: &Value| Value::from_iter(fields.iter().map(|field| binding[field].clone()));
    report["bindings"].as_array().unwrap().iter().map(row).collect()
}

/// Asserts that the findings are these, each a part of its key and of its message.
#[track_caller]
fn assert_findings(findings: &Value, expected: &[(&str, &str)]) {
    let has =
        |finding: &Value, field: &str, part: &str| finding[field].as_str().unwrap().contains(part);
    let all = findings.as_array().unwrap();
    let is_found = |(key, message): &(&str, &str)| {
        all.iter().any(|f| has(f, "key", key) && has(f, "message", message))
    };
    assert!(all.len() == expected.len() && expected.iter().all(is_found), "{findings:#}");
}

const SHOP: &str = include_str!("shop.yml");

#[test]
fn the_manual_shows_what_it_prints() {
    let (code, text) = run(&[("application.yml", SHOP)], &["check", "application.yml"], &[]);
    assert!(code == 0 && include_str!("../../docs/check.md").contains(&text), "{text}");
    assert_eq!(run(&[("application.yml", SHOP)], &["check"], &[]).1, text);
}

#[test]
fn the_manual_has_every_key_with_its_default_and_meaning() {
    let (_, keys) = run(&[], &["keys"], &[]);
    let is_current = include_str!("../../docs/configuration.md").ends_with(&keys);
    assert!(is_current, "docs/configuration.md must end with what `streambind keys` prints");
    assert!(
        keys.contains("| `max-attempts` | `3` | Calls of the handler") && !keys.contains("|  |  |")
    );
}

#[test]
fn a_profile_moves_the_same_bindings_to_another_broker() {
    let fields = [
        "name",
        "direction",
        "destination",
        "group",
        "binder_type",
        "topics",
        "queues",
        "dead_letters",
    ];
    assert_eq!(
        columns(&check(SHOP, &[]), &fields),
        json!([
            [
                "invoice-in-0",
                "in",
                "orders",
                "billing",
                "rabbit",
                ["orders"],
                ["orders.billing"],
                ["orders.billing.dlq"]
            ],
            [
                "invoice-out-0",
                "out",
                "invoices",
                null,
                "rabbit",
                ["invoices"],
                ["invoices.audit"],
                null
            ],
        ])
    );
    assert_eq!(
        columns(&check(SHOP, &["--profile", "kafka"]), &fields[4..]),
        json!([
            ["kafka", ["orders"], [], ["error.orders.billing"]],
            ["kafka", ["invoices"], [], null]
        ])
    );
}

#[test]
fn names_follow_compositions_renames_partitions_and_named_binders() {
    let yaml = "
        spring.cloud.function.definition: 'clean|count; ship;'
        spring.cloud.stream:
          function.bindings.ship-in-0: parcels
          source: alerts
          binders.east: { type: rabbit, environment.spring.cloud.stream.rabbit.default.consumer.prefix: e. }
          bindings:
            clean|count-in-0.consumer.timeout: ${TIMEOUT:}
            parcels: { destination: 'a, b', group: g, consumer: { partitioned: true, instance-index-list: [1, 2] } }
        spring.rabbitmq.port: '5673'";
    let report = check(yaml, &[]);
    assert_findings(&report["warnings"], &[]);
    assert_eq!(
        columns(&report, &["name", "direction", "destination", "binder", "queues"]),
        json!([
            ["alerts-out-0", "out", "alerts-out-0", "east", []],
            [
                "cleancount-in-0",
                "in",
                "cleancount-in-0",
                "east",
                ["e.cleancount-in-0.anonymous.<id>"]
            ],
            ["parcels", "in", "a,b", "east", ["e.a.g-1", "e.a.g-2", "e.b.g-1", "e.b.g-2"]],
        ])
    );
}

#[test]
fn what_only_the_code_or_the_deployment_knows_is_no_error() {
    let yaml = "
        spring.cloud.stream.bindings:
          a-in-0:
            destination: ${TOPIC}
            error-handler-definition: onError
            consumer: { ack-mode: manual, batch-mode: true, max-attempts: '${TRIES}' }
          a-out-0.producer: { partition-key-extractor-name: byTown, use-native-encoding: true }
          input: { destination: old, group: g }";
    let report = check(yaml, &[]);
    assert_eq!(
        columns(&report, &["direction", "destination", "binder_type", "queues", "recoverer"]),
        json!([
            ["in", "${TOPIC}", null, null, "function onError"],
            ["out", "a-out-0", null, null, null],
            [null, "old", null, null, "dead-letter"],
        ])
    );
    assert_eq!(report["bindings"][0]["retry"]["max_attempts"], Value::Null);
    let expected = [
        ("", "default-binder"),
        ("destination", "TOPIC"),
        ("max-attempts", "TRIES"),
        ("extractor", "closure"),
        ("input", "function.bindings"),
    ];
    assert_findings(&report["warnings"], &expected);

    let yaml = "spring.kafka: { bootstrap-servers: '${BROKERS}', security.protocol: SSL, ssl.trust-store-location: ca.p12 }\n\
        streambind.bindings.a-in-0.destination: ${TOPIC}";
    let report = check(yaml, &[]);
    assert_eq!(columns(&report, &["binder_type"]), json!([["kafka"]]));
    assert_findings(
        &report["warnings"],
        &[("bootstrap", "BROKERS"), ("trust-store", "ca.p12"), ("destination", "TOPIC")],
    );
}

#[test]
fn slips_that_spring_passes_over_get_a_warning() {
    let yaml = "
        spring.config.import: 'optional:configserver:'
        spring.cloud.function.definition: recieve;a|b
        spring.cloud.stream:
          rabbit.bindings.receive-in-1.consumer.auto-bind-dlq: true
          bindings:
            receive-in-0: { group: g, max-attempts: 5 }
            a-in-0.content-type: application/avro";
    let expected = [
        ("import", "configserver"),
        ("receive-in-0", "did you mean `recieve`"),
        ("max-attempts", "consumer.max-attempts"),
        ("auto-bind-dlq", "did you mean `receive-in-0`"),
        ("a-in-0", "part of `a|b`"),
        ("content-type", "no codec"),
        ("definition", "`recieve` has no"),
        ("definition", "`ab-in-0`"),
    ];
    assert_findings(&check(yaml, &[])["warnings"], &expected);
}

#[test]
fn a_misplaced_key_is_pointed_to_its_place() {
    for (written, meant) in [
        (
            "bindings.a-in-0.consumer.bindQueue",
            "spring.cloud.stream.rabbit.bindings.a-in-0.consumer.bind-queue",
        ),
        ("kafka.bindings.a-in-0.content-type", "spring.cloud.stream.bindings.a-in-0.content-type"),
        (
            "rabbit.a-out-0.producer.exchange-type",
            "spring.cloud.stream.rabbit.bindings.a-out-0.producer.exchange-type",
        ),
        ("binder.brokers", "spring.cloud.stream.kafka.binder.brokers"),
        ("rabbit.password", "spring.rabbitmq.password"),
    ] {
        let report = check(&format!("spring.cloud.stream.{written}: x"), &[]);
        assert!(
            report["warnings"].to_string().contains(&format!("did you mean `{meant}`")),
            "{report:#}"
        );
    }
}

#[test]
fn an_old_file_has_its_keys_of_then_and_no_direction_is_guessed() {
    let yaml = "
        spring.cloud.stream:
          kafka.bindings.mail-in.consumer.autoCommitOffset: false
          bindings:
            mail-in.consumer.headerMode: raw
            mailOut.group: g
            orders.destination: o
            parcels.producer.partitionKeyExpression: payload.id % 2";
    assert_eq!(
        columns(&check(yaml, &[]), &["direction", "ack_mode"]),
        json!([[null, "manual"], ["out", null], [null, null], ["out", null]])
    );
}

#[test]
fn each_error_names_its_key() {
    let yaml = "
        spring.cloud.stream:
          default-binder: kafka
          kafka.streams.binder.application-id: words
          kafka.binder:
            producer-properties: { value.serializer: io.confluent.kafka.serializers.KafkaAvroSerializer, acks: most }
          bindings:
            a-in-0.consumer.concurrency: many
            a-out-0.destination: new orders
            b-in-0.binder: rabit
        streambind.shutdown.timout: 1s";
    let expected = [
        ("streams.binder", "not supported"),
        ("value.serializer", "only the String"),
        ("acks", "not one of all"),
        ("concurrency", "`many`"),
        ("a-out-0.destination", "legal topic"),
        ("b-in-0.binder", "did you mean `rabbit`"),
        ("timout", "shutdown.timeout"),
    ];
    assert_findings(&check(yaml, &[])["errors"], &expected);
    assert_findings(&check("a: [", &[])["errors"], &[("", "not valid YAML")]);
    assert_findings(&check("", &["b.yml"])["errors"], &[("", "`b.yml` does not exist")]);
}

#[test]
fn variables_count_and_neither_secrets_nor_control_characters_are_printed() {
    let yaml = "spring.rabbitmq: { addresses: 'amqp://u:hunter2@h:port', password: 'hunter2${X}' }";
    let variables = [("SPRING_CLOUD_STREAM_BINDINGS_SHIP_IN_0_DESTINATION", "a\x1b[2J\nb")];
    let (code, text) = run(&[("a.yml", yaml)], &["check", "a.yml"], &variables);
    assert!(
        code == 1 && text.contains("ship-in-0 <- a\\u{1b}[2J\\nb\n") && !text.contains("hunter2"),
        "{text}"
    );
}

#[test]
fn a_thousand_bindings_are_all_planned() {
    let bindings = (0..1000).map(|n| {
        format!(
            "  f{n}-in-0: {{ destination: d{n}, group: g, binder: {} }}\n",
            ["kafka", "rabbit"][n % 2]
        )
    });
    let report = check(&format!("streambind.bindings:\n{}", String::from_iter(bindings)), &[]);
    let letters = columns(&report, &["dead_letters"]);
    assert_eq!(
        (letters.as_array().unwrap().len(), &letters[999]),
        (1000, &json!([["d999.g.dlq"]]))
    );
}

#[test]
fn placeholders_and_empty_values_mean_what_they_do_in_spring() {
    let yaml = "
topic: ${TOPIC:orders}
spring.cloud.stream:
  default: { group: shared, binder: r }
  binders.r: { type: rabbit, environment: { my.region: eu, spring.cloud.stream.rabbit.default.consumer.prefix: '${my.region}.' } }
  bindings:
    a-in-0.destination: ${topic}
    b-in-0: { destination: d, group: '' }";
    let report = check(yaml, &[]);
    assert_eq!(
        columns(&report, &["queues"]),
        json!([[["eu.orders.shared"]], [["eu.d.anonymous.<id>"]]])
    );
    assert_findings(&report["warnings"], &[]);
}

#[test]
fn a_named_file_has_its_profiles_files_in_any_format_and_may_import_what_only_the_deployment_has() {
    let files = [
        (
            "a.properties",
            "spring.config.import=configtree:/no/such/\nstreambind.default-binder=memory",
        ),
        ("a-prod.yaml", "streambind.bindings.f-in-0.group: prod"),
    ];
    let (code, text) = run(&files, &["check", "a.properties", "--profile", "prod"], &[]);
    assert!(
        code == 0 && text.contains("f-in-0.prod") && text.contains("does not exist here"),
        "{text}"
    );
}

#[test]
fn no_slip_prints_a_secret() {
    for slip in [
        "spring.rabbitmq: { host: h, password:SECRET }",
        "spring.rabbitmq:\n  port: 5672\n    password:SECRET",
        "spring.rabbitmq.port: amqp://u:SECRET@h",
        "spring.rabbitmq.password: ${PASSWORD-SECRET}",
        "spring.rabbitmq.password: !SECRET",
        "spring.config.import: configserver:http://u:a,SECRET@h",
    ] {
        let report =
            check(&format!("streambind.bindings.f-in-0.binder: rabbit\n{slip}"), &[]).to_string();
        assert!(report.contains("a.yml:") && !report.contains("SECRET"), "{report}");
    }
}
