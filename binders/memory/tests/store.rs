//! What a `data-dir` keeps, and what it refuses.

use std::{
    fs,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use streambind::{
    AppBuilder, Envelope, Function, HeaderValue, Headers, RunningApp, memory::Broker, prelude::*,
};
use tempfile::tempdir;
use tokio::sync::mpsc;

type Inbox = mpsc::UnboundedReceiver<(Message<Option<Bytes>>, Ack)>;

/// Its input reads `in` as the group `g` once it is started, and passes each message to the inbox.
fn builder(directory: &Path, settings: &str) -> (AppBuilder, Inbox) {
    let (seen, inbox) = mpsc::unbounded_channel();
    let collect = Function::consumer("f", move |message: Message<Option<Bytes>>, ack: Ack| {
        let _ = seen.send((message, ack));
        async { Ok(()) }
    });
    let yaml = format!(
        "streambind:
           default-binder: memory
           memory.binder.data-dir: '{}'
           shutdown.timeout: 100ms
           bindings.f-in-0: {{ destination: in, group: g, consumer.auto-startup: false }}",
        directory.display()
    );
    (
        App::builder()
            .config_yaml(yaml)
            .config_yaml(format!("streambind: {{ {settings} }}"))
            .function(collect),
        inbox,
    )
}

async fn start(directory: &Path, settings: &str) -> (RunningApp, Inbox) {
    let (builder, inbox) = builder(directory, settings);
    (builder.start().await.unwrap(), inbox)
}

async fn refusal(directory: &Path) -> String {
    builder(directory, "").0.start().await.unwrap_err().to_string()
}

/// Starts the input, and acknowledges the next messages.
async fn take(app: &RunningApp, inbox: &mut Inbox, count: usize) -> Vec<Message<Option<Bytes>>> {
    app.bindings().start("f-in-0").await.unwrap();
    let mut messages = Vec::new();
    while messages.len() < count {
        let (message, ack) = inbox.recv().await.unwrap();
        ack.ack();
        messages.push(message);
    }
    messages
}

fn number(body: &Option<Bytes>) -> u32 {
    str::from_utf8(body.as_ref().unwrap()).unwrap().trim().parse().unwrap()
}

fn numbers(messages: &[Message<Option<Bytes>>]) -> Vec<u32> {
    messages.iter().map(|message| number(message.payload())).collect()
}

fn waiting(broker: &Broker, queue: &str) -> Vec<u32> {
    broker.browse(queue, usize::MAX).iter().map(|message| number(&message.payload)).collect()
}

fn every_kind_of_header() -> Headers {
    let values = [
        HeaderValue::Null,
        "naïve 日本語".into(),
        vec![0u8, 255].into(),
        true.into(),
        (-1i8).into(),
        (-2i16).into(),
        (-3i32).into(),
        i64::MIN.into(),
        0.5f32.into(),
        (-0.25f64).into(),
        HeaderValue::Decimal(-1234, 2),
        (UNIX_EPOCH + Duration::new(1_800_000_000, 500)).into(),
        (UNIX_EPOCH - Duration::from_secs(7)).into(),
        HeaderValue::List(vec![1.into(), HeaderValue::Map(Headers::from_iter([("inner", "x")]))]),
    ];
    values.into_iter().enumerate().map(|(index, value)| (format!("h{index}"), value)).collect()
}

const RICH: &str = "
  memory.default.consumer: { max-priority: 5, retention: 36500d },
  memory.topology: {
    exchanges: [{ name: audit, type: headers, alternate-exchange: in }],
    queues: [{ name: audit.eu, max-length: 2 }],
    bindings: [{ exchange: audit, queue: audit.eu, arguments.region: eu }] }";

/// Leaves something of each kind in a store.
async fn fill(directory: &Path) {
    let (app, mut inbox) = start(directory, RICH).await;
    let bridge = app.bridge();
    bridge.send_all("in", 0..5).await.unwrap();
    app.bindings().start("f-in-0").await.unwrap();
    let mut acks = Vec::new();
    for _ in 0..5 {
        acks.push(inbox.recv().await.unwrap().1);
    }
    app.bindings().pause("f-in-0").await.unwrap();
    let _unsettled = [acks.remove(3), acks.remove(1)];
    acks.remove(0).reject();
    acks.into_iter().for_each(Ack::ack);

    let rich = Message::new(5).with_id("five").with_key([0, 255]);
    let rich = every_kind_of_header()
        .iter()
        .fold(rich, |message, (name, value)| message.with_header(name, value.clone()));
    bridge.send("in", rich).await.unwrap();
    bridge.send("in", Message::new(6).with_header("priority", 3)).await.unwrap();
    bridge.send("in", None::<u32>).await.unwrap();
    bridge.send("later", Message::new(7).with_delay(Duration::from_secs(2))).await.unwrap();
    bridge.send("nobody", 8).await.unwrap();
    bridge.send("audit", Message::new(9).with_header("region", "eu")).await.unwrap();
    app.shutdown().await.unwrap_err();
}

/// With an app that declares none of it again.
async fn check(directory: &Path) {
    let broker = Broker::open(directory).await.unwrap();
    assert_eq!(["in.g.dlq", "audit.eu"].map(|queue| waiting(&broker, queue)), [[0], [9]]);
    let kept: Vec<Envelope> = broker.browse("in.g", usize::MAX);
    assert_eq!(
        Vec::from_iter(kept[..4].iter().map(|message| number(&message.payload))),
        [6, 1, 3, 5]
    );
    let mut headers = every_kind_of_header();
    headers.insert("contentType", "application/json");
    assert_eq!(
        (&kept[3].headers, kept[3].id.to_string(), kept[3].key.as_deref()),
        (&headers, "five".into(), Some(&[0, 255][..]))
    );
    assert_eq!((kept.len(), &kept[4].payload), (5, &None));

    let (builder, mut inbox) = builder(directory, "bindings.f-in-0.destination: later");
    let app = builder.binder("memory", broker.binder()).start().await.unwrap();
    let regions = [(10, "eu"), (11, "us"), (12, "eu")]
        .map(|(n, region)| Message::new(n).with_header("region", region));
    app.bridge().send_all("audit", regions).await.unwrap();
    assert_eq!((waiting(&broker, "audit.eu"), broker.stats("in.g").ready), (vec![10, 12], 6));
    assert_eq!(numbers(&take(&app, &mut inbox, 1).await), [7]);
    app.shutdown().await.unwrap();
    broker.stop(None).await.unwrap();

    let (app, mut inbox) = start(directory, RICH).await;
    let redelivered =
        take(&app, &mut inbox, 6).await.iter().map(Message::redelivered).collect::<Vec<_>>();
    assert_eq!(redelivered, [false, true, true, false, false, false]);
    app.bindings().rewind("f-in-0", UNIX_EPOCH).await.unwrap();
    assert_eq!(numbers(&take(&app, &mut inbox, 7).await), [6, 0, 1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn messages_acks_dead_letters_delays_and_declarations_outlive_the_app() {
    let directory = tempdir().unwrap();
    start(directory.path(), "bindings.f-in-0.destination: later").await.0.shutdown().await.unwrap();
    fill(directory.path()).await;
    let broker = Broker::open(directory.path()).await.unwrap();
    assert_eq!(waiting(&broker, "nobody.unrouted"), [8]);
    broker.stop(None).await.unwrap();
    check(directory.path()).await;
}

/// The test above wrote those files, with the first release of the format. They must never change.
#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    let (directory, fixture) =
        (tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"));
    for file in ["format", "queues.redb"] {
        fs::copy(fixture.join(file), directory.path().join(file)).unwrap();
    }
    check(directory.path()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_beyond_memory_keeps_its_order_and_its_space_comes_back() {
    let directory = tempdir().unwrap();
    let (app, mut inbox) =
        start(directory.path(), "memory.binder.queue-capacity: 10, shutdown.timeout: 1m").await;
    let size = || fs::metadata(directory.path().join("queues.redb")).unwrap().len() >> 20;
    let send = async |numbers: std::ops::Range<u32>| {
        app.bridge().send_all("in", numbers.map(|n| format!("{n:2000}"))).await.unwrap()
    };
    send(0..15_000).await;
    assert!(size() > 25);
    let (_, taken) = tokio::join!(send(15_000..20_000), take(&app, &mut inbox, 20_000));
    assert!(numbers(&taken).into_iter().eq(0..20_000));
    let mut looks = tokio::time::interval(Duration::from_millis(50));
    let start = looks.tick().await;
    while size() > 9 {
        assert!(looks.tick().await < start + Duration::from_secs(60), "it still has {} MB", size());
    }
}

#[tokio::test]
async fn a_second_app_on_the_directory_is_refused_until_the_first_has_stopped() {
    let directory = tempdir().unwrap();
    let (first, _) = start(directory.path(), "").await;
    assert!(refusal(directory.path()).await.contains("another process, app or binder has it open"));
    first.bridge().send("in", 1).await.unwrap();
    first.shutdown().await.unwrap();
    let (second, mut inbox) = start(directory.path(), "").await;
    assert_eq!(numbers(&take(&second, &mut inbox, 1).await), [1]);
}

#[tokio::test]
async fn a_newer_or_damaged_store_is_refused_and_left_as_it_is() {
    let directory = tempdir().unwrap();
    let (app, _) = start(directory.path(), "").await;
    app.bridge().send("in", "a needle").await.unwrap();
    app.shutdown().await.unwrap();
    let files = ["format", "queues.redb"].map(|name| directory.path().join(name));
    let whole = files.clone().map(|file| fs::read(file).unwrap());
    let mut flipped = whole[1].clone();
    for index in (0..flipped.len()).filter(|index| whole[1][*index..].starts_with(b"a needle")) {
        flipped[index] ^= 1;
    }
    for (file, bytes, expected) in [
        (0, Some(&b"2\n"[..]), "it has format 2, and this release reads up to 1"),
        (0, Some(b""), "damaged"),
        (1, None, "`queues.redb` is missing"),
        (1, Some(b""), "damaged"),
        (1, Some(&whole[1][..whole[1].len() / 2]), "damaged"),
        (1, Some(&[7; 100_000]), "damaged"),
        (1, Some(&flipped), "damaged"),
    ] {
        bytes
            .map_or_else(|| fs::remove_file(&files[file]), |bytes| fs::write(&files[file], bytes))
            .unwrap();
        for _ in 0..2 {
            let why = refusal(directory.path()).await;
            assert!(
                why.contains(expected) && why.contains(&*directory.path().to_string_lossy()),
                "{why}"
            );
        }
        assert!(
            fs::read(&files[file]).ok().as_deref() == bytes,
            "after `{expected}`, a file has changed"
        );
        files.iter().zip(&whole).for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    }
}

#[tokio::test]
async fn below_the_reserve_sends_wait_and_consumers_go_on() {
    let directory = tempdir().unwrap();
    let (app, _) = start(directory.path(), "").await;
    app.bridge().send("in", 1).await.unwrap();
    app.shutdown().await.unwrap();
    let settings = "memory.binder.disk-reserve: 1000000000GB, default.producer.send-timeout: 200ms";
    let (app, mut inbox) = start(directory.path(), settings).await;
    let error = app.bridge().send("in", 2).await.unwrap_err();
    assert!(error.to_string().contains("is nearly full"), "{error}");
    assert_eq!(numbers(&take(&app, &mut inbox, 1).await), [1]);
}

#[tokio::test]
async fn a_stored_queue_takes_new_settings_and_can_be_deleted() {
    let directory = tempdir().unwrap();
    for (settings, sent) in [("", 0..3), ("memory.default.consumer.max-length: 4", 3..6)] {
        let (app, _) = start(directory.path(), settings).await;
        app.bridge().send_all("in", sent).await.unwrap();
        app.shutdown().await.unwrap();
    }
    let broker = Broker::open(directory.path()).await.unwrap();
    assert_eq!(waiting(&broker, "in.g"), [2, 3, 4, 5]);
    assert!(broker.delete_queue("in.g"));
    broker.stop(None).await.unwrap();
    broker.start().await.unwrap();
    assert!(!broker.delete_queue("in.g"));
}
