//! Sends that wait for their input's transaction, in place of being published.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Output, Shared};
use crate::{
    binder::Target,
    link::Link,
    message::{Envelope, Envelopes},
};

tokio::task_local!(static CALL: Option<Call>);

/// One call of a handler whose input is on a transactional binder.
#[derive(Clone)]
pub(crate) struct Call(Arc<Sends>);

struct Sends {
    link: Arc<Link>,
    joined: Mutex<Vec<Joined>>,
}

/// A message, and the output that it is for.
pub(crate) struct Joined {
    pub(crate) route: Route,
    pub(crate) envelope: Envelope,
}

/// Names an output, and does not keep it open.
#[derive(Clone)]
pub(crate) struct Route(Arc<Shared>);

impl Call {
    pub(crate) fn new(link: &Arc<Link>) -> Self {
        Self(Arc::new(Sends { link: link.clone(), joined: Mutex::default() }))
    }

    /// The call that the running code is a part of.
    pub(crate) fn current() -> Option<Self> {
        CALL.try_with(Clone::clone).ok().flatten()
    }

    /// Runs `code` as a part of `call`.
    pub(crate) fn within<R>(call: Option<Self>, code: impl FnOnce() -> R) -> R {
        CALL.sync_scope(call, code)
    }

    /// The same for a future.
    pub(crate) fn during<F: Future>(
        call: Option<Self>,
        work: F,
    ) -> impl Future<Output = F::Output> {
        CALL.scope(call, work)
    }

    /// What it sent. What a call that timed out sends later is dropped.
    pub(crate) fn end(self) -> Vec<Joined> {
        std::mem::take(&mut self.0.joined.lock())
    }
}

impl Output {
    /// The route by which messages can join a transaction on `link`.
    pub(crate) fn route_on(&self, link: &Arc<Link>) -> Option<Route> {
        Arc::ptr_eq(&self.0.link, link).then(|| Route(self.0.clone()))
    }

    /// Adds `batch` to the transaction of the current call, and returns whether there is one.
    #[inline]
    pub(super) fn join(&self, batch: &Envelopes) -> bool {
        let join = || {
            let Call(call) = Call::current()?;
            let route = self.route_on(&call.link)?;
            let joined =
                |envelope: &Envelope| Joined { route: route.clone(), envelope: envelope.clone() };
            call.joined.lock().extend(batch.iter().map(joined));
            Some(())
        };
        self.0.link.capabilities.transactional && join().is_some()
    }
}

impl Route {
    pub(crate) fn target(&self) -> &Target {
        &self.0.target
    }

    /// Tells routes apart.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn count_published(&self, count: usize) {
        self.0.state.lock().metrics.published += count as u64;
    }
}
