use std::fmt;

use crate::{config::ConfigError, observe::Problem};

/// Why an app did not start, or did not end well.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is wrong, or does not fit the functions. Nothing was connected.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A part of the app could not go on: a broker stayed away, say, or refused the credentials.
    #[error("{0}")]
    Failed(Problem),
    /// The app stopped with work undone. There is a line for each kind.
    #[error("the shutdown was not clean:{}", .0.iter().map(|line| format!("\n  - {line}")).collect::<String>())]
    Shutdown(Vec<String>),
}

/// The same as `Display`, since `main` and `unwrap` print this.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
