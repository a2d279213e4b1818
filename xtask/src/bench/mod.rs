//! Runs each subject as its own process, in alternating rounds.

mod programs;
mod report;
mod targets;

use std::{path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use harness::{Entry, Sample};

use crate::shell;

const ROUNDS: usize = 5;
const LATENCY_ROUNDS: usize = 3;
const ROUND_SECONDS: f64 = 1.5;

/// An entry of a program, and how many messages make a round of it.
struct Contender {
    program: PathBuf,
    index: usize,
    entry: Entry,
    count: u64,
    samples: Vec<Sample>,
}

/// `selection` is the start of the scenarios' names.
pub(crate) fn run(selection: &str) -> Result<()> {
    let group = selection.split('/').next().unwrap_or_default();
    let groups: Vec<_> =
        programs::GROUPS.into_iter().filter(|name| group.is_empty() || *name == group).collect();
    ensure!(
        !groups.is_empty(),
        "there is no group `{group}`; there are: {}",
        programs::GROUPS.join(", ")
    );
    let mut missed = 0;
    for group in groups {
        let mut contenders = contenders(group)?;
        contenders.retain(|contender| contender.entry.scenario.starts_with(selection));
        ensure!(!contenders.is_empty(), "there is no scenario `{selection}`");
        let mut rows = Vec::new();
        while let Some(scenario) =
            contenders.first().map(|contender| contender.entry.scenario.clone())
        {
            let field = contenders
                .extract_if(.., |contender| contender.entry.scenario == scenario)
                .collect();
            let scenario_rows: Vec<_> =
                race(field)?.iter().map(|c| report::Row::new(&c.entry, &c.samples)).collect();
            report::print(&scenario_rows);
            missed += targets::check(&scenario_rows);
            rows.extend(scenario_rows);
        }
        report::write(group, &rows)?;
    }
    ensure!(missed == 0, "{missed} targets were missed");
    Ok(())
}

fn contenders(group: &str) -> Result<Vec<Contender>> {
    let mut contenders = Vec::new();
    for program in programs::build(group)? {
        let entries: Vec<Entry> =
            serde_json::from_slice(&shell::output(&mut Command::new(&program))?)?;
        let contender = |(index, entry)| Contender {
            program: program.clone(),
            index,
            entry,
            count: 0,
            samples: Vec::new(),
        };
        contenders.extend(entries.into_iter().enumerate().map(contender));
    }
    Ok(contenders)
}

/// Measures one scenario.
fn race(mut field: Vec<Contender>) -> Result<Vec<Contender>> {
    eprintln!("measuring {}", field[0].entry.scenario);
    let is_latency = field[0].entry.scenario.contains("latency");
    if is_latency {
        field.iter_mut().for_each(|contender| contender.count = 1000);
    } else {
        field = qualify(field)?;
    }
    for _ in 0..if is_latency { LATENCY_ROUNDS } else { ROUNDS } {
        for contender in &mut field {
            let mut sample = contender.measure()?;
            while !is_latency && (contender.count as f64) < sample.msgs_per_s {
                contender.count = (sample.msgs_per_s * ROUND_SECONDS) as u64;
                sample = contender.measure()?;
            }
            contender.samples.push(sample);
        }
    }
    Ok(field)
}

/// Sizes each contender's rounds, and keeps only the fastest of each subject's tunings.
fn qualify(field: Vec<Contender>) -> Result<Vec<Contender>> {
    let mut qualified: Vec<Contender> = Vec::new();
    for mut contender in field {
        contender.count = 20_000;
        for _ in 0..2 {
            contender.count = (contender.measure()?.msgs_per_s * ROUND_SECONDS) as u64;
        }
        let class = |c: &Contender| (c.entry.subject.clone(), c.entry.tuning.is_some());
        match qualified.iter_mut().find(|rival| class(rival) == class(&contender)) {
            Some(rival) if rival.count < contender.count => *rival = contender,
            Some(_) => {}
            None => qualified.push(contender),
        }
    }
    Ok(qualified)
}

impl Contender {
    fn measure(&self) -> Result<Sample> {
        let arguments = [self.index.to_string(), self.count.to_string()];
        Ok(serde_json::from_slice(&shell::output(Command::new(&self.program).args(arguments))?)?)
    }
}
