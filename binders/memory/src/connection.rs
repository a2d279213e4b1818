use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use streambind_runtime::binder::{
    BinderError, Connection, Credit, Envelope, ErrorKind, Group, Publisher, Queue, Source,
    Subscription, Target, async_trait,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Broker,
    broker::queue_name,
    publisher::MemoryPublisher,
    settings::MemorySettings,
    subscription::{MemorySubscription, Unacked},
};

/// One client's standing with the broker.
pub(crate) struct Session {
    pub(crate) broker: Broker,
    pub(crate) settings: MemorySettings,
    pub(crate) ended: CancellationToken,
    /// The same as `ended`, for a check on each send that takes no lock.
    has_ended: AtomicBool,
    /// What goes or returns when the session ends.
    owned: Mutex<(Vec<Source>, Vec<Weak<Unacked>>)>,
}

impl Session {
    #[inline]
    pub(crate) fn check(&self) -> Result<(), BinderError> {
        if self.has_ended.load(Ordering::SeqCst) { Err(closed()) } else { Ok(()) }
    }

    pub(crate) fn end(&self) {
        let mut owned = self.owned.lock();
        self.has_ended.store(true, Ordering::SeqCst);
        let (anonymous, subscriptions) = std::mem::take(&mut *owned);
        subscriptions.iter().filter_map(Weak::upgrade).for_each(|unacked| unacked.hand_back());
        anonymous.iter().for_each(|source| self.broker.delete(source));
        self.ended.cancel();
    }
}

#[cold]
pub(crate) fn closed() -> BinderError {
    BinderError::new(ErrorKind::Transient, "the in-process broker closed the connection")
}

pub(crate) struct MemoryConnection(Arc<Session>);

impl MemoryConnection {
    pub(crate) fn open(broker: Broker, settings: MemorySettings) -> Self {
        let (ended, has_ended, owned) = Default::default();
        let session = Arc::new(Session { broker, settings, ended, has_ended, owned });
        session.broker.register(&session);
        Self(session)
    }
}

impl Drop for MemoryConnection {
    fn drop(&mut self) {
        self.0.end();
    }
}

#[async_trait]
impl Connection for MemoryConnection {
    async fn provision(&self, source: &Source) -> Result<(), BinderError> {
        let mut owned = self.0.owned.lock();
        self.0.check()?;
        self.0.broker.bind(source);
        if matches!(source.group, Group::Anonymous(_)) && !owned.0.contains(source) {
            owned.0.push(source.clone());
        }
        Ok(())
    }

    async fn subscribe(
        &self,
        source: &Source,
        _: Credit,
    ) -> Result<Box<dyn Subscription>, BinderError> {
        let mut owned = self.0.owned.lock();
        self.0.check()?;
        let name = queue_name(Queue::Input(source));
        let missing =
            || BinderError::new(ErrorKind::Transient, format!("there is no queue `{name}`"));
        let unacked = Arc::new(Unacked::new(self.0.broker.find(&name).ok_or_else(missing)?));
        owned.1.push(Arc::downgrade(&unacked));
        Ok(Box::new(MemorySubscription::new(self.0.clone(), source, unacked)))
    }

    async fn publisher(&self, target: &Target) -> Result<Box<dyn Publisher>, BinderError> {
        self.0.check()?;
        Ok(Box::new(MemoryPublisher::new(self.0.clone(), target)))
    }

    async fn depth(&self, queue: Queue<'_>) -> Result<u64, BinderError> {
        self.0.check()?;
        Ok(self.0.broker.stats(&queue_name(queue)).ready as u64)
    }

    async fn browse(&self, queue: Queue<'_>, limit: usize) -> Result<Vec<Envelope>, BinderError> {
        self.0.check()?;
        Ok(self.0.broker.browse(&queue_name(queue), limit))
    }

    async fn lost(&self) -> BinderError {
        self.0.ended.cancelled().await;
        closed()
    }

    async fn close(&self) -> Result<(), BinderError> {
        self.0.end();
        Ok(())
    }
}
