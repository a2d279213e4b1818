//! Under `rabbit.bindings.<name>` and `rabbit.default`.

use std::time::Duration;

use streambind_runtime::binder::{
    AckMode, Count, Expression, FromSetting, InputDefaults, Recovery, Schema, Section,
    Unserved::{self, Advice, Harmless, Refused},
    settings,
};

use super::{Arguments, HeaderPatterns, arguments, side};

settings! {
    /// Under both `consumer` and `producer`. A producer's queues are those of `required-groups`.
    pub(crate) struct LayoutKeys {
        /// Goes before the names of the exchange, the queue and `DLX`.
        pub(crate) prefix: String,
        /// `topic`, `direct`, `fanout` or `headers`.
        pub(crate) exchange_type: ExchangeType = "topic",
        /// Whether to declare the exchange.
        pub(crate) declare_exchange: bool = "true",
        /// Whether it outlives a restart of the broker.
        pub(crate) exchange_durable: bool = "true",
        /// Whether it goes with its last binding.
        pub(crate) exchange_auto_delete: bool = "false",
        /// Whether it is an exchange of the delayed-message plugin.
        pub(crate) delayed_exchange: bool = "false",
        /// Whether the queue's name leaves out the destination.
        pub(crate) queue_name_group_only: bool = "false",
        /// Whether to declare and bind the queue. False uses one that exists.
        pub(crate) bind_queue: bool = "true",
        /// The key that binds the queue; `#` if unset.
        pub(crate) binding_routing_key: Option<String>,
        /// Splits that key into several. Spaces are part of a key.
        pub(crate) binding_routing_key_delimiter: Option<String>,
        /// Whether to declare the dead-letter exchange and queue, and point the queue at them.
        pub(crate) auto_bind_dlq: bool = "false",
        /// The dead-letter exchange; `<prefix>DLX` if unset.
        pub(crate) dead_letter_exchange: Option<String>,
        /// Its type.
        pub(crate) dead_letter_exchange_type: ExchangeType = "direct",
        /// Whether `auto-bind-dlq` declares it.
        pub(crate) declare_dlx: bool = "true",
        /// The dead-letter queue; `<queue>.dlq` if unset.
        pub(crate) dead_letter_queue_name: Option<String>,
        /// The routing key of dead letters; the queue's name if unset.
        pub(crate) dead_letter_routing_key: Option<String>,
        /// Where the dead-letter queue sends what expires in it. Empty is the default exchange.
        dlq_dead_letter_exchange: Option<String>,
        /// The routing key for that.
        dlq_dead_letter_routing_key: Option<String>,
        /// Which headers pass; `!` before a pattern stops them. Those that say how to read the body always pass.
        pub(crate) header_patterns: HeaderPatterns = "*",
    }
}

settings! {
    /// Under `consumer`.
    pub(crate) struct ConsumerKeys {
        /// Spring's key for `consumer.ack-mode`.
        acknowledge_mode: Option<AckMode>,
        /// Spring's key for `consumer.prefetch`.
        prefetch: Option<Count>,
        /// Raises `consumer.concurrency`.
        max_concurrency: Option<Count>,
        /// For `consumer.batch-size`.
        batch_size: Option<Count>,
        /// For `consumer.batch-timeout`.
        receive_timeout: Option<Duration>,
        /// False selects the `nack` recoverer, which drops the message if the queue has no dead-letter exchange.
        pub(crate) republish_to_dlq: bool = "true",
        /// With `republish-to-dlq: false` and `max-attempts: 1`, selects `requeue`.
        requeue_rejected: bool = "false",
        /// Whether dead letters are `persistent`, as if unset, or `non-persistent`.
        republish_delivery_mode: Option<Persistence>,
        /// The same, as Spring's code spells it.
        republish_delivey_mode: Option<Persistence>,
        /// Whether a group's queue outlives its consumers.
        pub(crate) durable_subscription: bool = "true",
        /// Goes before the id in an anonymous queue's name.
        pub(crate) anonymous_group_prefix: String = "anonymous.",
        /// Whether to be the queue's only consumer. Another instance waits in start-up until it can be.
        pub(crate) exclusive: bool = "false",
        /// Whether a missing queue ends the app, or is waited for.
        pub(crate) missing_queues_fatal: bool = "false",
        /// Goes before `#<n>` in consumer tags; the binding's name if unset.
        pub(crate) consumer_tag_prefix: Option<String>,
        /// The consumer's priority, if 0 or more.
        pub(crate) consumer_priority: i32 = "-1",
        /// Overrides `max-priority`, if above 0.
        queue_max_priority: i32 = "-1",
    }
}

settings! {
    /// Under `producer`, beside `routing-key-expression` and `delay-expression`.
    pub(crate) struct ProducerKeys {
        /// The routing key; the destination if unset.
        pub(crate) routing_key: Option<String>,
        /// `persistent` or `non-persistent`.
        pub(crate) delivery_mode: Persistence = "persistent",
        /// Whether to compress bodies with gzip.
        pub(crate) compress: bool = "false",
        /// Whether to pack messages that are ready together, and have the same headers and routing key,
        /// into Spring's batch format. None waits for others.
        pub(crate) batching_enabled: bool = "false",
        /// The most messages in a batch.
        pub(crate) batch_size: Count = "100",
        /// The most bytes in a batch.
        pub(crate) batch_buffer_limit: Count = "10000",
    }
}

settings! {
    /// Under a producer's `alternate-exchange`.
    pub(crate) struct AlternateKeys {
        /// The exchange that takes what the destination cannot route.
        pub(crate) name: Option<String>,
        /// Whether it is there already, and set as the alternate by a policy.
        pub(crate) exists: bool = "false",
    }
}

const BINDING_ARGUMENTS: &[(&str, &str)] = &[
    ("queue-binding-arguments.**", "What binds the queue to a headers exchange."),
    ("dlq-binding-arguments.**", "The same for the dead-letter queue."),
];

const EXPRESSIONS: &[(&str, &str)] = &[
    ("routing-key-expression", "In place of `routing-key`."),
    ("delay-expression", "Milliseconds for `x-delay`. It needs `delayed-exchange`."),
];

const ALTERNATE: &[(&str, &str)] = &[
    ("type", "Its type; `topic` if unset."),
    ("binding.queue", "A queue to declare and bind to it."),
    ("binding.routing-key", "That queue's key; `#` if unset."),
];

const TRANSACTED: (&str, Unserved) = (
    "transacted",
    Advice("every send is confirmed instead, but does not roll back with a database"),
);

const UNSERVED_CONSUMER: &[(&str, Unserved)] = &[
    ("container-type", Refused(&["simple", "direct"])),
    ("enable-batching", Harmless),
    ("failed-declaration-retry-interval", Harmless),
    ("frame-max-headroom", Harmless),
    ("queue-declaration-retries", Harmless),
    ("recovery-interval", Advice("`reconnect.*` sets the waits")),
    ("stream-stream-message-converter-bean-name", Harmless),
    ("super-stream", Refused(&["false"])),
    TRANSACTED,
];

const UNSERVED_PRODUCER: &[(&str, Unserved)] = &[
    ("batch-timeout", Harmless),
    ("batching-strategy-bean-name", Refused(&[])),
    ("confirm-ack-channel", Advice("`send` resolves with the confirm")),
    ("producer-type", Refused(&["amqp"])),
    ("stream-message-converter-bean-name", Harmless),
    ("super-stream", Refused(&["false"])),
    ("use-confirm-header", Advice("`send` resolves with the confirm")),
    TRANSACTED,
];

pub(super) fn declare(schema: &mut Schema, path: &str) {
    let (consumer, producer) = (format!("{path}.consumer"), format!("{path}.producer"));
    for side in [&consumer, &producer] {
        schema.settings::<LayoutKeys>(side);
        arguments::declare(schema, side);
        schema.keys(side, BINDING_ARGUMENTS);
    }
    schema.settings::<ConsumerKeys>(&consumer);
    schema.unserved(&consumer, UNSERVED_CONSUMER);
    schema.settings::<ProducerKeys>(&producer);
    schema.settings::<AlternateKeys>(&format!("{producer}.alternate-exchange"));
    schema.unserved(&producer, UNSERVED_PRODUCER);
    schema.keys(&producer, EXPRESSIONS);
    schema.keys(&format!("{producer}.alternate-exchange"), ALTERNATE);
}

/// What decides the names and arguments of a binding's exchange and queues.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) keys: LayoutKeys,
    pub(crate) queue_arguments: Arguments,
    pub(crate) dlq_arguments: Arguments,
    pub(crate) binding_arguments: Arguments,
    pub(crate) dlq_binding_arguments: Arguments,
    /// `None` for a producer's.
    pub(crate) consumer: Option<ConsumerKeys>,
}

impl Layout {
    fn read(section: &Section<'_>, consumer: Option<ConsumerKeys>, is_partitioned: bool) -> Self {
        let keys = section.read::<LayoutKeys>();
        if is_partitioned && keys.exchange_type == ExchangeType::Fanout {
            section.fail("exchange-type", "a fanout exchange cannot route by partition");
        }
        if let (Some(key), Some(delimiter)) =
            (&keys.binding_routing_key, &keys.binding_routing_key_delimiter)
            && key.split(delimiter).any(|key| key != key.trim())
        {
            section.warn(
                "binding-routing-key",
                "the spaces beside the delimiter are part of the keys, as in Spring; remove them",
            );
        }
        let mut queue_arguments = arguments::read(section, "");
        if let Some(priority @ 1..) = consumer.as_ref().map(|keys| keys.queue_max_priority) {
            queue_arguments.insert("x-max-priority".into(), priority.into());
        }
        let mut dlq_arguments = arguments::read(section, "dlq-");
        let default_exchange = section.is_blank("dlq-dead-letter-exchange").then(String::new);
        let onward = [
            ("x-dead-letter-exchange", keys.dlq_dead_letter_exchange.clone().or(default_exchange)),
            ("x-dead-letter-routing-key", keys.dlq_dead_letter_routing_key.clone()),
        ];
        dlq_arguments.extend(
            onward.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))),
        );
        let map =
            |key| section.map(key).into_iter().map(|(name, value)| (name, value.into())).collect();
        Self {
            keys,
            queue_arguments,
            dlq_arguments,
            binding_arguments: map("queue-binding-arguments"),
            dlq_binding_arguments: map("dlq-binding-arguments"),
            consumer,
        }
    }
}

/// An input's settings.
#[derive(Clone)]
pub(crate) struct Consumer {
    pub(crate) layout: Layout,
    pub(crate) keys: ConsumerKeys,
}

impl Consumer {
    pub(crate) fn read(settings: &Section<'_>, binding: &str, is_partitioned: bool) -> Self {
        let section = side(settings, binding, "consumer");
        let keys = section.read::<ConsumerKeys>();
        let layout = Layout::read(&section, Some(keys.clone()), is_partitioned);
        // The defaults are read for apps that have no input, too.
        if !binding.is_empty() {
            section.check_unserved(UNSERVED_CONSUMER);
            if !keys.republish_to_dlq && !keys.requeue_rejected && !layout.keys.auto_bind_dlq {
                let message = "RabbitMQ will drop failed messages unless a policy gives the queue a dead-letter exchange; set `auto-bind-dlq`";
                section.warn("republish-to-dlq", message);
            }
        }
        Self { layout, keys }
    }

    pub(crate) fn dead_letters_persist(&self) -> bool {
        self.keys
            .republish_delivery_mode
            .or(self.keys.republish_delivey_mode)
            .is_none_or(|mode| mode.0)
    }
}

pub(crate) fn input_defaults(settings: &Section<'_>, binding: &str) -> InputDefaults {
    let keys = side(settings, binding, "consumer").read::<ConsumerKeys>();
    let is_tried_once = settings.binding(binding).get("consumer.max-attempts") == Some(Count(1));
    let mut defaults = InputDefaults::default();
    defaults.ack_mode = keys.acknowledge_mode;
    defaults.prefetch = keys.prefetch.map(|count| count.0);
    defaults.max_concurrency = keys.max_concurrency.map(|count| count.0);
    defaults.batch_size = keys.batch_size.map(|count| count.0);
    defaults.batch_timeout = keys.receive_timeout;
    defaults.recovery = match (keys.republish_to_dlq, keys.requeue_rejected && is_tried_once) {
        (true, _) => None,
        (false, true) => Some(Recovery::Requeue),
        (false, false) => Some(Recovery::Nack),
    };
    defaults
}

/// An output's settings.
#[derive(Clone)]
pub(crate) struct Producer {
    pub(crate) layout: Layout,
    pub(crate) keys: ProducerKeys,
    pub(crate) routing_key: Option<Expression>,
    pub(crate) delay: Option<Expression>,
    pub(crate) alternate: Option<Alternate>,
    /// The destination is written as an empty text.
    pub(crate) uses_default_exchange: bool,
}

/// An alternate exchange to declare.
#[derive(Clone)]
pub(crate) struct Alternate {
    pub(crate) name: String,
    pub(crate) kind: ExchangeType,
    /// A queue for it, and that queue's binding key.
    pub(crate) queue: Option<(String, String)>,
}

impl Producer {
    pub(crate) fn read(settings: &Section<'_>, binding: &str, is_partitioned: bool) -> Self {
        let section = side(settings, binding, "producer");
        section.check_unserved(UNSERVED_PRODUCER);
        let (layout, keys) =
            (Layout::read(&section, None, is_partitioned), section.read::<ProducerKeys>());
        let (routing_key, delay) =
            (section.expression("routing-key-expression"), section.expression("delay-expression"));
        if delay.is_some() && !layout.keys.delayed_exchange {
            section.fail(
                "delay-expression",
                "needs `delayed-exchange: true`, or RabbitMQ would deliver at once",
            );
        }
        let has_key = routing_key.is_some() || keys.routing_key.is_some();
        let uses_default_exchange =
            has_key && settings.at("bindings").named(binding).is_blank("destination");
        let at = section.at("alternate-exchange");
        let AlternateKeys { name, exists } = at.read();
        let alternate = name.filter(|_| !exists).map(|name| Alternate {
            name,
            kind: at.get_or("type", "topic"),
            queue: at
                .get("binding.queue")
                .map(|queue| (queue, at.get_or("binding.routing-key", "#"))),
        });
        Self { layout, keys, routing_key, delay, alternate, uses_default_exchange }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExchangeType {
    Topic,
    Direct,
    Fanout,
    Headers,
}

impl ExchangeType {
    pub(crate) fn name(self) -> &'static str {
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

/// Whether messages outlive a restart of the broker.
#[derive(Clone, Copy)]
pub(crate) struct Persistence(pub(crate) bool);

impl FromSetting for Persistence {
    fn from_setting(text: &str) -> Result<Self, String> {
        Self::one_of(text, &[("persistent", Self(true)), ("non-persistent", Self(false))])
    }
}
