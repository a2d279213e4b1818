//! Installs, starts and stops the real servers that tests and benchmarks need, on loopback.

mod certificates;
mod kafka;
mod ports;
mod process;
mod proxy;
mod rabbit;
mod rabbit_node;
pub mod shell;
pub mod spring;

pub use kafka::{Kafka, KafkaNode};
pub use process::Process;
pub use proxy::Proxy;
pub use rabbit::Rabbit;
pub use rabbit_node::RabbitNode;
