//! Closures and functions of any number of parameters.

use std::any::{TypeId, type_name};

use super::{Context, FromContext, FromMessage, Function, HandlerError, Needs, registry};

/// An async function whose parameters are a payload and then up to 12 extractors.
#[diagnostic::on_unimplemented(
    message = "this is not a handler",
    note = "a handler is async, and takes a payload and then extractors such as `State<T>`; give a closure's parameters their types"
)]
pub trait Handler<Parameters>: Send + Sync + 'static {
    /// What a call returns.
    type Future: Future + Send + 'static;

    #[doc(hidden)]
    fn needs() -> Needs;

    #[doc(hidden)]
    fn call(&self, cx: &Context<'_>) -> Result<Self::Future, HandlerError>;
}

/// An async function whose parameters are up to 12 extractors.
#[diagnostic::on_unimplemented(
    message = "this is not a supplier",
    note = "a supplier is async, and takes only extractors such as `State<T>`; give a closure's parameters their types"
)]
pub trait Supplier<Parameters>: Send + Sync + 'static {
    /// What a call returns.
    type Future: Future + Send + 'static;

    #[doc(hidden)]
    fn needs() -> Needs;

    #[doc(hidden)]
    fn call(&self, cx: &Context<'_>) -> Result<Self::Future, HandlerError>;
}

/// What [`AppBuilder::function`](crate::AppBuilder::function) takes: a function that has one of
/// the attribute macros, or a [`Function`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a function",
    note = "pass the name of a function that has `#[supplier]`, `#[function]` or `#[consumer]`, or a `Function`"
)]
pub trait IntoFunction<Marker> {
    /// An error holds the name of a function that has no attribute.
    #[doc(hidden)]
    fn into_function(self) -> Result<Function, &'static str>;
}

#[diagnostic::do_not_recommend]
impl IntoFunction<Function> for Function {
    fn into_function(self) -> Result<Function, &'static str> {
        Ok(self)
    }
}

macro_rules! into_function {
    ($($A:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<F: Fn($($A),*) -> R + 'static, R, $($A),*> IntoFunction<fn($($A),*) -> R> for F {
            fn into_function(self) -> Result<Function, &'static str> {
                registry::find(TypeId::of::<F>()).ok_or(type_name::<F>())
            }
        }
    };
}

macro_rules! callables {
    ($($A:ident)*) => {
        into_function!(P $($A)*);

        #[diagnostic::do_not_recommend]
        impl<F, Fut, P, $($A),*> Handler<(P, $($A,)*)> for F
        where
            F: Fn(P, $($A),*) -> Fut + Send + Sync + 'static,
            Fut: Future + Send + 'static,
            P: FromMessage,
            $($A: FromContext,)*
        {
            type Future = Fut;

            fn needs() -> Needs {
                let mut needs = Needs::default();
                P::declare(&mut needs);
                $($A::declare(&mut needs);)*
                needs
            }

            #[inline]
            fn call(&self, cx: &Context<'_>) -> Result<Fut, HandlerError> {
                Ok(self(P::from_message(cx)?, $($A::from_context(cx)?),*))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<F, Fut, $($A),*> Supplier<($($A,)*)> for F
        where
            F: Fn($($A),*) -> Fut + Send + Sync + 'static,
            Fut: Future + Send + 'static,
            $($A: FromContext,)*
        {
            type Future = Fut;

            #[allow(unused_mut, reason = "there may be no parameters")]
            fn needs() -> Needs {
                let mut needs = Needs::default();
                $($A::declare(&mut needs);)*
                needs
            }

            fn call(&self, _cx: &Context<'_>) -> Result<Fut, HandlerError> {
                Ok(self($($A::from_context(_cx)?),*))
            }
        }
    };
}

macro_rules! for_each_suffix {
    () => { callables!(); };
    ($first:ident $($rest:ident)*) => {
        callables!($first $($rest)*);
        for_each_suffix!($($rest)*);
    };
}

into_function!();
for_each_suffix!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12);
