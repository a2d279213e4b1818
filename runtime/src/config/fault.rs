use std::fmt;

/// One thing that is wrong with a configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// `file:line`, or `environment`, where the fault has one place.
    pub place: Option<String>,
    /// The key as it was written, where the fault has one.
    pub key: Option<String>,
    /// What is wrong, and how to mend it.
    pub message: String,
}

impl Fault {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { place: None, key: None, message: message.into() }
    }

    /// The file and line, for sorting.
    pub(super) fn position(&self) -> Option<(String, u32)> {
        let (file, line) = self.place.as_ref()?.rsplit_once(':')?;
        Some((file.to_owned(), line.parse().ok()?))
    }

    pub(super) fn at(place: impl Into<String>, message: impl Into<String>) -> Self {
        Self { place: Some(place.into()), ..Self::new(message) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in [&self.place, &self.key].into_iter().flatten() {
            write!(f, "{part}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Every fault that keeps an app from starting.
#[derive(Clone, Debug)]
pub struct ConfigError(pub(super) Vec<Fault>);

impl ConfigError {
    /// The faults: at least one.
    pub fn faults(&self) -> &[Fault] {
        &self.0
    }
}

impl From<Fault> for ConfigError {
    fn from(fault: Fault) -> Self {
        Self(vec![fault])
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the configuration is not valid:")?;
        self.0.iter().try_for_each(|fault| write!(f, "\n  - {fault}"))
    }
}

impl std::error::Error for ConfigError {}

/// The end of a message that offers the candidate nearest to `written`, if one is near.
pub(super) fn did_you_mean<'a>(
    written: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    // Each of many long names is compared with many others.
    let is_short = |name: &&str| name.len() <= 200;
    let Some(written) = Some(written).filter(is_short).map(super::key::fold) else {
        return String::new();
    };
    candidates
        .into_iter()
        .take(100)
        .filter(is_short)
        .map(|name| (strsim::osa_distance(&written, &super::key::fold(name)), name))
        .filter(|(distance, _)| *distance <= 1 + written.len() / 4)
        .min()
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}
