use std::{fmt, sync::Arc};

/// A failure of the broker. Its text names the cause, and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct BinderError {
    kind: ErrorKind,
    message: Arc<str>,
}

/// What a [`BinderError`] means for the next attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// It did not happen, and may work later: a lost connection, a full queue.
    Transient,
    /// It may have happened, and may work later: a message sent and never confirmed.
    Unknown,
    /// The broker will not take this one message or name: too large, illegal.
    Refused,
    /// Nothing will work until a person acts: wrong credentials, a missing permission.
    Fatal,
}

impl BinderError {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    /// What the error means for the next attempt.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn may_pass(&self) -> bool {
        matches!(self.kind, ErrorKind::Transient | ErrorKind::Unknown)
    }
}
