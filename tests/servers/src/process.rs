use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::de::DeserializeOwned;

use crate::shell::not_started;

const PATIENCE: Duration = Duration::from_secs(180);

/// A program that takes lines and answers with lines of JSON. It is killed when dropped.
pub struct Process {
    child: Child,
    lines: mpsc::Receiver<String>,
}

impl Process {
    /// Starts it. Its errors, and lines that are not JSON objects, go to our standard error.
    pub fn start(command: &mut Command) -> Result<Self> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| not_started(command, &error))?;
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().context("a pipe")?);
        std::thread::spawn(move || {
            for line in stdout.lines().map_while(Result::ok) {
                if line.starts_with('{') { drop(sender.send(line)) } else { eprintln!("{line}") }
            }
        });
        Ok(Self { child, lines })
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends it a line.
    pub fn tell(&mut self, line: impl std::fmt::Display) -> Result<()> {
        Ok(self
            .child
            .stdin
            .as_ref()
            .context("a pipe")?
            .write_all(format!("{line}\n").as_bytes())?)
    }

    /// Waits for its next line.
    pub fn hear<T: DeserializeOwned>(&self) -> Result<T> {
        let line = self.lines.recv_timeout(PATIENCE).context("the program gave no answer")?;
        serde_json::from_str(&line).context(line)
    }

    /// Sends it a signal, by a name such as `SIGTERM`.
    pub fn signal(&self, name: &str) -> Result<()> {
        Ok(kill(Pid::from_raw(self.id() as i32), name.parse::<Signal>()?)?)
    }

    /// Waits for it to end.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
