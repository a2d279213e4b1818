use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use foldhash::{HashMap, HashSet};
#[cfg(feature = "client")]
use lapin::tcp::RustlsConnector;
use parking_lot::Mutex;
use streambind_binder_common::Planned;
use streambind_runtime::{
    Headers,
    binder::{
        Binder, BinderError, Connection, InputDefaults, Queue, Schema, Section, Source, async_trait,
    },
};

#[cfg(feature = "client")]
use crate::{
    connection::RabbitConnection,
    tls,
    wire::{RECEIVED_EXCHANGE, RECEIVED_ROUTING_KEY},
};
use crate::{
    settings::{self, Consumer, Layout, Producer, Server},
    suspects::Suspects,
    topology::{self, Declaration},
};

/// `None` until it is configured.
#[derive(Default)]
pub(crate) struct RabbitBinder(Planned<Plan>);

/// What outlives each connection.
pub(crate) struct Plan {
    pub(crate) server: Server,
    #[cfg(feature = "client")]
    pub(crate) tls: Option<RustlsConnector>,
    /// By binding. The defaults are under the empty name, here and in `producers`.
    consumers: HashMap<String, Arc<Consumer>>,
    producers: HashMap<String, Arc<Producer>>,
    pub(crate) suspects: Suspects,
    /// The queues that exist, and could not be declared as they are configured.
    pub(crate) foreign: Mutex<HashSet<String>>,
    numbers: AtomicU64,
}

impl Plan {
    pub(crate) fn consumer(&self, binding: &str) -> &Arc<Consumer> {
        self.consumers.get(binding).unwrap_or_else(|| &self.consumers[""])
    }

    pub(crate) fn producer(&self, binding: &str) -> &Arc<Producer> {
        self.producers.get(binding).unwrap_or_else(|| &self.producers[""])
    }

    /// A source that has an output's name is one of its `required-groups`.
    pub(crate) fn layout(&self, source: &Source) -> &Layout {
        self.producers
            .get(&source.binding)
            .map_or_else(|| &self.consumer(&source.binding).layout, |producer| &producer.layout)
    }

    pub(crate) fn declarations(&self, source: &Source) -> Vec<Declaration> {
        match self.producers.get(&source.binding) {
            Some(producer) => producer.for_group(source),
            None => self.layout(source).for_input(source),
        }
    }

    pub(crate) fn queue(&self, queue: Queue<'_>) -> topology::Queue {
        match queue {
            Queue::Input(source) => self.layout(source).queue(source),
            Queue::DeadLetters(source) => self.layout(source).dead_letter_queue(source),
            Queue::Unrouted(binding, destination) => {
                self.producer(binding).layout.unrouted_queue(destination)
            }
        }
    }

    /// Whether the source's queue is known to be as it is configured.
    pub(crate) fn knows(&self, source: &Source) -> bool {
        let layout = self.layout(source);
        layout.keys.bind_queue && !self.foreign.lock().contains(&layout.queue(source).name)
    }

    /// After how many returns RabbitMQ may delete one of the source's messages for good.
    pub(crate) fn deletes_after(&self, source: &Source) -> Option<u32> {
        let queue = self.layout(source).queue(source);
        queue.delivery_limit().filter(|_| !(queue.has_dead_letter_exchange() && self.knows(source)))
    }

    /// A number that no earlier call gave.
    pub(crate) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }
}

#[async_trait]
impl Binder for RabbitBinder {
    fn declare_keys(&self, schema: &mut Schema) {
        settings::declare(schema);
    }

    fn configure(&mut self, settings: &Section<'_>) {
        let server = Server::read(settings);
        self.0 = Planned::new(Plan {
            #[cfg(feature = "client")]
            tls: server.tls.as_ref().and_then(|stores| {
                let lack = |why| {
                    settings.lack("rabbitmq.ssl.enabled", format!("cannot set up TLS: {why}"))
                };
                tls::connector(stores).map_err(lack).ok()
            }),
            server,
            consumers: [(String::new(), Consumer::read(settings, "", false).into())]
                .into_iter()
                .collect(),
            producers: [(String::new(), Producer::read(settings, "", false).into())]
                .into_iter()
                .collect(),
            suspects: Suspects::default(),
            foreign: Mutex::default(),
            numbers: AtomicU64::new(0),
        });
    }

    fn input_defaults(&self, binding: &str, settings: &Section<'_>) -> InputDefaults {
        settings::input_defaults(settings, binding)
    }

    fn plan_input(&mut self, source: &Source, settings: &Section<'_>) {
        let consumer = Consumer::read(settings, &source.binding, source.partition.is_some());
        let queue = consumer.layout.queue(source);
        if let Some(limit) = queue.delivery_limit()
            && queue.is_quorum()
            && !queue.has_dead_letter_exchange()
            && consumer.layout.keys.bind_queue
        {
            let (name, dlq) = (&queue.name, consumer.layout.dead_letter_queue(source).name);
            let advice = format!(
                "RabbitMQ deletes a message of the quorum queue `{name}` after {limit} returns. This app \
                 dead-letters it first; to cover other consumers too, create it with `auto-bind-dlq`, or declare `{dlq}` and run: \
                 rabbitmqctl set_policy -p {} --apply-to quorum_queues {name} '^{}$' \
                 '{{\"dead-letter-exchange\":\"\",\"dead-letter-routing-key\":\"{dlq}\"}}'",
                self.0.get().server.virtual_host,
                name.replace('.', "\\."),
            );
            settings.at("rabbit").binding(&source.binding).warn("consumer.quorum.enabled", advice);
        }
        self.0.get_mut().consumers.insert(source.binding.clone(), consumer.into());
    }

    fn plan_output(&mut self, binding: &str, is_partitioned: bool, settings: &Section<'_>) {
        self.0
            .get_mut()
            .producers
            .insert(binding.to_owned(), Producer::read(settings, binding, is_partitioned).into());
    }

    fn topic_name(&self, binding: &str, destination: &str) -> String {
        let plan = self.0.get();
        match plan.producers.get(binding) {
            Some(producer) if producer.uses_default_exchange => String::new(),
            Some(producer) => producer.layout.exchange_name(destination),
            None => plan.consumer(binding).layout.exchange_name(destination),
        }
    }

    fn queue_name(&self, queue: Queue<'_>) -> String {
        self.0.get().queue(queue).name
    }

    #[cfg(feature = "client")]
    fn describe_origin(&self, _: &Source, headers: &mut Headers) {
        for (received, original) in [
            (RECEIVED_EXCHANGE, "x-original-exchange"),
            (RECEIVED_ROUTING_KEY, "x-original-routingKey"),
        ] {
            headers.insert(original, headers.get(received).cloned());
        }
        headers
            .insert("retry-count", headers.get_i64("retry-count").unwrap_or(0).saturating_add(1));
    }

    #[cfg(feature = "client")]
    async fn connect(&self, attempt: u32) -> Result<Arc<dyn Connection>, BinderError> {
        Ok(Arc::new(RabbitConnection::open(self.0.get().clone(), attempt).await?))
    }

    #[cfg(not(feature = "client"))]
    async fn connect(&self, _attempt: u32) -> Result<Arc<dyn Connection>, BinderError> {
        Err(streambind_binder_common::no_client("rabbit"))
    }
}
