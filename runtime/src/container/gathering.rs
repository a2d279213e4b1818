use std::{future::pending, pin::Pin, time::Duration};

use tokio::time::{Sleep, sleep};

/// How long a batch that is not full has waited. The wait starts with its first message, and later
/// ones do not start it again.
#[derive(Default)]
pub(super) enum Gathering {
    #[default]
    Empty,
    Waiting(Pin<Box<Sleep>>),
    Due,
}

impl Gathering {
    /// Notes how many messages wait.
    pub(super) fn note(&mut self, waiting: usize, timeout: Duration) {
        match self {
            _ if waiting == 0 => *self = Self::Empty,
            Self::Empty if timeout.is_zero() => *self = Self::Due,
            Self::Empty => *self = Self::Waiting(Box::pin(sleep(timeout))),
            Self::Waiting(_) | Self::Due => {}
        }
    }

    pub(super) fn is_due(&self) -> bool {
        matches!(self, Self::Due)
    }

    /// Resolves when it becomes due. Cancel safe.
    pub(super) async fn ripen(&mut self) {
        let Self::Waiting(timer) = self else { return pending().await };
        timer.await;
        *self = Self::Due;
    }
}
