//! Beside a real Spring Cloud Stream service, each side reading the same YAML.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::Message as _;
use serde_json::{Value, json};
use streambind::{HeaderValue, prelude::*};

use crate::{cluster::*, support::fleet::*};

/// The functions to bind, and what is under `spring.cloud.stream`. The clients' settings are the
/// defaults.
fn yaml(cluster: &Cluster, definition: &str, stream: &str) -> String {
    cluster.name(&format!(
        "spring.kafka.bootstrap-servers: 127.0.0.1:{}
spring.cloud.function.definition: '{definition}'
spring.cloud.stream:
  default-binder: kafka{stream}\n",
        cluster.kafka.port
    ))
}

#[tokio::test(flavor = "multi_thread")]
async fn both_create_the_same_topics_and_either_may_be_first() {
    let stream = "
  instance-count: 2
  output-bindings: sharded
  kafka.binder.min-partition-count: 3
  bindings:
    watch-in-0: { destination: '$a,$b', group: $g, consumer.concurrency: 2 }
    refuse-in-0: { destination: $c, group: $h }
    sharded: { destination: $d, producer: { partition-key-expression: payload, partition-count: 5 } }
  kafka.bindings:
    watch-in-0.consumer: { enable-dlq: true, topic.properties.retention.ms: 7654321 }
    refuse-in-0.consumer: { enable-dlq: true, dlq-name: $dead, dlq-partitions: 1 }";
    let (ours, theirs) = (Cluster::new(), Cluster::new());
    let [for_ours, for_theirs] =
        [&ours, &theirs].map(|cluster| yaml(cluster, "watch;refuse", stream));
    let topics = ["$a", "$b", "$c", "$d", "error.$a.$g", "error.$b.$g", "$dead"];
    let first = (rust(&for_ours).await, spring(&for_theirs));
    let expected = topics.map(|topic| theirs.partitions(topic));
    assert_eq!(
        (topics.map(|topic| ours.partitions(topic)), expected.contains(&0)),
        (expected, false)
    );
    assert_eq!(
        ours.property("$a", "retention.ms").await,
        theirs.property("$a", "retention.ms").await
    );

    let _second = (first, rust(&for_theirs).await, spring(&for_ours));
    assert_eq!(
        [&ours, &theirs].map(|cluster| topics.map(|topic| cluster.partitions(topic))),
        [expected; 2]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn payloads_headers_and_dead_letters_cross_both_ways() {
    let cluster = Cluster::new();
    let stream = |side: &str, other: &str| {
        format!(
            "
  default.consumer.back-off-initial-interval: 1
  bindings:
    watch-in-0: {{ destination: $to-{side}, group: $watch-{side} }}
    weigh-in-0: {{ destination: $weigh-{side}, group: $weigh-{side} }}
    weigh-out-0.destination: $to-{other}
    refuse-in-0: {{ destination: $refuse-{side}, group: $refuse-{side} }}
  kafka.bindings.refuse-in-0.consumer: {{ enable-dlq: true, dlq-name: $to-{other} }}"
        )
    };
    let mut spring = spring(&yaml(&cluster, "watch;weigh;refuse", &stream("spring", "rust")));
    let (app, seen) = rust(&yaml(&cluster, "watch;weigh;refuse", &stream("rust", "spring"))).await;
    let bridge = app.bridge();

    // Through Spring's function, and back.
    let sent: [(&str, HeaderValue); 7] = [
        ("text", "naïve 日本語".into()),
        ("empty", "".into()),
        ("raw", vec![0u8, 255].into()),
        ("small", 7.into()),
        ("large", i64::MAX.into()),
        ("yes", true.into()),
        ("half", 0.5.into()),
    ];
    let parcel = Message::new(Parcel { tracking_code: "é-1".into(), weight_grams: 21 });
    let parcel =
        sent.iter().fold(parcel, |message, (name, value)| message.with_header(name, value.clone()));
    let receipt = bridge.send(&cluster.name("$weigh-spring"), parcel).await.unwrap();
    within(seen.wait_for(1)).await;
    let weighed = seen.take().remove(0);
    assert_eq!(weighed.payload(), r#"{"trackingCode":"é-1","weightGrams":42}"#);
    sent.iter().for_each(|(name, value)| assert_eq!(weighed.headers().get(name), Some(value)));
    assert_eq!(weighed.headers().get_str("contentType"), Some("application/json"));
    assert_ne!(weighed.id(), receipt.id());

    // Through ours, and back.
    let sent = json!({ "text": "naïve 日本語", "small": 7, "large": i64::MAX, "yes": true, "half": 0.5, "list": [1, "a"], "map": { "a": 1 } });
    let parcel = json!({ "trackingCode": "é-2", "weightGrams": 4 });
    spring
        .tell(json!({ "to": cluster.name("$weigh-rust"), "parcel": parcel, "headers": sent }))
        .unwrap();
    let weighed = hear(&spring);
    assert_eq!(weighed["body"], r#"{"trackingCode":"é-2","weightGrams":8}"#);
    assert_eq!(
        ["text", "small", "large", "yes", "half", "list", "map"]
            .map(|name| &weighed["headers"][name]),
        [
            "String naïve 日本語",
            "Integer 7",
            "Long 9223372036854775807",
            "Boolean true",
            "Double 0.5",
            "ArrayList [1, a]",
            "LinkedHashMap {a=1}"
        ]
    );

    spring.tell(json!({ "to": cluster.name("$refuse-rust"), "text": "this" })).unwrap();
    assert_eq!(hear(&spring)["body"], "this");
    let receipt = bridge.send(&cluster.name("$refuse-spring"), "that").await.unwrap();
    within(seen.wait_for(1)).await;
    let letter = seen.take().remove(0);
    assert_eq!((&letter.payload()[..], letter.id()), (&b"that"[..], receipt.id()));
    assert_has(letter.headers().get_str("x-exception-message").unwrap(), &["refused that"]);

    let (ours, theirs) = (
        cluster.read("$to-spring", 2).await.remove(1),
        cluster.read("$to-rust", 2).await.remove(1),
    );
    let (written, listed) = (headers(&ours), header(&ours, "spring_json_header_types"));
    let errors: Vec<_> = headers(&theirs)
        .into_iter()
        .filter(|(name, _)| name.starts_with("x-original") || name.starts_with("x-exception"))
        .collect();
    assert_eq!(errors.len(), 8);
    for (name, value) in errors {
        assert!(written.contains_key(&name) && !listed.contains(&name), "{name}");
        if ["x-original-partition", "x-original-offset", "x-original-timestamp-type"]
            .contains(&&*name)
        {
            assert_eq!(written[&name], value, "{name}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spring_and_a_rust_instance_share_one_group_on_default_settings() {
    let cluster = Cluster::new();
    cluster.create("$in", 4, &[]).await;
    let yaml =
        yaml(&cluster, "watch", "\n  bindings.watch-in-0: { destination: $in, group: $workers }");
    let (spring, (app, seen)) = (spring(&yaml), rust(&yaml).await);
    let bridge = app.bridge();
    let send = async |numbers: std::ops::Range<u32>| {
        let keyed = numbers.map(|number| Message::new(number).with_key(number.to_string()));
        bridge.send_all(&cluster.name("$in"), keyed).await.unwrap();
    };
    // Until each has partitions, which shows once a batch is shared.
    let (mut sent, mut theirs, mut ours) = (0, Vec::new(), Vec::new());
    loop {
        send(sent..sent + 100).await;
        sent += 100;
        eventually("all commits", async || {
            cluster.committed("$workers", "$in").values().sum::<i64>() == i64::from(sent)
        })
        .await;
        let own = texts(&seen, 0).await;
        theirs.extend((own.len()..100).map(|_| hear(&spring)["body"].as_str().unwrap().to_owned()));
        ours.extend_from_slice(&own);
        if (1..100).contains(&own.len()) {
            break;
        }
    }
    // Spring goes on from our offsets.
    app.shutdown().await.unwrap();
    for partition in 0..4 {
        cluster
            .produce(
                "$in",
                partition,
                None,
                Some((sent + partition as u32).to_string().as_bytes()),
                &[],
            )
            .await;
    }
    theirs.extend((0..4).map(|_| hear(&spring)["body"].as_str().unwrap().to_owned()));
    let mut all: Vec<u32> = theirs.iter().chain(&ours).map(|text| text.parse().unwrap()).collect();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..sent + 4));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_keys_land_on_the_same_partitions_by_record_key_and_by_partition_key() {
    let cluster = Cluster::new();
    let mut stream = String::new();
    let outputs = [("text", "String"), ("small", "Integer"), ("large", "Long"), ("sharded", "")];
    for (name, class) in outputs {
        cluster.create(&format!("${name}"), 10, &[]).await;
        stream += &format!("\n  bindings.{name}.destination: ${name}");
        stream += &match class {
            // Fewer than the topic has.
            "" => format!(
                "\n  bindings.{name}.producer: {{ partition-key-expression: payload.uuid, partition-count: 3 }}"
            ),
            _ => format!(
                "\n  kafka.bindings.{name}.producer: {{ message-key-expression: headers.{name}, configuration.key.serializer: org.apache.kafka.common.serialization.{class}Serializer }}"
            ),
        };
    }
    let yaml = yaml(
        &cluster,
        "watch",
        &format!("{stream}\n  bindings.watch-in-0: {{ destination: $idle, group: $idle }}"),
    );
    let (mut spring, (app, _)) = (spring(&yaml), rust(&yaml).await);
    let mut messages = keyed_messages();
    // In JSON, only this makes it a Long to Java.
    messages.iter_mut().for_each(|message| {
        message["large"] = (message["large"].as_i64().unwrap() & !(1 << 41) | 1 << 40).into()
    });
    for (name, _) in outputs {
        let with_key = |message: &Value| {
            let key = message[name]
                .as_i64()
                .map_or_else(|| message[name].as_str().into(), HeaderValue::Long);
            Message::new(message.clone()).with_header(name, key)
        };
        app.bridge().send_all(name, messages.iter().map(with_key)).await.unwrap();
        tokio::task::block_in_place(|| {
            for message in &messages {
                let headers = message.get(name).map_or(json!({}), |key| json!({ name: key }));
                spring.tell(json!({ "to": name, "keyed": message, "headers": headers })).unwrap();
            }
        });
        let mut places = BTreeMap::<_, BTreeSet<_>>::new();
        for record in cluster.read(&format!("${name}"), 2000).await {
            let uuid = serde_json::from_slice::<Value>(record.payload().unwrap()).unwrap()["uuid"]
                .to_string();
            places
                .entry(uuid)
                .or_default()
                .insert((record.partition(), record.key().map(<[u8]>::to_vec)));
        }
        let differing: Vec<_> = places.values().filter(|places| places.len() > 1).collect();
        assert!(
            differing.is_empty(),
            "{name}: {} keys differ, such as {:?}",
            differing.len(),
            differing[0]
        );
        assert_eq!(BTreeSet::from_iter(places.values().flatten().map(|place| place.0)).len(), 10);
    }
}
