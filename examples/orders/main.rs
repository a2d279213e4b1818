//! An order pipeline: a supplier, a function, two groups and a send through the bridge.
//!
//! `cargo run --example orders [FILE]` takes its orders from a JSON Lines file such as
//! `orders.jsonl` here, which is the default. The first order succeeds on a retry, and a line
//! that is not an order is dead-lettered. `--config FILE` lays more YAML over `application.yml`.

mod input;
mod tally;

use anyhow::Context as _;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use streambind::prelude::*;

use crate::{input::Input, tally::Tally};

const LARGE_CENTS: u64 = 100_000;

#[derive(Deserialize)]
struct Order {
    id: u64,
    #[serde(default)]
    customer: String,
    cents: u64,
}

#[derive(Serialize, Deserialize)]
struct Invoice {
    order_id: u64,
    customer: String,
    cents: u64,
}

/// Each line goes out as it is, so that a bad one reaches the dead-letter queue unchanged.
#[supplier]
fn orders(State(input): State<Input>, State(tally): State<Tally>) -> impl Stream<Item = Bytes> {
    input.lines().inspect(move |_| tally.update(|counts| counts.supplied += 1))
}

#[function]
async fn invoice(
    order: Message<Order>,
    State(tally): State<Tally>,
) -> Result<Invoice, HandlerError> {
    let attempt = order.attempt();
    let Order { id, customer, cents } = order.into_payload();
    if cents == 0 {
        return Err(HandlerError::reject("empty order"));
    }
    // Stands in for a service that fails once.
    if !tally.update(|counts| std::mem::replace(&mut counts.has_failed_once, true)) {
        return Err("the tax service is busy".into());
    }
    if attempt > 1 {
        println!("order {id} was invoiced on attempt {attempt}");
    }
    Ok(Invoice { order_id: id, customer, cents })
}

#[consumer]
fn ship(_: Invoice, State(tally): State<Tally>) {
    tally.update(|counts| counts.shipped += 1);
}

#[consumer]
async fn audit_log(
    bill: Invoice,
    bridge: StreamBridge,
    State(tally): State<Tally>,
) -> Result<(), HandlerError> {
    let is_large = bill.cents >= LARGE_CENTS;
    if is_large {
        bridge
            .send("alerts", format!("order {} is worth {} cents", bill.order_id, bill.cents))
            .await?;
    }
    tally.update(|counts| {
        counts.audited += 1;
        counts.cents += u128::from(bill.cents);
        counts.large += u64::from(is_large);
    });
    Ok(())
}

#[consumer]
fn alert(text: String, State(tally): State<Tally>) {
    tally.show_first_few(|counts| &mut counts.alerts, || format!("alert: {text}"));
}

#[consumer]
fn dead_letter(letter: Message<Bytes>, State(tally): State<Tally>) {
    let describe = || {
        let error = letter.headers().get_str("x-exception-message").unwrap_or_default();
        format!(
            "dead letter: {:.200}\n  because: {error:.200}",
            String::from_utf8_lossy(letter.payload())
        )
    };
    tally.show_first_few(|counts| &mut counts.dead, describe);
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
    tracing_subscriber::fmt()
        .with_target(false)
        .with_ansi(is_terminal)
        .with_writer(std::io::stderr)
        .init();
    let here = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("orders");
    let mut builder = App::builder().config_file(here.join("application.yml"));
    let (mut path, mut arguments) = (here.join("orders.jsonl"), std::env::args_os().skip(1));
    while let Some(argument) = arguments.next() {
        if argument == "--config" {
            builder = builder.config_file(arguments.next().context("`--config` needs a file")?);
        } else {
            path = argument.into();
        }
    }
    let unreadable = || format!("cannot read {}", path.display());
    let (input, reading) = Input::open(&path).with_context(unreadable)?;
    let tally = Tally::default();

    let app = builder.state(input).state(tally.clone()).start().await?;
    let finished = async {
        let (lines, result) = reading.await?;
        tally.wait_for(lines).await;
        result.with_context(unreadable)
    };
    let result = tokio::select! {
        result = finished => result,
        _ = app.stopped() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    app.shutdown().await?;
    println!("{}", tally.summary(app.metrics("invoice-in-0").unwrap_or_default().retried));
    result
}

#[cfg(test)]
mod tests {
    use streambind::testing::TestApp;

    use super::*;

    /// Runs the app on a file with these bytes, and returns its summary.
    async fn summary_of(bytes: &[u8]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let (input, reading) = Input::open(file.path()).unwrap();
        let tally = Tally::default();
        let builder = App::builder().config_file("orders/application.yml");
        let app = TestApp::start(builder.state(input).state(tally.clone())).await.unwrap();
        let (lines, result) = reading.await.unwrap();
        result.unwrap();
        tally.wait_for(lines).await;
        tally.summary(app.app().metrics("invoice-in-0").unwrap().retried)
    }

    #[tokio::test]
    async fn the_sample_gives_the_same_summary_however_it_was_saved() {
        let clean = include_str!("orders.jsonl");
        let windows = format!("\u{feff}\r\n{}  ", clean.replace('\n', "\r\n"));
        let utf_16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let returns = clean.replace('\n', "\r");
        for bytes in [clean.as_bytes(), windows.as_bytes(), &utf_16, returns.as_bytes()] {
            assert_eq!(
                summary_of(bytes).await,
                "5 orders: 4 shipped and 4 audited, worth 145925 cents; retries: 1, alerts: 1, dead letters: 1"
            );
        }
    }
}
