//! The `kafka` binder on a real Apache Kafka, and beside a real Spring Cloud Stream service.

mod cluster;
mod conformance;
mod faults;
#[path = "../support/mod.rs"]
mod support;
