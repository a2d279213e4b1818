use std::fmt;

use streambind_runtime::{__private::harness, Ack};

use crate::Decision;

/// An [`Ack`] to pass to a handler, and a probe that tells what the handler did with it.
///
/// ```
/// use streambind::{prelude::*, testing};
///
/// #[consumer]
/// fn check(cents: u32, ack: Ack) {
///     if cents > 0 { ack.ack() } else { ack.reject() }
/// }
///
/// let (ack, probe) = testing::ack();
/// check(0, ack);
/// assert_eq!(probe.decision(), Some(testing::Decision::Reject));
/// ```
pub fn ack() -> (Ack, AckProbe) {
    let (ack, decision) = harness::ack();
    (ack, AckProbe(Box::new(decision)))
}

/// The other end of an [`ack`].
pub struct AckProbe(Box<dyn Fn() -> Option<Decision> + Send + Sync>);

impl AckProbe {
    /// What was done with the `Ack`; `None` while something still holds it.
    pub fn decision(&self) -> Option<Decision> {
        (self.0)()
    }
}

impl fmt::Debug for AckProbe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AckProbe").field(&self.decision()).finish()
    }
}
