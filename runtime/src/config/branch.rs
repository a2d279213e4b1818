//! The documents and the environment as one tree, with names spelt as they were written.

use std::collections::BTreeMap;

use super::{
    Fault, Properties,
    entry::Entry,
    environment::words_below,
    key::{self, fold},
};

pub(super) struct Leaf<'a> {
    /// The precedence of its document. Variables have [`VARIABLE`].
    layer: usize,
    path: Vec<String>,
    entry: &'a Entry,
}

const VARIABLE: usize = usize::MAX;

impl<'a> Leaf<'a> {
    /// Lowest precedence first.
    pub(super) fn all(properties: &'a Properties) -> Vec<Self> {
        let written = properties.loaded.layers.iter().enumerate().flat_map(|(layer, document)| {
            let path =
                |entry: &Entry| key::segments(&entry.key).into_iter().map(Into::into).collect();
            document.written.iter().map(move |entry| Self { layer, path: path(entry), entry })
        });
        let variables = properties.variables_under("");
        let variables = variables.filter(|(name, entry)| *name == key::variable(&entry.key));
        let variables = variables.filter_map(|(_, entry)| {
            Some(Self { layer: VARIABLE, path: words_below("", entry)?, entry })
        });
        written.chain(variables).collect()
    }
}

/// What lies at and below one key.
#[derive(Clone, Default)]
pub(super) struct Branch<'a> {
    name: String,
    /// Each with the rest of its path.
    leaves: Vec<(&'a Leaf<'a>, &'a [String])>,
}

impl<'a> Branch<'a> {
    pub(super) fn new(leaves: &'a [Leaf<'a>]) -> Self {
        Self {
            name: String::new(),
            leaves: leaves.iter().map(|leaf| (leaf, &leaf.path[..])).collect(),
        }
    }

    /// The branch below `path`, in any spelling. A variable may spell a name as several words.
    pub(super) fn at(&self, path: &str) -> Self {
        key::segments(path).into_iter().fold(self.clone(), |branch, name| {
            let wanted = fold(name);
            let leaves = branch.leaves.iter().filter_map(|(leaf, rest)| {
                let most = if leaf.layer == VARIABLE { rest.len() } else { rest.len().min(1) };
                let count = (1..=most).find(|count| fold(&rest[..*count].concat()) == wanted)?;
                Some((*leaf, &rest[count..]))
            });
            Self { leaves: leaves.collect(), ..branch.empty_child(name) }
        })
    }

    fn empty_child(&self, name: &str) -> Self {
        let dot = if self.name.is_empty() { "" } else { "." };
        Self { name: format!("{}{dot}{name}", self.name), leaves: Vec::new() }
    }

    fn keeping(&self, keep: impl Fn(&Leaf<'_>, &[String]) -> bool) -> Self {
        let leaves = self.leaves.iter().filter(|(leaf, rest)| keep(leaf, rest));
        Self { name: self.name.clone(), leaves: leaves.copied().collect() }
    }

    /// Without what lies below it.
    pub(super) fn bare(&self) -> Self {
        self.keeping(|_, rest| rest.is_empty())
    }

    pub(super) fn without_variables(&self) -> Self {
        self.keeping(|leaf, _| leaf.layer != VARIABLE)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.leaves.is_empty()
    }

    pub(super) fn has_keys(&self) -> bool {
        self.leaves.iter().any(|(_, rest)| !rest.is_empty())
    }

    /// Whether the highest entry lies below this key.
    pub(super) fn ends_in_keys(&self) -> bool {
        self.leaves.last().is_some_and(|(_, rest)| !rest.is_empty())
    }

    /// The entry that gives this very key a value.
    pub(super) fn value(&self) -> Option<&'a Entry> {
        self.leaves.iter().rfind(|(_, rest)| rest.is_empty()).map(|(leaf, _)| leaf.entry)
    }

    /// The numbered items, if the highest document with this key has those. It replaces a list whole.
    pub(super) fn items(&self) -> Option<Vec<Self>> {
        let top = self.leaves.last()?.0.layer;
        let mut items = BTreeMap::new();
        for (leaf, rest) in self.leaves.iter().filter(|(leaf, _)| leaf.layer == top) {
            let (index, rest) = rest.split_first()?;
            let item =
                items.entry(index.parse::<u32>().ok()?).or_insert_with(|| self.empty_child(index));
            item.leaves.push((*leaf, rest));
        }
        Some(items.into_values().collect())
    }

    /// By the next name in their keys, or if `is_flat` by all the rest. A variable joins a name in a
    /// file that it spells.
    pub(super) fn children(&self, is_flat: bool) -> Vec<(String, Self)> {
        let (mut children, mut spellings) = (BTreeMap::new(), BTreeMap::new());
        for (leaf, rest) in self.leaves.iter().filter(|(_, rest)| !rest.is_empty()) {
            let is_index =
                |word: &String| word.parse::<u32>().is_ok() && leaf.entry.key.ends_with(']');
            let own = match is_flat {
                true => {
                    rest.len() - usize::from(rest.len() > 1 && rest.last().is_some_and(is_index))
                }
                false => 1,
            };
            let spelt =
                |count: usize| Some((spellings.get(&rest[..count].concat()).cloned()?, count));
            let in_file =
                (own..=rest.len()).rev().filter(|_| leaf.layer == VARIABLE).find_map(spelt);
            let (name, count) = in_file.unwrap_or_else(|| (rest[..own].join("."), own));
            spellings.insert(fold(&name), name.clone());
            let child = children.entry(name).or_insert_with_key(|name| self.empty_child(name));
            child.leaves.push((*leaf, &rest[count..]));
        }
        children.into_iter().collect()
    }

    /// At the place of its value, or else of any key below it.
    pub(super) fn fault(&self, message: impl Into<String>) -> Fault {
        match self.value() {
            Some(entry) => entry.fault(message),
            None => Fault {
                place: self.leaves.first().map(|(leaf, _)| leaf.entry.place.clone()),
                key: Some(self.name.clone()),
                message: message.into(),
            },
        }
    }
}
