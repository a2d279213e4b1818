//! Which documents apply, and in what order: Spring Boot's locations, imports and profiles.

mod activation;
mod java;
mod loader;
mod location;
mod profiles;
mod resource;
mod slips;
mod yaml;

use std::path::PathBuf;

pub(super) use loader::load;
#[cfg(test)]
pub(super) use profiles::holds;

use super::{Fault, entry::Layer};

/// What the program says about where its configuration is.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    /// Lowest precedence first. With none, files are searched for.
    pub(crate) origins: Vec<Origin>,
    /// In place of `spring.profiles.active`.
    pub(crate) profiles: Vec<String>,
    /// YAML that outranks every file.
    pub(crate) overrides: Option<String>,
    /// The app is to run elsewhere, so what is missing here is only a warning.
    pub(crate) is_rehearsal: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    File(PathBuf),
    Yaml(String),
}

#[derive(Default)]
pub(crate) struct Loaded {
    /// Lowest precedence first, as are the files.
    pub(super) layers: Vec<Layer>,
    pub(crate) files: Vec<String>,
    /// Those that are active, without the default one.
    pub(crate) profiles: Vec<String>,
    pub(super) warnings: Vec<Fault>,
    /// The fault, unless the environment has settings.
    pub(super) nothing_found: Option<Fault>,
}
