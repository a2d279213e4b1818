//! Which queues an exchange chooses.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use streambind_exchanges::{
    ExchangeType,
    declaration::{self, Arguments},
};
use streambind_runtime::{HeaderValue, Headers};

use crate::queue::Queue;

pub(crate) struct Exchange {
    pub(crate) declared: declaration::Exchange,
    /// A later declaration cannot change it.
    pub(crate) is_firm: bool,
    /// By key.
    bindings: HashMap<String, Vec<(Arc<Queue>, Arguments)>>,
    /// The keys that have a wildcard.
    patterns: BTreeSet<String>,
}

impl Exchange {
    pub(crate) fn new(declared: declaration::Exchange, is_firm: bool) -> Self {
        Self { declared, is_firm, bindings: HashMap::default(), patterns: BTreeSet::new() }
    }

    pub(crate) fn alternate(&self) -> Option<&str> {
        self.declared.arguments.get("alternate-exchange")?.as_str()
    }

    /// Returns whether the binding is new.
    pub(crate) fn bind(&mut self, queue: &Arc<Queue>, key: &str, arguments: &Arguments) -> bool {
        if key.contains(['*', '#']) {
            self.patterns.insert(key.to_owned());
        }
        let bound = self.bindings.entry(key.to_owned()).or_default();
        let is_new = !bound.iter().any(|(other, own)| other.id == queue.id && own == arguments);
        bound.extend(is_new.then(|| (queue.clone(), arguments.clone())));
        is_new
    }

    /// Removes a queue's bindings. Returns whether those were the last.
    pub(crate) fn unbind(&mut self, queue: &Queue) -> bool {
        let had_some = !self.bindings.is_empty();
        self.bindings.retain(|_, bound| {
            bound.retain(|(other, _)| other.id != queue.id);
            !bound.is_empty()
        });
        self.patterns.retain(|key| self.bindings.contains_key(key));
        had_some && self.bindings.is_empty()
    }

    /// Adds the queues that take a message, some of them perhaps twice.
    pub(crate) fn route(&self, key: &str, headers: &Headers, queues: &mut Vec<Arc<Queue>>) {
        let mut add = |(queue, _): &(Arc<Queue>, Arguments)| queues.push(queue.clone());
        let (all, with) = (self.bindings.values().flatten(), |key: &str| self.bindings.get(key));
        match self.declared.kind {
            ExchangeType::Fanout => all.for_each(add),
            ExchangeType::Headers => {
                all.filter(|(_, wanted)| has_headers(wanted, headers)).for_each(add)
            }
            ExchangeType::Direct => with(key).into_iter().flatten().for_each(add),
            ExchangeType::Topic => {
                let patterns = self.patterns.iter().filter(|pattern| fits(pattern, key));
                patterns
                    .map(String::as_str)
                    .chain([key])
                    .filter_map(with)
                    .flatten()
                    .for_each(&mut add);
            }
        }
    }
}

/// An empty key has no words.
fn words(key: &str) -> impl Iterator<Item = &str> + Clone {
    key.split('.').take(if key.is_empty() { 0 } else { usize::MAX })
}

/// After a mismatch, only the latest `#` need take one more word.
fn fits(pattern: &str, key: &str) -> bool {
    let (mut pattern, mut key) = (words(pattern), words(key));
    let mut since_hash = None;
    loop {
        match pattern.next() {
            Some("#") => since_hash = Some((pattern.clone(), key.clone())),
            wanted => match (wanted, key.next(), &mut since_hash) {
                (None, None, _) => return true,
                (Some(wanted), Some(word), _) if wanted == "*" || wanted == word => {}
                (_, Some(_), Some((rest_of_pattern, rest_of_key))) => {
                    rest_of_key.next();
                    (pattern, key) = (rest_of_pattern.clone(), rest_of_key.clone());
                }
                _ => return false,
            },
        }
    }
}

fn has_headers(wanted: &Arguments, headers: &Headers) -> bool {
    let mode = wanted.get("x-match").and_then(HeaderValue::as_str).unwrap_or("all");
    let counts =
        |name: &str| name != "x-match" && (mode.ends_with("-with-x") || !name.starts_with("x-"));
    let mut holds = wanted.iter().filter(|(name, _)| counts(name)).map(|(name, value)| {
        headers.get(name).is_some_and(|own| {
            *value == HeaderValue::Null
                || own == value
                || own.as_f64().is_some_and(|n| value.as_f64() == Some(n))
        })
    });
    if mode.starts_with("any") { holds.any(|holds| holds) } else { holds.all(|holds| holds) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_one_word_and_a_hash_is_any_number() {
        for (pattern, fitting, others) in [
            ("#", &["", "a", "a.b"][..], &[][..]),
            ("*", &["a"], &["", "a.b"]),
            ("a.#.b.*", &["a.b.c", "a.b.b.b", "a.x.b.y.b.z", "a.b."], &["a.b", "a.b.c.d", "b.c"]),
            ("#.#.a*", &["a*", "x.a*"], &["ab"]),
        ] {
            assert!(fitting.iter().all(|key| fits(pattern, key)), "{pattern}");
            assert!(!others.iter().any(|key| fits(pattern, key)), "{pattern}");
        }
    }
}
