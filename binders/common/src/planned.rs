use std::sync::Arc;

use streambind_runtime::binder::{BinderError, ErrorKind};

/// From `Binder::connect`, where a binder is built to plan and no more.
pub fn no_client(feature: &str) -> BinderError {
    BinderError::new(ErrorKind::Fatal, format!("connecting needs the cargo feature `{feature}`"))
}

/// A binder's plan, which grows while the runtime plans its bindings, and is shared from then on.
pub struct Planned<T>(Option<Arc<T>>);

impl<T> Default for Planned<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Planned<T> {
    /// From `Binder::configure`.
    pub fn new(plan: T) -> Self {
        Self(Some(plan.into()))
    }

    /// # Panics
    /// Before the binder is configured.
    pub fn get(&self) -> &Arc<T> {
        self.0.as_ref().expect("the runtime configures a binder first")
    }

    /// # Panics
    /// Before the binder is configured, and while it has a connection.
    pub fn get_mut(&mut self) -> &mut T {
        let plan = self.0.as_mut().and_then(Arc::get_mut);
        plan.expect("the runtime plans between configuring and connecting")
    }
}
