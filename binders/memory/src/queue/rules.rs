use std::{sync::Arc, time::Duration};

use streambind_exchanges::declaration::Arguments;

/// What a queue's arguments say.
#[derive(Default)]
pub(super) struct Rules {
    pub(super) ttl: Option<Duration>,
    /// How long the queue may have no consumer.
    pub(super) expires: Option<Duration>,
    pub(super) max_length: Option<usize>,
    /// Of the bodies.
    pub(super) max_bytes: Option<usize>,
    /// At those limits producers wait, and no message is dropped.
    pub(super) rejects: bool,
    pub(super) max_priority: u8,
    pub(super) is_single_active: bool,
    pub(super) dead_letters: Option<Arc<DeadLetters>>,
}

/// A dead-letter exchange.
pub(crate) struct DeadLetters {
    pub(crate) exchange: String,
    /// In place of each message's own.
    pub(crate) key: Option<String>,
}

impl Rules {
    pub(super) fn new(arguments: &Arguments) -> Self {
        let number = |name| u64::try_from(arguments.get(name)?.as_i64()?).ok();
        let text = |name| Some(arguments.get(name)?.as_str()?.to_owned());
        let dead_letters =
            |exchange| DeadLetters { exchange, key: text("x-dead-letter-routing-key") };
        Self {
            ttl: number("x-message-ttl").map(Duration::from_millis),
            expires: number("x-expires").map(Duration::from_millis),
            max_length: number("x-max-length").map(|limit| limit as usize),
            max_bytes: number("x-max-length-bytes").map(|limit| limit as usize),
            rejects: text("x-overflow").is_some_and(|overflow| overflow != "drop-head"),
            max_priority: number("x-max-priority").unwrap_or(0) as u8,
            is_single_active: arguments.get("x-single-active-consumer") == Some(&true.into()),
            dead_letters: text("x-dead-letter-exchange").map(dead_letters).map(Arc::new),
        }
    }
}

/// If not, it would expire or drop the messages that a rewind brings back.
pub(crate) fn can_replay(arguments: &Arguments) -> bool {
    let Rules { ttl, max_length, max_bytes, rejects, .. } = Rules::new(arguments);
    ttl.is_none() && (rejects || max_length.or(max_bytes).is_none())
}
