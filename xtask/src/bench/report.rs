//! The table and the JSON file.

use std::fs;

use anyhow::Result;
use harness::{Entry, Sample};
use serde::Serialize;

use servers::shell::target;

/// The medians of one subject's rounds.
#[derive(Serialize)]
pub(super) struct Row {
    pub(super) scenario: String,
    pub(super) subject: String,
    pub(super) tuned: bool,
    pub(super) ordered: bool,
    #[serde(flatten)]
    pub(super) median: Sample,
    /// The lowest and highest rate, or in a latency scenario, p99.
    spread: (f64, f64),
    tuning: Option<String>,
}

impl Row {
    pub(super) fn new(entry: &Entry, samples: &[Sample]) -> Self {
        let sorted = |field: fn(&Sample) -> Option<f64>| {
            let mut values: Vec<_> = samples.iter().filter_map(field).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let median = |field| sorted(field).get(samples.len() / 2).copied();
        let headline = sorted(|sample| sample.p99_us.or(Some(sample.msgs_per_s)));
        Self {
            scenario: entry.scenario.clone(),
            subject: entry.subject.clone(),
            tuned: entry.tuning.is_some() && entry.subject != "limit",
            ordered: entry.ordered,
            median: Sample {
                msgs_per_s: median(|sample| Some(sample.msgs_per_s)).unwrap_or_default(),
                cpu_us_per_msg: median(|sample| Some(sample.cpu_us_per_msg)).unwrap_or_default(),
                p50_us: median(|sample| sample.p50_us),
                p99_us: median(|sample| sample.p99_us),
                peak_rss_mb: median(|sample| Some(sample.peak_rss_mb)).unwrap_or_default(),
            },
            spread: (headline[0], headline[headline.len() - 1]),
            tuning: entry.tuning.clone(),
        }
    }

    pub(super) fn name(&self) -> String {
        let tuned = match (self.tuned, self.ordered) {
            (false, _) => "",
            (true, true) => ", tuned",
            (true, false) => ", unordered",
        };
        format!("{}{tuned}", self.subject)
    }
}

pub(super) fn print(rows: &[Row]) {
    let headline = if rows[0].median.p99_us.is_some() { "p50 / p99 µs" } else { "messages/s" };
    println!(
        "\n{:<24}{headline:>20}{:>22}{:>12}{:>9}  ordered",
        rows[0].scenario, "spread", "CPU µs/msg", "RSS MB"
    );
    for row in rows {
        let Sample { msgs_per_s, cpu_us_per_msg, p50_us, p99_us, peak_rss_mb } = row.median;
        let headline = p50_us
            .zip(p99_us)
            .map_or(format!("{msgs_per_s:.0}"), |(p50, p99)| format!("{p50:.0} / {p99:.0}"));
        let spread = format!("{:.0} - {:.0}", row.spread.0, row.spread.1);
        let (ordered, tuning) =
            (if row.ordered { "yes" } else { "no" }, row.tuning.as_deref().unwrap_or_default());
        let line = format!(
            "  {:<22}{headline:>20}{spread:>22}{cpu_us_per_msg:>12.2}{peak_rss_mb:>9.0}  {ordered:<9}{tuning}",
            row.name()
        );
        println!("{}", line.trim_end());
    }
}

pub(super) fn write(group: &str, rows: &[Row]) -> Result<()> {
    fs::create_dir_all(target("bench"))?;
    fs::write(target(&format!("bench/{group}.json")), serde_json::to_vec_pretty(rows)?)?;
    println!("\nwrote target/bench/{group}.json");
    Ok(())
}
