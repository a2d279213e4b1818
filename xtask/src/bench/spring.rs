//! Spring Cloud Stream's entries: one app, under several configurations.

use std::{fs, process::Command};

use anyhow::Result;
use harness::Entry;
use servers::{shell::target, spring};

/// What each configuration starts from. `out` is the output of the beans that wait for confirms.
const BASE: &str = "
spring.cloud.stream:
  function.bindings:
    { count-in-0: in, countBatch-in-0: in, price-in-0: in, priceConfirmed-in-0: in, priceBatch-in-0: in, price-out-0: out }
  bindings.in.group: g
";

const CONFIRMS: &str = "
spring.rabbitmq: { publisher-confirm-type: correlated, publisher-returns: true, cache.channel.size: 200 }
spring.cloud.stream.rabbit.bindings.out.producer.use-confirm-header: true
";

const BATCHES: &str = "
spring.cloud.stream.bindings.in.consumer.batch-mode: true
spring.cloud.stream.rabbit.bindings.in.consumer: { enable-batching: true, batch-size: 500, prefetch: 1000, receive-timeout: 5 }
";

const WIDE: &str = "spring.cloud.stream.rabbit.bindings.in.consumer: { prefetch: 1000, batch-size: 250, receive-timeout: 5 }";
const CONCURRENT: &str = "spring.cloud.stream: { bindings.in.consumer.concurrency: 64, rabbit.bindings.in.consumer.prefetch: 50 }";

/// A plain function acks before its output is safe, unless both sides are transacted.
const TRANSACTED: &str =
    "spring.cloud.stream.rabbit.default: { consumer.transacted: true, producer.transacted: true }";

const IDLE_INPUT: &str =
    "spring.cloud.stream: { function.bindings.count-in-0: idle, bindings.idle.group: g }";

const FAST: &[&str] = &["-XX:+UseParallelGC", "-Xms512m"];
const SMALL: &[&str] = &["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx48m", "-Xss256k"];

pub(super) fn entries() -> Result<Vec<(Entry, Command)>> {
    spring::build()?;
    let mut all = Vec::new();
    let mut add =
        |scenario: &str, definition: &str, tuning: Option<&str>, settings: &[&str]| -> Result<()> {
            let file = target(&format!("spring/bench-{}.yml", all.len()));
            let definition = format!("spring.cloud.function.definition: '{definition}'");
            fs::write(&file, [&[BASE, &definition], settings].concat().join("\n---\n"))?;
            let options =
                tuning.map_or(&[][..], |_| if scenario == "footprint" { SMALL } else { FAST });
            let entry = Entry {
                scenario: format!("rabbit/{scenario}"),
                subject: "spring".into(),
                tuning: tuning.map(Into::into),
                ordered: !settings.contains(&CONCURRENT),
            };
            all.push((entry, spring::command(&file, options)));
            Ok(())
        };
    add("consume", "count", None, &[])?;
    add("consume", "count", Some("prefetch 1000, 250 to an ack"), &[WIDE])?;
    add("consume", "countBatch", Some("batches of 500"), &[BATCHES])?;
    add("process", "price", None, &[TRANSACTED])?;
    add("process", "priceConfirmed", Some("confirms, concurrency 64"), &[CONFIRMS, CONCURRENT])?;
    add("process", "priceBatch", Some("confirms, batches of 500"), &[CONFIRMS, BATCHES])?;
    add(
        "send",
        "",
        None,
        &[CONFIRMS, "{ bench.senders: 64, spring.rabbitmq.cache.channel.size: 25 }"],
    )?;
    add("send", "", Some("200 cached channels"), &[CONFIRMS, "bench.senders: 64"])?;
    add("send-all", "", None, &[CONFIRMS, "bench.senders: 1"])?;
    add("send-all", "", Some("100 in flight"), &[CONFIRMS, "bench: { senders: 1, window: 100 }"])?;
    add("footprint", "price;count", None, &[IDLE_INPUT])?;
    add("footprint", "price;count", Some("small heap, no optimising compiler"), &[IDLE_INPUT])?;
    Ok(all)
}
