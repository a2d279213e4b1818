//! Subjects on RabbitMQ, each in a virtual host of its own.

use std::{process::Command, rc::Rc, time::UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use harness::Order;
use lapin::{BasicProperties, Channel, Connection, options::*};
use serde_json::{Value, json};
use servers::RabbitNode;
use tokio::runtime::Runtime;

use super::{
    Contender, programs, spring,
    staying::{self, Place},
};

pub(super) fn contenders() -> Result<Vec<Contender>> {
    let mut entries =
        programs::entries(&programs::build("rabbit", programs::OWN, &["ruststream"], "rabbit")?)?;
    entries.extend(spring::on_rabbit()?);
    let stage = Rc::new(Stage { runtime: Runtime::new()?, node: RabbitNode::start()? });
    Ok(staying::contenders(entries, |name| VirtualHost {
        name,
        channel: None,
        stage: stage.clone(),
    }))
}

struct Stage {
    runtime: Runtime,
    node: RabbitNode,
}

struct VirtualHost {
    name: String,
    channel: Option<Channel>,
    stage: Rc<Stage>,
}

impl VirtualHost {
    fn channel(&self) -> Result<&Channel> {
        self.channel.as_ref().context("the virtual host is set up first")
    }
}

impl Place for VirtualHost {
    fn set_up(&mut self, subject: &mut Command) -> Result<()> {
        let (rabbit, host) = (&self.stage.node.rabbit, &self.name);
        if self.channel.is_some() {
            rabbit.api("DELETE", &format!("vhosts/{host}"), &Value::Null)?;
        }
        rabbit.api("PUT", &format!("vhosts/{host}"), &json!({}))?;
        rabbit.permit(host, "guest", ".*")?;
        for name in ["in", "out"] {
            rabbit.api(
                "PUT",
                &format!("exchanges/{host}/{name}"),
                &json!({ "type": "topic", "durable": true }),
            )?;
            rabbit.api("PUT", &format!("queues/{host}/{name}.g"), &json!({ "durable": true }))?;
            rabbit.api(
                "POST",
                &format!("bindings/{host}/e/{name}/q/{name}.g"),
                &json!({ "routing_key": "#" }),
            )?;
        }
        let url = format!("amqp://guest:guest@127.0.0.1:{}/{host}", rabbit.port);
        subject.env("BENCH_BROKER", &url).env("SPRING_RABBITMQ_ADDRESSES", &url);
        self.channel = Some(self.stage.runtime.block_on(async {
            let channel =
                Connection::connect(&url, Default::default()).await?.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await.map(|()| channel)
        })?);
        Ok(())
    }

    fn fill(&mut self, count: u64) -> Result<()> {
        let channel = self.channel()?;
        let publish = |id: u64| async move {
            let properties = BasicProperties::default()
                .with_content_type("application/json".into())
                .with_message_id(format!("00000000-0000-4000-8000-{id:012x}").into())
                .with_timestamp(UNIX_EPOCH.elapsed()?.as_secs())
                .with_delivery_mode(2);
            let body = serde_json::to_vec(&Order::new(id))?;
            let confirm = channel
                .basic_publish("".into(), "in.g".into(), Default::default(), &body, properties)
                .await?;
            ensure!(confirm.await?.is_ack(), "the broker nacked an order");
            Ok(())
        };
        self.stage
            .runtime
            .block_on(stream::iter(0..count).map(publish).buffer_unordered(2000).try_collect())
    }

    fn outputs(&self) -> Result<u64> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.channel()?.queue_declare("out.g".into(), passive, Default::default());
        Ok(self.stage.runtime.block_on(queue)?.message_count().into())
    }

    fn clear(&mut self) -> Result<()> {
        let purge = self.channel()?.queue_purge("out.g".into(), QueuePurgeOptions::default());
        Ok(self.stage.runtime.block_on(purge).map(drop)?)
    }
}
