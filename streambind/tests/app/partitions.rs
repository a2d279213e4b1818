use streambind::prelude::*;

use crate::support::*;

const KEYED: &str =
    "partition-key-expression: payload, partition-hash: hash-code, required-groups: g";

#[consumer(name = "f")]
fn watch(message: Message<String>, State(seen): State<Log<Message<String>>>) {
    seen.push(message);
}

#[tokio::test(start_paused = true)]
async fn each_key_reaches_one_instance_with_its_headers() {
    let rig = Rig::default();
    let mut instances = Vec::new();
    for index in 0..3 {
        let settings = format!(
            "instance-index: {index}, instance-count: 3, bindings: {{ f-in-0.consumer.partitioned: true,
             source: {{ destination: in, producer: {{ {KEYED}, partition-selector-expression: hashCode(), partition-count: 3 }} }} }}"
        );
        let seen = Log::<Message<String>>::default();
        instances
            .push((rig.builder(watch, &settings).state(seen.clone()).start().await.unwrap(), seen));
    }
    let names = ["correlationId", "sequenceNumber", "sequenceSize"];
    let message =
        |text| names.iter().fold(Message::new(text), |message, name| message.with_header(name, 42));
    instances[0].0.bridge().send_all("source", ["0", "1", "2"].map(message)).await.unwrap();
    run_out().await;
    for (index, (_, seen)) in instances.iter().enumerate() {
        let [message] = &seen.take()[..] else { panic!("not one message") };
        assert_eq!(*message.payload(), index.to_string());
        assert_eq!(names.map(|name| message.headers().get_i64(name)), [Some(42); 3]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn from_any_task_only_the_partitioned_binding_is_partitioned() {
    let settings = format!(
        "bindings: {{ five.producer: {{ {KEYED}, partition-count: 5 }}, one.producer: {{ {KEYED} }} }}"
    );
    let rig = Rig::default();
    let app = rig
        .builder(watch, &settings)
        .state(Log::<Message<String>>::default())
        .start()
        .await
        .unwrap();
    let sender = |bridge: StreamBridge| async move {
        for (key, name) in ["a", "c", "d", "f"]
            .into_iter()
            .flat_map(|key| ["five", "out", "one"].map(|name| (key, name)))
        {
            bridge.send(name, key).await.unwrap();
        }
    };
    futures_util::future::try_join_all((0..8).map(|_| tokio::spawn(sender(app.bridge()))))
        .await
        .unwrap();
    let mut second = rig.texts("five.g-2");
    second.sort();
    assert_eq!(
        (second, rig.texts("five.g-4"), rig.texts("five.g-0")),
        (
            [["a"; 8], ["f"; 8]].concat().into_iter().map(Into::into).collect(),
            vec!["c".into(); 8],
            vec!["d".into(); 8]
        )
    );
    assert_eq!(rig.stats("one.g-0"), (32, 0));
    assert!(rig.messages("out.g").iter().map(|message| message.partition).eq([None; 32]));
}

#[tokio::test(start_paused = true)]
async fn a_supplier_a_stream_and_the_bridge_share_an_outputs_partitions() {
    #[supplier]
    fn sevens() -> impl Stream<Item = serde_json::Value> {
        futures_util::stream::iter([serde_json::json!({ "id": 7 })])
    }
    #[function(name = "f")]
    fn wrap(ids: Inputs<u32>) -> impl Stream<Item = serde_json::Value> {
        ids.map(|id| serde_json::json!({ "id": *id }))
    }
    let settings = "function.bindings.sevens-out-0: f-out-0,
      bindings.f-out-0.producer: { partition-key-expression: payload.id, partition-hash: hash-code, partition-count: 5 }";
    let rig = Rig::default();
    let app = rig.builder(wrap, settings).function(sevens).start().await.unwrap();
    send(&app, [7]).await;
    app.bridge().send("f-out-0", serde_json::json!({ "id": 7 })).await.unwrap();
    run_out().await;
    assert_eq!(rig.stats("out.g-2"), (3, 0));
}
