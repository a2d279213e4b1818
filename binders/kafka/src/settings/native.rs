//! librdkafka's properties that a configuration may set. They are listed here so that a file can
//! be checked without the library.
//!
//! `ssl.cipher.suites` and `transactional.id` are left out: it means something else by them than Java.

const NUMBERS: &str = "
    api.version.fallback.ms api.version.request.timeout.ms batch.num.messages batch.size
    broker.address.ttl compression.level connections.max.idle.ms coordinator.query.interval.ms
    fetch.error.backoff.ms fetch.max.bytes fetch.message.max.bytes fetch.min.bytes
    fetch.queue.backoff.ms fetch.wait.max.ms heartbeat.interval.ms linger.ms
    max.in.flight.requests.per.connection max.partition.fetch.bytes max.poll.interval.ms
    message.copy.max.bytes message.max.bytes message.timeout.ms
    metadata.recovery.rebootstrap.trigger.ms queue.buffering.backpressure.threshold
    queue.buffering.max.kbytes queue.buffering.max.messages queued.max.messages.kbytes
    queued.min.messages receive.message.max.bytes reconnect.backoff.max.ms reconnect.backoff.ms
    request.timeout.ms retries retry.backoff.max.ms retry.backoff.ms session.timeout.ms
    socket.connection.setup.timeout.ms socket.max.fails socket.receive.buffer.bytes
    socket.send.buffer.bytes socket.timeout.ms statistics.interval.ms sticky.partitioning.linger.ms
    topic.metadata.propagation.max.ms topic.metadata.refresh.fast.interval.ms
    topic.metadata.refresh.interval.ms transaction.timeout.ms";

const SWITCHES: &str = "
    allow.auto.create.topics api.version.request check.crcs enable.gapless.guarantee
    enable.idempotence enable.metrics.push enable.ssl.certificate.verification log.connection.close
    socket.keepalive.enable socket.nagle.disable topic.metadata.refresh.sparse";

const TEXTS: &str = "
    bootstrap.servers broker.version.fallback client.id client.rack debug group.id
    group.instance.id group.remote.assignor partition.assignment.strategy partitioner
    sasl.kerberos.service.name sasl.mechanism sasl.password sasl.username ssl.ca.location
    ssl.ca.pem ssl.certificate.location ssl.certificate.pem ssl.crl.location ssl.curves.list
    ssl.key.location ssl.key.pem ssl.providers ssl.sigalgs.list topic.blacklist";

const CHOICES: [(&str, &str); 10] = [
    ("acks", "all -1 0 1"),
    ("auto.offset.reset", "earliest latest error smallest largest beginning end"),
    ("broker.address.family", "any v4 v6"),
    ("client.dns.lookup", "use_all_dns_ips resolve_canonical_bootstrap_servers_only"),
    ("compression.type", "none gzip snappy lz4 zstd"),
    ("group.protocol", "classic consumer"),
    ("isolation.level", "read_committed read_uncommitted"),
    ("metadata.recovery.strategy", "none rebootstrap"),
    ("security.protocol", "plaintext ssl sasl_plaintext sasl_ssl"),
    ("ssl.endpoint.identification.algorithm", "https none"),
];

/// `None` if there is no such property.
pub(super) fn check(name: &str, value: &str) -> Option<Result<(), String>> {
    let has = |list: &str, word: &str| list.split_whitespace().any(|item| item == word);
    let choices = CHOICES.iter().find(|(own, _)| *own == name).map(|(_, choices)| *choices);
    Some(match choices.or(has(SWITCHES, name).then_some("true false")) {
        Some(choices) if !has(choices, &value.to_lowercase()) => {
            Err(format!("`{value}` is not one of {}", choices.replace(' ', ", ")))
        }
        None if has(NUMBERS, name) && value.parse::<f64>().is_err() => {
            Err(format!("`{value}` is not a number"))
        }
        None if !has(NUMBERS, name) && !has(TEXTS, name) => return None,
        _ => ask_library(name, value),
    })
}

/// Only the library knows each number's range.
#[cfg(feature = "client")]
fn ask_library(name: &str, value: &str) -> Result<(), String> {
    match rdkafka::ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(rdkafka::error::KafkaError::ClientConfig(_, why, ..)) => Err(why.trim().into()),
        Err(_) => Err("the client cannot take this value".into()),
    }
}

#[cfg(not(feature = "client"))]
fn ask_library(_name: &str, _value: &str) -> Result<(), String> {
    Ok(())
}

#[cfg(all(test, feature = "client"))]
mod tests {
    use super::*;

    #[test]
    fn the_library_has_each_listed_property_and_takes_each_choice() {
        let switches = SWITCHES.split_whitespace().map(|name| (name, "true false"));
        for (name, choices) in switches.chain(CHOICES) {
            choices
                .split(' ')
                .for_each(|value| assert_eq!(check(name, value), Some(Ok(())), "{name}"));
        }
        for name in NUMBERS.split_whitespace().chain(TEXTS.split_whitespace()) {
            let why = ask_library(name, "5").err().unwrap_or_default();
            assert!(!why.contains("No such"), "{name}: {why}");
        }
        assert!(check("retries", "many").unwrap().is_err() && check("retry", "1").is_none());
    }
}
