//! The RabbitMQ binder of streambind, with Spring Cloud Stream's topology, names and headers.
//!
//! Programs get it through the `rabbit` feature of the `streambind` crate, and configure it as
//! `default-binder: rabbit`. It has no API of its own.

mod binder;
mod connection;
mod declare;
mod dial;
mod errors;
mod publisher;
mod returns;
mod route;
mod settings;
mod subscription;
mod suspects;
mod tls;
mod topology;
mod wire;

streambind_runtime::register_binder!("rabbit", binder::RabbitBinder, quiet = "lapin");
