//! Whole apps, through the public API. Most run on a paused clock.

mod acks;
mod batches;
mod breaker;
mod bridge;
mod codecs;
mod composition;
mod concurrency;
mod control;
mod kit;
mod matrix;
mod memory;
mod middleware;
mod outputs;
mod parameters;
mod partitions;
mod polls;
mod ports;
mod reconnection;
mod results;
mod retry;
mod routing;
mod shutdown;
mod start_up;
mod streams;
mod suppliers;
mod support;
