//! Wiring, supervision and shutdown.

mod builder;
pub(crate) mod check;
mod error;
mod feedback;
pub(crate) mod harness;
mod leftovers;
mod prepare;
mod process;
mod running;
mod shutdown;
mod summary;
mod switches;
mod wiring;

pub use builder::{App, AppBuilder};
pub use error::Error;
pub use running::RunningApp;
