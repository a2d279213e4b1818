//! Health and counts, for every other part to report into.

mod health;
mod metrics;

pub(crate) use health::{Condition, Monitor};
pub use health::{Health, Problem};
pub use metrics::Metrics;

/// The text of a caught panic.
pub(crate) fn panic_text(panic: &(dyn std::any::Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}
