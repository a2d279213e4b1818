//! From files and the environment, through typed settings, to a plan of bindings.

mod binders;
mod cron;
mod fault;
mod functions;
mod input;
mod key;
mod partitions;
mod placeholder;
mod plan;
mod properties;
mod resolve;
mod schema;
mod section;
mod settings;
mod sources;
mod spring;
mod unserved;
mod value;
mod yaml;

pub(crate) use binders::binder_section;
pub(crate) use cron::Cron;
pub use fault::{ConfigError, Fault};
pub(crate) use functions::{ROUTER, Requests, Shape, Signature, stages_of};
pub(crate) use key::{is_port_name, relaxed_name};
pub(crate) use plan::{
    BackOff, Batching, BinderPlan, BreakerPlan, FunctionPlan, InputPlan, OutputPlan, Plan,
    Recoverer,
};
pub use plan::{InputDefaults, Recovery};
pub(crate) use properties::Properties;
pub(crate) use resolve::{Wishes, resolve};
pub use schema::{Key, Schema, Settings};
pub(crate) use section::Reader;
pub use section::Section;
pub use settings::AckMode;
pub(crate) use settings::{OnUnrouted, PollerSettings, ReconnectSettings, ShutdownSettings};
pub(crate) use sources::Origin;
pub(crate) use spring::refuse_wire_options;
pub use unserved::Unserved;
pub use value::{ByteSize, Count, FromSetting};

#[cfg(test)]
mod tests;
