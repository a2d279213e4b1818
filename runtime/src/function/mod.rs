//! Functions: their parameters, their results, and the form in which the runtime calls them.

mod ack;
pub(crate) mod blocking;
mod context;
mod error;
mod handler;
mod invoke;
mod outputs;
mod payload;
pub(crate) mod registry;
pub(crate) mod results;

use std::{fmt, sync::Arc};

pub(crate) use ack::AckCell;
pub use ack::{Ack, Decision};
pub use context::{Context, FromContext, Needs, State};
pub(crate) use context::{Received, Scope, States};
pub use error::HandlerError;
pub(crate) use error::{Advice, Failure};
use futures_util::{Stream, stream};
pub use handler::{Handler, IntoFunction, Supplier};
pub(crate) use invoke::{Invoker, Items, Supply};
pub use outputs::{Outputs, Payload};
pub use payload::{ErrorMessage, FromMessage};
use serde::Serialize;

use crate::config::{Shape, Signature};

/// A named supplier, function or consumer, made from a closure.
///
/// The attribute macros make these from plain functions. A closure takes the same parameters,
/// and returns the one form that the macros bring every result to.
///
/// ```
/// use streambind::{App, Function, Outputs};
///
/// let shout = Function::function("shout", |text: String| async move {
///     Ok(Outputs::value(text.to_uppercase()))
/// });
/// let app = App::builder().function(shout);
/// ```
#[derive(Clone)]
pub struct Function {
    pub(crate) name: String,
    pub(crate) needs: Needs,
    pub(crate) body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    Handler { has_output: bool, invoker: Arc<dyn Fn() -> Box<dyn Invoker> + Send + Sync> },
    Supplier { is_polled: bool, supply: Supply },
}

impl Function {
    /// Takes messages from `<name>-in-0`, and sends its results to `<name>-out-0`.
    #[expect(clippy::self_named_constructors, reason = "the three shapes have Spring's names")]
    pub fn function<H, A, T>(name: impl Into<String>, handler: H) -> Self
    where
        H: Handler<A, Future: Future<Output = Result<Outputs<T>, HandlerError>>>,
        A: 'static,
        T: Payload,
    {
        Self::handler(name.into(), handler, true, |outputs| outputs)
    }

    /// Takes messages from `<name>-in-0`.
    pub fn consumer<H, A>(name: impl Into<String>, handler: H) -> Self
    where
        H: Handler<A, Future: Future<Output = Result<(), HandlerError>>>,
        A: 'static,
    {
        Self::handler(name.into(), handler, false, |()| Outputs::<()>::none())
    }

    /// Is called at each poll, and sends its results to `<name>-out-0`.
    pub fn supplier<S, A, T>(name: impl Into<String>, supplier: S) -> Self
    where
        S: Supplier<A, Future: Future<Output = Result<Outputs<T>, HandlerError>>>,
        T: Payload + Send,
    {
        Self::supplying(name.into(), supplier, true, |outputs| stream::iter([Ok(outputs)]))
    }

    /// Is called once, and sends each item of its stream to `<name>-out-0` as fast as the broker
    /// takes them.
    pub fn stream<S, A, I, T>(name: impl Into<String>, supplier: S) -> Self
    where
        S: Supplier<A, Future: Future<Output = Result<I, HandlerError>>>,
        I: Stream<Item = Result<Outputs<T>, HandlerError>> + Send + 'static,
        T: Payload,
    {
        Self::supplying(name.into(), supplier, false, |items| items)
    }

    fn handler<H, A, R, T>(
        name: String,
        handler: H,
        has_output: bool,
        outputs: impl Fn(R) -> Outputs<T> + Copy + Send + Sync + 'static,
    ) -> Self
    where
        H: Handler<A, Future: Future<Output = Result<R, HandlerError>>>,
        A: 'static,
        T: Serialize,
    {
        let handler = Arc::new(handler);
        let invoker = Arc::new(move || invoke::invoker(handler.clone(), outputs));
        Self { name, needs: H::needs(), body: Body::Handler { has_output, invoker } }
    }

    pub(crate) fn supplying<S, A, R, I, T>(
        name: String,
        supplier: S,
        is_polled: bool,
        items: fn(R) -> I,
    ) -> Self
    where
        S: Supplier<A, Future: Future<Output = Result<R, HandlerError>>>,
        R: 'static,
        I: Stream<Item = Result<Outputs<T>, HandlerError>> + Send + 'static,
        T: Payload,
    {
        Self {
            name,
            needs: S::needs(),
            body: Body::Supplier { is_polled, supply: invoke::supply(supplier, items) },
        }
    }

    /// Requires a function or a consumer.
    pub(crate) fn invoker(&self) -> Box<dyn Invoker> {
        match &self.body {
            Body::Handler { invoker, .. } => invoker(),
            Body::Supplier { .. } => unreachable!("the plan gives a supplier no input"),
        }
    }

    pub(crate) fn signature(&self) -> Signature {
        let shape = match self.body {
            Body::Supplier { .. } => Shape::Supplier,
            Body::Handler { has_output: true, .. } => Shape::Function,
            Body::Handler { .. } if self.needs.failure => Shape::Recoverer,
            Body::Handler { .. } => Shape::Consumer,
        };
        Signature { name: self.name.clone(), shape, takes_ack: self.needs.acks > 0 }
    }

    /// What keeps the function from running with `states`.
    pub(crate) fn faults(&self, states: &States) -> Vec<String> {
        let name = &self.name;
        let missing = self.needs.states.iter().filter(|(id, _)| !states.contains(*id));
        let mut faults: Vec<_> = missing
            .map(|(_, ty)| {
                format!("`{name}` takes `State<{ty}>`; pass one to `App::builder().state(..)`")
            })
            .collect();
        let shape = self.signature().shape;
        if self.needs.acks > usize::from(matches!(shape, Shape::Function | Shape::Consumer)) {
            faults.push(format!("`{name}` takes an `Ack` for which it has no input to settle"));
        }
        if self.needs.failure && shape != Shape::Recoverer {
            faults.push(format!("`{name}` takes an `ErrorMessage`, so it must be a consumer"));
        }
        faults
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").field("name", &self.name).finish_non_exhaustive()
    }
}
