//! The project's own commands.

mod bench;
mod shell;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["bench"] => bench::run(""),
        ["bench", selection] => bench::run(selection),
        _ => bail!("usage: cargo xtask bench [GROUP | GROUP/SCENARIO]"),
    }
}
