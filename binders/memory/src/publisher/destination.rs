//! An output's messages on their way through its exchange.

use std::{sync::Arc, task::Context, time::Duration};

use streambind_exchanges::{
    ExchangeType,
    declaration::{Declaration, Exchange},
    headers::{DELAY, EXPIRATION, PRIORITY, RECEIVED_ROUTING_KEY},
    settings::Producer,
};
use streambind_runtime::binder::{BinderError, Confirm, Envelope, Envelopes, Routing};

use super::{
    Full, one_by_one,
    routes::{Routes, stamped},
};
use crate::{
    node::{Delayed, Firmness, Node, Way, terms},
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
    /// `None` if messages cannot go as they are.
    queues: Option<Vec<Arc<Queue>>>,
    routes: Routes,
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
            routes: Routes::default(),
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
        let all_fit = messages.size() <= self.max_size;
        let is_plain = |message: &&Envelope| {
            message.partition == partition
                && (all_fit || message.size() <= self.max_size)
                && (message.headers.is_bare() || !has_orders(message))
        };
        let plain = if self.is_plain { messages.iter().take_while(is_plain).count() } else { 0 };
        if plain > 0 && self.chosen_for != Some((node.version(), partition)) {
            self.choose_queues(node, &messages[0]);
        }
        let Some(queues) = self.queues.as_ref().filter(|_| plain > 0) else {
            return self.deliver_stamped(session, cx, messages);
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

    /// A queue with a dead-letter exchange needs each message to say where it came from.
    #[cold]
    fn choose_queues(&mut self, node: &Node, message: &Envelope) {
        self.chosen_for = Some((node.version(), message.partition));
        let address = self.producer.address(&self.way.destination, message).ok();
        let queues = address.and_then(|(key, _)| node.route_by_key(&self.way.exchange, &key));
        self.queues =
            queues.filter(|queues| !queues.iter().any(|queue| queue.has_dead_letter_exchange()));
    }

    #[inline(never)]
    fn deliver_stamped(
        &mut self,
        session: &Session,
        cx: &Context<'_>,
        messages: &Envelopes,
    ) -> Result<Confirm, Full> {
        let confirm = self.deliver_by_key(&session.node, cx, messages).transpose();
        let confirm = confirm.unwrap_or_else(|| self.deliver_singly(session, cx, messages));
        if session.node.agenda.next() == 0 {
            session.node.tick();
        }
        confirm
    }

    /// Takes those first messages whose key alone decides their way, if there are any. Consecutive
    /// ones with the same key go together.
    fn deliver_by_key(
        &mut self,
        node: &Node,
        cx: &Context<'_>,
        messages: &Envelopes,
    ) -> Result<Option<Confirm>, Full> {
        let Self { producer, way, limit, max_size, routes, .. } = self;
        let key_of = |message: &Envelope| {
            let is_usual =
                message.size() <= *max_size && (message.headers.is_bare() || !has_orders(message));
            let (key, delay) =
                is_usual.then(|| producer.address(&way.destination, message).ok())??;
            delay.is_none().then_some(key)
        };
        let (mut keys, mut done) = (messages.iter().map_while(key_of).peekable(), 0);
        while let Some(key) = keys.next() {
            let alike = 1 + std::iter::from_fn(|| keys.next_if_eq(&key)).count();
            let Some(route) = routes.get(node, &way.exchange, key) else { break };
            let is_routed = !route.queues.is_empty() || node.is_recording;
            if !is_routed {
                return Ok(Some(if done > 0 {
                    routed(done)
                } else {
                    Confirm { count: alike, result: Ok(Routing::Unrouted) }
                }));
            }
            let run = match &messages[done..done + alike] {
                [one] => route.stamp(one).into(),
                several => {
                    Vec::from_iter(several.iter().map(|message| route.stamp(message))).into()
                }
            };
            let count = match Queue::offer(&route.queues, &run, Terms::default(), *limit, cx) {
                Err(full) if done == 0 => return Err(full.into()),
                offered => offered.unwrap_or(0),
            };
            if node.is_recording && count > 0 {
                node.record(&way.destination, &run.slice(0..count));
            }
            done += count;
            if count < alike {
                break;
            }
        }
        Ok((done > 0).then(|| routed(done)))
    }

    fn deliver_singly(
        &self,
        session: &Session,
        cx: &Context<'_>,
        messages: &Envelopes,
    ) -> Result<Confirm, Full> {
        let node = &session.node;
        one_by_one(messages, |index| {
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
        })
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
        copy.headers = stamped(&message.headers, &way.exchange, &key);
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

/// Whether it has a header that the broker acts on.
#[inline(never)]
fn has_orders(message: &Envelope) -> bool {
    let is_order = |name| {
        matches!(name, DELAY | "amqp_delay" | EXPIRATION | PRIORITY | "CC" | "BCC" | TEST_INPUT)
    };
    message.headers.iter().any(|(name, _)| is_order(name))
}

fn routed(count: usize) -> Confirm {
    Confirm { count, result: Ok(Routing::Routed) }
}

fn routing(is_routed: bool) -> Routing {
    if is_routed { Routing::Routed } else { Routing::Unrouted }
}
