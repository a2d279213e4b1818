//! Building the Rust subjects, and asking programs what they run.

use std::{path::PathBuf, process::Command};

use anyhow::Result;
use harness::Entry;
use servers::shell::{cargo, output, run, target};

/// streambind, and the limit.
pub(super) const OWN: &[&str] = &["streambind", "limit"];

/// `own` subjects and `peers`, each with cargo's default release profile.
pub(super) fn build(
    group: &str,
    own: &[&str],
    peers: &[&str],
    features: &str,
) -> Result<Vec<PathBuf>> {
    let (mut programs, of_peers) = (Vec::new(), if group == "kafka" { group } else { "" });
    for (package, folder, features, subjects) in
        [("subjects", "", features, own), ("peers", "peers", of_peers, peers)]
    {
        if subjects.is_empty() {
            continue;
        }
        let mut build = cargo();
        build.args(["build", "--release", "--locked", "--features", features, "--manifest-path"]);
        build.arg(format!("benches/{package}/Cargo.toml")).arg("--target-dir").arg(target(folder));
        for name in subjects.iter().map(|subject| format!("{group}-{subject}")) {
            build.args(["--bin", &name]);
            programs.push(target(folder).join("release").join(name));
        }
        run(&mut build)?;
    }
    Ok(programs)
}

/// Each entry, with the command that selects it.
pub(super) fn entries(programs: &[PathBuf]) -> Result<Vec<(Entry, Command)>> {
    let mut all = Vec::new();
    for program in programs {
        let entries: Vec<Entry> = serde_json::from_slice(&output(&mut Command::new(program))?)?;
        for (index, entry) in entries.into_iter().enumerate() {
            let mut command = Command::new(program);
            command.arg(index.to_string());
            all.push((entry, command));
        }
    }
    Ok(all)
}
