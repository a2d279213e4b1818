//! The Spring Cloud Stream app in `tests/spring`.

use std::{path::Path, process::Command};

use anyhow::Result;

use crate::shell::{output, root, target};

/// Lints and builds the app with Maven.
pub fn build() -> Result<()> {
    output(
        Command::new("mvn")
            .args(["--quiet", "--batch-mode", "package"])
            .current_dir(root().join("tests/spring")),
    )
    .map(drop)
}

/// Runs the app that [`build`] has built for `rabbit` or `kafka` on a configuration file, with
/// options for the JVM.
pub fn command(broker: &str, configuration: &Path, options: &[&str]) -> Command {
    let mut java = Command::new("java");
    java.args(["-Xmx512m"])
        .args(options)
        .arg("-jar")
        .arg(target(&format!("spring/app-{broker}.jar")));
    java.arg(format!("--spring.config.additional-location=file:{}", configuration.display()));
    java
}
