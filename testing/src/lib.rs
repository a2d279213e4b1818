//! Tests for apps and handlers, with no server and no sleeps.
//!
//! [`TestApp`] runs the real app with its production configuration on the in-process broker.
//! [`TestApp::bridge_only`] and [`ack`] supply the parameters for calling a handler directly.

mod ack;
mod app;
mod batch;
mod dead_letter;

pub use ack::{AckProbe, ack};
pub use app::TestApp;
pub use batch::{BatchProbe, batch};
pub use dead_letter::DeadLetter;
pub use streambind_runtime::__private::Decision;
