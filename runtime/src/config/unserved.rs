use super::{Schema, Section, key, reference::Meaning};

/// What to say about a Spring key that is not acted on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unserved {
    /// It would change delivery, security or the bytes on the wire, so start-up fails on any
    /// value but these, which are in lower case and have no punctuation.
    Refused(&'static [&'static str]),
    /// It has no effect, and the user may have something to port: a warning gives this advice.
    Advice(&'static str),
    /// It changes nothing here.
    Harmless,
}

impl Schema {
    /// Declares keys below `path` that are not acted on. One that ends in `.**` covers a subtree.
    pub fn unserved(&mut self, path: &str, keys: &[(&str, Unserved)]) {
        keys.iter()
            .for_each(|(key, unserved)| self.declare(path, key, Meaning::Unserved(*unserved)));
    }
}

impl Section<'_> {
    /// Reports those of `keys` that are set in this section.
    pub fn check_unserved(&self, keys: &[(&str, Unserved)]) {
        for (name, unserved) in keys {
            let Some(entry) = self.at(name.trim_end_matches(".**")).any_value(name.ends_with("**"))
            else {
                continue;
            };
            match unserved {
                Unserved::Refused(neutral)
                    if !neutral
                        .iter()
                        .chain(&[""])
                        .any(|value| *value == key::fold(&self.reader().text(entry))) =>
                {
                    self.reader()
                        .fail(entry.fault("is not supported, and is too important to ignore"));
                }
                Unserved::Advice(advice) => {
                    self.reader().warn(entry.fault(format!("has no effect here; {advice}")))
                }
                Unserved::Refused(_) | Unserved::Harmless => {}
            }
        }
    }
}
