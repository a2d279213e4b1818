//! The in-process broker of streambind, and its binder, `memory`.
//!
//! It routes as RabbitMQ does, and behaves as a server would: messages are encoded, queues are
//! bounded, and what a consumer has not acknowledged returns when it goes. With a `data-dir`, what
//! it has confirmed outlives the process. Each app has its own unless it is given a shared [`Broker`].

mod agenda;
mod binder;
mod broker;
mod connection;
mod exchange;
mod node;
mod publisher;
mod queue;
mod run;
mod session;
mod settings;
mod store;
mod subscription;

pub use binder::MemoryBinder;
pub use broker::{Broker, ConnectionEvent, QueueStats};
#[doc(hidden)]
pub use publisher::TEST_INPUT;

streambind_runtime::register_binder!("memory", MemoryBinder);
