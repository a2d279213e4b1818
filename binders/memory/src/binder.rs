use std::{fmt, sync::Arc};

use streambind_runtime::{
    Headers,
    binder::{
        Binder, BinderError, Capabilities, Connection, Queue, Schema, Section, Settings, Source,
        async_trait,
    },
};

use crate::{
    Broker,
    broker::queue_name,
    connection::MemoryConnection,
    settings::{MemorySettings, PATH},
};

/// The binder of a [`Broker`]. The default one has a broker of its own.
#[derive(Clone)]
pub struct MemoryBinder {
    broker: Broker,
    settings: MemorySettings,
}

impl MemoryBinder {
    pub(crate) fn new(broker: Broker) -> Self {
        Self { broker, settings: MemorySettings::defaults() }
    }
}

impl Default for MemoryBinder {
    fn default() -> Self {
        Broker::new().binder()
    }
}

#[async_trait]
impl Binder for MemoryBinder {
    fn declare_keys(&self, schema: &mut Schema) {
        schema.settings::<MemorySettings>(PATH);
    }

    fn configure(&mut self, settings: &Section<'_>) {
        self.settings = settings.at(PATH).read();
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.volatile = self.settings.drain_on_shutdown;
        capabilities
    }

    fn queue_name(&self, queue: Queue<'_>) -> String {
        queue_name(queue)
    }

    fn describe_origin(&self, source: &Source, headers: &mut Headers) {
        headers.insert("x-original-exchange", &source.destination);
        headers.insert("x-original-routingKey", &source.destination);
    }

    async fn connect(&self, _attempt: u32) -> Result<Arc<dyn Connection>, BinderError> {
        Ok(Arc::new(MemoryConnection::open(self.broker.clone(), self.settings.clone())))
    }
}

impl fmt::Debug for MemoryBinder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryBinder").finish_non_exhaustive()
    }
}
