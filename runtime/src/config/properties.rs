//! All files layered into one flat map, with the environment on top.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
    path::Path,
};

use config::{Config, Map, Source, Value};

use super::{
    ConfigError, Fault,
    key::{self, ROOT},
    sources::{self, Origin},
};

/// One key and its value, both as written.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) place: String,
    pub(super) key: String,
    pub(super) text: String,
}

impl Entry {
    pub(super) fn fault(&self, message: impl Into<String>) -> Fault {
        Fault { key: Some(self.key.clone()), ..Fault::at(&self.place, message) }
    }

    /// Whether the key was written under our own prefix, where an unknown key is an error.
    pub(super) fn is_strict(&self) -> bool {
        key::fold(&self.key).starts_with(ROOT)
    }
}

#[derive(Default)]
pub(crate) struct Properties {
    /// By canonical key.
    files: BTreeMap<String, Entry>,
    /// By [`key::variable`].
    variables: BTreeMap<String, Entry>,
    /// By exact name.
    environment: HashMap<String, String>,
}

impl Properties {
    /// Reads `origins`, or without any, the files found from the working directory; and then
    /// `overrides`.
    pub(crate) fn load(
        origins: &[Origin],
        overrides: Option<&Origin>,
    ) -> Result<Self, ConfigError> {
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::load_from(origins, overrides, Path::new(""), environment.collect())
    }

    pub(super) fn load_from(
        origins: &[Origin],
        overrides: Option<&Origin>,
        base: &Path,
        environment: HashMap<String, String>,
    ) -> Result<Self, ConfigError> {
        let origins = if origins.is_empty() { sources::search(base) } else { origins.to_vec() };
        let (mut layers, mut faults) = (Vec::new(), Vec::new());
        for origin in origins.iter().chain(overrides) {
            match origin.read() {
                Ok(documents) => layers.extend(documents.into_iter().map(Layer)),
                Err(fault) => faults.push(fault),
            }
        }
        // Compose files and charts often set a variable to nothing, which must erase no setting.
        let variables =
            environment.iter().filter(|(_, text)| !text.trim().is_empty()).map(|(name, text)| {
                let entry =
                    Entry { place: "environment".into(), key: name.clone(), text: text.clone() };
                (key::variable(name), entry)
            });
        let properties =
            Self { files: merge(layers)?, variables: variables.collect(), environment };
        if origins.is_empty() && properties.variables_under(ROOT).next().is_none() {
            faults.push(sources::nothing_found(base));
        }
        if properties.under(ROOT).next().is_none() {
            let is_near = |key: &str| {
                strsim::osa_distance(key.split('.').next().unwrap_or_default(), ROOT) <= 2
            };
            let misspelt = properties.files.iter().find(|(key, _)| is_near(key));
            faults.extend(misspelt.map(|(_, entry)| {
                entry.fault(format!("nothing is configured; did you mean `{ROOT}`?"))
            }));
        }
        if faults.is_empty() { Ok(properties) } else { Err(ConfigError(faults)) }
    }

    /// The entry that decides a canonical key.
    pub(super) fn get(&self, key: &str) -> Option<&Entry> {
        self.variables.get(&key.replace('.', "")).or_else(|| self.files.get(key))
    }

    /// The unresolved text that `${name}` stands for.
    pub(super) fn placeholder(&self, name: &str) -> Option<&str> {
        let relaxed = || self.get(&key::canonical(name)).map(|entry| &entry.text);
        self.environment.get(name).or_else(relaxed).map(String::as_str)
    }

    /// The files' entries at or below a canonical key.
    pub(super) fn under<'a>(
        &'a self,
        prefix: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        // `/` sorts right after `.`, and before every letter and digit.
        let range = self.files.range(prefix.to_owned()..format!("{prefix}/"));
        range.map(|(key, entry)| (key.as_str(), entry))
    }

    /// The environment variables that may lie below a canonical key.
    pub(super) fn variables_under<'a>(
        &'a self,
        prefix: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let prefix = prefix.replace('.', "");
        self.variables
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded))
            .take_while(move |(name, _)| name.starts_with(&prefix))
            .map(|(name, entry)| (name.as_str(), entry))
    }
}

/// One document. Its keys stay flat, since Spring lets `a.b` and `a.b.c` both have a value. So
/// they go to `config` with `_`, which no canonical key holds, for each dot.
#[derive(Clone, Debug)]
struct Layer(Vec<Entry>);

/// Parts the place from the written key in a [`Value`]'s origin. No path can hold it.
const SEPARATOR: char = '\0';

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    /// Folds `key[0]`, `key[1]` into one list, so that a higher layer replaces the list whole.
    fn collect(&self) -> Result<Map<String, Value>, config::ConfigError> {
        let mut entries = Map::<String, Entry>::new();
        for entry in &self.0 {
            let item = entry.key.strip_suffix(']').and_then(|key| key.rsplit_once('['));
            let item = item.filter(|(_, index)| index.parse::<u32>().is_ok());
            let canonical = key::canonical(item.map_or(&entry.key, |(list, _)| list));
            match (item, entries.get_mut(&canonical)) {
                (Some(_), Some(list)) => list.text.extend([",", &entry.text]),
                (Some((list, _)), None) => {
                    entries.insert(canonical, Entry { key: list.to_owned(), ..entry.clone() });
                }
                (None, _) => {
                    entries.insert(canonical, entry.clone());
                }
            }
        }
        let value = |Entry { place, key, text }| {
            Value::new(Some(&format!("{place}{SEPARATOR}{key}")), text)
        };
        Ok(entries.into_iter().map(|(key, entry)| (key.replace('.', "_"), value(entry))).collect())
    }
}

fn merge(layers: Vec<Layer>) -> Result<BTreeMap<String, Entry>, Fault> {
    let merged =
        layers.into_iter().fold(Config::builder(), |builder, layer| builder.add_source(layer));
    let table = merged.build().and_then(|config| config.collect());
    let entry = |value: Value| {
        let (place, key) = value.origin().and_then(|o| o.split_once(SEPARATOR)).unwrap_or_default();
        Entry { place: place.to_owned(), key: key.to_owned(), text: value.to_string() }
    };
    let table = table.map_err(|error| Fault::new(error.to_string()))?;
    Ok(table.into_iter().map(|(key, value)| (key.replace('_', "."), entry(value))).collect())
}
