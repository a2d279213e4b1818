use std::{fmt, ops::Deref, sync::Arc};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Context, FromMessage, HandlerError, Needs};
use crate::{
    codec::decode,
    message::{Envelope, Message},
};

/// Messages for one call, in order, each with its own headers. Taking it selects `batch-mode`.
///
/// It derefs to a slice of [`Message`]s, and is never empty. A message that cannot be decoded is
/// not in it, and goes to the recoverer alone. For a test, collect one from messages, or see
/// `testing::batch`.
///
/// ```
/// # use streambind::prelude::*;
/// #[consumer]
/// fn store(cents: Batch<i64>) {
///     for (index, amount) in cents.payloads().enumerate() {
///         if *amount < 0 {
///             cents.fail(index, HandlerError::reject("a negative amount"));
///         }
///     }
/// }
/// ```
pub struct Batch<T> {
    messages: Vec<Message<T>>,
    /// Each one's index among the gathered messages.
    places: Vec<usize>,
    pub(crate) failures: Failures,
}

/// By index among the gathered messages.
type Failures = Arc<Mutex<Vec<(usize, HandlerError)>>>;

/// A batch before it is decoded.
#[derive(Clone, Default)]
pub(crate) struct Gathered {
    pub(crate) messages: Vec<Envelope>,
    pub(crate) redelivered: Vec<bool>,
    pub(crate) failures: Failures,
}

impl<T> Batch<T> {
    /// Fails the message at `index` alone: it is retried and recovered as `error` says, and the
    /// others follow the handler's result. Call it before the handler returns, or uses its `Ack`.
    ///
    /// # Panics
    /// If the batch had no such index when the handler got it.
    pub fn fail(&self, index: usize, error: impl Into<HandlerError>) {
        self.failures.lock().push((self.places[index], error.into()));
    }

    /// The payloads.
    pub fn payloads(&self) -> impl ExactSizeIterator<Item = &T> {
        self.messages.iter().map(Message::payload)
    }

    /// Takes the messages out. [`fail`](Self::fail) still knows them by their indexes.
    pub fn take(&mut self) -> Vec<Message<T>> {
        std::mem::take(&mut self.messages)
    }
}

impl<T> Deref for Batch<T> {
    type Target = [Message<T>];

    fn deref(&self) -> &[Message<T>] {
        &self.messages
    }
}

impl<T> IntoIterator for Batch<T> {
    type Item = Message<T>;
    type IntoIter = std::vec::IntoIter<Message<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.messages.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Batch<T> {
    type Item = &'a Message<T>;
    type IntoIter = std::slice::Iter<'a, Message<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.messages.iter()
    }
}

impl<T> FromIterator<Message<T>> for Batch<T> {
    fn from_iter<I: IntoIterator<Item = Message<T>>>(messages: I) -> Self {
        let messages = Vec::from_iter(messages);
        Self { places: (0..messages.len()).collect(), messages, failures: Failures::default() }
    }
}

impl<T: fmt::Debug> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.messages.fmt(f)
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + Send + 'static> FromMessage for Batch<T> {
    fn from_message(cx: &Context<'_>) -> Result<Self, HandlerError> {
        let received = cx.received()?;
        let gathered = received.batch.ok_or("the input is not in `batch-mode`")?;
        let count = gathered.messages.len();
        let (mut messages, mut places) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (place, envelope) in gathered.messages.iter().enumerate() {
            match decode(envelope, &cx.scope.format, HandlerError::reject) {
                Ok(payload) => {
                    let redelivered = gathered.redelivered[place];
                    messages.push(Message::received(
                        payload,
                        envelope,
                        received.attempt,
                        redelivered,
                    ));
                    places.push(place);
                }
                Err(error) => gathered.failures.lock().push((place, error)),
            }
        }
        if messages.is_empty() {
            return Err(HandlerError::reject("no message of the batch could be decoded"));
        }
        Ok(Self { messages, places, failures: gathered.failures.clone() })
    }

    fn declare(needs: &mut Needs) {
        needs.input::<T>(true);
    }
}
