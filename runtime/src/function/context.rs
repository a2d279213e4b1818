//! The parameters after the payload.

use std::{
    any::{Any, TypeId, type_name},
    ops::{Deref, DerefMut},
    sync::Arc,
};

use super::{Ack, AckCell, Failure, HandlerError};
use crate::{
    message::{CONTENT_TYPE, Envelope, Headers},
    output::StreamBridge,
};

/// A parameter that is made for each call: [`State`], [`StreamBridge`], [`Ack`], or your own.
///
/// ```
/// use streambind::{Context, FromContext, HandlerError};
///
/// struct Tenant(String);
///
/// impl FromContext for Tenant {
///     fn from_context(cx: &Context<'_>) -> Result<Self, HandlerError> {
///         let tenant = cx.headers().and_then(|headers| headers.get_str("tenant"));
///         tenant.map(|name| Self(name.into())).ok_or_else(|| HandlerError::reject("no tenant"))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be made from the context of a call",
    label = "not an extractor",
    note = "only a function's or consumer's first parameter is the payload; the others are `State<T>`, `StreamBridge`, `Ack` or a type that implements `FromContext`",
    note = "to share a value, pass it to `App::builder().state(..)` and take it as `State<T>`, where `T` is `Clone`"
)]
pub trait FromContext: Sized + Send + 'static {
    /// Makes the parameter. An error counts as the handler's.
    fn from_context(cx: &Context<'_>) -> Result<Self, HandlerError>;

    /// Says what start-up should check. An extractor that uses others calls theirs.
    fn declare(_needs: &mut Needs) {}
}

/// What a function's parameters need from the app.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub(super) states: Vec<(TypeId, &'static str)>,
    pub(super) acks: usize,
    pub(super) failure: bool,
}

/// What is known about one call of a function.
pub struct Context<'a> {
    pub(crate) scope: &'a Scope,
    /// `None` for a supplier.
    pub(crate) received: Option<Received<'a>>,
}

/// What stays the same from one call to the next.
pub(crate) struct Scope {
    pub(crate) binding: String,
    pub(crate) content_type: String,
    pub(crate) states: Arc<States>,
    pub(crate) bridge: StreamBridge,
}

#[derive(Clone, Copy)]
pub(crate) struct Received<'a> {
    pub(crate) envelope: &'a Envelope,
    pub(crate) attempt: u32,
    pub(crate) redelivered: bool,
    pub(crate) ack: Option<&'a Arc<AckCell>>,
    /// In a recoverer.
    pub(crate) failure: Option<&'a Failure>,
}

impl Context<'_> {
    /// The name of the input binding, or of a supplier's output.
    pub fn binding(&self) -> &str {
        &self.scope.binding
    }

    /// The headers of the message; `None` in a supplier.
    pub fn headers(&self) -> Option<&Headers> {
        self.received.map(|received| &received.envelope.headers)
    }

    #[inline]
    pub(super) fn received(&self) -> Result<Received<'_>, HandlerError> {
        self.received.ok_or_else(|| HandlerError::reject("a supplier has no message"))
    }

    #[inline]
    pub(super) fn content_type(&self) -> &str {
        self.headers()
            .and_then(|headers| headers.get_str(CONTENT_TYPE))
            .unwrap_or(&self.scope.content_type)
    }
}

/// The app's shared values, one of each type.
#[derive(Default)]
pub(crate) struct States(foldhash::HashMap<TypeId, Box<dyn Any + Send + Sync>>);

impl States {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.0.insert(TypeId::of::<T>(), Box::new(value));
    }

    pub(super) fn contains(&self, id: TypeId) -> bool {
        self.0.contains_key(&id)
    }
}

/// A clone of the value of type `T` that was passed to [`AppBuilder::state`](crate::AppBuilder::state).
#[derive(Clone, Copy, Debug, Default)]
pub struct State<T>(pub T);

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for State<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Clone + Send + Sync + 'static> FromContext for State<T> {
    #[inline]
    fn from_context(cx: &Context<'_>) -> Result<Self, HandlerError> {
        let value =
            cx.scope.states.0.get(&TypeId::of::<T>()).and_then(|value| value.downcast_ref::<T>());
        value
            .cloned()
            .map(Self)
            .ok_or_else(|| format!("the app has no state of type `{}`", type_name::<T>()).into())
    }

    fn declare(needs: &mut Needs) {
        needs.states.push((TypeId::of::<T>(), type_name::<T>()));
    }
}

impl FromContext for StreamBridge {
    #[inline]
    fn from_context(cx: &Context<'_>) -> Result<Self, HandlerError> {
        Ok(cx.scope.bridge.clone())
    }
}

impl FromContext for Ack {
    fn from_context(cx: &Context<'_>) -> Result<Self, HandlerError> {
        let cell = cx.received()?.ack.cloned();
        cell.map(Self::new)
            .ok_or_else(|| "an extractor that takes an `Ack` must call `Ack::declare`".into())
    }

    fn declare(needs: &mut Needs) {
        needs.acks += 1;
    }
}
