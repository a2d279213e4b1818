//! The thread that moves one wait topic's records on. The relays of all apps are one group.

use std::{
    collections::{BTreeMap, VecDeque},
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rdkafka::{
    ClientContext, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions},
    client::DefaultClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    message::{Header, Headers as _, OwnedHeaders, OwnedMessage},
    producer::{BaseProducer, BaseRecord, DeliveryResult, ProducerContext},
};
use streambind_runtime::binder::{BinderError, ErrorKind};
use tokio_util::sync::CancellationToken;

use super::{RUNGS, TICKET, Ticket, now};
use crate::{
    binder::Plan,
    client::{CALL_TIMEOUT, classify},
    inspect::all_partitions,
    wire::wait_topic,
};

/// The longest that it goes without a look at the connection's end.
const PULSE_MS: i64 = 100;

/// A rung is read until it holds this much, and again once it holds half.
const AHEAD: usize = 4 << 20;

/// How long a record waits again if its topic would not take it, and a relay that has failed.
const RETRY_MS: i64 = 5000;

/// The same if the topic objects to the record itself.
const REFUSED_MS: i64 = 3_600_000;

const SWEEP: Duration = Duration::from_secs(10);

/// It blocks until `ended`.
pub(super) fn run(plan: &Plan, topic: &str, ended: &CancellationToken) {
    let wait_topic = wait_topic(topic);
    while let Err(error) =
        Relay::start(plan, topic, &wait_topic).and_then(|mut relay| relay.run(ended))
    {
        if is_fatal(&error) {
            return tracing::error!(
                "this app leaves the delayed messages in `{wait_topic}` to others: {}",
                classify("it cannot pass them on", &error)
            );
        }
        tracing::warn!(
            "the delayed messages in `{wait_topic}` wait, since their relay has failed: {error}"
        );
        for _ in (0..RETRY_MS / PULSE_MS).take_while(|_| !ended.is_cancelled()) {
            std::thread::sleep(Duration::from_millis(PULSE_MS as u64));
        }
        if ended.is_cancelled() {
            return;
        }
    }
}

/// Whether a relay may use its group. It blocks.
pub(super) fn check_access(plan: &Plan, topic: &str) -> Result<(), BinderError> {
    let name = wait_topic(topic);
    let ask =
        || consumer(plan, topic)?.committed_offsets(all_partitions(&name, RUNGS), CALL_TIMEOUT);
    ask().map(drop).map_err(|error| {
        classify(format_args!("cannot read `{name}` as the group of that name"), &error)
    })
}

fn consumer(plan: &Plan, topic: &str) -> KafkaResult<BaseConsumer<Events>> {
    let mut client = plan.consumer("").client.clone();
    client.borrow_access(&plan.relayed[topic].client);
    // A relay that is killed keeps its rungs for this long.
    let session = client.number("session.timeout.ms").unwrap_or(u64::MAX).min(10_000);
    let own = [
        ("allow.auto.create.topics", "false"),
        ("auto.offset.reset", "earliest"),
        ("fetch.min.bytes", "1"),
        ("fetch.wait.max.ms", "100"),
        ("group.id", &wait_topic(topic)),
        // So each rebalance takes all rungs away.
        ("group.protocol", "classic"),
        ("partition.assignment.strategy", "range"),
        ("session.timeout.ms", &session.to_string()),
        ("heartbeat.interval.ms", &(session / 10).to_string()),
        ("max.poll.interval.ms", "300000"),
    ];
    let mut config =
        own.iter().fold(client, |client, (name, value)| client.with(name, value)).config();
    config
        .remove("group.instance.id")
        .remove("group.remote.assignor")
        .create_with_context(Events::default())
}

#[derive(Default)]
struct Events {
    has_rebalanced: AtomicBool,
    /// The index of each record of a batch that has been answered for, and why it failed.
    reports: Mutex<Vec<(usize, Option<KafkaError>)>>,
}

impl ClientContext for Events {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", "{facility} {message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", "{reason}");
    }
}

impl ConsumerContext for Events {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        // A pause would outlast the assignment.
        if let Rebalance::Revoke(partitions) = rebalance {
            let _ = consumer.resume(partitions);
        }
        self.has_rebalanced.store(true, Ordering::Relaxed);
    }
}

impl ProducerContext for Events {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        self.reports.lock().push((index, result.as_ref().err().map(|(error, _)| error.clone())));
    }
}

struct Relay<'a> {
    topic: &'a str,
    wait_topic: &'a str,
    consumer: BaseConsumer<Events>,
    producer: BaseProducer<Events>,
    admin: AdminClient<DefaultClientContext>,
    rungs: BTreeMap<i32, Rung>,
    /// The last commit, if the records below it are still there.
    unswept: Option<TopicPartitionList>,
}

#[derive(Default)]
struct Rung {
    /// Each with the time at which it leaves.
    records: VecDeque<(i64, Ticket, OwnedMessage)>,
    /// The offset after the last that was read.
    end: i64,
    weight: usize,
    is_paused: bool,
}

impl<'a> Relay<'a> {
    fn start(plan: &Plan, topic: &'a str, wait_topic: &'a str) -> KafkaResult<Self> {
        let consumer = consumer(plan, topic)?;
        consumer.subscribe(&[wait_topic])?;
        let own = [
            ("acks", "all"),
            // Small enough for any topic.
            ("batch.size", "16384"),
            ("linger.ms", "2"),
            // A refusal of one batch then says nothing false about another.
            ("max.in.flight.requests.per.connection", "1"),
            ("message.max.bytes", "1000000000"),
            ("message.timeout.ms", "30000"),
        ];
        let client =
            own.iter().fold(plan.relayed[topic].client.clone(), |client, (name, value)| {
                client.with(name, value)
            });
        let producer = client.config().create_with_context(Events::default())?;
        let admin = plan.admin.config().create()?;
        Ok(Self {
            topic,
            wait_topic,
            consumer,
            producer,
            admin,
            rungs: BTreeMap::new(),
            unswept: None,
        })
    }

    fn run(&mut self, ended: &CancellationToken) -> KafkaResult<()> {
        let mut swept = Instant::now();
        while !ended.is_cancelled() {
            let next = self.rungs.values().filter_map(|rung| Some(rung.records.front()?.0)).min();
            let mut wait =
                next.map_or(PULSE_MS, |next| next.saturating_sub(now()).clamp(0, PULSE_MS));
            for _ in 0..10_000 {
                if !self.read(Duration::from_millis(std::mem::take(&mut wait) as u64))? {
                    break;
                }
            }
            self.move_on()?;
            if swept.elapsed() > SWEEP {
                self.sweep();
                swept = Instant::now();
            }
        }
        self.sweep();
        Ok(())
    }

    /// Returns whether there was a record.
    fn read(&mut self, wait: Duration) -> KafkaResult<bool> {
        let polled = self.consumer.poll(wait).map(|record| record.map(|record| record.detach()));
        if self.consumer.context().has_rebalanced.swap(false, Ordering::Relaxed) {
            self.rungs.clear();
        }
        let record = match polled {
            Some(Ok(record)) => record,
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error),
            Some(Err(error)) if is_fatal(&error) => {
                return Err(error);
            }
            // librdkafka gets over the others.
            _ => return Ok(false),
        };
        let ticket = headers(&record)
            .find(|header| header.key == TICKET)
            .and_then(|header| Ticket::parse(header.value?));
        let (ticket, index) = (ticket.unwrap_or_default(), record.partition());
        let since = record.timestamp().to_millis().unwrap_or(0).min(now());
        let rung = self.rungs.entry(index).or_default();
        rung.weight += weight(&record);
        rung.end = record.offset() + 1;
        rung.records.push_back((ticket.leaves(index, since), ticket, record));
        if rung.weight >= AHEAD && !std::mem::replace(&mut rung.is_paused, true) {
            self.consumer.pause(&at(self.wait_topic, index))?;
        }
        Ok(true)
    }

    /// A record's offset is committed once its copy is confirmed.
    fn move_on(&mut self) -> KafkaResult<()> {
        let (now, mut leaving) = (now(), Vec::new());
        for rung in self.rungs.values_mut() {
            while let Some((_, ticket, record)) =
                rung.records.pop_front_if(|(leaves, ..)| *leaves <= now)
            {
                rung.weight -= weight(&record);
                leaving.push((ticket, record));
            }
        }
        if leaving.is_empty() {
            return Ok(());
        }
        let (stuck, mut denial) = (self.pass_on(&leaving, now), None);
        for (index, error) in stuck.into_iter().rev() {
            let (ticket, record) = leaving[index].clone();
            let rung = self.rungs.entry(record.partition()).or_default();
            rung.weight += weight(&record);
            rung.records.push_front((now + RETRY_MS, ticket, record));
            denial = denial.or(is_fatal(&error).then_some(error));
        }
        for (index, rung) in &mut self.rungs {
            if rung.weight < AHEAD / 2 && std::mem::take(&mut rung.is_paused) {
                self.consumer.resume(&at(self.wait_topic, *index))?;
            }
        }
        let unfinished = |(index, rung): (&i32, &Rung)| {
            let offset = rung.records.front().map_or(rung.end, |(.., record)| record.offset());
            (self.wait_topic.to_owned(), *index, Offset::Offset(offset))
        };
        let offsets = self.rungs.iter().map(unfinished).collect();
        self.consumer.commit(&offsets, CommitMode::Sync)?;
        self.unswept = Some(offsets);
        denial.map_or(Ok(()), Err)
    }

    /// Those that fail wait again, out of the others' way. Returns those that cannot even do that.
    fn pass_on(&self, records: &[(Ticket, OwnedMessage)], now: i64) -> Vec<(usize, KafkaError)> {
        let is_refusal = |error: &KafkaError| {
            use Code::{
                InvalidRecord, InvalidTimestamp, MessageBatchTooLarge, MessageSizeTooLarge,
            };
            matches!(
                error.rdkafka_error_code(),
                Some(InvalidRecord | InvalidTimestamp | MessageBatchTooLarge | MessageSizeTooLarge)
            )
        };
        let mut failed = self.send(records, now);
        // The broker refuses a whole batch for one record.
        failed.retain(|(index, error)| {
            !is_refusal(error) || !self.send(&records[*index..=*index], now).is_empty()
        });
        let (mut stuck, failed): (Vec<_>, Vec<_>) =
            failed.into_iter().partition(|(_, error)| is_fatal(error));
        if let Some((_, error)) = failed.first() {
            let (count, topic) = (failed.len(), self.topic);
            tracing::warn!(
                "{count} delayed messages for `{topic}` could not be sent, and wait again: {error}"
            );
        }
        let later = |(index, error): &(usize, KafkaError)| {
            let ((ticket, record), wait) =
                (&records[*index], if is_refusal(error) { REFUSED_MS } else { RETRY_MS });
            (Ticket { due: ticket.due.max(now + wait), ..*ticket }, record.clone())
        };
        let again = self.send(&Vec::from_iter(failed.iter().map(later)), now);
        stuck.extend(again.into_iter().map(|(index, error)| (failed[index].0, error)));
        stuck.sort_by_key(|(index, _)| *index);
        stuck
    }

    /// Deletes the records that have moved on, if the user may. Kafka forgets the offsets of a group
    /// that stays away, and they would then all come again.
    fn sweep(&mut self) {
        let Some(offsets) = self.unswept.take() else { return };
        let mut deleting = pin!(self.admin.delete_records(&offsets, &AdminOptions::new()));
        for _ in (0..100).take_while(|_| deleting.as_mut().now_or_never().is_none()) {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits for the confirms, and returns the index of each record that has failed.
    fn send(&self, records: &[(Ticket, OwnedMessage)], now: i64) -> Vec<(usize, KafkaError)> {
        let reports = &rdkafka::producer::Producer::context(&self.producer).reports;
        for (index, (ticket, record)) in records.iter().enumerate() {
            let own = headers(record)
                .filter(|header| header.key != TICKET)
                .fold(OwnedHeaders::new(), OwnedHeaders::insert);
            let (topic, partition, timestamp, headers) = match ticket.due <= now {
                true => (self.topic, ticket.partition, ticket.timestamp, own),
                false => {
                    let own = own.insert(Header { key: TICKET, value: Some(&ticket.to_string()) });
                    (self.wait_topic, Some(ticket.rung(now)), Some(now), own)
                }
            };
            let (key, payload) = (record.key(), record.payload());
            let copy = BaseRecord {
                topic,
                partition,
                payload,
                key,
                timestamp,
                headers: Some(headers),
                delivery_opaque: index,
            };
            if let Err((error, _)) = self.producer.send(copy) {
                reports.lock().push((index, Some(error)));
            }
        }
        while reports.lock().len() < records.len() {
            self.producer.poll(Duration::from_millis(1));
        }
        let reports = std::mem::take(&mut *reports.lock());
        reports.into_iter().filter_map(|(index, error)| Some((index, error?))).collect()
    }
}

fn is_fatal(error: &KafkaError) -> bool {
    classify("", error).kind() == ErrorKind::Fatal
}

fn headers(record: &OwnedMessage) -> impl Iterator<Item = Header<'_, &[u8]>> {
    record.headers().into_iter().flat_map(|headers| headers.iter())
}

/// About what it takes in memory.
fn weight(record: &OwnedMessage) -> usize {
    let headers =
        headers(record).map(|header| header.key.len() + header.value.map_or(0, <[u8]>::len));
    512 + record.payload().map_or(0, <[u8]>::len) + headers.sum::<usize>()
}

fn at(topic: &str, partition: i32) -> TopicPartitionList {
    [(topic.to_owned(), partition, Offset::Invalid)].into_iter().collect()
}
