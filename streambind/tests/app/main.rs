//! Whole apps, through the public API. Most run on a paused clock.

mod acks;
mod bridge;
mod concurrency;
mod kit;
mod matrix;
mod memory;
mod outputs;
mod parameters;
mod reconnection;
mod results;
mod retry;
mod shutdown;
mod start_up;
mod suppliers;
mod support;
