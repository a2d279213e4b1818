mod faulty;

use std::{sync::Arc, time::Duration};

pub(crate) use faulty::Faults;
use parking_lot::Mutex;
use streambind::{App, AppBuilder, IntoFunction, RunningApp, binder::Envelope, memory::Broker};
use tokio::sync::watch;

/// A broker that outlives its apps, as a server does, behind a binder that can be made to fail.
///
/// The function `f` reads `in` as group `g`, and writes to `out`, which keeps it for group `g`.
#[derive(Default)]
pub(crate) struct Rig {
    pub(crate) broker: Broker,
    pub(crate) faults: Faults,
}

impl Rig {
    pub(crate) fn builder<M>(&self, f: impl IntoFunction<M>, settings: &str) -> AppBuilder {
        App::builder()
            .binder("memory", self.faults.around(self.broker.binder()))
            .config_yaml(
                "streambind:
                   default-binder: memory
                   memory.binder.drain-on-shutdown: false
                   bindings.f-in-0: { destination: in, group: g }
                   bindings.f-out-0: { destination: out, producer.required-groups: g }",
            )
            .config_yaml(format!("streambind: {{ {settings} }}"))
            .function(f)
    }

    pub(crate) async fn start<M>(&self, f: impl IntoFunction<M>, settings: &str) -> RunningApp {
        self.builder(f, settings).start().await.unwrap()
    }

    /// How many messages of a queue are ready, and how many unacknowledged.
    pub(crate) fn stats(&self, queue: &str) -> (usize, usize) {
        let stats = self.broker.stats(queue);
        (stats.ready, stats.unacked)
    }

    pub(crate) fn messages(&self, queue: &str) -> Vec<Envelope> {
        self.broker.browse(queue, usize::MAX)
    }

    pub(crate) fn numbers(&self, queue: &str) -> Vec<u32> {
        let number =
            |message: &Envelope| serde_json::from_slice(message.payload.as_ref().unwrap()).unwrap();
        self.messages(queue).iter().map(number).collect()
    }
}

pub(crate) async fn send(app: &RunningApp, numbers: impl IntoIterator<Item = u32>) {
    app.bridge().send_all("in", numbers).await.unwrap();
}

/// Moves the paused clock on, which happens only once every task has to wait.
pub(crate) async fn advance(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// Lets everything happen that can within an hour on the paused clock.
pub(crate) async fn run_out() {
    advance(3_600_000).await;
}

pub(crate) fn problems(app: &RunningApp) -> String {
    app.health().problems().iter().map(|problem| format!("{problem}\n")).collect()
}

/// What handlers have seen.
pub(crate) struct Log<T>(watch::Sender<Vec<T>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(watch::Sender::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Log<T> {
    pub(crate) fn push(&self, item: T) {
        self.0.send_modify(|items| items.push(item));
    }

    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }

    pub(crate) fn take(&self) -> Vec<T> {
        self.0.send_replace(Vec::new())
    }

    pub(crate) async fn wait_for(&self, count: usize) {
        self.0.subscribe().wait_for(|items| items.len() >= count).await.unwrap();
    }
}

/// The log lines of this thread, for as long as this lives.
pub(crate) struct Captured {
    bytes: Arc<Mutex<Vec<u8>>>,
    _guard: tracing::subscriber::DefaultGuard,
}

impl Captured {
    pub(crate) fn start() -> Self {
        struct Writer(Arc<Mutex<Vec<u8>>>);
        impl std::io::Write for Writer {
            fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
                self.0.lock().write(bytes)
            }
            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
        // With only one subscriber in the process, tracing lets whichever thread reaches a log
        // line first decide for all whether it is enabled.
        static SECOND: std::sync::OnceLock<tracing::Dispatch> = std::sync::OnceLock::new();
        SECOND.get_or_init(|| tracing::Dispatch::new(tracing_subscriber::registry()));
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let subscriber =
            tracing_subscriber::fmt().with_ansi(false).with_writer(move || Writer(sink.clone()));
        Self { bytes, _guard: tracing::subscriber::set_default(subscriber.finish()) }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.bytes.lock().clone()).unwrap()
    }
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}
