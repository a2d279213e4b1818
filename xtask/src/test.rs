//! Every test, with the servers that they need.

use anyhow::Result;
use servers::{Rabbit, RabbitNode, shell, spring};

/// `arguments` go to `cargo test`, in place of the whole workspace.
pub(crate) fn run(arguments: &[&str]) -> Result<()> {
    let selection = if arguments.is_empty() { &["--workspace"] } else { arguments };
    spring::build()?;
    shell::run(shell::cargo().args(["test", "--locked", "--no-run"]).args(selection))?;
    let node = RabbitNode::start()?;
    let rabbit = serde_json::to_string(&node.rabbit)?;
    shell::run(
        shell::cargo().args(["test", "--locked"]).args(selection).env(Rabbit::VARIABLE, rabbit),
    )
}
