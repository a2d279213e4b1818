//! What a publisher remembers of the routing keys that it has used.

use std::sync::Arc;

use foldhash::HashMap;
use streambind_exchanges::headers::{DELAY, RECEIVED_EXCHANGE, RECEIVED_ROUTING_KEY};
use streambind_runtime::{Headers, binder::Envelope};

use super::TEST_INPUT;
use crate::{node::Node, queue::Queue};

const MAX_KEYS: usize = 1024;

#[derive(Default)]
pub(super) struct Routes {
    /// That of the topology.
    version: u64,
    by_key: HashMap<String, Route>,
}

pub(super) struct Route {
    pub(super) queues: Vec<Arc<Queue>>,
    exchange: String,
    key: String,
    /// Those of the last message that had only a content type, which the next such can share.
    last: Option<Headers>,
}

impl Routes {
    /// `None` if the exchange looks at headers.
    pub(super) fn get(&mut self, node: &Node, exchange: &str, key: String) -> Option<&mut Route> {
        if std::mem::replace(&mut self.version, node.version()) != self.version
            || self.by_key.len() > MAX_KEYS
        {
            self.by_key.clear();
        }
        if !self.by_key.contains_key(&key) {
            let queues = node.route_by_key(exchange, &key)?;
            self.by_key.insert(
                key.clone(),
                Route { queues, exchange: exchange.to_owned(), key: key.clone(), last: None },
            );
        }
        self.by_key.get_mut(&key)
    }
}

impl Route {
    pub(super) fn stamp(&mut self, message: &Envelope) -> Envelope {
        let (mut copy, own) = (message.clone(), &message.headers);
        let fits =
            |last: &&Headers| own.is_bare() && last.get("contentType") == own.get("contentType");
        copy.headers = self.last.as_ref().filter(fits).cloned().unwrap_or_else(|| {
            let headers = stamped(own, &self.exchange, &self.key);
            self.last = own.is_bare().then(|| headers.clone());
            headers
        });
        copy
    }
}

/// The headers that a consumer gets.
pub(super) fn stamped(headers: &Headers, exchange: &str, key: &str) -> Headers {
    let is_spent = |name| {
        matches!(name, DELAY | "amqp_delay" | RECEIVED_EXCHANGE | RECEIVED_ROUTING_KEY | TEST_INPUT)
    };
    let own = headers.iter().filter(|(name, _)| !is_spent(*name));
    let origin = [(RECEIVED_EXCHANGE, exchange.into()), (RECEIVED_ROUTING_KEY, key.into())];
    own.map(|(name, value)| (name, value.clone())).chain(origin).collect()
}
