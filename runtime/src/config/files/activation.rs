//! Which profiles are active, and so which documents apply.

use super::{loader::Loader, profiles, slips};
use crate::config::{
    Fault,
    entry::{Entry, Layer},
};

/// The second is how Spring Boot had it before 2.4.
const ON_PROFILE: [&str; 2] = ["spring.config.activate.on-profile", "spring.profiles"];
const ON_PLATFORM: &str = "spring.config.activate.on-cloud-platform";

const ACTIVE: &str = "spring.profiles.active";
const INCLUDE: &str = "spring.profiles.include";
const DEFAULT: &str = "spring.profiles.default";

const OF_ENVIRONMENT: [&str; 3] =
    ["spring.config.name", "spring.config.location", "spring.config.additional-location"];

impl Loader<'_> {
    /// A document with a condition on profiles does not apply until they are chosen.
    pub(super) fn applies(&mut self, layer: &Layer) -> bool {
        let on_platform = layer.get(ON_PLATFORM).map(|entry| {
            let stated = self.get("spring.main.cloud-platform").map(|entry| &*entry.text);
            (entry, profiles::is_on_platform(&entry.text, stated, self.environment))
        });
        let on_profile = on_profile(layer).map(|entry| match self.profiles.clone() {
            None => (entry, Ok(false)),
            Some(active) => {
                let text = self.list(entry).join(",");
                let holds = profiles::holds(&text, &mut |name| {
                    self.mentioned.insert(name.into());
                    active.iter().any(|profile| profile == name)
                });
                (entry, holds)
            }
        });
        on_platform.into_iter().chain(on_profile).all(|(entry, holds)| {
            holds.map_err(|why| self.faults.push(entry.fault(why))).unwrap_or_default()
        })
    }

    /// Returns those that are active for another reason than that none is.
    pub(super) fn choose_profiles(&mut self) -> Vec<String> {
        let entries: Vec<_> = self.all(INCLUDE).chain(self.get(ACTIVE)).cloned().collect();
        let named = entries.iter().flat_map(|entry| self.names_in(entry)).collect();
        let active = self.with_groups(named);
        self.profiles = Some(if active.is_empty() {
            let default = self.get(DEFAULT).cloned().map(|entry| self.names_in(&entry));
            self.with_groups(default.unwrap_or(vec!["default".into()]))
        } else {
            active.clone()
        });
        let waiting = self.documents.iter().filter(|(_, document)| !document.is_active);
        let waiting: Vec<_> = waiting.map(|(rank, d)| (rank.clone(), d.layer.clone())).collect();
        for (rank, layer) in waiting {
            let is_active = self.applies(&layer);
            self.documents.entry(rank).or_default().is_active = is_active;
        }
        active
    }

    fn with_groups(&mut self, names: Vec<String>) -> Vec<String> {
        let expanded = profiles::expand(names, |name| {
            let group = self.get(&format!("spring.profiles.group[{name}]")).cloned();
            self.mentioned.extend(group.is_some().then(|| name.into()));
            group.map(|entry| self.names_in(&entry)).unwrap_or_default()
        });
        expanded.map_err(|why| self.faults.push(Fault::new(why))).unwrap_or_default()
    }

    fn names_in(&mut self, entry: &Entry) -> Vec<String> {
        let mut names = self.list(entry);
        let mut fail = |why| self.faults.push(entry.fault(why));
        names.retain(|name| profiles::check_name(name).map_err(&mut fail).is_ok());
        names
    }

    /// Reports the keys that come too late to do what they say, and a profile that is for nothing.
    pub(super) fn check_documents(&mut self) {
        let mut findings = Vec::new();
        for document in self.documents.values() {
            let set = |keys: [&'static str; 3]| {
                keys.into_iter().filter_map(|key| document.layer.get(key))
            };
            if document.is_late || on_profile(&document.layer).is_some() {
                for entry in set([ACTIVE, INCLUDE, DEFAULT]) {
                    let is_active =
                        |name: &str| self.profiles.iter().flatten().any(|p| p == name.trim());
                    let is_fault = document.is_active && !entry.text.split(',').all(is_active);
                    let why = "cannot be set where a profile already applies; use `spring.profiles.group`";
                    findings.push((is_fault, entry.fault(why)));
                }
            }
            findings.extend(slips::find(&document.layer));
            if document.file.is_some() {
                let why = "has no effect in a file, as in Spring; use `spring.config.import`";
                findings.extend(set(OF_ENVIRONMENT).map(|entry| (false, entry.fault(why))));
            }
        }
        let asked = self.sources.profiles.iter().flat_map(|list| list.split(',')).map(str::trim);
        let idle = asked.filter(|name| !self.mentioned.contains(*name) && *name != "default");
        findings.extend(idle.map(|name| {
            (false, Fault::new(format!("no document or file is for the profile `{name}`")))
        }));
        findings.into_iter().for_each(|(is_fault, fault)| self.report(is_fault, fault));
    }
}

fn on_profile(layer: &Layer) -> Option<&Entry> {
    ON_PROFILE.iter().find_map(|key| layer.get(key))
}
