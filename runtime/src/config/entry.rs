//! Keys and values as they were written.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    Fault,
    key::{self, ROOT},
};

/// One key and its value.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) place: String,
    pub(super) key: String,
    pub(super) text: String,
}

impl Entry {
    pub(super) fn fault(&self, message: impl Into<String>) -> Fault {
        Fault { key: Some(self.shown_key()), ..Fault::at(&self.place, message) }
    }

    /// With no space after its colon, a value is a part of its key, and may be a secret.
    pub(super) fn shown_key(&self) -> String {
        let ends = self.key.find([':', '=', '：']).filter(|at| !self.key[*at..].contains(']'));
        ends.map_or(self.key.clone(), |at| format!("{}:…", &self.key[..at]))
    }

    /// Whether the key was written under our own prefix, where an unknown key is an error.
    pub(super) fn is_strict(&self) -> bool {
        key::fold(&self.key).starts_with(ROOT)
    }
}

/// One document.
#[derive(Clone, Debug, Default)]
pub(super) struct Layer {
    pub(super) written: Vec<Entry>,
    /// By canonical key. `key[0]` and `key[1]` are one entry, so that a higher layer replaces a
    /// list whole.
    pub(super) leaves: HashMap<String, Entry>,
    /// Indexes into `written`, by each key that is not in Spring's own spelling.
    irregular: HashMap<String, usize>,
}

impl Layer {
    pub(super) fn new(written: Vec<Entry>) -> Self {
        let (mut leaves, mut lists) = (HashMap::default(), Lists::default());
        for entry in &written {
            let item = entry.key.strip_suffix(']').and_then(|key| key.rsplit_once('['));
            match item.and_then(|(list, index)| Some((list, index.parse().ok()?))) {
                Some((list, index)) => {
                    lists.add(
                        key::canonical(list),
                        index,
                        Entry { key: list.into(), ..entry.clone() },
                    );
                }
                None => _ = leaves.insert(key::canonical(&entry.key), entry.clone()),
            }
        }
        leaves.extend(lists.joined());
        let irregular =
            written.iter().enumerate().filter(|(_, entry)| !key::is_regular(&entry.key));
        let irregular = irregular.map(|(index, entry)| (entry.key.clone(), index)).collect();
        Self { written, leaves, irregular }
    }

    /// What `${name}` finds. As in Spring, a name such as `TOPIC` finds only its own spelling.
    pub(super) fn referred(&self, name: &str) -> Option<&Entry> {
        match key::is_regular(name) {
            true => self.leaves.get(&key::canonical(name)),
            false => self.irregular.get(name).map(|index| &self.written[*index]),
        }
    }

    /// The entry of `key`, in any spelling, unless it is empty.
    pub(super) fn get(&self, key: &str) -> Option<&Entry> {
        self.leaves.get(&key::canonical(key)).filter(|entry| !entry.text.trim().is_empty())
    }
}

/// Numbered items, by the key of their list.
#[derive(Default)]
pub(super) struct Lists(HashMap<String, BTreeMap<u32, Entry>>);

impl Lists {
    pub(super) fn add(&mut self, list: String, index: u32, item: Entry) {
        self.0.entry(list).or_default().insert(index, item);
    }

    /// Each list's first entry, with the text of all and commas between.
    pub(super) fn joined(self) -> impl Iterator<Item = (String, Entry)> {
        let join = |mut list: Entry, item: Entry| {
            list.text.extend([",", &item.text]);
            list
        };
        self.0
            .into_iter()
            .filter_map(move |(key, items)| Some((key, items.into_values().reduce(join)?)))
    }
}
