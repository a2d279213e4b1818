//! The in-process broker of streambind, and its binder, `memory`.
//!
//! It behaves as a server would: messages are encoded, each group has a bounded queue, and what a
//! consumer has not acknowledged returns when it goes. Each app has its own broker unless it is
//! given a shared [`Broker`].

mod binder;
mod broker;
mod connection;
mod publisher;
mod queue;
mod settings;
mod subscription;

pub use binder::MemoryBinder;
pub use broker::{Broker, QueueStats};

streambind_runtime::register_binder!("memory", MemoryBinder);
