//! Subjects on a broker. Each stays warm between rounds, and is timed from outside. Reads CPU time
//! and memory from Linux's `/proc`.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use harness::{Entry, Sample};
use serde_json::Value;
use servers::Process;

use super::{Contender, Subject};

/// One subject's own part of a broker.
pub(super) trait Place {
    /// Creates an empty input and output, and tells `subject` where they are.
    fn set_up(&mut self, subject: &mut Command) -> Result<()>;

    /// Adds the orders from 0 up to `count` to the input.
    fn fill(&mut self, count: u64) -> Result<()>;

    /// How many messages the output has.
    fn outputs(&self) -> Result<u64>;

    /// Removes what a round has left.
    fn clear(&mut self) -> Result<()>;
}

/// `place` gets a name that is the entry's own.
pub(super) fn contenders<P: Place + 'static>(
    entries: Vec<(Entry, Command)>,
    place: impl Fn(String) -> P,
) -> Vec<Contender> {
    let contender = |(index, (entry, command)): (usize, (Entry, Command))| {
        let (scenario, place) = (entry.scenario.clone(), place(format!("bench{index}")));
        Contender::new(entry, Staying { scenario, command, running: None, place })
    };
    entries.into_iter().enumerate().map(contender).collect()
}

struct Staying<P> {
    scenario: String,
    command: Command,
    running: Option<Process>,
    place: P,
}

impl<P: Place> Subject for Staying<P> {
    fn measure(&mut self, count: u64) -> Result<Sample> {
        if self.running.is_none() {
            self.place.set_up(&mut self.command)?;
        }
        let sample = if self.scenario.ends_with("footprint") {
            self.footprint()
        } else {
            self.round(count)
        }?;
        self.place.clear().map(|()| sample)
    }
}

impl<P: Place> Staying<P> {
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
            self.place.fill(count)?;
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
        self.place.fill(1)?;
        let start = Instant::now();
        let app = Process::start(&mut self.command)?;
        self.await_outputs(1)?;
        let micros = Some(start.elapsed().as_secs_f64() * 1e6);
        app.hear::<Value>()?;
        let peak_rss_mb = peak_megabytes(&app)?;
        Ok(Sample { p50_us: micros, p99_us: micros, peak_rss_mb, ..Sample::default() })
    }

    fn launch(&mut self) -> Result<Process> {
        let app = Process::start(&mut self.command)?;
        app.hear::<Value>()?;
        Ok(app)
    }

    fn await_outputs(&self, count: u64) -> Result<()> {
        let start = Instant::now();
        loop {
            let depth = self.place.outputs()?;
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
