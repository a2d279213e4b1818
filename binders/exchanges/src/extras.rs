//! Exchanges, queues and bindings that no input or output needs.

use streambind_runtime::{
    HeaderValue,
    binder::{Declarations, FromSetting, Schema, Section, settings},
};

use crate::{
    declaration::{Arguments, Declaration, Exchange, Queue, binding},
    settings::arguments,
};

/// Durable exchanges, queues and bindings for `memory` or `rabbit` to declare, as their `topology`
/// keys do.
///
/// ```
/// use streambind::{App, ExchangeType, Topology};
///
/// let audit = Topology::new()
///     .exchange("audit", ExchangeType::Topic)
///     .queue("audit.errors")
///     .with("x-max-length", 1000)
///     .bind("audit", "audit.errors", "*.error");
/// App::builder().declare("memory", audit);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "pass it to `AppBuilder::declare`"]
pub struct Topology(pub(crate) Vec<Declaration>);

impl Declarations for Topology {}

impl Topology {
    /// Nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an exchange.
    pub fn exchange(self, name: &str, kind: ExchangeType) -> Self {
        self.and(Declaration::Exchange(Exchange::durable(name, kind)))
    }

    /// Adds a queue.
    pub fn queue(self, name: &str) -> Self {
        self.and(Declaration::Queue(Queue::durable(name.into(), Arguments::new())))
    }

    /// Binds a queue to an exchange. Either may be an input's or an output's.
    pub fn bind(self, exchange: &str, queue: &str, routing_key: &str) -> Self {
        self.and(binding(exchange, queue, routing_key.into(), &Arguments::new()))
    }

    /// Gives what was added last an argument, under RabbitMQ's name for it.
    ///
    /// # Panics
    /// If nothing was added yet.
    pub fn with(mut self, argument: &str, value: impl Into<HeaderValue>) -> Self {
        let (Declaration::Exchange(Exchange { arguments, .. })
        | Declaration::Queue(Queue { arguments, .. })
        | Declaration::Binding { arguments, .. }) = self
            .0
            .last_mut()
            .expect("an exchange, a queue or a binding comes before its arguments");
        arguments.insert(argument.into(), value.into());
        self
    }

    fn and(mut self, declaration: Declaration) -> Self {
        self.0.push(declaration);
        self
    }

    fn with_all<V: Into<HeaderValue>>(
        self,
        all: impl IntoIterator<Item = (impl AsRef<str>, V)>,
    ) -> Self {
        all.into_iter().fold(self, |topology, (name, value)| topology.with(name.as_ref(), value))
    }

    pub(crate) fn read(settings: &Section<'_>, root: &str) -> Self {
        let (section, mut all) = (settings.at(root).at("topology"), Self::new());
        let required = |item: &Section<'_>, key, value: Option<String>| {
            value.unwrap_or_else(|| {
                item.fail("", format!("this item needs its `{key}`"));
                String::new()
            })
        };
        for item in section.items("exchanges") {
            let ExchangeKeys { name, alternate_exchange } = item.read();
            all = all.exchange(&required(&item, "name", name), item.get_or("type", "topic"));
            all = all.with_all(alternate_exchange.map(|name| ("alternate-exchange", name)));
        }
        for item in section.items("queues") {
            let QueueKeys { name, dead_letter_exchange, dead_letter_routing_key } = item.read();
            let exchange =
                dead_letter_exchange.or(item.is_blank("dead-letter-exchange").then(String::new));
            if exchange.is_none() && dead_letter_routing_key.is_some() {
                item.fail(
                    "dead-letter-routing-key",
                    "needs a `dead-letter-exchange`, which may be empty",
                );
            }
            all = all
                .queue(&required(&item, "name", name))
                .with_all(arguments::read(&item, ""))
                .with_all(exchange.map(|name| ("x-dead-letter-exchange", name)))
                .with_all(dead_letter_routing_key.map(|key| ("x-dead-letter-routing-key", key)));
        }
        for item in section.items("bindings") {
            let BindingKeys { exchange, queue, routing_key } = item.read();
            let (exchange, queue) =
                (required(&item, "exchange", exchange), required(&item, "queue", queue));
            let key = if item.is_blank("routing-key") { "" } else { &routing_key };
            let is_other = |known: &Declaration| matches!(known, Declaration::Exchange(known) if known.name == exchange && known.kind != ExchangeType::Topic);
            if key.is_empty() && !all.0.iter().any(is_other) {
                item.warn(
                    "routing-key",
                    "is empty, and matches only an empty key; in YAML, `#` needs quotes",
                );
            }
            let modes = ["all", "any", "all-with-x", "any-with-x"];
            if item.get::<String>("arguments.x-match").is_some_and(|mode| !modes.contains(&&*mode))
            {
                item.fail("arguments.x-match", format!("must be one of {}", modes.join(", ")));
            }
            all = all.bind(&exchange, &queue, key).with_all(item.map("arguments"));
        }
        all
    }
}

/// How an exchange chooses queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExchangeType {
    /// By a pattern of words, in which `*` stands for one and `#` for any number.
    Topic,
    /// By the routing key.
    Direct,
    /// All that are bound.
    Fanout,
    /// By headers, which are a binding's arguments.
    Headers,
}

impl ExchangeType {
    /// As in a configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::Topic => "topic",
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Headers => "headers",
        }
    }
}

impl FromSetting for ExchangeType {
    fn from_setting(text: &str) -> Result<Self, String> {
        Self::one_of(
            text,
            &[Self::Topic, Self::Direct, Self::Fanout, Self::Headers]
                .map(|kind| (kind.name(), kind)),
        )
    }
}

settings! {
    /// An item of `topology.exchanges`.
    struct ExchangeKeys {
        /// The name of an exchange to declare.
        name: Option<String>,
        /// The exchange that takes what this one cannot route.
        alternate_exchange: Option<String>,
    }
}

settings! {
    /// An item of `topology.queues`.
    struct QueueKeys {
        /// The name of a queue to declare.
        name: Option<String>,
        /// Where it sends what expires, overflows or is nacked. Empty is the default exchange.
        dead_letter_exchange: Option<String>,
        /// The routing key for that; each message's own if unset.
        dead_letter_routing_key: Option<String>,
    }
}

settings! {
    /// An item of `topology.bindings`.
    struct BindingKeys {
        /// The exchange to bind to.
        exchange: Option<String>,
        /// The queue to bind.
        queue: Option<String>,
        /// The binding's key.
        routing_key: String = "#",
    }
}

pub(crate) fn declare(schema: &mut Schema, root: &str) {
    let [exchanges, queues, bindings] =
        ["exchanges", "queues", "bindings"].map(|list| format!("{root}.topology.{list}.*"));
    schema.settings::<ExchangeKeys>(&exchanges);
    schema.keys(&exchanges, &[("type", "`topic` if unset, `direct`, `fanout` or `headers`.")]);
    schema.settings::<QueueKeys>(&queues);
    arguments::declare(schema, &queues, &[("", "queue")]);
    schema.settings::<BindingKeys>(&bindings);
    schema.keys(&bindings, &[("arguments.**", "What a headers exchange matches, with `x-match`.")]);
}
