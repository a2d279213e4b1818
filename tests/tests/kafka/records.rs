//! Keys, values and headers on the wire.

use rdkafka::Message as _;
use streambind::{HeaderValue, prelude::*};

use crate::cluster::*;

#[function(name = "f")]
fn passes_on(
    message: Message<Option<Bytes>>,
    State(seen): State<Log<Message<Option<Bytes>>>>,
) -> Message<Option<Bytes>> {
    seen.push(message.clone());
    message
}

#[tokio::test]
async fn a_tombstone_and_an_empty_value_differ_both_ways_and_keep_their_keys() {
    let (cluster, seen) = (Cluster::new(), Log::<Message<Option<Bytes>>>::default());
    let _app = cluster.builder(passes_on, "").state(seen.clone()).start().await.unwrap();
    let sent: [(&[u8], Option<&[u8]>); 2] = [(b"gone", None), (b"", Some(b""))];
    for (key, value) in sent {
        cluster.produce("$in", 0, Some(key), value, &[]).await;
    }
    let outputs = cluster.read("$out", 2).await;
    assert!(outputs.iter().map(|record| (record.key().unwrap(), record.payload())).eq(sent));
    assert!(
        seen.take()
            .iter()
            .map(|message| (message.key().unwrap(), message.payload().as_deref()))
            .eq(sent)
    );
}

#[tokio::test]
async fn an_output_has_the_users_headers_with_their_java_types_and_nothing_of_the_hop() {
    let cluster = Cluster::new();
    let _app = cluster.start(relay, "").await;
    let types = br#"{"trace":"java.util.UUID","count":"java.lang.Long","scst_partition":"java.lang.Integer"}"#;
    let uuid = b"\"123e4567-e89b-12d3-a456-426614174000\"";
    let given: [(&str, &[u8]); 6] = [
        ("raw", b"\xff"),
        ("trace", uuid),
        ("count", b"7"),
        ("scst_partition", b"0"),
        ("kafka_topic", b"elsewhere"),
        ("spring_json_header_types", types),
    ];
    cluster.produce("$in", 0, Some(b"key"), Some(b"1"), &given).await;
    let output = cluster.read("$out", 1).await.remove(0);
    let written = headers(&output);
    assert_eq!(
        Vec::from_iter(written.keys()),
        ["contentType", "count", "raw", "spring_json_header_types", "trace", "x-streambind-id"]
    );
    assert_eq!(
        (&written["raw"][..], &written["trace"][..], output.key()),
        (&b"\xff"[..], &uuid[..], None)
    );
    assert_eq!(
        header(&output, "spring_json_header_types"),
        r#"{"contentType":"java.lang.String","trace":"java.util.UUID","count":"java.lang.Long"}"#
    );
}

#[tokio::test]
async fn a_handler_sees_where_each_record_is_and_an_id_that_lasts() {
    let cluster = Cluster::new();
    cluster.create("$in", 2, &[]).await;
    // As a Spring function would copy it from its input.
    let copied: [(&str, &[u8]); 1] = [("x-streambind-id", b"same@another-topic")];
    for _ in 0..2 {
        cluster.produce("$in", 1, Some(b"k"), Some(b"1"), &copied).await;
    }
    let mut ids = Vec::new();
    for group in ["$a", "$b"] {
        let (_app, seen) = cluster.watch(&format!("bindings.f-in-0.group: {group}")).await;
        within(seen.wait_for(2)).await;
        let messages = seen.take();
        let headers = messages[1].headers();
        assert_eq!(
            ["kafka_receivedPartitionId", "kafka_offset"].map(|name| headers.get_i64(name)),
            [Some(1); 2]
        );
        let texts = ["kafka_receivedTopic", "kafka_groupId", "kafka_receivedMessageKey"]
            .map(|name| headers.get_str(name).unwrap());
        assert_eq!(texts, ["$in", group, "k"].map(|name| cluster.name(name)));
        ids.push([messages[0].id().clone(), messages[1].id().clone()]);
    }
    assert!(ids[0] == ids[1] && ids[0][0] != ids[0][1], "{ids:?}");
}

#[tokio::test]
async fn serializers_shape_keys_and_native_values_both_ways() {
    let cluster = Cluster::new();
    let settings = "bindings.f-out-0: { destination: $in, producer.use-native-encoding: true },
        @p: { message-key-expression: headers.k, configuration: { key.serializer: ~.LongSerializer, value.serializer: ~.IntegerSerializer } },
        @c.configuration: { key.deserializer: ~.LongDeserializer, value.deserializer: ~.IntegerDeserializer }";
    let (app, seen) =
        cluster.watch(&settings.replace('~', "org.apache.kafka.common.serialization")).await;
    app.bridge().send("f-out-0", Message::new(258).with_header("k", 3)).await.unwrap();
    let record = cluster.read("$in", 1).await.remove(0);
    assert_eq!(
        (record.key().unwrap(), record.payload().unwrap()),
        (&[0, 0, 0, 0, 0, 0, 0, 3][..], &[0, 0, 1, 2][..])
    );
    within(seen.wait_for(1)).await;
    let message = seen.take().remove(0);
    assert_eq!(
        (&message.payload()[..], message.headers().get("kafka_receivedMessageKey")),
        (&b"258"[..], Some(&HeaderValue::Long(3)))
    );

    let unfit = app.bridge().send("f-out-0", "text").await.unwrap_err();
    assert_has(unfit, &["whole number that fits in 4 bytes"]);
    cluster.produce("$in", 0, None, Some(b"123"), &[]).await;
    let letter = cluster.read("error.$in.$g", 1).await.remove(0);
    assert_eq!(letter.payload().unwrap(), b"123");
    assert_has(header(&letter, "x-exception-message"), &["needs 4 bytes"]);
}

#[tokio::test]
async fn springs_headers_choose_a_records_key_topic_partition_and_time() {
    let cluster = Cluster::new();
    cluster.create("$other", 3, &[]).await;
    let app =
        cluster.start(relay, "@p: { use-topic-header: true, header-patterns: '!secret,*' }").await;
    let message = Message::new(1)
        .with_header("kafka_messageKey", "k")
        .with_header("kafka_partitionId", 2)
        .with_header("secret", 1);
    let message =
        message.with_header("kafka_timestamp", rdkafka::util::current_time_millis() - 60_000);
    let time = message.headers().get_i64("kafka_timestamp");
    app.bridge()
        .send("f-out-0", message.clone().with_header("kafka_topic", cluster.name("$other")))
        .await
        .unwrap();
    let record = cluster.read("$other", 1).await.remove(0);
    assert_eq!(
        (record.key(), record.partition(), record.timestamp().to_millis()),
        (Some(&b"k"[..]), 2, time)
    );
    assert_eq!(
        Vec::from_iter(headers(&record).keys()),
        ["contentType", "spring_json_header_types", "x-streambind-id"]
    );
    assert_has(
        app.bridge().send("f-out-0", message).await.unwrap_err(),
        &["has no such partition"],
    );
}

#[tokio::test]
async fn each_compression_is_written_and_read_and_header_mode_none_writes_no_headers() {
    let cluster = Cluster::new();
    // Only a compressed batch fits.
    cluster.create("$in", 1, &[("max.message.bytes", "20000")]).await;
    let kinds = ["gzip", "snappy", "lz4", "zstd"];
    let outputs = kinds.map(|kind| format!("bindings.{kind}.destination: $in, kafka.bindings.{kind}.producer.compression-type: {kind}"));
    let (app, seen) =
        cluster.watch(&format!("default.producer.header-mode: none, {}", outputs.join(", "))).await;
    for kind in kinds {
        app.bridge().send(kind, kind.repeat(20_000)).await.unwrap();
        assert_eq!(texts(&seen, 1).await, [kind.repeat(20_000)]);
    }
    assert_eq!(headers(&cluster.read("$in", 1).await[0]), [].into());
}

#[tokio::test]
async fn a_long_batch_timeout_holds_up_no_send_and_no_shutdown() {
    let cluster = Cluster::new();
    let app = cluster.start(relay, "@p: { sync: false, batch-timeout: 60000 }").await;
    app.bridge().send_all("f-out-0", 0..100).await.unwrap();
    app.shutdown().await.unwrap();
    assert!(
        cluster.values("$out", 100).await.into_iter().eq((0..100).map(|number| number.to_string()))
    );
}

/// As happens while a new partition's leader gets ready. A partition that knows nothing of the
/// producer takes its second record though the first is missing.
#[tokio::test]
async fn a_first_record_that_is_turned_away_is_not_confirmed_by_the_next_one() {
    let cluster = Cluster::new();
    let (topic, spoiled) = (cluster.name("$out"), Log::<()>::default());
    let note = spoiled.clone();
    let misaddress = move |request: &mut [u8]| {
        let find =
            |text: &str| request.windows(text.len()).position(|part| part == text.as_bytes());
        let at = find(&topic).filter(|_| note.len() == 0 && find("the first").is_some());
        at.inspect(|_| note.push(())).map(|at| request[at] = b'x').is_some()
    };
    let proxy = servers::Proxy::tamper_with_kafka(cluster.kafka.port, misaddress).await.unwrap();
    let app =
        within(cluster.builder(relay, "").config_yaml(yaml(proxy.port)).start()).await.unwrap();
    let bridge = app.bridge();
    let second = async {
        spoiled.wait_for(1).await;
        bridge.send("f-out-0", "the second").await
    };
    within(async { tokio::try_join!(bridge.send("f-out-0", "the first"), second) }).await.unwrap();
    bridge.send("f-out-0", "the last").await.unwrap();
    assert!(cluster.values("$out", 2).await.contains(&"the first".into()));
}
