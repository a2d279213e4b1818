//! Dead letters.

use rdkafka::Message as _;
use streambind::prelude::*;

use crate::cluster::*;

#[consumer(name = "f")]
fn fails_before_its_ack(_: u32, _ack: Ack) -> Result<(), &'static str> {
    Err("no good")
}

#[tokio::test]
async fn a_dead_letter_has_its_key_its_headers_and_springs_account_of_its_origin() {
    let cluster = Cluster::new();
    cluster.create("$in", 4, &[]).await;
    let _app = cluster.start(relay, "").await;
    cluster.produce("$in", 3, None, Some(b"1"), &[]).await;
    cluster.produce("$in", 3, Some(b"key"), Some(b"\xffbad"), &[("id", b"theirs")]).await;
    let letter = cluster.read("error.$in.$g", 1).await.remove(0);
    assert_eq!(
        (letter.partition(), letter.key(), letter.payload()),
        (3, Some(&b"key"[..]), Some(&b"\xffbad"[..]))
    );
    let (written, time) =
        (headers(&letter), cluster.read("$in", 2).await[1].timestamp().to_millis().unwrap());
    assert_eq!(written["x-original-partition"], 3i32.to_be_bytes());
    assert_eq!(written["x-original-offset"], 1i64.to_be_bytes());
    assert_eq!(written["x-original-timestamp"], time.to_be_bytes());
    let texts =
        ["x-original-topic", "x-original-timestamp-type", "id"].map(|name| header(&letter, name));
    assert_eq!(texts, [&*cluster.name("$in"), "CreateTime", "theirs"]);
    assert_has(header(&letter, "x-exception-message"), &["cannot decode"]);
    assert!(!header(&letter, "spring_json_header_types").contains("x-exception-message"));
    assert!(!written.keys().any(|name| name.starts_with("kafka_")), "{:?}", written.keys());
}

#[tokio::test]
async fn in_manual_mode_a_dead_letter_is_committed_once_even_to_a_topic_with_fewer_partitions() {
    let cluster = Cluster::new();
    cluster.create("$in", 4, &[]).await;
    cluster.create("$dead", 1, &[]).await;
    let settings = "@c: { ack-mode: MANUAL, enable-dlq: true, dlq-name: $dead }";
    let app = cluster.start(fails_before_its_ack, settings).await;
    cluster.produce("$in", 3, Some(b"key"), Some(b"1"), &[]).await;
    assert_eq!(cluster.read("$dead", 1).await[0].key(), Some(&b"key"[..]));
    app.shutdown().await.unwrap();
    assert_eq!(cluster.committed("$g", "$in"), [(3, 1)].into());

    let _app = cluster.start(fails_before_its_ack, settings).await;
    cluster.produce("$in", 3, None, Some(b"2"), &[]).await;
    assert_eq!(cluster.values("$dead", 2).await, ["1", "2"]);
}

#[tokio::test]
async fn a_record_at_the_size_limit_can_still_be_dead_lettered() {
    let cluster = Cluster::new();
    let app = cluster.start(relay, "").await;
    let noise: Bytes = std::iter::repeat_with(|| fastrand::u8(..)).take((1 << 20) - 300).collect();
    app.bridge().send(&cluster.name("$in"), noise.clone()).await.unwrap();
    assert!(cluster.read("error.$in.$g", 1).await[0].payload() == Some(&noise));
}

#[tokio::test]
async fn a_record_whose_dead_letter_is_refused_stays_uncommitted_and_health_says_why() {
    for settings in ["", "kafka.binder.transaction.transaction-id-prefix: $tx-"] {
        let cluster = Cluster::new();
        cluster.create("error.$in.$g", 1, &[("max.message.bytes", "100")]).await;
        let app = cluster.start(relay, settings).await;
        cluster.produce("$in", 0, None, Some(b"bad"), &[]).await;
        health_says(&app, "max.message.bytes").await;
        assert!(cluster.committed("$g", "$in").values().all(|offset| *offset == 0));
        cluster.set_property("error.$in.$g", "max.message.bytes", "100000").await;
        assert_eq!(cluster.values("error.$in.$g", 1).await, ["bad"]);
        eventually("a commit", async || cluster.committed("$g", "$in") == [(0, 1)].into()).await;
        eventually("good health", async || app.health().is_up()).await;
    }
}

#[tokio::test]
async fn an_anonymous_input_and_a_group_with_an_odd_name_have_dead_letters_too() {
    for (group, topic) in [("", "$in.anonymous.dlq"), ("$my group", "error.$in.$my_group")] {
        let cluster = Cluster::new();
        let _app = cluster.start(relay, &format!("bindings.f-in-0.group: '{group}'")).await;
        cluster.produce("$in", 0, None, Some(b"bad"), &[]).await;
        assert_eq!(cluster.values(topic, 1).await, ["bad"]);
    }
}

#[tokio::test]
async fn the_attempts_are_counted_and_the_dead_letter_topic_has_the_partitions_asked_for() {
    #[consumer(name = "f")]
    fn fails(message: Message<u32>, State(attempts): State<Log<u32>>) -> Result<(), &'static str> {
        attempts.push(message.attempt());
        Err("no good")
    }
    let (cluster, attempts) = (Cluster::new(), Log::<u32>::default());
    cluster.create("$in", 4, &[]).await;
    let settings = "default.consumer: { max-attempts: 2, header-mode: none }, @c.dlq-partitions: 2";
    let _app =
        within(cluster.builder(fails, settings).state(attempts.clone()).start()).await.unwrap();
    cluster.produce("$in", 3, None, Some(b"1"), &[]).await;
    let letter = cluster.read("error.$in.$g", 1).await.remove(0);
    assert_eq!((attempts.take(), cluster.partitions("error.$in.$g")), (vec![1, 2], 2));
    assert_eq!(headers(&letter), [].into());
}
