//! What can be declared on a broker.

use std::collections::BTreeMap;

use streambind_runtime::HeaderValue;

use crate::ExchangeType;

pub type Arguments = BTreeMap<String, HeaderValue>;

/// The argument that makes an exchange one of the delayed-message plugin.
pub const DELAYED_TYPE: &str = "x-delayed-type";

/// A quorum queue deletes a message that has come back this often, unless it is told otherwise.
const DEFAULT_DELIVERY_LIMIT: i64 = 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Declaration {
    Exchange(Exchange),
    Queue(Queue),
    Binding { exchange: String, queue: String, key: String, arguments: Arguments },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exchange {
    pub name: String,
    pub kind: ExchangeType,
    pub is_durable: bool,
    pub is_auto_delete: bool,
    pub arguments: Arguments,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub name: String,
    /// If not, it goes with its last consumer.
    pub is_durable: bool,
    pub is_exclusive: bool,
    pub arguments: Arguments,
}

impl Exchange {
    pub fn durable(name: &str, kind: ExchangeType) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            is_durable: true,
            is_auto_delete: false,
            arguments: Arguments::new(),
        }
    }
}

impl Queue {
    pub fn durable(name: String, arguments: Arguments) -> Self {
        Self { name, is_durable: true, is_exclusive: false, arguments }
    }

    /// The newest 100,000 messages, for a day.
    pub fn keeping(name: String) -> Self {
        let limits = [
            ("x-max-length", 100_000),
            ("x-max-length-bytes", 256 << 20),
            ("x-message-ttl", 86_400_000),
        ];
        Self::durable(name, limits.map(|(name, limit)| (name.to_owned(), limit.into())).into())
    }

    pub fn is_quorum(&self) -> bool {
        self.arguments.get("x-queue-type").is_some_and(|kind| kind.as_str() == Some("quorum"))
    }

    /// After how many returns RabbitMQ would take a message out, if this is a quorum queue.
    pub fn delivery_limit(&self) -> Option<u32> {
        let limit = self.arguments.get("x-delivery-limit").and_then(|limit| limit.as_i64());
        u32::try_from(limit.unwrap_or(DEFAULT_DELIVERY_LIMIT)).ok()
    }

    pub fn has_dead_letter_exchange(&self) -> bool {
        self.arguments.contains_key("x-dead-letter-exchange")
    }
}

pub fn binding(exchange: &str, queue: &str, key: String, arguments: &Arguments) -> Declaration {
    Declaration::Binding {
        exchange: exchange.to_owned(),
        queue: queue.to_owned(),
        key,
        arguments: arguments.clone(),
    }
}
