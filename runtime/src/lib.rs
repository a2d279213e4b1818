//! The runtime of streambind. Programs use it through the `streambind` crate.
//!
//! A module uses only those that are declared before it.

mod message;

mod codec;

mod expression;

mod config;

mod observe;

pub mod binder;

mod link;

mod output;

mod function;

mod container;

mod supplier;

mod app;

pub use app::{App, AppBuilder, Error, RunningApp};
pub use bytes::Bytes;
pub use config::{ConfigError, Fault};
pub use function::{
    Ack, Context, ErrorMessage, FromContext, FromMessage, Function, Handler, HandlerError,
    IntoFunction, Needs, Outputs, Payload, State, Supplier,
};
pub use message::{HeaderValue, Headers, IntoMessage, Message, MessageId};
pub use observe::{Health, Metrics, Problem};
pub use output::{Receipt, SendError, SendErrorKind, StreamBridge};

/// For the macros and the test kit. Not a stable interface.
#[doc(hidden)]
pub mod __private {
    pub use inventory;
    pub use linkme;

    pub use crate::function::{
        Decision,
        blocking::blocking,
        registry::{FUNCTIONS, Registration},
        results::*,
    };

    pub mod harness {
        pub use crate::app::harness::{
            ack, binder, bridge_only, connection, destination, idle, sources, under_test,
        };
        pub use crate::codec::decode_message as decode;
    }
}
