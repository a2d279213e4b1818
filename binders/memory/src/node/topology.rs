//! Declaring, finding and deleting exchanges and queues.

use std::sync::{Arc, atomic::Ordering};

use foldhash::HashMap;
use streambind_exchanges::{
    ExchangeType,
    declaration::{self, Arguments, Declaration},
};
use streambind_runtime::{
    Headers,
    binder::{BinderError, ErrorKind},
};

use super::Node;
use crate::{
    exchange::Exchange,
    queue::Queue,
    store::{Change, Contents, Record},
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Firmness {
    /// It replaces what was stored or assumed.
    Firm,
    /// It holds only until something is declared.
    Assumed,
}

pub(super) struct Topology {
    /// One that is not here is a topic exchange with no bindings, so a destination costs nothing.
    exchanges: HashMap<String, Exchange>,
    queues: HashMap<String, Arc<Queue>>,
    last_id: u64,
}

impl Topology {
    pub(super) fn new() -> Self {
        let built_in =
            [ExchangeType::Direct, ExchangeType::Fanout, ExchangeType::Headers].map(|kind| {
                let name = format!("amq.{}", kind.name());
                (name.clone(), Exchange::new(declaration::Exchange::durable(&name, kind), true))
            });
        Self { exchanges: built_in.into_iter().collect(), queues: HashMap::default(), last_id: 0 }
    }

    /// The queues that take a message, in the order of their locks, and whether its headers had a say.
    pub(super) fn route<'a>(
        &self,
        exchange: &str,
        keys: impl Iterator<Item = &'a str> + Clone,
        headers: &Headers,
    ) -> (Vec<Arc<Queue>>, bool) {
        let (mut queues, mut name, mut reads_headers) = (Vec::new(), Some(exchange), false);
        // Alternates can form a ring.
        for _ in 0..=self.exchanges.len() {
            if name == Some("") {
                queues.extend(keys.clone().filter_map(|key| self.queues.get(key)).cloned());
            }
            let Some(exchange) = name.and_then(|name| self.exchanges.get(name)) else { break };
            keys.clone().for_each(|key| exchange.route(key, headers, &mut queues));
            reads_headers |= exchange.declared.kind == ExchangeType::Headers;
            name = exchange.alternate().filter(|_| queues.is_empty());
        }
        queues.sort_unstable_by_key(|queue| queue.id);
        queues.dedup_by_key(|queue| queue.id);
        (queues, reads_headers)
    }

    fn exchange(&mut self, name: &str) -> &mut Exchange {
        let usual =
            || Exchange::new(declaration::Exchange::durable(name, ExchangeType::Topic), false);
        self.exchanges.entry(name.to_owned()).or_insert_with(usual)
    }
}

impl Node {
    pub(crate) fn find(&self, name: &str) -> Option<Arc<Queue>> {
        self.topology.read().queues.get(name).cloned()
    }

    pub(super) fn has_exchange(&self, name: &str) -> bool {
        name.is_empty() || self.topology.read().exchanges.contains_key(name)
    }

    pub(super) fn queues(&self) -> Vec<Arc<Queue>> {
        self.topology.read().queues.values().cloned().collect()
    }

    /// The queues that take all that is sent with `key`, unless headers have a say.
    pub(crate) fn route_by_key(&self, exchange: &str, key: &str) -> Option<Vec<Arc<Queue>>> {
        let (queues, reads_headers) =
            self.topology.read().route(exchange, [key].into_iter(), &Headers::default());
        (!reads_headers).then_some(queues)
    }

    pub(crate) fn declare(
        &self,
        declarations: &[Declaration],
        firmness: Firmness,
    ) -> Result<(), BinderError> {
        for declaration in declarations {
            match declaration {
                Declaration::Exchange(exchange) => self.declare_exchange(exchange, firmness),
                Declaration::Queue(queue) => drop(self.declare_queue(queue, firmness)),
                Declaration::Binding { exchange, queue, key, arguments } => {
                    self.bind(exchange, queue, key, arguments)?;
                }
            }
        }
        Ok(())
    }

    fn declare_exchange(&self, declared: &declaration::Exchange, firmness: Firmness) {
        let (mut topology, is_firm) = (self.topology.write(), firmness == Firmness::Firm);
        if !is_firm && topology.exchanges.contains_key(&declared.name) {
            return;
        }
        let exchange = topology.exchange(&declared.name);
        let was_firm = std::mem::replace(&mut exchange.is_firm, is_firm);
        // An output's alternate exchange must not depend on its being declared before the inputs.
        let mut merged = exchange.declared.clone();
        merged.arguments.extend(declared.arguments.clone());
        if was_firm && merged.kind != declared.kind {
            conflict("exchange", &declared.name);
        } else if exchange.declared != *declared {
            exchange.declared = if was_firm { merged } else { declared.clone() };
            self.note(Change::Declare(Record::Exchange(exchange.declared.clone())));
        }
    }

    pub(crate) fn declare_queue(
        &self,
        declared: &declaration::Queue,
        firmness: Firmness,
    ) -> Arc<Queue> {
        let Topology { queues, last_id, .. } = &mut *self.topology.write();
        let is_new = !queues.contains_key(&declared.name);
        let queue = queues.entry(declared.name.clone()).or_insert_with(|| {
            *last_id += 1;
            Queue::new(*last_id, declared.clone(), self.store.as_ref(), &self.agenda)
        });
        if !queue.declare(declared, is_new, firmness == Firmness::Firm) {
            conflict("queue", &declared.name);
        }
        if is_new || firmness == Firmness::Firm {
            self.version.fetch_add(1, Ordering::SeqCst);
        }
        queue.clone()
    }

    fn bind(
        &self,
        exchange: &str,
        name: &str,
        key: &str,
        arguments: &Arguments,
    ) -> Result<(), BinderError> {
        let mut topology = self.topology.write();
        let fault = |why| {
            BinderError::new(
                ErrorKind::Fatal,
                format!("cannot bind `{name}` to `{exchange}`: {why}"),
            )
        };
        let queue =
            topology.queues.get(name).cloned().ok_or_else(|| fault("there is no such queue"))?;
        if !exchange.is_empty() && topology.exchange(exchange).bind(&queue, key, arguments) {
            self.version.fetch_add(1, Ordering::SeqCst);
            if queue.store.is_some() {
                let (exchange, key, arguments) =
                    (exchange.to_owned(), key.to_owned(), arguments.clone());
                self.note(Change::Declare(Record::Binding {
                    queue: queue.id,
                    exchange,
                    key,
                    arguments,
                }));
            }
        }
        Ok(())
    }

    pub(crate) fn delete(&self, queue: &Queue) {
        self.delete_if(queue, || true);
    }

    /// Nothing can find the queue while `holds` runs.
    pub(crate) fn delete_if(&self, queue: &Queue, holds: impl FnOnce() -> bool) {
        let mut topology = self.topology.write();
        if topology.queues.get(&queue.name).is_none_or(|known| known.id != queue.id) || !holds() {
            return;
        }
        topology.queues.remove(&queue.name);
        // Each binding holds it, as does the caller.
        if queue.weak.strong_count() > 1 {
            topology.exchanges.retain(|name, exchange| {
                let goes = exchange.unbind(queue) && exchange.declared.is_auto_delete;
                if goes {
                    self.note(Change::DeleteExchange(name.clone()));
                }
                !goes
            });
        }
        self.version.fetch_add(1, Ordering::SeqCst);
        queue.delete();
    }

    pub(super) fn restore(&self, Contents { records, mut logs }: Contents) {
        let (mut topology, mut by_id) = (self.topology.write(), HashMap::default());
        for record in records {
            match record {
                Record::Exchange(declared) => {
                    let name = declared.name.clone();
                    topology.exchange(&name).declared = declared;
                }
                Record::Queue { id, mut declared, retention } => {
                    declared.is_durable = true;
                    let queue = Queue::new(id, declared, self.store.as_ref(), &self.agenda);
                    queue.restore(retention, logs.remove(&id).unwrap_or_default());
                    self.keeping.lock().restore(&queue);
                    topology.last_id = topology.last_id.max(id);
                    topology.queues.insert(queue.name.clone(), queue.clone());
                    by_id.insert(id, queue);
                }
                Record::Binding { queue, exchange, key, arguments } => {
                    by_id
                        .get(&queue)
                        .map(|queue| topology.exchange(&exchange).bind(queue, &key, &arguments));
                }
            }
        }
    }

    fn note(&self, change: Change) {
        self.version.fetch_add(1, Ordering::SeqCst);
        if let Some(store) = &self.store {
            store.write(change);
        }
    }
}

fn conflict(kind: &str, name: &str) {
    tracing::warn!(
        "the {kind} `{name}` was declared with other settings, and is used as it is; make them match"
    );
}
