//! Dead letters, retries and unrouted messages on their way to a queue.

use std::{sync::Arc, task::Context};

use streambind_exchanges::{
    declaration,
    headers::{RECEIVED_EXCHANGE, RECEIVED_ROUTING_KEY, set_aside},
};
use streambind_runtime::binder::{
    BinderError, Confirm, Envelope, Envelopes, Queue, Routing, Source,
};

use super::{Full, one_by_one};
use crate::{
    node::{Delayed, Firmness, Way},
    run::detached,
    session::Session,
    settings::HEADROOM,
};

pub(super) enum Copies {
    /// `queue` takes what the exchange does not route.
    DeadLetters {
        exchange: String,
        key: String,
        queue: declaration::Queue,
    },
    Retries {
        way: Arc<Way>,
        queue: String,
    },
    Unrouted {
        queue: String,
    },
}

impl Copies {
    pub(super) fn dead_letters(session: &Session, source: &Source) -> Result<Self, BinderError> {
        let layout = session.plan.layouts.layout(source);
        let route = layout.dead_letter_route(source);
        session.node.declare(&route.declarations, Firmness::Firm)?;
        Ok(Self::DeadLetters {
            exchange: route.exchange,
            key: route.key,
            queue: layout.dead_letter_queue(source),
        })
    }

    pub(super) fn retries(session: &Session, source: &Source) -> Self {
        let layout = session.plan.layouts.layout(source);
        let unrouted = layout.unrouted_queue(&source.destination).name;
        let way = Way { exchange: String::new(), destination: String::new(), unrouted }.into();
        Self::Retries { way, queue: layout.queue(source).name }
    }

    pub(super) fn unrouted(session: &Session, binding: &str, destination: &str) -> Self {
        Self::Unrouted {
            queue: session.plan.layouts.queue(Queue::Unrouted(binding, destination)).name,
        }
    }

    pub(super) fn deliver(
        &self,
        session: &Session,
        cx: &Context<'_>,
        messages: &Envelopes,
    ) -> Result<Confirm, Full> {
        if let Self::Unrouted { queue } = self {
            let count = session.node.keep(queue, messages, session.limit(1), cx)?;
            return Ok(Confirm { count, result: Ok(Routing::Routed) });
        }
        one_by_one(messages, |index| self.take(session, cx, &messages[index]).map(Ok))
    }

    fn take(
        &self,
        session: &Session,
        cx: &Context<'_>,
        message: &Envelope,
    ) -> Result<Routing, Full> {
        let (node, limit) = (&session.node, session.limit(HEADROOM));
        let copy = |mut copy: Envelope| {
            set_aside(&mut copy.headers);
            detached(copy)
        };
        let is_routed = match self {
            Self::DeadLetters { exchange, key, queue } => {
                let send = |exchange: &str, key: &str| {
                    let mut letter = copy(message.clone());
                    letter.headers.insert(RECEIVED_EXCHANGE, exchange);
                    letter.headers.insert(RECEIVED_ROUTING_KEY, key);
                    node.place((exchange, key), letter, limit, cx, |_| true)
                };
                send(exchange, key)?
                    || send("", &node.declare_queue(queue, Firmness::Assumed).name)?
            }
            Self::Retries { way, queue } => {
                let retry = copy(message.without_delay());
                match message.delay().ok().flatten() {
                    None => node.place(("", queue), retry, limit, cx, |_| true)?,
                    Some(wait) => {
                        let delayed =
                            Delayed { way: way.clone(), key: queue.clone(), message: retry };
                        node.delay(delayed, wait, limit, cx).then_some(true).ok_or(Full::Delays)?
                    }
                }
            }
            Self::Unrouted { .. } => false,
        };
        Ok(if is_routed { Routing::Routed } else { Routing::Unrouted })
    }
}
