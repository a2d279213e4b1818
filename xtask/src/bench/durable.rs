//! One app on a store and on RabbitMQ, both in the system's temporary folder. It times itself.

use std::{process::Command, rc::Rc};

use anyhow::Result;
use harness::Sample;
use serde_json::{Value, json};
use servers::{Process, RabbitNode};
use tempfile::TempDir;

use super::{
    Contender, Subject, programs,
    report::Row,
    targets::{Verdict, faster},
};

const MAX_MEGABYTES: f64 = 200.0;

pub(super) fn contenders() -> Result<Vec<Contender>> {
    let entries = programs::entries(&programs::build("durable", &["streambind"], &[], "rabbit")?)?;
    let (node, mut contenders) = (Rc::new(RabbitNode::start()?), Vec::new());
    for (index, (entry, mut command)) in entries.into_iter().enumerate() {
        let (folder, host) = (TempDir::new()?, format!("bench{index}"));
        if entry.subject == "rabbit" {
            node.rabbit.api("PUT", &format!("vhosts/{host}"), &json!({}))?;
            node.rabbit.permit(&host, "guest", ".*")?;
            command.env(
                "BENCH_BROKER",
                format!("amqp://guest:guest@127.0.0.1:{}/{host}", node.rabbit.port),
            );
        } else {
            command.env("BENCH_BROKER", folder.path());
        }
        contenders.push(Contender::new(
            entry,
            App { running: None, command, _places: (folder, node.clone()) },
        ));
    }
    Ok(contenders)
}

pub(super) fn verdicts(rows: &[Row]) -> Option<Vec<Verdict>> {
    let ours = rows.iter().find(|row| row.subject == "streambind")?;
    let other = rows.iter().find(|row| row.subject != "streambind")?;
    if other.subject == "rabbit" {
        return Some(vec![faster(ours, other, 5.0)]);
    }
    let memory = ours.median.peak_rss_mb;
    let text = format!("{memory:.0} MB of memory; the target is under {MAX_MEGABYTES}");
    Some(vec![faster(ours, other, 0.8), (memory < MAX_MEGABYTES, text)])
}

struct App {
    running: Option<Process>,
    command: Command,
    _places: (TempDir, Rc<RabbitNode>),
}

impl Subject for App {
    fn measure(&mut self, count: u64) -> Result<Sample> {
        let app = match &mut self.running {
            Some(app) => app,
            none => {
                let app = none.insert(Process::start(&mut self.command)?);
                app.hear::<Value>()?;
                app
            }
        };
        app.tell(count)?;
        app.hear::<Value>()?;
        app.hear()
    }
}
