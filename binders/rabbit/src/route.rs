//! From a target's messages to what is published for them.

use std::{borrow::Cow, sync::Arc, time::SystemTime};

use lapin::{BasicProperties, types::ShortString};
use streambind_runtime::{
    Bytes, HeaderValue,
    binder::{BinderError, Envelope, ErrorKind, Target},
};

use crate::{
    binder::Plan,
    errors::short,
    settings::{HeaderPatterns, Producer},
    topology::{Declaration, with_partition},
    wire::{self, batch, compression},
};

pub(crate) struct Route {
    pub(crate) exchange: ShortString,
    kind: Kind,
    patterns: HeaderPatterns,
    is_persistent: bool,
    compression_level: u32,
    pub(crate) max_body: usize,
}

enum Kind {
    Destination(Arc<Producer>, String),
    /// A dead letter or a kept message, with its routing key; for the latter, where it was sent.
    Copy(String, Option<(Arc<Producer>, String)>),
}

/// One `basic.publish`.
pub(crate) struct Publication {
    pub(crate) key: ShortString,
    pub(crate) properties: BasicProperties,
    pub(crate) body: Bytes,
    /// No less than the size of its header frame.
    pub(crate) header_bytes: usize,
    /// The delayed-message plugin returns all that it holds back, and delivers it nonetheless.
    pub(crate) is_mandatory: bool,
}

impl Route {
    /// The route, and what must be declared for it.
    pub(crate) fn to(
        target: &Target,
        plan: &Plan,
    ) -> Result<(Self, Vec<Declaration>), BinderError> {
        let (exchange, kind, is_persistent, declarations) = match target {
            Target::Destination { binding, name, .. } => {
                let producer = plan.producer(binding);
                let kind = Kind::Destination(producer.clone(), name.clone());
                (
                    producer.exchange_name(name),
                    kind,
                    producer.keys.delivery_mode.0,
                    producer.declarations(name),
                )
            }
            Target::DeadLetters(source) => {
                let route = plan.layout(source).dead_letter_route(source);
                (
                    route.exchange,
                    Kind::Copy(route.key, None),
                    plan.consumer(&source.binding).dead_letters_persist(),
                    route.declarations,
                )
            }
            Target::Unrouted { binding, name, .. } => {
                let producer = plan.producer(binding);
                let queue = producer.layout.unrouted_queue(name);
                (
                    String::new(),
                    Kind::Copy(queue.name.clone(), Some((producer.clone(), name.clone()))),
                    true,
                    vec![Declaration::Queue(queue)],
                )
            }
        };
        let patterns = match &kind {
            Kind::Destination(producer, _) => producer.layout.keys.header_patterns.clone(),
            Kind::Copy(..) => HeaderPatterns::all(),
        };
        let (exchange, compression_level) =
            (short("an exchange's name", exchange)?, plan.server.binder.compression_level);
        let max_body = plan.server.binder.max_message_size.0;
        Ok((
            Self { exchange, kind, patterns, is_persistent, compression_level, max_body },
            declarations,
        ))
    }

    /// Whether a return is a failure, and not just a message with no subscriber.
    pub(crate) fn must_route(&self) -> bool {
        matches!(self.kind, Kind::Copy(..))
    }

    /// What to publish for the first of `messages`, and how many of them that covers.
    pub(crate) fn prepare(
        &self,
        messages: &[Envelope],
        frame_max: usize,
        now: SystemTime,
    ) -> (usize, Result<Publication, BinderError>) {
        let (count, prepared) = match &self.kind {
            Kind::Destination(producer, name) => {
                let count = batch_size(producer, name, messages);
                (count, self.outgoing(producer, name, &messages[..count]))
            }
            Kind::Copy(key, sent_to) => {
                let mut copy = copy(&messages[0], sent_to.as_ref(), frame_max);
                // It came compressed, or the broker would not have taken it.
                if copy.payload.as_ref().is_some_and(|body| body.len() > self.max_body) {
                    compression::compress(&mut copy, 9);
                }
                (1, Ok((key.clone(), None, Cow::Owned(copy))))
            }
        };
        let publication = prepared.and_then(|(key, delay, message)| {
            Ok(Publication {
                key: short("the routing key", key)?,
                properties: wire::properties(
                    &message,
                    &self.patterns,
                    self.is_persistent,
                    delay,
                    now,
                )?,
                body: message.payload.clone().unwrap_or_default(),
                header_bytes: header_bytes(&message),
                is_mandatory: !self.is_held_back(&message, delay),
            })
        });
        (count, publication)
    }

    /// A delayed exchange returns whatever it holds back, routable or not.
    fn is_held_back(&self, message: &Envelope, delay: Option<i64>) -> bool {
        let Kind::Destination(producer, _) = &self.kind else { return false };
        let delay = || delay.or_else(|| message.headers.get_i64(wire::DELAY));
        producer.layout.keys.delayed_exchange && delay() > Some(0)
    }

    fn outgoing<'a>(
        &self,
        producer: &Producer,
        destination: &str,
        messages: &'a [Envelope],
    ) -> Result<(String, Option<i64>, Cow<'a, Envelope>), BinderError> {
        let (key, delay) = address(producer, destination, &messages[0])
            .map_err(|why| BinderError::new(ErrorKind::Refused, why))?;
        let mut message = match messages {
            [one] => Cow::Borrowed(one),
            _ => Cow::Owned(batch::join(messages)),
        };
        if producer.keys.compress {
            compression::compress(message.to_mut(), self.compression_level);
        }
        Ok((key, delay, message))
    }
}

/// A message's routing key, and its delay in milliseconds.
fn address(
    producer: &Producer,
    destination: &str,
    message: &Envelope,
) -> Result<(String, Option<i64>), String> {
    let key = match &producer.routing_key {
        Some(expression) => match expression.evaluate(message)? {
            HeaderValue::Null => return Err(format!("the routing key `{expression}` is null")),
            key => key.to_string(),
        },
        None => producer.keys.routing_key.as_deref().unwrap_or(destination).to_owned(),
    };
    let delay =
        match producer.delay.as_ref().map(|expression| expression.evaluate(message)).transpose()? {
            None | Some(HeaderValue::Null) => None,
            Some(delay) => Some(
                delay
                    .to_string()
                    .parse()
                    .map_err(|_| "the delay is not a whole number of milliseconds")?,
            ),
        };
    Ok((with_partition(key, message.partition), delay))
}

fn batch_size(producer: &Producer, destination: &str, messages: &[Envelope]) -> usize {
    let keys = &producer.keys;
    if !keys.batching_enabled {
        return 1;
    }
    let fitting =
        &messages[..batch::fitting(messages, keys.batch_size.0, keys.batch_buffer_limit.0)];
    let first = address(producer, destination, &messages[0]);
    1 + fitting[1..]
        .iter()
        .take_while(|message| address(producer, destination, message) == first)
        .count()
}

fn copy(
    message: &Envelope,
    sent_to: Option<&(Arc<Producer>, String)>,
    frame_max: usize,
) -> Envelope {
    let mut copy = message.clone();
    wire::set_aside(&mut copy.headers);
    if let Some((producer, destination)) = sent_to {
        copy.headers.insert("x-original-exchange", producer.exchange_name(destination));
        copy.headers.insert(
            "x-original-routingKey",
            address(producer, destination, message).ok().map(|(key, _)| key),
        );
    }
    for name in ["x-exception-stacktrace", "x-exception-message"] {
        let excess = header_bytes(&copy).saturating_sub(frame_max);
        if let Some(text) = copy.headers.get_str(name).filter(|_| excess > 0) {
            let kept =
                text[..text.floor_char_boundary(text.len().saturating_sub(excess))].to_owned();
            copy.headers.insert(name, kept);
        }
    }
    copy
}

fn header_bytes(message: &Envelope) -> usize {
    /// What the wire adds to each name and value: a length for each, and a type.
    fn overhead(value: &HeaderValue) -> usize {
        6 + match value {
            HeaderValue::List(items) => items.iter().map(overhead).sum(),
            HeaderValue::Map(headers) => headers.iter().map(|(_, value)| overhead(value)).sum(),
            _ => 0,
        }
    }
    const FIXED: usize = 400;
    let headers = message.size() - message.payload.as_ref().map_or(0, Bytes::len);
    FIXED + headers + message.headers.iter().map(|(_, value)| overhead(value)).sum::<usize>()
}
