//! Every test, with the servers that they need.

use anyhow::{Result, ensure};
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
    )?;
    if arguments.is_empty() { example(&node.rabbit) } else { Ok(()) }
}

/// The `orders` example must give the same summary on RabbitMQ as in memory.
fn example(rabbit: &Rabbit) -> Result<()> {
    let summary = |arguments: &[&str]| -> Result<String> {
        let mut run = shell::cargo();
        run.args(["run", "--locked", "--example", "orders", "--features", "rabbit", "--"])
            .args(arguments);
        let output = shell::output(
            run.env("SPRING_RABBITMQ_ADDRESSES", format!("127.0.0.1:{}", rabbit.port)),
        )?;
        Ok(String::from_utf8(output)?.lines().last().unwrap_or_default().to_owned())
    };
    let (in_memory, on_rabbit) =
        (summary(&[])?, summary(&["--config", "examples/orders/rabbit.yml"])?);
    println!("orders on RabbitMQ: {on_rabbit}");
    ensure!(on_rabbit == in_memory && !on_rabbit.is_empty(), "in memory it gave: {in_memory}");
    Ok(())
}
