use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use streambind_runtime::binder::{BinderError, ErrorKind};
use tokio_util::sync::CancellationToken;

use crate::{
    Broker,
    binder::Plan,
    node::Node,
    queue::{Limit, Queue},
    subscription::Consumer,
};

/// One client's standing with the broker.
pub(crate) struct Session {
    id: u64,
    pub(crate) broker: Broker,
    pub(crate) node: Arc<Node>,
    pub(crate) plan: Plan,
    pub(crate) ended: CancellationToken,
    /// Set before `ended` is, for a check on each send that takes no lock.
    cause: OnceLock<BinderError>,
    pub(crate) owned: Mutex<Owned>,
}

/// What goes or returns when a session ends. Whoever adds to it checks the session under its lock.
#[derive(Default)]
pub(crate) struct Owned {
    pub(crate) exclusive: Vec<Arc<Queue>>,
    pub(crate) consumers: Vec<Weak<Consumer>>,
}

impl Session {
    pub(crate) fn new(id: u64, broker: Broker, node: Arc<Node>, plan: Plan) -> Arc<Self> {
        let (ended, cause, owned) = Default::default();
        Arc::new(Self { id, broker, node, plan, ended, cause, owned })
    }

    /// `queue-capacity`, `room` times over.
    pub(crate) fn limit(&self, room: usize) -> Limit {
        let settings = &self.plan.settings;
        Limit {
            messages: settings.queue_capacity.0.saturating_mul(room),
            bytes: settings.queue_capacity_bytes.0.saturating_mul(room),
        }
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), BinderError> {
        self.cause.get().map_or(Ok(()), |cause| Err(cause.clone()))
    }

    pub(crate) fn cause(&self) -> BinderError {
        self.check().err().unwrap_or_else(closed)
    }

    pub(crate) fn end(&self, cause: BinderError) {
        let mut owned = self.owned.lock();
        if self.cause.set(cause).is_ok() {
            let Owned { exclusive, consumers } = std::mem::take(&mut *owned);
            consumers
                .iter()
                .filter_map(Weak::upgrade)
                .for_each(|consumer| consumer.leave(&self.node));
            exclusive.iter().for_each(|queue| self.node.delete(queue));
            self.ended.cancel();
            self.broker.dismiss(self.id);
        }
    }
}

#[cold]
pub(crate) fn closed() -> BinderError {
    BinderError::new(ErrorKind::Transient, "the in-process broker closed the connection")
}
