//! Keys of one document that would be read otherwise than their writer meant.

use foldhash::HashMap;

use crate::config::{
    Fault,
    entry::{Entry, Layer},
    key::{self, ROOT},
};

/// The keys that decide what is read.
const STEERING: [&str; 5] = [
    "spring.config.activate.on-profile",
    "spring.config.activate.on-cloud-platform",
    "spring.config.import",
    "spring.profiles.active",
    "spring.profiles.include",
];

/// Each with whether it is a fault, or only a warning.
pub(super) fn find(layer: &Layer) -> Vec<(bool, Fault)> {
    let (mut findings, steering) = (Vec::new(), STEERING.map(key::canonical));
    for (canonical, entry) in layer.leaves.iter().filter(|(key, _)| key.starts_with("spring.")) {
        // A condition that is overlooked makes its document apply everywhere.
        let is_condition = canonical.starts_with("spring.config.activate.");
        if (is_condition || canonical.len() < 30) && !steering.contains(canonical) {
            let distances = steering.iter().map(|known| strsim::osa_distance(canonical, known));
            let nearest = distances
                .zip(STEERING)
                .min()
                .filter(|(distance, _)| is_condition || *distance <= 2);
            findings.extend(nearest.map(|(_, key)| {
                (is_condition, entry.fault(format!("unknown key; did you mean `{key}`?")))
            }));
        }
    }
    let mut destinations = HashMap::<String, &Entry>::default();
    for entry in layer.written.iter().filter(|entry| entry.key.ends_with("destination")) {
        let canonical = key::canonical(&entry.key);
        let name =
            |entry: &Entry| key::segments(&entry.key).into_iter().nth_back(1).map(str::to_owned);
        if key::under(&canonical, ROOT).is_some()
            && let Some(other) = destinations.insert(canonical, entry)
            && name(other) != name(entry)
            && other.text != entry.text
        {
            let why = format!(
                "is the same binding as `{}`, since names ignore case and punctuation; rename one",
                name(other).unwrap_or_default()
            );
            findings.push((true, entry.fault(why)));
        }
    }
    findings
}
