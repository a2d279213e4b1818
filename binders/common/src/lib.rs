//! What streambind's binders share, beyond the interface that they implement.

mod planned;
mod tls;
mod wildcard;

pub use planned::{Planned, no_client};
pub use tls::{Store, Tls};
pub use wildcard::matches;
