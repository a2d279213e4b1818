//! What streambind must reach, as ratios within one run.

use super::report::Row;

/// Prints the targets of one scenario, and returns how many were missed.
pub(super) fn check(rows: &[Row]) -> usize {
    let verdicts = verdicts(rows).unwrap_or_default();
    for (is_met, text) in &verdicts {
        println!("  {}: {text}", if *is_met { "met" } else { "MISSED" });
    }
    verdicts.iter().filter(|(is_met, _)| !is_met).count()
}

fn verdicts(rows: &[Row]) -> Option<Vec<(bool, String)>> {
    let find = |subject| rows.iter().find(|row| row.subject == subject);
    let (ours, limit) = (find("streambind")?, find("limit")?);
    if let Some((ours, limit)) = ours.median.p99_us.zip(limit.median.p99_us) {
        let text =
            format!("p99 is {:+.0} µs from the limit's; the target is within 500", ours - limit);
        return Some(vec![(ours - limit <= 500.0, text)]);
    }
    let peers = rows.iter().filter(|row| !matches!(row.subject.as_str(), "streambind" | "limit"));
    let fastest = peers.max_by(|a, b| a.median.msgs_per_s.total_cmp(&b.median.msgs_per_s))?;
    let wanted = if ours.scenario == "memory/send" { 1.5 } else { 2.0 };
    let ratio = ours.median.msgs_per_s / fastest.median.msgs_per_s;
    Some(vec![(
        ratio >= wanted,
        format!("{ratio:.2}x the fastest peer ({}); the target is {wanted}x", fastest.name()),
    )])
}
