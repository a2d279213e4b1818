//! How the macros sort results by type.
//!
//! `Result`, `Option` and `Vec` are themselves `Serialize`, so no set of trait impls can tell them
//! from payloads. Method lookup can: where a [`Sorter`] has an inherent method for a type, that
//! wins over the trait method that serves all others. Each step peels one layer.

use std::marker::PhantomData;

use futures_util::{Stream, StreamExt, stream};

use super::{FromContext, FromMessage, Function, HandlerError, Outputs, Results, Supplier};
use crate::message::Message;

/// Chooses each step for a value of type `T`.
pub struct Sorter<T>(PhantomData<fn(T)>);

/// The sorter for `value`.
#[inline]
pub fn sorter<T>(_value: &T) -> Sorter<T> {
    Sorter(PhantomData)
}

/// Each step, for a type that is not special to it.
pub trait Plain<T>: Sized {
    /// Peels a `Result`.
    #[inline]
    fn result(self, value: T) -> Result<T, HandlerError> {
        Ok(value)
    }

    /// Peels an `Option`.
    #[inline]
    fn option(self, value: T) -> Option<T> {
        Some(value)
    }

    /// Makes outputs of what is left.
    #[inline]
    fn outputs(self, value: T) -> Outputs<T> {
        Outputs::value(value)
    }

    /// Makes a stream of what a supplier returned.
    fn items(self, value: T) -> Supplied<stream::Iter<std::array::IntoIter<T, 1>>, true> {
        Supplied(stream::iter([value]))
    }
}

impl<T> Plain<T> for Sorter<T> {}

#[expect(missing_docs, reason = "each is the special case of a method of `Plain`")]
mod special {
    use super::*;

    impl<T, E> Sorter<Result<T, E>> {
        #[inline]
        pub fn result(self, value: Result<T, E>) -> Result<T, HandlerError>
        where
            E: Fails,
        {
            value.map_err(E::into_handler_error)
        }
    }

    impl<T> Sorter<Option<T>> {
        #[inline]
        pub fn option(self, value: Option<T>) -> Option<T> {
            value
        }
    }

    impl<T> Sorter<Message<T>> {
        #[inline]
        pub fn outputs(self, value: Message<T>) -> Outputs<T> {
            Outputs::message(value)
        }
    }

    impl<T> Sorter<Vec<Message<T>>> {
        #[inline]
        pub fn outputs(self, value: Vec<Message<T>>) -> Outputs<T> {
            Outputs::messages(value)
        }
    }

    impl<T> Sorter<Outputs<T>> {
        #[inline]
        pub fn outputs(self, value: Outputs<T>) -> Outputs<T> {
            value
        }
    }

    impl Sorter<()> {
        pub fn outputs<U: Something>(self, _: U) -> Outputs<()> {
            Outputs::none()
        }
    }

    impl<S: Stream> Sorter<S> {
        pub fn items(self, value: S) -> Supplied<S, false> {
            Supplied(value)
        }
    }
}

/// A supplier's items, and whether it is polled for more.
pub struct Supplied<S, const POLLED: bool>(S);

impl<S: Stream, const POLLED: bool> Supplied<S, POLLED> {
    /// Sorts each item.
    pub fn map<U, F: FnMut(S::Item) -> U>(self, sort: F) -> Supplied<stream::Map<S, F>, POLLED> {
        Supplied(self.0.map(sort))
    }
}

/// [`Function::supplier`] or [`Function::stream`], as the type of the result says.
pub fn supplier<S, A, I, R, const POLLED: bool>(name: &str, supplier: S) -> Function
where
    S: Supplier<A, Future: Future<Output = Result<Supplied<I, POLLED>, HandlerError>>>,
    I: Stream<Item = Result<R, HandlerError>> + Send + 'static,
    R: Results,
{
    Function::supplying(name.to_owned(), supplier, POLLED, |supplied| supplied.0)
}

/// Makes the compiler say which value keeps a call from moving between threads.
#[inline(always)]
pub fn sendable<F: Future + Send>(call: F) -> F {
    call
}

// The traits below exist for their error messages.

/// The error of a handler's `Result`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a handler's error",
    label = "not an error",
    note = "use `HandlerError`, `anyhow::Error`, `String`, or a type that implements `std::error::Error + Send + Sync`"
)]
pub trait Fails {
    /// Converts it.
    fn into_handler_error(self) -> HandlerError;
}

#[diagnostic::do_not_recommend]
impl<E: Into<HandlerError>> Fails for E {
    fn into_handler_error(self) -> HandlerError {
        self.into()
    }
}

/// What a function over `Inputs` returns, inside any `Result`.
#[diagnostic::on_unimplemented(
    message = "a function over `Inputs` must return a `Stream`, not `{Self}`",
    label = "not a stream",
    note = "each item says that the inputs dropped so far are dealt with; in a consumer, an item is `()` or `Result<(), E>`"
)]
pub trait Streaming {
    /// The stream's.
    type Item;

    /// Sorts each item.
    fn sorted<U>(self, sort: impl FnMut(Self::Item) -> U)
    -> Supplied<impl Stream<Item = U>, false>;
}

#[diagnostic::do_not_recommend]
impl<S: Stream> Streaming for S {
    type Item = S::Item;

    fn sorted<U>(self, sort: impl FnMut(S::Item) -> U) -> Supplied<impl Stream<Item = U>, false> {
        Supplied(self.map(sort))
    }
}

/// Implemented for no type.
#[diagnostic::on_unimplemented(
    message = "this function returns nothing to send",
    label = "no payload",
    note = "return a payload, or make it a `#[consumer]`"
)]
pub trait Something {}

/// What a consumer returns, inside any `Result`.
#[diagnostic::on_unimplemented(
    message = "a consumer has no output to send `{Self}` to",
    label = "expected `()` or `Result<(), E>`",
    note = "make it a `#[function]` to send the result"
)]
pub trait Nothing {}

#[diagnostic::do_not_recommend]
impl Nothing for () {}

/// Accepts a consumer's result.
#[inline]
pub fn nothing(_: impl Nothing) {}

/// `T`, if it can be a first parameter.
pub type First<T> = <T as IsFirst>::Same;

/// `T`, if it can be a later parameter.
pub type Later<T> = <T as IsLater>::Same;

/// See [`First`].
pub trait IsFirst {
    /// `Self`.
    type Same;
}

impl<T: FromMessage> IsFirst for T {
    type Same = T;
}

/// See [`Later`].
pub trait IsLater {
    /// `Self`.
    type Same;
}

impl<T: FromContext> IsLater for T {
    type Same = T;
}
