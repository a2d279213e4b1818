mod faulty;
mod watching;

use std::time::Duration;

pub(crate) use faulty::Faults;
use streambind::{App, AppBuilder, IntoFunction, RunningApp, binder::Envelope, memory::Broker};
pub(crate) use watching::*;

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

    pub(crate) fn texts(&self, queue: &str) -> Vec<String> {
        let text =
            |message: &Envelope| String::from_utf8_lossy(message.payload.as_ref().unwrap()).into();
        self.messages(queue).iter().map(text).collect()
    }

    /// Why each of `f`'s dead letters failed, a line for each.
    pub(crate) fn errors(&self) -> String {
        let error = |letter: &Envelope| {
            format!("{}\n", letter.headers.get_str("x-exception-message").unwrap())
        };
        self.messages("in.g.dlq").iter().map(error).collect()
    }

    pub(crate) fn numbers(&self, queue: &str) -> Vec<u32> {
        let number =
            |message: &Envelope| serde_json::from_slice(message.payload.as_ref().unwrap()).unwrap();
        self.messages(queue).iter().map(number).collect()
    }
}

/// Binds `definition` in place of `f`.
pub(crate) fn defined(definition: &str) -> String {
    let name = definition.replace(['|', ','], "");
    let output = format!("function.bindings.{name}-out-0: f-out-0");
    format!(
        "spring.cloud.stream: {{ function.definition: '{definition}', function.bindings.{name}-in-0: f-in-0, {output} }}"
    )
}

pub(crate) async fn refusal(builder: AppBuilder) -> String {
    builder.start().await.expect_err("start-up fails").to_string()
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
