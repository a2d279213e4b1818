//! What start-up says about Spring's keys and the Java client's.

use crate::cluster::*;

#[tokio::test]
async fn what_cannot_be_served_is_refused_by_name() {
    let cluster = Cluster::new();
    for (settings, parts) in [
        (
            "@c.configuration.value.deserializer: io.confluent.KafkaAvroDeserializer",
            &["value.deserializer", "String, ByteArray"][..],
        ),
        ("@p.configuration.partitioner.class: a.B", &["partitioner.class", "too important"]),
        ("kafka.properties.interceptor.classes: a.B", &["interceptor.classes", "too important"]),
        (
            "kafka.properties: { security.protocol: SASL_SSL, sasl.mechanism: GSSAPI }",
            &["PLAIN, SCRAM"],
        ),
        ("kafka.security.protocol: SASL_PLAINTEXT", &["`sasl.jaas.config`"]),
        ("kafka.properties.ssl.enabled.protocols: TLSv1.3", &["too important"]),
        (
            "kafka: { security.protocol: SSL, ssl.trust-store-location: no/such.p12 }",
            &["trust-store-location", "`no/such.p12`"],
        ),
        ("@c.configuration.session.timeout.ms: soon", &["session.timeout.ms", "not a number"]),
        ("@c.ack-mode: MANUAL_IMMEDIATE", &["`Ack` parameter"]),
        ("@c.enable-dql: true", &["did you mean", "enable-dlq"]),
        ("default.producer.header-mode: embeddedHeaders", &["header-mode", "headers, none"]),
        (
            "kafka.binder: { required-acks: 1, transaction.transaction-id-prefix: t }",
            &["`acks: all`"],
        ),
        (
            "kafka.binder.transaction.transaction-id-prefix: t, default.consumer.ack-mode: none",
            &["outside the transaction"],
        ),
        (
            "default-binder: memory, default.consumer.use-native-decoding: true",
            &["use-native-decoding", "too important"],
        ),
    ] {
        assert_has(within(cluster.builder(relay, settings).start()).await.unwrap_err(), parts);
    }
}

#[tokio::test]
async fn a_usual_spring_file_runs_with_a_warning_for_each_surprise() {
    let (cluster, logs) = (Cluster::new(), Captured::start());
    let spring = "spring.kafka:
      listener: { ack-mode: record, concurrency: 3 }
      properties: { spring.json.trusted.packages: '*', reactiveAutoCommit: true, metadata.max.age.ms: 86400000, reconnect.backoff.ms: 5000, request.timeout.ms: 600000 }
      consumer:
        { group-id: unused, enable-auto-commit: true, auto-offset-reset: earliest, fetch-max-wait: 100ms, max-poll-records: 9, isolation-level: read-committed,
          key-deserializer: org.apache.kafka.common.serialization.StringDeserializer,
          value-deserializer: org.springframework.kafka.support.serializer.ErrorHandlingDeserializer,
          properties: { spring.deserializer.value.delegate.class: org.springframework.kafka.support.serializer.JsonDeserializer, max.poll.interval.ms: 10000,
            fetch.min.bytes: 1000000000, fetch.max.bytes: 5000,
            partition.assignment.strategy: 'org.apache.kafka.clients.consumer.RangeAssignor,org.apache.kafka.clients.consumer.CooperativeStickyAssignor' } }
      producer: { acks: 1, retries: 3, batch-size: 32KB, buffer-memory: 64MB, properties.max.request.size: 5000000 }";
    let app = within(cluster.builder(relay, "").config_yaml(spring).start()).await.unwrap();
    cluster.send(&app, [1]).await;
    assert_eq!(cluster.values("$out", 1).await, ["1"]);
    let warnings: Vec<_> = logs
        .text()
        .lines()
        .filter(|line| line.contains("WARN") && line.contains("spring.kafka"))
        .map(str::to_owned)
        .collect();
    assert_has(
        warnings.join("\n"),
        &[
            "listener.concurrency",
            "reactiveAutoCommit",
            "group-id",
            "enable-auto-commit",
            "producer.acks",
        ],
    );
    assert_eq!(warnings.len(), 5, "{warnings:#?}");
}

#[tokio::test]
async fn an_inputs_own_address_and_login_serve_for_its_topics_and_dead_letters_too() {
    let cluster = Cluster::new();
    let yaml = format!(
        r#"spring.cloud.stream:
  bindings.f-in-0: {{ destination: $in, group: $g }}
  kafka.binder.configuration: {{ security.protocol: SASL_PLAINTEXT, sasl.mechanism: PLAIN }}
  kafka.bindings.f-in-0.consumer.configuration:
    bootstrap.servers: 127.0.0.1:{}
    sasl.jaas.config: M required username=alice password='se"cret';"#,
        cluster.kafka.sasl_port
    );
    let counts = streambind::Function::consumer("f", |_: u32| async { Ok(()) });
    let builder = streambind::App::builder().config_yaml(cluster.name(&yaml)).function(counts);
    let _app = within(builder.start()).await.unwrap();
    cluster.produce("$in", 0, None, Some(b"bad"), &[]).await;
    assert_eq!(cluster.values("error.$in.$g", 1).await, ["bad"]);
}
