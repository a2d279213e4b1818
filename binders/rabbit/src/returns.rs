use foldhash::HashMap;
use lapin::{message::BasicReturnMessage, types::ShortString};

/// Returned messages that have yet to be matched with their confirms.
///
/// The client library attaches a return to whichever confirm comes next, which with several
/// messages in flight is often another's. So returns are matched here, by what they hold.
#[derive(Default)]
pub(crate) struct Returns(HashMap<Identity, usize>);

/// A message's id, routing key and length.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Identity(
    pub(crate) Option<ShortString>,
    pub(crate) ShortString,
    pub(crate) usize,
);

impl Returns {
    pub(crate) fn add(&mut self, returned: &BasicReturnMessage) {
        let identity = Identity(
            returned.properties.message_id().clone(),
            returned.routing_key.clone(),
            returned.data.len(),
        );
        *self.0.entry(identity).or_default() += 1;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this message was returned.
    pub(crate) fn take(&mut self, identity: &Identity) -> bool {
        match self.0.get_mut(identity) {
            None => return false,
            Some(1) => drop(self.0.remove(identity)),
            Some(count) => *count -= 1,
        }
        true
    }
}
