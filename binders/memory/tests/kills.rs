//! The fault test that counts, for a broker that dies with its app.
//!
//! The app sends numbers, relays them and collects the results, all through one store. It prints
//! what the broker has confirmed, and what it has found before it acknowledges that.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, UNIX_EPOCH},
};

use streambind::prelude::*;

const KILLS: u64 = 100;

/// Each run has this many numbers to itself.
const RUN: u64 = 1_000_000;

const YAML: &str = "
streambind:
  default-binder: memory
  default.producer.send-timeout: 3s
  bindings:
    relay-in-0: { destination: in, group: g, consumer: { retry-mode: delayed, back-off-initial-interval: 20 } }
    relay-out-0.destination: out
    outputs-in-0: { destination: out, group: g }
    deadLetters-in-0: { destination: in.g, group: dlq }
    source: { destination: in, producer.required-groups: away }";

/// A number, and the microsecond before which it must not come.
type Numbered = (u64, u64);

fn is_poison(number: u64) -> bool {
    number.is_multiple_of(97)
}

fn is_delayed(number: u64) -> bool {
    number.is_multiple_of(13)
}

fn is_retried(number: u64) -> bool {
    number.is_multiple_of(31)
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

#[function]
fn relay(message: Message<Numbered>) -> Result<u64, HandlerError> {
    match *message.payload() {
        (number, due) if now() < due => {
            println!("early {number}");
            Ok(number)
        }
        (number, _) if is_poison(number) => Err(HandlerError::reject("poison")),
        (number, _) if is_retried(number) && message.attempt() == 1 => Err("not yet".into()),
        (number, _) => Ok(number),
    }
}

#[consumer]
fn outputs(number: u64) {
    println!("output {number}");
}

#[consumer]
fn dead_letters((number, _): Numbered) {
    println!("dead {number}");
}

/// Sends from `first` on until a send fails, or with 0 sends nothing. It ends when its input does.
#[tokio::main]
async fn app(directory: &str, first: u64) {
    let store = format!("streambind.memory.binder.data-dir: '{directory}'");
    let app = App::builder().config_yaml(YAML).config_yaml(store).start().await.unwrap();
    let message = |number| {
        let millis = if is_delayed(number) { number % 300 } else { 0 };
        Message::new((number, now() + millis * 1000)).with_delay(Duration::from_millis(millis))
    };
    let mut next = first;
    while next > 0 {
        let numbers = next..next + fastrand::u64(1..100);
        if let Err(error) = app.bridge().send_all("source", numbers.clone().map(message)).await {
            return println!("failed 0 {error}");
        }
        next = numbers.end;
        println!("confirmed {next}");
    }
    tokio::task::spawn_blocking(|| std::io::stdin().lines().count()).await.unwrap();
    app.shutdown().await.unwrap();
}

#[derive(Default, Debug)]
struct Tally {
    /// For each run, the number after its last confirmed one.
    confirmed: HashMap<u64, u64>,
    found: HashMap<u64, u32>,
    latest_in_order: u64,
    mishaps: Vec<String>,
}

impl Tally {
    fn hear(&mut self, line: &str) {
        let mut words = line.split(' ');
        let (word, number) = (words.next().unwrap(), words.next().unwrap().parse::<u64>().unwrap());
        if word == "confirmed" {
            self.confirmed.insert(number / RUN, number);
            return;
        }
        let count = self.found.entry(number).or_default();
        *count += 1;
        let keeps_order =
            *count == 1 && word == "output" && !is_delayed(number) && !is_retried(number);
        let is_late = keeps_order && std::mem::replace(&mut self.latest_in_order, number) > number;
        if is_late || word != if is_poison(number) { "dead" } else { "output" } {
            self.mishaps.push(line.into());
        }
    }

    fn sent(&self) -> impl Iterator<Item = u64> {
        self.confirmed.iter().flat_map(|(run, end)| run * RUN..*end)
    }

    /// Runs the app until it has found all, and checks what the group that was away has.
    fn finish(mut self, directory: &Path) -> Self {
        let (mut child, lines) = start("", directory, 0);
        let mut missing: Vec<_> = self.sent().collect();
        while let Some(last) = missing.last() {
            if self.found.contains_key(last) {
                missing.pop();
            } else {
                self.hear(
                    &lines
                        .recv_timeout(Duration::from_secs(60))
                        .unwrap_or_else(|_| panic!("{last} is lost")),
                );
            }
        }
        drop(child.stdin.take());
        lines.iter().for_each(|line| self.hear(&line));
        assert!(child.wait().unwrap().success());
        assert_eq!(self.mishaps, [""; 0]);

        let runtime = tokio::runtime::Runtime::new().unwrap();
        let broker = runtime.block_on(streambind::memory::Broker::open(directory)).unwrap();
        let number = |body: Bytes| {
            String::from_utf8_lossy(&body).split(['[', ',']).nth(1).unwrap().parse().unwrap()
        };
        let mut kept: Vec<u64> = broker
            .browse("in.away", usize::MAX)
            .into_iter()
            .map(|one| number(one.payload.unwrap()))
            .collect();
        kept.sort_unstable();
        assert_eq!(self.sent().find(|number| kept.binary_search(number).is_err()), None);
        self
    }
}

/// `limits` are shell commands to run first.
fn start(limits: &str, directory: &Path, first: u64) -> (Child, mpsc::Receiver<String>) {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("{limits} exec \"$@\""), "sh"])
        .arg(std::env::current_exe().unwrap());
    command.arg("--app").arg(directory).arg(first.to_string());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (output, (heard, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
    thread::spawn(move || output.lines().try_for_each(|line| heard.send(line.unwrap())));
    (child, lines)
}

fn nothing_confirmed_is_lost_to_kills_at_random_moments() {
    let (directory, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
    for run in 1..=KILLS {
        let (mut child, lines) = start("", directory.path(), run * RUN);
        // Most are killed at work, and the others as they create or repair the store.
        if run > 5 && fastrand::u8(..5) > 0 {
            tally.hear(&lines.recv().expect("the app starts"));
        }
        thread::sleep(Duration::from_micros(fastrand::u64(
            ..if run > 5 { 60_000 } else { 15_000 },
        )));
        assert_eq!(child.try_wait().unwrap(), None, "the app runs until it is killed");
        child.kill().unwrap();
        child.wait().unwrap();
        lines.iter().for_each(|line| tally.hear(&line));
    }
    let tally = tally.finish(directory.path());
    let (sent, repeats) =
        (tally.sent().count(), tally.found.values().map(|count| count - 1).sum::<u32>());
    println!("{KILLS} kills: {sent} confirmed, 0 lost, {repeats} duplicated");
    // If acknowledgements did not survive, each run would repeat all the earlier ones.
    assert!(sent > 0 && (repeats as usize) < 10 * tally.found.len());
}

fn a_disk_that_takes_no_more_fails_the_send_and_loses_nothing() {
    let (directory, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
    let (mut child, lines) = start("trap '' XFSZ; ulimit -f 2000;", directory.path(), RUN);
    let mut lines: Vec<_> = lines.iter().collect();
    child.wait().unwrap();
    let failure =
        lines.extract_if(.., |line| line.starts_with("failed")).next().expect("a send fails");
    assert!(failure.contains("the store in") && failure.contains("File too large"), "{failure}");
    lines.iter().for_each(|line| tally.hear(line));
    assert!(tally.finish(directory.path()).sent().count() > 0);
}

fn main() {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [flag, directory, first] if flag == "--app" => app(directory, first.parse().unwrap()),
        _ => {
            nothing_confirmed_is_lost_to_kills_at_random_moments();
            a_disk_that_takes_no_more_fails_the_send_and_loses_nothing();
        }
    }
}
