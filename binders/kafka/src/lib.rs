//! The Kafka binder of streambind, with Spring Cloud Stream's topics, keys and headers.
//!
//! Programs get it through the `kafka` feature of the `streambind` crate, and configure it as
//! `default-binder: kafka`. It has no API of its own.

mod binder;
mod client;
mod connection;
mod inspect;
mod pace;
mod pool;
mod producer;
mod provision;
mod publisher;
mod route;
mod settings;
mod subscription;
mod topics;
mod wire;

streambind_runtime::register_binder!("kafka", binder::KafkaBinder);
