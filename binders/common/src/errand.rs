use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

/// A future that a publisher starts when it first needs the result, and polls until it has that.
pub struct Errand<T>(Option<Pin<Box<dyn Future<Output = T> + Send>>>);

impl<T> Default for Errand<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Errand<T> {
    /// Polls the running future, or else a new one from `start`.
    pub fn poll<F: Future<Output = T> + Send + 'static>(
        &mut self,
        cx: &mut Context<'_>,
        start: impl FnOnce() -> F,
    ) -> Poll<T> {
        let result = ready!(self.0.get_or_insert_with(|| Box::pin(start())).as_mut().poll(cx));
        self.0 = None;
        Poll::Ready(result)
    }
}
