//! Exchanges, queues and bindings, as Spring's keys describe them. The binders `memory` and `rabbit`
//! both plan with these, so one file routes alike on each.
//!
//! The hidden modules are for those two, and are not a stable interface.

#[doc(hidden)]
pub mod declaration;
mod extras;
#[doc(hidden)]
pub mod headers;
#[doc(hidden)]
pub mod layouts;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod topology;

pub use extras::{ExchangeType, Topology};
