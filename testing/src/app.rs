use std::{
    future::poll_fn,
    task::{Context, Poll, Waker},
    time::Duration,
};

use serde::de::DeserializeOwned;
use streambind_memory::{Broker, TEST_INPUT};
use streambind_runtime::{
    __private::harness,
    AppBuilder, Error, IntoMessage, Message, RunningApp, StreamBridge,
    binder::{Envelope, Queue},
};

use crate::DeadLetter;

/// A test has no use for messages that are left for other services, so they are no error.
const OVERRIDES: &str = "streambind.memory.binder.drain-on-shutdown: false";

/// An app under test. Every binder is replaced by one in-process broker, which also records each
/// destination's newest 100,000 messages, and retries do not wait.
///
/// Wherever a method takes a name, it is a binding's or a destination's. A method that cannot do
/// its job panics with the reason, as an assertion would.
///
/// ```
/// use streambind::{prelude::*, testing::TestApp};
///
/// #[function]
/// fn double(n: u32) -> u32 {
///     n * 2
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), streambind::Error> {
/// let yaml = "
/// spring.cloud.stream:
///   default-binder: rabbit
///   bindings:
///     double-in-0: { destination: numbers, group: doubler }
///     double-out-0: { destination: doubled }
/// ";
/// let app = TestApp::start(App::builder().config_yaml(yaml)).await?;
///
/// app.send("numbers", 21).await;
/// assert_eq!(app.receive::<u32>("doubled").await.into_payload(), 42);
///
/// app.send("numbers", "twenty").await;
/// assert_eq!(app.dead_letters("double-in-0").await[0].bytes(), b"twenty");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct TestApp {
    app: RunningApp,
    broker: Broker,
    patience: Duration,
}

impl TestApp {
    /// Starts the app that `builder` describes. Its suppliers run as they do in production.
    pub async fn start(builder: AppBuilder) -> Result<Self, Error> {
        let broker = Broker::recording();
        let app =
            harness::under_test(builder, "memory", broker.binder(), OVERRIDES).start().await?;
        Ok(Self { app, broker, patience: Duration::from_secs(10) })
    }

    /// An app with no functions, whose [`bridge`](Self::bridge) takes any name as a destination.
    ///
    /// ```
    /// use streambind::{prelude::*, testing::TestApp};
    ///
    /// #[consumer]
    /// async fn watch(cents: u32, bridge: StreamBridge) -> Result<(), HandlerError> {
    ///     bridge.send("alerts-out-0", format!("{cents} cents")).await?;
    ///     Ok(())
    /// }
    ///
    /// # #[tokio::main] async fn main() {
    /// let app = TestApp::bridge_only().await;
    /// watch(5, app.bridge()).await.unwrap();
    /// assert_eq!(app.received::<String>("alerts-out-0").await, ["5 cents"]);
    /// # }
    /// ```
    pub async fn bridge_only() -> Self {
        Self::start(harness::bridge_only()).await.unwrap_or_else(|error| panic!("{error}"))
    }

    /// How long a method waits before it panics; 10 s unless set.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Sends a payload or a [`Message`], in the format of the binding that is there.
    ///
    /// Its routing key is its header `amqp_receivedRoutingKey`, or else one that the input `name`
    /// is bound with, or else the destination.
    pub async fn send(&self, name: &str, message: impl IntoMessage) {
        let sent = if harness::is_output(&self.app, name) {
            self.bridge().send(name, message).await
        } else {
            let destination = self.destination_of(name);
            let encoded = harness::encode_for(&self.app, destination, message.into_message());
            let mut encoded = encoded.unwrap_or_else(|error| panic!("{error}"));
            let named = harness::sources(&self.app, name)
                .first()
                .map(|input| format!("!{}", input.binding));
            if let Some(input) = named.or_else(|| harness::reader_of(&self.app, destination)) {
                encoded = encoded.with_header(TEST_INPUT, input);
            }
            self.bridge().send(destination, encoded).await
        };
        if let Err(error) = sent {
            panic!("{error}");
        }
    }

    /// Takes the next message that was sent to `name`, and waits for one if there is none.
    pub async fn receive<T: DeserializeOwned + 'static>(&self, name: &str) -> Message<T> {
        let destination = self.destination(name);
        let next = poll_fn(|cx| self.broker.poll_recorded(cx, destination));
        self.decode(destination, &self.within(&format!("a message on `{destination}`"), next).await)
    }

    /// Waits until the app is idle, and takes the payloads of all messages sent to `name`.
    pub async fn received<T: DeserializeOwned + 'static>(&self, name: &str) -> Vec<T> {
        self.idle().await;
        let destination = self.destination(name);
        let mut payloads = Vec::new();
        while let Poll::Ready(next) =
            self.broker.poll_recorded(&mut Context::from_waker(Waker::noop()), destination)
        {
            payloads.push(self.decode(destination, &next).into_payload());
        }
        payloads
    }

    /// Waits until the app is idle, and lists the dead letters of an input binding.
    pub async fn dead_letters(&self, binding: &str) -> Vec<DeadLetter> {
        let sources = harness::sources(&self.app, binding);
        assert!(!sources.is_empty(), "the app has no input binding `{binding}`");
        self.idle().await;
        let binder = harness::binder(&self.app);
        let mut queues: Vec<_> = sources
            .into_iter()
            .map(|source| binder.queue_name(Queue::DeadLetters(source)))
            .collect();
        queues.dedup();
        queues
            .into_iter()
            .flat_map(|queue| self.broker.browse(&queue, usize::MAX))
            .map(DeadLetter)
            .collect()
    }

    /// Waits until every message sent so far, and every message that it caused, is settled.
    /// It does not wait for a supplier's next message, or for a delay.
    pub async fn idle(&self) {
        self.within("the app to be idle", harness::idle(&self.app)).await;
    }

    /// The app's bridge.
    pub fn bridge(&self) -> StreamBridge {
        self.app.bridge()
    }

    /// The broker, to look into queues or to stop it for a while.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// The app itself, for its health and metrics.
    pub fn app(&self) -> &RunningApp {
        &self.app
    }

    /// Shuts the app down. Messages that no handler has started stay unhandled.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.app.shutdown().await
    }

    fn destination_of<'a>(&'a self, name: &'a str) -> &'a str {
        harness::destination(&self.app, name)
            .unwrap_or_else(|| panic!("the app has no binding `{name}`"))
    }

    fn decode<T: DeserializeOwned + 'static>(
        &self,
        destination: &str,
        envelope: &Envelope,
    ) -> Message<T> {
        harness::decode_from(&self.app, destination, envelope)
            .unwrap_or_else(|error| panic!("{error}"))
    }

    /// For one that is read from.
    fn destination<'a>(&'a self, name: &'a str) -> &'a str {
        let destination = self.destination_of(name);
        assert!(
            !self.broker.has_dropped_recorded(destination),
            "`{destination}` got more messages than are recorded"
        );
        destination
    }

    async fn within<T>(&self, what: &str, wait: impl Future<Output = T>) -> T {
        tokio::time::timeout(self.patience, wait).await.unwrap_or_else(|_| {
            let problems: String =
                self.app.health().problems().iter().map(|p| format!("\n  - {p}")).collect();
            panic!("waited {:?} for {what}{problems}", self.patience)
        })
    }
}
