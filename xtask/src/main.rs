//! The project's own commands.

mod bench;
mod test;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["bench"] => bench::run(""),
        ["bench", selection] => bench::run(selection),
        ["test"] => test::run("", &[]),
        ["test", broker, ref filters @ ..] => test::run(broker, filters),
        _ => bail!("usage: cargo xtask test [BROKER [FILTER...]] | bench [GROUP | GROUP/SCENARIO]"),
    }
}
