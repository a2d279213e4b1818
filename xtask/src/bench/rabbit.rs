//! Subjects on RabbitMQ. Each stays warm between rounds, in a virtual host of its own, and is
//! timed from outside. Reads CPU time and memory from Linux's `/proc`.

use std::{
    fs,
    process::Command,
    rc::Rc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use harness::{Order, Sample};
use lapin::{BasicProperties, Channel, Connection, options::*};
use serde_json::{Value, json};
use servers::{Process, RabbitNode};
use tokio::runtime::Runtime;

use super::{Contender, Subject, programs, spring};

pub(super) fn contenders() -> Result<Vec<Contender>> {
    let mut entries = programs::entries(&programs::build("rabbit", &["ruststream"], "rabbit")?)?;
    entries.extend(spring::entries()?);
    let stage = Rc::new(Stage { runtime: Runtime::new()?, node: RabbitNode::start()? });
    let contender = |(index, (entry, command)): (usize, (harness::Entry, Command))| {
        let scenario = entry.scenario.clone();
        Contender::new(
            entry,
            OnRabbit {
                scenario,
                command,
                name: format!("bench{index}"),
                running: None,
                channel: None,
                stage: stage.clone(),
            },
        )
    };
    Ok(entries.into_iter().enumerate().map(contender).collect())
}

struct Stage {
    runtime: Runtime,
    node: RabbitNode,
}

struct OnRabbit {
    scenario: String,
    command: Command,
    /// The virtual host.
    name: String,
    running: Option<Process>,
    channel: Option<Channel>,
    stage: Rc<Stage>,
}

impl Subject for OnRabbit {
    fn measure(&mut self, count: u64) -> Result<Sample> {
        if self.channel.is_none() {
            self.set_up()?;
        }
        let sample = if self.scenario.ends_with("footprint") {
            self.footprint()
        } else {
            self.round(count)
        }?;
        self.stage
            .runtime
            .block_on(self.channel()?.queue_purge("out.g".into(), QueuePurgeOptions::default()))?;
        Ok(sample)
    }
}

impl OnRabbit {
    fn set_up(&mut self) -> Result<()> {
        let (rabbit, host) = (&self.stage.node.rabbit, &self.name);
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
        self.command.env("BENCH_BROKER", &url).env("SPRING_RABBITMQ_ADDRESSES", &url);
        self.channel = Some(self.stage.runtime.block_on(async {
            let channel =
                Connection::connect(&url, Default::default()).await?.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await.map(|()| channel)
        })?);
        Ok(())
    }

    /// From the moment that the subject may start, until the broker has all that it sent.
    fn round(&mut self, count: u64) -> Result<Sample> {
        let mut app = self.running.take().map_or_else(|| self.launch(), Ok)?;
        let (reads, writes) = match self.scenario.rsplit('/').next() {
            Some("consume") => (true, false),
            Some("process") => (true, true),
            Some("send" | "send-all") => (false, true),
            _ => (false, false),
        };
        let mut start = (Instant::now(), cpu_seconds(&app)?);
        app.tell(count)?;
        app.hear::<Value>()?;
        if reads {
            app.signal("SIGSTOP")?;
            self.fill(count)?;
            start = (Instant::now(), cpu_seconds(&app)?);
            app.signal("SIGCONT")?;
        }
        let own: Sample = app.hear()?;
        if writes {
            self.await_outputs(count)?;
        }
        let sample = Sample {
            msgs_per_s: count as f64 / start.0.elapsed().as_secs_f64(),
            cpu_us_per_msg: (cpu_seconds(&app)? - start.1) * 1e6 / count as f64,
            peak_rss_mb: peak_megabytes(&app)?,
            ..own
        };
        self.running = Some(app);
        Ok(sample)
    }

    /// The time from launch to the first output, as the latency, and the memory then.
    fn footprint(&mut self) -> Result<Sample> {
        self.fill(1)?;
        let start = Instant::now();
        let app = Process::start(&mut self.command)?;
        self.await_outputs(1)?;
        let micros = Some(start.elapsed().as_secs_f64() * 1e6);
        app.hear::<Value>()?;
        let sample = Sample {
            p50_us: micros,
            p99_us: micros,
            peak_rss_mb: peak_megabytes(&app)?,
            ..Sample::default()
        };
        drop(app);
        self.stage.node.rabbit.api("DELETE", &format!("vhosts/{}", self.name), &Value::Null)?;
        self.set_up()?;
        Ok(sample)
    }

    fn launch(&mut self) -> Result<Process> {
        let app = Process::start(&mut self.command)?;
        app.hear::<Value>()?;
        Ok(app)
    }

    fn fill(&self, count: u64) -> Result<()> {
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

    fn await_outputs(&self, count: u64) -> Result<()> {
        let (start, passive) =
            (Instant::now(), QueueDeclareOptions { passive: true, ..Default::default() });
        loop {
            let queue = self.stage.runtime.block_on(self.channel()?.queue_declare(
                "out.g".into(),
                passive,
                Default::default(),
            ))?;
            let depth = u64::from(queue.message_count());
            if depth == count {
                return Ok(());
            }
            ensure!(
                depth < count && start.elapsed().as_secs() < 120,
                "{depth} of {count} outputs arrived"
            );
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn channel(&self) -> Result<&Channel> {
        self.channel.as_ref().context("the virtual host is set up first")
    }
}

/// User and system time, which Linux gives in hundredths of a second.
fn cpu_seconds(app: &Process) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", app.id()))?;
    let fields = stat.rsplit_once(')').context("a process's name")?.1.split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

fn peak_megabytes(app: &Process) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", app.id()))?;
    let kilobytes =
        status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kilobytes.context("a process's peak memory")?.parse::<f64>()? / 1024.0)
}
