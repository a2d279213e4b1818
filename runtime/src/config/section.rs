//! Typed reads that collect their faults instead of stopping at the first.

use std::{cell::RefCell, collections::BTreeMap};

use foldhash::{HashMap, HashSet};

use super::{
    ConfigError, Fault, FromSetting, Properties, Settings,
    key::{self, ROOT},
    placeholder,
    properties::Entry,
};

use crate::expression::{Closures, Expression, Root};

pub(crate) struct Reader {
    pub(super) properties: Properties,
    closures: Closures,
    findings: RefCell<Findings>,
}

#[derive(Default)]
struct Findings {
    faults: Vec<Fault>,
    warnings: Vec<Fault>,
    /// A default that many bindings read is reported once.
    reported: HashSet<String>,
    /// By key as written, so that `${random.uuid}` has one value however often it is read.
    resolved: HashMap<String, String>,
}

impl Reader {
    pub(crate) fn new(properties: Properties, closures: Closures) -> Self {
        Self { properties, closures, findings: RefCell::default() }
    }

    /// Everything below `streambind`.
    pub(crate) fn root(&self) -> Section<'_> {
        Section { reader: self, paths: vec![ROOT.to_owned()] }
    }

    pub(crate) fn fail(&self, fault: Fault) {
        let findings = &mut *self.findings.borrow_mut();
        findings.faults.extend(findings.reported.insert(fault.to_string()).then_some(fault));
    }

    pub(crate) fn warn(&self, fault: Fault) {
        let findings = &mut *self.findings.borrow_mut();
        findings.warnings.extend(findings.reported.insert(fault.to_string()).then_some(fault));
    }

    /// An error under our prefix. Spring ignores such a key, so under its prefixes a warning.
    pub(super) fn reject_unknown(&self, entry: &Entry, message: String) {
        if entry.is_strict() {
            self.fail(entry.fault(message))
        } else {
            self.warn(entry.fault(message))
        }
    }

    pub(super) fn has_read(&self, entry: &Entry) -> bool {
        self.findings.borrow().resolved.contains_key(&entry.key)
    }

    /// Logs the warnings, which may explain a fault. Returns them, or the faults if there are any.
    pub(crate) fn finish(&self) -> Result<Vec<Fault>, ConfigError> {
        let Findings { mut faults, mut warnings, .. } = self.findings.take();
        faults.sort_by_cached_key(Fault::position);
        warnings.sort_by_cached_key(Fault::position);
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if faults.is_empty() { Ok(warnings) } else { Err(ConfigError(faults)) }
    }

    /// The entry's text with its placeholders resolved; empty after a fault.
    pub(super) fn text(&self, entry: &Entry) -> String {
        if let Some(text) = self.findings.borrow().resolved.get(&entry.key) {
            return text.clone();
        }
        let text = placeholder::resolve(&entry.text, &self.properties).unwrap_or_else(|why| {
            self.fail(entry.fault(why));
            String::new()
        });
        if text.contains(char::REPLACEMENT_CHARACTER) {
            self.fail(entry.fault("the value is not UTF-8; save the file as UTF-8"));
        }
        self.findings.borrow_mut().resolved.insert(entry.key.clone(), text.trim().to_owned());
        text.trim().to_owned()
    }
}

/// A part of the configuration, from which a binder reads its settings.
///
/// A bad value is recorded as a fault with its file, line and key, and reads as absent. Start-up
/// fails once everything has been read, and lists all faults.
#[derive(Clone)]
pub struct Section<'a> {
    reader: &'a Reader,
    /// Canonical keys; the first that has a leaf decides it.
    paths: Vec<String>,
}

impl<'a> Section<'a> {
    /// The part below `path`.
    #[must_use]
    pub fn at(&self, path: &str) -> Self {
        let below: Vec<_> = key::segments(path).into_iter().map(key::fold).collect();
        let paths = self.paths.iter().map(|above| format!("{above}.{}", below.join(".")));
        Self { reader: self.reader, paths: paths.collect() }
    }

    /// The part below a name that the user chose, which may hold dots.
    #[must_use]
    pub fn named(&self, name: &str) -> Self {
        self.at(&key::fold(name))
    }

    /// From the root, the settings that a binding has on any binder, over the defaults.
    #[must_use]
    pub fn binding(&self, name: &str) -> Self {
        self.at("bindings").named(name).or(&self.at("default"))
    }

    /// From the root, a key that is not below `streambind`, such as `spring.ssl`.
    #[must_use]
    pub fn outside(&self, key: &str) -> Self {
        let paths = self.paths.iter().filter_map(|root| root.strip_suffix(ROOT));
        Self {
            reader: self.reader,
            paths: paths.map(|above| format!("{above}{}", key::canonical(key))).collect(),
        }
    }

    /// This part, with `defaults` showing through leaf by leaf.
    #[must_use]
    pub fn or(mut self, defaults: &Self) -> Self {
        self.paths.extend_from_slice(&defaults.paths);
        self
    }

    /// Reads a group of settings.
    pub fn read<S: Settings>(&self) -> S {
        S::read(self)
    }

    /// The value of `key`, unless it is absent, empty or bad.
    pub fn get<T: FromSetting>(&self, key: &str) -> Option<T> {
        self.at(key).value()
    }

    pub(super) fn value<T: FromSetting>(&self) -> Option<T> {
        let entry = self.entry()?;
        let text = self.reader.text(entry);
        let value = T::from_setting(&text);
        value.map_err(|why| self.reader.fail(entry.fault(format!("`{text}` is {why}")))).ok()
    }

    /// The value of `key`, or else what `default` converts to.
    ///
    /// # Panics
    /// If `default` is not a valid `T`.
    pub fn get_or<T: FromSetting>(&self, key: &str, default: &str) -> T {
        self.get(key).unwrap_or_else(|| {
            T::from_setting(default).unwrap_or_else(|why| panic!("the default of {key} is {why}"))
        })
    }

    /// The expression that `key` holds, unless it is absent or bad.
    pub fn expression(&self, key: &str) -> Option<Expression> {
        self.compile(key, &self.get::<String>(key)?, Root::Message)
    }

    pub(super) fn compile(&self, key: &str, text: &str, root: Root) -> Option<Expression> {
        let compiled = Expression::compile(text, root, &self.reader.closures);
        compiled.map_err(|why| self.fail(key, format!("in `{text:.200}`, {why}"))).ok()
    }

    /// The values below `key`, each under the rest of its key as written. From an environment
    /// variable, that is in lower case and has dots.
    pub fn map(&self, key: &str) -> BTreeMap<String, String> {
        let mut map = BTreeMap::new();
        for path in self.at(key).paths.iter().rev() {
            for (canonical, entry) in self.reader.properties.under(path) {
                let (written, depth) =
                    (key::segments(&entry.key), key::segments(&canonical[path.len()..]).len());
                if depth > 0 {
                    map.insert(
                        written[written.len().saturating_sub(depth)..].join("."),
                        self.reader.text(entry),
                    );
                }
            }
            let above = path.replace('.', "").len();
            for (name, entry) in self.reader.properties.variables_under(path) {
                let written = entry.key.to_lowercase().replace('_', ".");
                let mut rests = written.match_indices('.').map(|(at, _)| &written[at + 1..]);
                if let Some(rest) = rests.find(|rest| key::fold(rest) == name[above..]) {
                    let in_file = map.keys().find(|key| key::fold(key) == name[above..]).cloned();
                    map.insert(in_file.unwrap_or(rest.to_owned()), self.reader.text(entry));
                }
            }
        }
        map
    }

    /// Whether `key` is written with an empty text, which [`get`](Self::get) takes for absent.
    pub fn is_blank(&self, key: &str) -> bool {
        let at = self.at(key);
        let first = at.paths.iter().find_map(|path| self.reader.properties.get(path));
        first.is_some_and(|entry| self.reader.text(entry).is_empty())
    }

    /// Records a fault, at the place of `key` if that is set.
    pub fn fail(&self, key: &str, message: impl Into<String>) {
        self.reader.fail(self.fault(key, message.into()));
    }

    /// Records a warning, at the place of `key` if that is set.
    pub fn warn(&self, key: &str, message: impl Into<String>) {
        self.reader.warn(self.fault(key, message.into()));
    }

    fn fault(&self, key: &str, message: String) -> Fault {
        match self.at(key).entry() {
            Some(entry) => entry.fault(message),
            None => Fault::new(message),
        }
    }

    /// Whether this key is set, and not by a default.
    pub(super) fn is_own(&self) -> bool {
        self.reader.properties.get(&self.paths[0]).is_some()
    }

    /// The entry that gives this very key a value.
    pub(super) fn entry(&self) -> Option<&'a Entry> {
        let mut entries = self.paths.iter().filter_map(|path| self.reader.properties.get(path));
        entries.find(|entry| !self.reader.text(entry).is_empty())
    }

    /// Some entry at or below this key, from a file or the environment.
    pub(super) fn any_entry(&self) -> Option<&'a Entry> {
        let properties = &self.reader.properties;
        let below = |path: &String| properties.under(path).chain(properties.variables_under(path));
        self.paths.iter().flat_map(below).map(|(_, entry)| entry).next()
    }

    /// An entry that is not empty: this key's, or with `below` any at or below it.
    pub(super) fn any_value(&self, below: bool) -> Option<&'a Entry> {
        let entry = match below {
            true => self.any_entry(),
            false => self.paths.iter().find_map(|path| self.reader.properties.get(path)),
        };
        entry.filter(|entry| !entry.text.is_empty())
    }

    pub(super) fn reader(&self) -> &'a Reader {
        self.reader
    }

    /// The names directly below this key, as written, each with one of its entries.
    pub(super) fn children(&self) -> Vec<(&'a str, &'a Entry)> {
        let mut seen = HashSet::default();
        let mut children = Vec::new();
        for path in &self.paths {
            for (canonical, entry) in self.reader.properties.under(path) {
                let below = key::segments(&canonical[path.len()..]);
                if below.first().is_some_and(|name| seen.insert(*name)) {
                    let written = key::segments(&entry.key);
                    // Prefixes differ in length, so count from the end.
                    let name = written.iter().rev().nth(below.len() - 1);
                    children.extend(name.map(|name| (*name, entry)));
                }
            }
        }
        children
    }
}
