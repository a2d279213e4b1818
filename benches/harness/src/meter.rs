//! Counts arrivals, and times the span from the first send to the last arrival.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};

use crate::Order;

/// One measurement.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// From the first send to the last arrival.
    pub msgs_per_s: f64,
    /// The process's user and system time over that span.
    pub cpu_us_per_msg: f64,
    /// The median latency, in a latency scenario.
    pub p50_us: Option<f64>,
    /// The 99th percentile, likewise.
    pub p99_us: Option<f64>,
    /// The process's peak.
    pub peak_rss_mb: f64,
}

/// On a cache line of its own, so that counting slows no sender.
#[repr(align(128))]
struct Counts {
    expected: AtomicU64,
    arrived: AtomicU64,
    sum_of_ids: AtomicU64,
    is_timing_each: AtomicBool,
}

struct Times {
    /// The clock and the CPU time in microseconds, at the start and at the end.
    marks: Vec<(Instant, i64)>,
    sent: Vec<Instant>,
    latencies: Vec<Duration>,
}

static COUNTS: Counts = Counts {
    expected: AtomicU64::new(0),
    arrived: AtomicU64::new(0),
    sum_of_ids: AtomicU64::new(0),
    is_timing_each: AtomicBool::new(false),
};
static TIMES: Mutex<Times> =
    Mutex::new(Times { marks: Vec::new(), sent: Vec::new(), latencies: Vec::new() });
static FINISHED: Notify = Notify::const_new();

fn times() -> std::sync::MutexGuard<'static, Times> {
    TIMES.lock().expect("no panic under the lock")
}

pub(crate) fn reset(expected: u64, is_timing_each: bool) {
    COUNTS.expected.store(expected, Relaxed);
    COUNTS.arrived.store(0, Relaxed);
    COUNTS.sum_of_ids.store(0, Relaxed);
    COUNTS.is_timing_each.store(is_timing_each, Relaxed);
    *times() = Times { marks: Vec::new(), sent: Vec::new(), latencies: Vec::new() };
}

pub(crate) fn is_timing_each() -> bool {
    COUNTS.is_timing_each.load(Relaxed)
}

pub(crate) fn mark() {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("our own usage");
    times()
        .marks
        .push((Instant::now(), (usage.user_time() + usage.system_time()).num_microseconds()));
}

/// Counts an order at the end of its way.
#[inline]
pub fn arrived(order: &Order) {
    passed(std::hint::black_box(order).id);
}

/// The same, by the order's id.
#[inline]
pub fn passed(id: u64) {
    if COUNTS.is_timing_each.load(Relaxed) {
        let (now, mut times) = (Instant::now(), times());
        let sent = times.sent[id as usize];
        times.latencies.push(now - sent);
    }
    COUNTS.sum_of_ids.fetch_add(id, Relaxed);
    if COUNTS.arrived.fetch_add(1, Relaxed) + 1 == COUNTS.expected.load(Relaxed) {
        mark();
        FINISHED.notify_one();
    }
}

/// Waits until every order has arrived.
pub async fn finished() {
    let all = tokio::time::timeout(Duration::from_secs(300), FINISHED.notified());
    all.await.expect("every order arrives");
}

/// Sends at a fixed rate, whether or not earlier sends have finished, and waits for all arrivals.
/// A thread keeps the pace, since tokio's timer is too coarse.
pub async fn paced<F>(per_second: u64, count: u64, send: impl Fn(Order) -> F + Send + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (ticks, mut due) = mpsc::unbounded_channel();
    mark();
    std::thread::spawn(move || {
        let start = Instant::now();
        for id in 0..count {
            let at = start + Duration::from_secs(id) / per_second as u32;
            std::thread::sleep(at.saturating_duration_since(Instant::now()));
            times().sent.push(Instant::now());
            ticks.send(id).expect("the sender runs");
        }
    });
    tokio::spawn(async move {
        while let Some(id) = due.recv().await {
            tokio::spawn(send(Order::new(id)));
        }
    });
    finished().await;
}

pub(crate) fn sample() -> Sample {
    let count = COUNTS.expected.load(Relaxed);
    let seen = (COUNTS.arrived.load(Relaxed), COUNTS.sum_of_ids.load(Relaxed));
    assert_eq!(seen, (count, count * (count - 1) / 2), "each order arrives once");
    let mut times = times();
    let [.., (start, cpu_at_start), (end, cpu_at_end)] = times.marks[..] else {
        panic!("one start and one end")
    };
    times.latencies.sort_unstable();
    let percentile = |p: usize| {
        times.latencies.get(times.latencies.len() * p / 100).map(|d| d.as_secs_f64() * 1e6)
    };
    // Linux counts in kilobytes, macOS in bytes.
    let unit = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    Sample {
        msgs_per_s: count as f64 / (end - start).as_secs_f64(),
        cpu_us_per_msg: (cpu_at_end - cpu_at_start) as f64 / count as f64,
        p50_us: percentile(50),
        p99_us: percentile(99),
        peak_rss_mb: getrusage(UsageWho::RUSAGE_SELF).expect("our own usage").max_rss() as f64
            / f64::from(unit),
    }
}
