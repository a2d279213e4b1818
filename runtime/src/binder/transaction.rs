use super::{BinderError, Envelope, Settlement, Target};

/// Settlements, and all that was sent on account of their messages. They take effect together or
/// not at all.
#[derive(Debug)]
#[non_exhaustive]
pub struct Transaction {
    /// At least one.
    pub settlements: Vec<Settlement>,
    /// Each target once, with its messages in order.
    pub sends: Vec<(Target, Vec<Envelope>)>,
}

/// Why a transaction did not commit.
#[derive(Debug)]
pub enum Aborted {
    /// The broker will not take one message. Nothing took effect, and another transaction may
    /// have the same settlements.
    Refused {
        /// An index into [`Transaction::sends`].
        target: usize,
        /// An index into that target's messages.
        message: usize,
        /// The cause.
        error: BinderError,
    },
    /// Nothing took effect, and the same transaction may pass later.
    Postponed(BinderError),
    /// It may or may not have taken effect. This ends the subscription.
    Failed(BinderError),
}

impl From<BinderError> for Aborted {
    fn from(error: BinderError) -> Self {
        Self::Failed(error)
    }
}
