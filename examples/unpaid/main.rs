//! An order that is not paid in time is cancelled, though the shop has restarted meanwhile.
//!
//! `cargo run --example unpaid` takes two orders, of which one is paid, and stops. It then starts
//! again on the same `data-dir`, where the deadlines have waited.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use streambind::{RunningApp, prelude::*};
use tokio::sync::mpsc;

/// Stands for the shop's database: a file for each paid order.
#[derive(Clone)]
struct Payments(PathBuf);

type Notices = mpsc::UnboundedSender<String>;

#[function(blocking)]
fn cancel_unpaid(
    order: String,
    State(Payments(folder)): State<Payments>,
) -> std::io::Result<Option<String>> {
    Ok((!folder.join(&order).try_exists()?).then_some(order))
}

#[consumer]
fn announce(order: String, State(notices): State<Notices>) {
    let _ = notices.send(order);
}

async fn open_shop(folder: &Path, notices: Notices) -> Result<RunningApp, streambind::Error> {
    let data_dir =
        serde_json::json!({ "streambind.memory.binder.data-dir": folder.join("queues") });
    App::builder()
        .config_yaml(include_str!("application.yml"))
        .config_yaml(data_dir.to_string())
        .state(Payments(folder.to_owned()))
        .state(notices)
        .start()
        .await
}

/// The order that is cancelled, and how long after it was placed.
async fn a_day_in_the_shop(folder: &Path) -> anyhow::Result<(String, Duration)> {
    let (notices, mut cancelled) = mpsc::unbounded_channel();
    let (shop, start) = (open_shop(folder, notices.clone()).await?, Instant::now());
    fs::write(folder.join("order-1"), "paid")?;
    shop.bridge().send_all("deadlines", ["order-1", "order-2"]).await?;
    shop.shutdown().await?;
    println!("order-1 is paid and order-2 is not; the shop stops after {:.1?}", start.elapsed());

    let shop = open_shop(folder, notices).await?;
    println!("the shop is back");
    let order = cancelled.recv().await.unwrap_or_default();
    let took = start.elapsed();
    shop.shutdown().await?;
    Ok((order, took))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (order, took) = a_day_in_the_shop(tempfile::tempdir()?.path()).await?;
    println!("{order} is cancelled after {took:.1?}");
    Ok(())
}

#[tokio::test]
async fn only_the_unpaid_order_is_cancelled_and_not_before_its_time() {
    let (order, took) = a_day_in_the_shop(tempfile::tempdir().unwrap().path()).await.unwrap();
    assert!(order == "order-2" && took >= Duration::from_secs(2), "{order} after {took:?}");
}
