//! An output's messages on their way through its exchange.

use std::{sync::Arc, task::Context, time::Duration};

use streambind_exchanges::{
    ExchangeType,
    declaration::{Declaration, Exchange},
    headers::{DELAY, EXPIRATION, PRIORITY, RECEIVED_EXCHANGE, RECEIVED_ROUTING_KEY},
    settings::Producer,
};
use streambind_runtime::binder::{BinderError, Confirm, Envelope, Envelopes, Routing};

use super::{Full, one_by_one};
use crate::{
    node::{Delayed, Firmness, Way, terms},
    queue::{Limit, Queue, Terms},
    session::Session,
    settings::HEADROOM,
};

/// For the test kit: a header that names the input whose exchange is to take the message. With a
/// `!` before the name, the input's own binding key is the routing key.
pub const TEST_INPUT: &str = "x-streambind-test-input";

pub(super) struct Destination {
    producer: Arc<Producer>,
    way: Arc<Way>,
    limit: Limit,
    max_size: usize,
    /// Its settings send each message the same way, but for its partition.
    is_plain: bool,
    /// The topology's version and the partition that `queues` was chosen for.
    chosen_for: Option<(u64, Option<u32>)>,
    /// `None` if messages must be taken one by one.
    queues: Option<Vec<Arc<Queue>>>,
}

impl Destination {
    pub(super) fn open(
        session: &Session,
        binding: &str,
        name: &str,
        feedback: bool,
    ) -> Result<Self, BinderError> {
        let producer = session.plan.layouts.producer(binding).clone();
        // That is what an exchange is without a declaration, and it must not replace a stored one.
        let usual = Declaration::Exchange(Exchange::durable(
            &producer.exchange_name(name),
            ExchangeType::Topic,
        ));
        let mut declarations = producer.declarations(name);
        declarations.retain(|declaration| *declaration != usual);
        session.node.declare(&declarations, Firmness::Firm)?;
        let has_addresses = producer.routing_key.is_some()
            || producer.keys.routing_key.is_some()
            || producer.delay.is_some();
        let way = Way {
            exchange: producer.exchange_name(name),
            destination: name.to_owned(),
            unrouted: producer.layout.unrouted_queue(name).name,
        };
        Ok(Self {
            is_plain: !has_addresses && !session.plan.as_on_rabbit.contains(binding),
            producer,
            way: way.into(),
            limit: session.limit(if feedback { HEADROOM } else { 1 }),
            max_size: session.plan.settings.max_message_size.0,
            chosen_for: None,
            queues: None,
        })
    }

    #[inline]
    pub(super) fn deliver(
        &mut self,
        session: &Session,
        cx: &Context<'_>,
        messages: &Envelopes,
    ) -> Result<Confirm, Full> {
        let (node, partition) = (&session.node, messages[0].partition);
        let is_plain = |message: &&Envelope| {
            let is_special = |name| {
                matches!(
                    name,
                    DELAY | "amqp_delay" | EXPIRATION | PRIORITY | "CC" | "BCC" | TEST_INPUT
                )
            };
            message.partition == partition
                && message.size() <= self.max_size
                && !message.headers.iter().any(|(name, _)| is_special(name))
        };
        let plain = if self.is_plain { messages.iter().take_while(is_plain).count() } else { 0 };
        if plain > 0 && self.chosen_for != Some((node.version(), partition)) {
            self.chosen_for = Some((node.version(), partition));
            let address = self.producer.address(&self.way.destination, &messages[0]).ok();
            self.queues = address.and_then(|(key, _)| node.plain_route(&self.way.exchange, &key));
        }
        let Some(queues) = self.queues.as_ref().filter(|_| plain > 0) else {
            return self.deliver_singly(session, cx, messages);
        };
        let count = match plain == messages.len() {
            true => Queue::offer(queues, messages, Terms::default(), self.limit, cx)?,
            false => {
                Queue::offer(queues, &messages.slice(0..plain), Terms::default(), self.limit, cx)?
            }
        };
        if node.is_recording {
            node.record(&self.way.destination, &messages.slice(0..count));
        }
        Ok(Confirm { count, result: Ok(routing(!queues.is_empty() || node.is_recording)) })
    }

    #[inline(never)]
    fn deliver_singly(
        &self,
        session: &Session,
        cx: &Context<'_>,
        messages: &Envelopes,
    ) -> Result<Confirm, Full> {
        let node = &session.node;
        let confirm = one_by_one(messages, |index| {
            let (delayed, wait) = match self.address(session, &messages[index]) {
                Ok(addressed) => addressed,
                Err(why) => return Ok(Err(why)),
            };
            if let Some(wait) = wait {
                let is_held = node.delay(delayed, wait, session.limit(HEADROOM), cx);
                return is_held.then_some(Ok(Routing::Routed)).ok_or(Full::Delays);
            }
            let Delayed { way, key, message } = delayed;
            let recorded = node.is_recording.then(|| message.clone());
            let is_routed = node.place((&way.exchange, &key), message, self.limit, cx, |_| true)?;
            recorded.into_iter().for_each(|message| node.record(&way.destination, &message.into()));
            Ok(Ok(routing(is_routed || node.is_recording)))
        });
        if node.agenda.next() == 0 {
            node.tick();
        }
        confirm
    }

    /// The message as its consumers get it, with its address and its delay. An error refuses it.
    fn address(
        &self,
        session: &Session,
        message: &Envelope,
    ) -> Result<(Delayed, Option<Duration>), String> {
        if message.size() > self.max_size {
            let (size, largest) = (message.size(), self.max_size);
            return Err(format!(
                "the message has {size} bytes, and `memory.binder.max-message-size` allows {largest}"
            ));
        }
        terms(message)?;
        let (way, key, wait) = match self.for_test(session, message) {
            Some((way, key)) => (way, key, message.delay()?),
            None => {
                let (key, wait) = self.producer.address(&self.way.destination, message)?;
                (self.way.clone(), key, wait)
            }
        };
        let mut copy = message.clone();
        let is_spent = |name| {
            matches!(
                name,
                DELAY | "amqp_delay" | RECEIVED_EXCHANGE | RECEIVED_ROUTING_KEY | TEST_INPUT
            )
        };
        let origin = [
            (RECEIVED_EXCHANGE, way.exchange.as_str().into()),
            (RECEIVED_ROUTING_KEY, key.as_str().into()),
        ];
        let own = message.headers.iter().filter(|(name, _)| !is_spent(*name));
        copy.headers = own.map(|(name, value)| (name, value.clone())).chain(origin).collect();
        Ok((Delayed { way, key, message: copy }, wait))
    }

    fn for_test(&self, session: &Session, message: &Envelope) -> Option<(Arc<Way>, String)> {
        let input = message.headers.get_str(TEST_INPUT).filter(|_| session.node.is_recording)?;
        let (layouts, destination) = (&session.plan.layouts, &self.way.destination);
        let source = layouts.source(input.trim_start_matches('!'), destination)?;
        let layout = layouts.layout(source);
        let exchange = layout.exchange_name(destination);
        let own_key = match exchange.is_empty() {
            true => Some(layout.queue(source).name),
            // A pattern matches itself.
            false => layout
                .binding_keys(source)
                .into_iter()
                .find(|key| !["", "#"].contains(&key.as_str())),
        };
        let key = message.headers.get_str(RECEIVED_ROUTING_KEY).map(str::to_owned);
        let key = key.or(own_key.filter(|_| input.starts_with('!'))).unwrap_or(destination.clone());
        Some((
            Way { exchange, destination: destination.clone(), unrouted: String::new() }.into(),
            key,
        ))
    }
}

fn routing(is_routed: bool) -> Routing {
    if is_routed { Routing::Routed } else { Routing::Unrouted }
}
