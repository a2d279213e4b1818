//! An app as the whole of a process: signals and logging.

use std::io::{self, IsTerminal};

use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{AppBuilder, Error};
use crate::{binder::BinderType, function::blocking::detach_blocking_calls, observe::Problem};

pub(super) async fn run(builder: AppBuilder) -> Result<(), Error> {
    log_to_stderr();
    detach_blocking_calls();
    // Listening starts first, so that no signal can kill an app that holds messages.
    let mut signals = Signals::new().map_err(|error| {
        Error::Failed(Problem {
            component: "app".into(),
            reason: format!("cannot listen for signals: {error}"),
        })
    })?;
    let app = builder.launch()?;
    let obey = async {
        signals.next().await;
        app.core.monitor.stop.cancel();
        signals.next().await;
        app.core.hurry.cancel();
        std::future::pending().await
    };
    tokio::select! {
        ended = app.stopped() => ended,
        never = obey => never,
    }
}

/// At the level that `RUST_LOG` gives, or else `info`. Does nothing if there is a subscriber.
fn log_to_stderr() {
    let filter = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let filter = filter.and_then(|text| text.parse::<Targets>().ok());
    let quiet = inventory::iter::<BinderType>()
        .flat_map(|ty| ty.quiet)
        .map(|name| (*name, LevelFilter::OFF));
    let format =
        tracing_subscriber::fmt::layer().with_target(false).with_ansi(io::stderr().is_terminal());
    let _ = tracing_subscriber::registry()
        .with(format.with_writer(io::stderr))
        .with(
            filter.unwrap_or_else(|| Targets::new().with_default(Level::INFO).with_targets(quiet)),
        )
        .try_init();
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
