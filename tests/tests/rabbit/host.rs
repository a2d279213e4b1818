//! A virtual host for one test, with a plain client.

use lapin::{
    BasicProperties, Channel, Connection, ConnectionProperties,
    message::Delivery,
    options::*,
    types::{AMQPValue, FieldTable},
};
use serde_json::{Value, json};
use servers::Rabbit;
use streambind::{App, AppBuilder, IntoFunction, RunningApp};

pub(crate) use crate::support::*;

pub(crate) struct Host {
    pub(crate) rabbit: Rabbit,
    pub(crate) name: String,
    connection: Connection,
}

impl Host {
    pub(crate) async fn new() -> Self {
        Self::on(Rabbit::shared().unwrap()).await
    }

    pub(crate) async fn on(rabbit: Rabbit) -> Self {
        let name = format!("v{:x}", fastrand::u64(..));
        rabbit.api("PUT", &format!("vhosts/{name}"), &json!({})).unwrap();
        rabbit.permit(&name, "guest", ".*").unwrap();
        let url = format!("amqp://127.0.0.1:{}/{name}", rabbit.port);
        Self {
            connection: Connection::connect(&url, ConnectionProperties::default()).await.unwrap(),
            rabbit,
            name,
        }
    }

    pub(crate) fn yaml(&self, port: u16) -> String {
        format!(
            "spring.rabbitmq: {{ host: 127.0.0.1, port: {port}, virtual-host: {} }}\n",
            self.name
        )
    }

    /// The function `f` reads `in` as the group `g`, and writes to `out`. `settings` are under
    /// `spring.cloud.stream`, where `$c` and `$p` stand for the binder's keys of that input and output.
    pub(crate) fn builder<M>(&self, f: impl IntoFunction<M>, settings: &str) -> AppBuilder {
        let settings = settings
            .replace("$c", "rabbit.bindings.f-in-0.consumer")
            .replace("$p", "rabbit.bindings.f-out-0.producer");
        App::builder()
            .config_yaml(self.yaml(self.rabbit.port))
            .config_yaml(
                "streambind:
                   reconnect: { interval: 20ms, max-interval: 200ms }
                   default.consumer: { back-off-initial-interval: 10, back-off-max-interval: 50 }
                   bindings: { f-in-0: { destination: in, group: g }, f-out-0.destination: out }",
            )
            .config_yaml(format!("streambind: {{ {settings} }}"))
            .function(f)
    }

    pub(crate) async fn start<M>(&self, f: impl IntoFunction<M>, settings: &str) -> RunningApp {
        self.builder(f, settings).start().await.unwrap()
    }

    /// An app whose function passes on whatever it gets, and the log of that.
    pub(crate) async fn watch(&self, settings: &str) -> (RunningApp, Seen) {
        let seen = Seen::default();
        (self.builder(records, settings).state(seen.clone()).start().await.unwrap(), seen)
    }

    /// `@` in the path is this host.
    pub(crate) fn api(&self, method: &str, path: &str, body: Value) -> Value {
        self.rabbit.api(method, &path.replace('@', &self.name), &body).unwrap()
    }

    pub(crate) fn declare(&self, queue: &str, arguments: Value) {
        self.api(
            "PUT",
            &format!("queues/@/{queue}"),
            json!({ "durable": true, "arguments": arguments }),
        );
    }

    /// Every exchange, queue and binding of ours, one a line.
    pub(crate) fn topology(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (kind, fields) in [
            ("exchanges", &["name", "type", "durable", "auto_delete", "arguments"][..]),
            ("queues", &["name", "durable", "exclusive", "auto_delete", "arguments"]),
            ("bindings", &["source", "destination", "routing_key", "arguments"]),
        ] {
            for item in self.api("GET", &format!("{kind}/@"), Value::Null).as_array().unwrap() {
                let name = item[fields[0]].as_str().unwrap();
                if !name.is_empty() && !name.starts_with("amq.") {
                    lines.push(
                        fields
                            .iter()
                            .fold(kind.to_owned(), |line, field| format!("{line} {}", item[field]))
                            .replace('"', ""),
                    );
                }
            }
        }
        lines.sort();
        lines
    }

    pub(crate) async fn channel(&self) -> Channel {
        self.connection.create_channel().await.unwrap()
    }

    pub(crate) async fn publish(
        &self,
        exchange: &str,
        key: &str,
        body: &[u8],
        properties: BasicProperties,
    ) {
        let channel = self.channel().await;
        channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
        let confirm = channel.basic_publish(
            exchange.into(),
            key.into(),
            BasicPublishOptions::default(),
            body,
            properties,
        );
        assert!(confirm.await.unwrap().await.unwrap().is_ack());
    }

    pub(crate) async fn depth(&self, queue: &str) -> u32 {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let declared =
            self.channel().await.queue_declare(queue.into(), passive, FieldTable::default()).await;
        declared.map_or(0, |queue| queue.message_count())
    }

    /// Waits for `count` messages in a queue, and removes them.
    pub(crate) async fn take(&self, queue: &str, count: u32) -> Vec<Delivery> {
        eventually(&format!("{count} messages in {queue}"), async || {
            self.depth(queue).await >= count
        })
        .await;
        let (channel, mut messages) = (self.channel().await, Vec::new());
        for _ in 0..count {
            messages.push(
                channel
                    .basic_get(queue.into(), BasicGetOptions { no_ack: true })
                    .await
                    .unwrap()
                    .unwrap()
                    .delivery,
            );
        }
        messages
    }

    pub(crate) async fn bodies(&self, queue: &str, count: u32) -> Vec<String> {
        self.take(queue, count)
            .await
            .iter()
            .map(|message| String::from_utf8_lossy(&message.data).into())
            .collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.rabbit.api("DELETE", &format!("vhosts/{}", self.name), &Value::Null);
    }
}

pub(crate) fn with_headers<const N: usize>(headers: [(&str, AMQPValue); N]) -> BasicProperties {
    let mut table = FieldTable::default();
    headers.into_iter().for_each(|(name, value)| _ = table.insert(name.into(), value));
    BasicProperties::default().with_headers(table)
}

pub(crate) fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub(crate) fn header<'a>(message: &'a Delivery, name: &str) -> Option<&'a AMQPValue> {
    message.properties.headers().as_ref()?.inner().get(name)
}
