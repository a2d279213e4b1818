//! Building the subjects.

use std::{path::PathBuf, process::Command};

use anyhow::Result;

use crate::shell::{cargo, output, root, target};

pub(super) const GROUPS: [&str; 1] = ["memory"];

/// Every Rust subject is built with cargo's default release profile.
pub(super) fn build(group: &str) -> Result<Vec<PathBuf>> {
    let mut programs = Vec::new();
    for (package, folder, subjects) in
        [("subjects", "", ["streambind", "limit"]), ("peers", "peers", ["ruststream", "shove"])]
    {
        let mut build = cargo();
        build
            .args(["build", "--release", "--locked", "--manifest-path"])
            .arg(format!("benches/{package}/Cargo.toml"));
        build.arg("--target-dir").arg(target(folder));
        for name in subjects.map(|subject| format!("{group}-{subject}")) {
            build.args(["--bin", &name]);
            programs.push(target(folder).join("release").join(name));
        }
        output(&mut build)?;
    }
    let watermill = target("peers/watermill");
    output(
        Command::new("go")
            .current_dir(root().join("benches/watermill"))
            .args(["build", "-o"])
            .arg(&watermill),
    )?;
    programs.push(watermill);
    Ok(programs)
}
