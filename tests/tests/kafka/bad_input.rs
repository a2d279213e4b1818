use rdkafka::Message as _;
use streambind::{SendErrorKind, prelude::*};

use crate::{cluster::*, connections::sasl};

async fn failure(cluster: &Cluster, settings: &str) -> String {
    within(cluster.builder(relay, settings).start()).await.unwrap_err().to_string()
}

#[tokio::test]
async fn brokers_that_cannot_be_reached_are_named_with_the_cause() {
    let cluster = Cluster::new();
    let gone = servers::Proxy::start(cluster.kafka.port).await.unwrap();
    gone.refuse();
    let address = format!("127.0.0.1:{}", gone.port);
    let error =
        failure(&cluster, &format!("kafka.binder.brokers: '{address}', reconnect.attempts: 1"))
            .await;
    assert_has(
        error,
        &[&format!("Kafka at {address}"), "no broker can be reached", "Disconnected"],
    );
}

#[tokio::test]
async fn a_refused_login_ends_start_up_and_shows_no_secret() {
    let cluster = Cluster::new();
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let error = failure(&cluster, &sasl(&cluster, mechanism, "alice", "hunter2")).await;
        assert_has(&error, &["Authentication failed", "sasl.jaas.config"]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_missing_permission_is_named() {
    let cluster = Cluster::new();
    let error = failure(&cluster, &sasl(&cluster, "PLAIN", "bob", r#"se\"cret"#)).await;
    assert_has(error, &[&cluster.name("`$in`"), "authorization failed", "ACL"]);
}

#[tokio::test]
async fn with_a_retry_interval_an_input_that_may_not_read_keeps_trying() {
    let (cluster, logs) = (Cluster::new(), Captured::start());
    let yaml = format!(
        "streambind: {{ {}, bindings.f-in-0: {{ destination: $in, group: $g }},
           kafka.binder.authorization-exception-retry-interval: 1s }}",
        sasl(&cluster, "PLAIN", "bob", r#"se\"cret"#)
    );
    let builder =
        App::builder().config_yaml(cluster.name(&yaml)).function(records).state(Seen::default());
    let warned = |line: &str| line.contains("WARN") && line.contains("authorization failed");
    tokio::select! {
        ended = builder.start() => panic!("{:?}", ended.err()),
        () = eventually("a warning", async || logs.text().lines().any(warned)) => {}
    }
}

#[tokio::test]
async fn an_illegal_topic_name_fails_start_up_or_its_send() {
    let cluster = Cluster::new();
    for binding in ["f-in-0", "f-out-0"] {
        let error =
            failure(&cluster, &format!("bindings.{binding}.destination: 'new orders'")).await;
        assert_has(error, &["\"new orders\" is not a legal topic name"]);
    }
    let app = cluster.start(relay, "").await;
    for name in ["a/b", "a\0b", "..", &"a".repeat(250)] {
        let error = app.bridge().send(name, 1).await.unwrap_err();
        assert_eq!(error.kind(), SendErrorKind::Refused, "{error}");
    }
}

#[tokio::test]
async fn an_oversized_output_sends_its_input_alone_to_the_dead_letters_and_names_the_limit() {
    let cluster = Cluster::new();
    cluster.create("$out", 1, &[("max.message.bytes", "5000")]).await;
    let app = cluster.start(inflates, "").await;
    let sizes = || [1, 6000].into_iter().chain([400; 50]).chain([2_000_000, 2]);
    cluster.send(&app, sizes()).await;
    let outputs = cluster.values("$out", 52).await;
    assert!(outputs.iter().map(|text| text.len() as u32).eq(sizes().filter(|size| *size < 5000)));
    let letters = cluster.read("error.$in.$g", 2).await;
    assert_has(header(&letters[0], "x-exception-message"), &["6000 bytes", "`max.message.bytes`"]);
    assert_has(
        header(&letters[1], "x-exception-message"),
        &["2000000 bytes", "`max.request.size`"],
    );
}

#[tokio::test]
async fn a_compacted_topic_refuses_the_record_with_no_key_and_takes_its_neighbours() {
    let cluster = Cluster::new();
    cluster.create("$out", 1, &[("cleanup.policy", "compact")]).await;
    let app = cluster.start(relay, "").await;
    let bridge = app.bridge();
    let keyed =
        |number: u32| bridge.send("f-out-0", Message::new(number).with_key(number.to_string()));
    let (before, refused, after) = tokio::join!(keyed(1), bridge.send("f-out-0", 2), keyed(3));
    assert!(before.is_ok() && after.is_ok(), "{before:?}, {after:?}");
    assert_has(refused.unwrap_err(), &["needs a key"]);
}

#[tokio::test]
async fn no_foreign_header_keeps_a_record_from_its_handler_or_the_dead_letters() {
    let cluster = Cluster::new();
    let _app = cluster.start(relay, "").await;
    let (deep, names) = ("[".repeat(100_000), Vec::from_iter((0..20_000).map(|n| n.to_string())));
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), &b""[..])).collect();
    let listed: [(&str, &[u8]); 4] = [
        ("a", deep.as_bytes()),
        ("b", b"\xff"),
        ("x-streambind-id", b"\xff@"),
        ("spring_json_header_types", br#"{"a":"java.util.ArrayList","b":"java.lang.Long"}"#),
    ];
    let forged: [(&str, &[u8]); 2] = [("spring_json_header_types", b"{"), ("kafka_offset", b"9")];
    let unlabelled: [(&str, &[u8]); 1] = [("contentType", b"{}")];
    for (value, headers) in
        [(b"1", &listed[..]), (b"2", &many), (b"3", &forged), (b"4", &unlabelled)]
    {
        cluster.produce("$in", 0, None, Some(value), headers).await;
    }
    assert_eq!(cluster.values("$out", 2).await, ["1", "3"]);
    let letters = cluster.read("error.$in.$g", 2).await;
    assert!(letters[0].payload() == Some(b"2") && headers(&letters[0]).len() > 20_000);
    assert!(letters[1].payload() == Some(b"4"));
}
