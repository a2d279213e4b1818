use std::fmt;

/// Why a send through the bridge failed, and whether the message may have got through.
#[derive(Clone, thiserror::Error)]
#[error("cannot send to `{name}`: {cause}; {}", self.fate())]
pub struct SendError {
    kind: SendErrorKind,
    name: String,
    cause: String,
    pub(super) maybe_sent: bool,
    pub(super) confirmed: usize,
}

/// The kinds of [`SendError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendErrorKind {
    /// The name is neither an output binding nor a possible destination.
    UnknownName,
    /// The payload cannot be encoded.
    Encode,
    /// The broker will not take the message: it is too large, say, or unrouted under
    /// `on-unrouted: fail`. Or a middleware has refused it.
    Refused,
    /// The broker did not confirm within `producer.send-timeout`.
    Timeout,
    /// The app is stopping or has stopped.
    Stopped,
}

impl SendError {
    #[cold]
    pub(super) fn new(kind: SendErrorKind, name: &str, cause: impl fmt::Display) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            cause: cause.to_string(),
            maybe_sent: false,
            confirmed: 0,
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> SendErrorKind {
        self.kind
    }

    /// Whether a message that was not [`confirmed`](Self::confirmed) may reach the broker all the
    /// same. If so, send it again with the same id, so that consumers can tell the duplicate.
    pub fn maybe_sent(&self) -> bool {
        self.maybe_sent
    }

    /// How many of the first messages of a `send_all` the broker confirmed; 0 for `send`.
    pub fn confirmed(&self) -> usize {
        self.confirmed
    }

    fn fate(&self) -> String {
        match (self.confirmed, self.maybe_sent) {
            (0, false) => "nothing was sent".into(),
            (0, true) => "it is unknown what was sent".into(),
            (count, false) => {
                format!("the first {count} were confirmed, and the rest were not sent")
            }
            (count, true) => {
                format!("the first {count} were confirmed, and the fate of the rest is unknown")
            }
        }
    }
}

/// The same as `Display`, since `main` and `unwrap` print this.
impl fmt::Debug for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
