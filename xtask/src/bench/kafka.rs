//! Subjects on Kafka, each with a group and two topics of its own, of one partition.

use std::{path::PathBuf, process::Command, rc::Rc, time::Duration};

use anyhow::{Context, Result, anyhow};
use rdkafka::{
    ClientConfig, Offset,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
};
use serde_json::Value;
use servers::{KafkaNode, Process};
use tokio::runtime::Runtime;

use super::{
    Contender, programs, spring,
    staying::{self, Place},
};

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn contenders() -> Result<Vec<Contender>> {
    let mut entries =
        programs::entries(&programs::build("kafka", programs::OWN, &["ruststream"], "kafka")?)?;
    let fills =
        |entry: &harness::Entry| entry.subject == "limit" && entry.scenario == "kafka/send-all";
    let (_, filler) = entries.iter().rfind(|(entry, _)| fills(entry)).context("the limit sends")?;
    let filler =
        [filler.get_program()].into_iter().chain(filler.get_args()).map(PathBuf::from).collect();
    entries.extend(spring::on_kafka()?);
    let node = KafkaNode::start(&["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"])?;
    let address = format!("127.0.0.1:{}", node.kafka.port);
    let admin = ClientConfig::new().set("bootstrap.servers", &address).create()?;
    let stage = Rc::new(Stage { runtime: Runtime::new()?, admin, address, filler, _node: node });
    Ok(staying::contenders(entries, |name| Topics {
        names: ["in", "out"].map(|topic| format!("{name}-{topic}")),
        filler: None,
        stage: stage.clone(),
    }))
}

struct Stage {
    runtime: Runtime,
    admin: AdminClient<DefaultClientContext>,
    address: String,
    /// The words of a command that runs the limit's `send-all`.
    filler: Vec<PathBuf>,
    _node: KafkaNode,
}

struct Topics {
    /// The input and the output.
    names: [String; 2],
    filler: Option<Process>,
    stage: Rc<Stage>,
}

impl Place for Topics {
    fn set_up(&mut self, subject: &mut Command) -> Result<()> {
        let Stage { runtime, admin, address, .. } = &*self.stage;
        let new = self.names.each_ref().map(|name| {
            NewTopic::new(name, 1, TopicReplication::Fixed(1)).set("segment.bytes", "134217728")
        });
        for result in runtime.block_on(admin.create_topics(&new, &AdminOptions::new()))? {
            result.map_err(|(topic, code)| anyhow!("cannot create {topic}: {code}"))?;
        }
        let [input, output] = &self.names;
        subject.env("BENCH_BROKER", address).env("BENCH_IN", input).env("BENCH_OUT", output);
        Ok(())
    }

    fn fill(&mut self, count: u64) -> Result<()> {
        let Stage { address, filler: words, .. } = &*self.stage;
        let mut filler = match self.filler.take() {
            Some(filler) => filler,
            None => {
                let mut command = Command::new(&words[0]);
                command
                    .args(&words[1..])
                    .env("BENCH_BROKER", address)
                    .env("BENCH_OUT", &self.names[0]);
                let filler = Process::start(&mut command)?;
                filler.hear::<Value>().map(|_ready| filler)?
            }
        };
        filler.tell(count)?;
        let (_armed, _sample): (Value, Value) = (filler.hear()?, filler.hear()?);
        self.filler = Some(filler);
        Ok(())
    }

    fn outputs(&self) -> Result<u64> {
        let (start, end) = self.stage.admin.inner().fetch_watermarks(&self.names[1], 0, TIMEOUT)?;
        Ok((end - start) as u64)
    }

    fn clear(&mut self) -> Result<()> {
        let ends = self.names.iter().map(|name| (name.clone(), 0, Offset::End)).collect();
        let deleting = self.stage.admin.delete_records(&ends, &AdminOptions::new());
        Ok(self.stage.runtime.block_on(deleting).map(drop)?)
    }
}
