//! What one binder's bindings need on its broker.

use std::{any::Any, sync::Arc};

use foldhash::{HashMap, HashSet};
use streambind_runtime::binder::{self, BinderError, ErrorKind, Group, Section, Source};

use crate::{
    Topology,
    declaration::{Declaration, Queue},
    settings::{Consumer, Layout, Producer, arguments},
};

#[derive(Clone)]
pub struct Layouts {
    /// By binding. The defaults are under the empty name, here and in `producers`.
    consumers: HashMap<String, Arc<Consumer>>,
    producers: HashMap<String, Arc<Producer>>,
    sources: Vec<Source>,
    /// Each output binding, with its destination.
    outputs: Vec<(String, String)>,
    extras: Vec<Declaration>,
}

impl Layouts {
    /// `root` is `rabbit` or `memory`, here and below.
    pub fn new(settings: &Section<'_>, root: &str) -> Self {
        let (consumer, producer) =
            (Consumer::read(settings, root, "", false), Producer::read(settings, root, "", false));
        Self {
            consumers: [(String::new(), consumer.into())].into_iter().collect(),
            producers: [(String::new(), producer.into())].into_iter().collect(),
            sources: Vec::new(),
            outputs: Vec::new(),
            extras: Topology::read(settings, root).0,
        }
    }

    pub fn plan_input(&mut self, source: &Source, settings: &Section<'_>, root: &str) {
        let consumer = Consumer::read(settings, root, &source.binding, source.partition.is_some());
        let (own, is_declared) = (consumer.layout.queue(source), consumer.layout.keys.bind_queue);
        self.consumers.insert(source.binding.clone(), consumer.into());
        self.sources.push(source.clone());
        if is_declared && self.queue(binder::Queue::Input(source)) != own {
            let why = format!(
                "`{root}.topology` declares the queue `{}` with other settings; make them match, or set `bind-queue: false`",
                own.name
            );
            settings.binding(&source.binding).fail("group", why);
        }
    }

    pub fn plan_output(
        &mut self,
        binding: &str,
        is_partitioned: bool,
        settings: &Section<'_>,
        root: &str,
    ) {
        let producer = Producer::read(settings, root, binding, is_partitioned);
        self.producers.insert(binding.to_owned(), producer.into());
        let destination = settings.binding(binding).get_or("destination", binding);
        self.outputs.push((binding.to_owned(), destination));
    }

    /// Adds the `topology` of another binder.
    pub fn read_extras(&mut self, settings: &Section<'_>, root: &str) {
        let extras = Topology::read(settings, root).0;
        if !extras.is_empty() && !self.extras.windows(extras.len()).any(|known| *known == extras) {
            self.extras.extend(extras);
        }
    }

    /// For `Binder::declare`.
    pub fn declare(&mut self, declarations: &dyn Any) -> bool {
        let topology = declarations.downcast_ref::<Topology>();
        topology.map(|topology| self.extras.extend_from_slice(&topology.0)).is_some()
    }

    /// What to declare on each connection. The bindings come last, after those exchanges and queues
    /// of the inputs and outputs that they name.
    pub fn extras(&self) -> Result<Vec<Declaration>, BinderError> {
        let (bindings, mut all): (Vec<_>, Vec<_>) =
            self.extras.iter().cloned().partition(|one| matches!(one, Declaration::Binding { .. }));
        let mut wanted = HashSet::default();
        for declaration in bindings.iter().chain(&all) {
            match declaration {
                Declaration::Binding { exchange, queue, .. } => {
                    wanted.extend([(true, exchange.clone()), (false, queue.clone())])
                }
                Declaration::Exchange(exchange) => {
                    _ = wanted.remove(&(true, exchange.name.clone()))
                }
                Declaration::Queue(queue) => {
                    check(queue)?;
                    wanted.remove(&(false, queue.name.clone()));
                }
            }
        }
        if !wanted.is_empty() {
            let of_inputs = self
                .sources
                .iter()
                .filter(|source| matches!(source.group, Group::Named(_)))
                .flat_map(|source| self.declarations(source));
            let of_outputs = self.outputs.iter().flat_map(|(binding, destination)| {
                self.producer(binding).declarations(destination)
            });
            all.extend(of_outputs.chain(of_inputs).filter(|declaration| match declaration {
                Declaration::Exchange(exchange) => wanted.remove(&(true, exchange.name.clone())),
                Declaration::Queue(queue) => wanted.remove(&(false, queue.name.clone())),
                Declaration::Binding { .. } => false,
            }));
        }
        all.extend(bindings);
        Ok(all)
    }

    pub fn source(&self, binding: &str, destination: &str) -> Option<&Source> {
        self.sources
            .iter()
            .find(|source| source.binding == binding && source.destination == destination)
    }

    pub fn consumer(&self, binding: &str) -> &Arc<Consumer> {
        self.consumers.get(binding).unwrap_or_else(|| &self.consumers[""])
    }

    pub fn producer(&self, binding: &str) -> &Arc<Producer> {
        self.producers.get(binding).unwrap_or_else(|| &self.producers[""])
    }

    /// A source that has an output's name is one of its `required-groups`.
    pub fn layout(&self, source: &Source) -> &Layout {
        self.producers
            .get(&source.binding)
            .map_or_else(|| &self.consumer(&source.binding).layout, |producer| &producer.layout)
    }

    pub fn declarations(&self, source: &Source) -> Vec<Declaration> {
        match self.producers.get(&source.binding) {
            Some(producer) => producer.for_group(source),
            None => self.layout(source).for_input(source),
        }
    }

    pub fn queue(&self, queue: binder::Queue<'_>) -> Queue {
        match queue {
            binder::Queue::Input(source) => {
                let own = self.layout(source).queue(source);
                // An extra is declared first, and so decides.
                let is_it = |extra: &Declaration| matches!(extra, Declaration::Queue(extra) if extra.name == own.name);
                match self.extras.iter().find(|extra| is_it(extra)) {
                    Some(Declaration::Queue(extra)) => extra.clone(),
                    _ => own,
                }
            }
            binder::Queue::DeadLetters(source) => self.layout(source).dead_letter_queue(source),
            binder::Queue::Unrouted(binding, destination) => {
                self.producer(binding).layout.unrouted_queue(destination)
            }
        }
    }

    pub fn exchange_name(&self, binding: &str, destination: &str) -> String {
        match self.producers.get(binding) {
            Some(producer) => producer.exchange_name(destination),
            None => self.consumer(binding).layout.exchange_name(destination),
        }
    }
}

/// For a queue from code, whose arguments nothing has read yet.
fn check(queue: &Queue) -> Result<(), BinderError> {
    queue.arguments.iter().try_for_each(|(name, value)| {
        let Some(why) = arguments::fault(name, value) else { return Ok(()) };
        let message = format!("cannot declare the queue `{}`: `{name}` {why}", queue.name);
        Err(BinderError::new(ErrorKind::Fatal, message))
    })
}
