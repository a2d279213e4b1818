//! What streambind's binders share, beyond the interface that they implement.

mod tls;
mod wildcard;

pub use tls::{Store, Tls};
pub use wildcard::matches;
