//! Beside a real Spring Cloud Stream service, each side reading the same YAML.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use streambind::{Function, HeaderValue, prelude::*};

use crate::{host::*, support::fleet::*};

/// The functions to bind, and what is under `spring.cloud.stream`.
fn yaml(host: &Host, definition: &str, stream: &str) -> String {
    format!(
        "{}spring.cloud.function.definition: '{definition}'\nspring.cloud.stream:{stream}\n",
        host.yaml(host.rabbit.port)
    )
}

const LAYOUTS: &str = "
  output-bindings: plain;sharded;bare;matched
  bindings:
    watch-in-0: { destination: 'a,b', group: g, consumer: { partitioned: true, instance-index-list: '0,2' } }
    weigh-in-0: { destination: parcels, group: scales }
    weigh-out-0: { destination: weighed, producer.required-groups: 'x,y' }
    refuse-in-0: { destination: tagged, group: picky }
    plain: { destination: broadcast, producer.required-groups: g }
    sharded: { destination: shards, producer: { required-groups: g, partition-key-expression: payload, partition-count: 2 } }
    matched: { destination: matched, producer.required-groups: g }
    bare: { destination: bare, producer.required-groups: solo }
  rabbit.bindings:
    watch-in-0.consumer: { prefix: app., auto-bind-dlq: true, quorum: { enabled: true, delivery-limit: 7, initial-group-size: 1 }, dlq-quorum.enabled: true }
    weigh-in-0.consumer:
      { exchange-type: direct, binding-routing-key: 'k1, k2', binding-routing-key-delimiter: ',', queue-name-group-only: true,
        prefix: p-, ttl: 1000, expires: 600000, max-length: 10, max-length-bytes: 9999, max-priority: 3, overflow-behavior: reject-publish,
        lazy: true, single-active-consumer: true, auto-bind-dlq: true, dead-letter-exchange: morgue, dead-letter-exchange-type: topic,
        dead-letter-queue-name: cold, dead-letter-routing-key: rip, dlq-ttl: 5000, dlq-max-length: 5, dlq-dead-letter-exchange: '',
        dlq-dead-letter-routing-key: again, dlq-expires: 600000, dlq-max-length-bytes: 999, dlq-max-priority: 2, dlq-lazy: true,
        dlq-overflow-behavior: reject-publish }
    weigh-out-0.producer: { auto-bind-dlq: true, ttl: 5, alternate-exchange: { name: spare, type: fanout, binding.queue: spares } }
    refuse-in-0.consumer: { exchange-type: headers, queue-binding-arguments: { x-match: any, Kind: a }, durable-subscription: false, auto-bind-dlq: true }
    plain.producer: { exchange-type: fanout, exchange-durable: false, exchange-auto-delete: true }
    sharded.producer: { binding-routing-key: part, auto-bind-dlq: true }
    bare.producer: { prefix: p-, queue-name-group-only: true }
    matched.producer:
      { exchange-type: headers, queue-binding-arguments: { x-match: any, Kind: a }, auto-bind-dlq: true,
        dead-letter-exchange: sorted, dead-letter-exchange-type: headers, dlq-binding-arguments: { x-match: any, Kind: b } }";

#[tokio::test(flavor = "multi_thread")]
async fn both_declare_the_same_topology_and_either_may_be_first() {
    let (ours, theirs) = (Host::new().await, Host::new().await);
    let [for_ours, for_theirs] =
        [&ours, &theirs].map(|host| yaml(host, "watch;weigh;refuse", LAYOUTS));
    let _first = (rust(&for_ours).await, spring(&for_theirs));
    let expected = theirs.topology();
    assert!(expected.len() > 50, "{expected:#?}");
    let only = |these: &[String], not: &[String]| {
        these.iter().filter(|line| !not.contains(line)).cloned().collect::<Vec<_>>()
    };
    let declared = ours.topology();
    assert_eq!(
        (only(&declared, &expected), only(&expected, &declared)),
        (vec![], vec![]),
        "(only ours, only Spring's)"
    );

    let logs = Captured::start();
    let _second = (rust(&for_theirs).await, spring(&for_ours));
    assert_eq!((ours.topology(), theirs.topology()), (expected.clone(), expected));
    assert!(!logs.text().contains("other settings"), "{}", logs.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn payloads_headers_batches_and_dead_letters_cross_both_ways() {
    let host = Host::new().await;
    let stream = |side: &str, other: &str| {
        format!(
            "
  default.consumer.max-attempts: 1
  bindings:
    watch-in-0: {{ destination: 'to-{side}, to-{side}-dead', group: g }}
    weigh-in-0: {{ destination: weigh-{side}, group: g }}
    weigh-out-0.destination: to-{other}
    refuse-in-0: {{ destination: refuse-{side}, group: g }}
    packed.destination: to-{other}
  rabbit.bindings:
    refuse-in-0.consumer: {{ auto-bind-dlq: true, dead-letter-queue-name: to-{other}-dead.g }}
    packed.producer: {{ batching-enabled: true, batch-size: 2, compress: true }}"
        )
        .replace(", to-", ",to-")
    };
    let mut spring = spring(&yaml(&host, "watch;weigh;refuse", &stream("spring", "rust")));
    let (app, seen) = rust(&yaml(&host, "watch;weigh;refuse", &stream("rust", "spring"))).await;
    let bridge = app.bridge();

    // Through Spring's function, and back.
    let headers: [(&str, HeaderValue); 5] = [
        ("text", "naïve 日本語".into()),
        ("small", 7.into()),
        ("large", i64::MAX.into()),
        ("yes", true.into()),
        ("half", 0.5.into()),
    ];
    let parcel = Message::new(Parcel { tracking_code: "é-1".into(), weight_grams: 21 });
    bridge
        .send(
            "weigh-spring",
            headers
                .iter()
                .fold(parcel, |message, (name, value)| message.with_header(name, value.clone())),
        )
        .await
        .unwrap();
    within(seen.wait_for(1)).await;
    let weighed = seen.take().remove(0);
    assert_eq!(weighed.payload(), r#"{"trackingCode":"é-1","weightGrams":42}"#);
    headers.iter().for_each(|(name, value)| assert_eq!(weighed.headers().get(name), Some(value)));

    // Through ours, and back.
    let headers = json!({ "text": "naïve 日本語", "small": 7, "large": i64::MAX, "yes": true, "half": 0.5, "list": [1, "a"] });
    spring.tell(json!({ "to": "weigh-rust", "parcel": { "trackingCode": "é-2", "weightGrams": 4 }, "headers": headers })).unwrap();
    let weighed = hear(&spring);
    assert_eq!(weighed["body"], r#"{"trackingCode":"é-2","weightGrams":8}"#);
    let expected = [
        "String naïve 日本語",
        "Integer 7",
        "Long 9223372036854775807",
        "Boolean true",
        "Double 0.5",
        "ArrayList [1, a]",
    ];
    assert_eq!(
        ["text", "small", "large", "yes", "half", "list"].map(|name| &weighed["headers"][name]),
        expected
    );

    bridge.send_all("packed", ["foo", "bar"]).await.unwrap();
    assert_eq!([hear(&spring)["body"].clone(), hear(&spring)["body"].clone()], ["foo", "bar"]);
    ["foo", "bar"]
        .iter()
        .for_each(|text| spring.tell(json!({ "to": "packed", "text": text })).unwrap());
    assert_eq!(texts(&seen, 2).await, ["foo", "bar"]);

    spring.tell(json!({ "to": "refuse-rust", "text": "this" })).unwrap();
    let letter = hear(&spring);
    assert_eq!(
        [
            &letter["body"],
            &letter["headers"]["x-exception-message"],
            &letter["headers"]["x-original-exchange"]
        ],
        ["this", "String refused this", "String refuse-rust"]
    );
    let receipt = bridge.send("refuse-spring", "that").await.unwrap();
    within(seen.wait_for(1)).await;
    let letter = seen.take().remove(0);
    assert_eq!(
        (&letter.payload()[..], letter.id(), letter.headers().get_str("x-original-exchange")),
        (&b"that"[..], receipt.id(), Some("refuse-spring"))
    );
    assert_has(letter.headers().get_str("x-exception-stacktrace").unwrap(), &["refused that"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spring_and_a_rust_instance_share_one_group() {
    let host = Host::new().await;
    let yaml =
        yaml(&host, "watch", "\n  bindings.watch-in-0: { destination: jobs, group: workers }");
    let (spring, (app, seen)) = (spring(&yaml), rust(&yaml).await);
    app.bridge().send_all("jobs", 0..200).await.unwrap();
    let mut numbers = vec![hear(&spring)];
    eventually("an empty queue", async || host.depth("jobs.workers").await == 0).await;
    app.shutdown().await.unwrap();
    let ours = seen.take();
    numbers.extend((numbers.len() + ours.len()..200).map(|_| hear(&spring)));
    let mut all: Vec<u32> =
        numbers.iter().map(|heard| heard["body"].as_str().unwrap().parse().unwrap()).collect();
    all.extend(
        ours.iter().map(|message| serde_json::from_slice::<u32>(message.payload()).unwrap()),
    );
    all.sort_unstable();
    assert!(!ours.is_empty() && all == Vec::from_iter(0..200), "{} were ours", ours.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_keys_of_each_type_land_on_the_same_partitions() {
    let kinds = [("text", "string"), ("small", "integer"), ("large", "long"), ("uuid", "uuid")];
    // Spring's selector `hashCode()` stands in for its default up to 5.0, which ours must match.
    let (mut for_both, mut for_spring, mut for_us, mut names) =
        (String::new(), String::new(), String::new(), Vec::new());
    for (field, key_type) in kinds {
        for name in [field.to_owned(), format!("old-{field}")] {
            for_both += &format!(
                "\n  bindings.{name}.producer: {{ partition-key-expression: payload.{field}, partition-count: 7 }}"
            );
            names.push(name);
        }
        for_spring +=
            &format!("\n  bindings.old-{field}.producer.partition-selector-expression: hashCode()");
        for_us += &format!(
            "\n  bindings.old-{field}: {{ producer: {{ partition-hash: hash-code, partition-key-type: {key_type} }} }}"
        );
    }
    let host = Host::new().await;
    let [for_spring, for_us] =
        [for_spring, for_us].map(|own| yaml(&host, "watch", &format!("{for_both}{own}")));
    let (mut spring, (app, _)) = (spring(&for_spring), rust(&for_us).await);
    let keys = Log::<(String, String)>::default();
    let record = Function::consumer(
        "f",
        |message: Message<Value>, State(keys): State<Log<(String, String)>>| async move {
            keys.push((
                message.payload()["uuid"].to_string(),
                message.headers().get_str("amqp_receivedRoutingKey").unwrap().into(),
            ));
            Ok(())
        },
    );
    let _reader = host
        .builder(record, &format!("bindings.f-in-0.destination: '{}'", names.join(",")))
        .state(keys.clone())
        .start()
        .await
        .unwrap();

    let messages = keyed_messages();
    for field in &names {
        app.bridge().send_all(field, &messages).await.unwrap();
        within(keys.wait_for(1000)).await;
        let ours = BTreeMap::from_iter(keys.take());
        tokio::task::block_in_place(|| {
            messages
                .iter()
                .for_each(|message| spring.tell(json!({ "to": field, "keyed": message })).unwrap())
        });
        within(keys.wait_for(1000)).await;
        let differing: Vec<_> =
            keys.take().into_iter().filter(|(uuid, key)| ours[uuid] != *key).collect();
        assert!(
            differing.is_empty(),
            "{field}: {} keys differ, such as {:?}",
            differing.len(),
            differing[0]
        );
        assert_eq!(std::collections::BTreeSet::from_iter(ours.values()).len(), 7);
    }
}
