//! YAML text to flat keys, each with its line.

use saphyr::{MarkedYaml, ScalarStyle, ScanError, YamlData, YamlLoader};
use saphyr_parser::Parser;

use super::{Fault, properties::Entry};

const MAX_DEPTH: usize = 64;
const MAX_ALIAS_NODES: usize = 100_000;
/// Aliases and long parent keys both multiply a file's size when it is flattened.
const MAX_FLAT_BYTES: usize = 64 << 20;

/// The entries of each document, in the order written. Scalars stay as written: `007` is not 7.
pub(super) fn parse(file: &str, text: &str) -> Result<Vec<Vec<Entry>>, Fault> {
    let syntax = |error: &ScanError| {
        let place = format!("{file}:{}", error.marker().line());
        let hint = if error.info().contains("anchor") {
            "; quote a value that starts with `*`"
        } else {
            ""
        };
        Fault::at(place, format!("not valid YAML: {}{hint}", error.info()))
    };
    let mut loader = YamlLoader::<MarkedYaml<'_>>::default();
    loader.early_parse(false);
    loader.alias_limit(MAX_ALIAS_NODES);
    loader.alias_depth_limit(MAX_DEPTH);
    Parser::new_from_str(text).load(&mut loader, true).map_err(|error| syntax(&error))?;
    if let Some(error) = loader.error() {
        return Err(syntax(error));
    }
    let mut flattener = Flattener { file, entries: Vec::new(), bytes: 0 };
    let documents = loader.into_documents();
    let flatten = |document: &MarkedYaml<'_>| {
        let line = document.span.start.line();
        if !document.data.is_mapping() && scalar(document) != Some("") {
            return Err(flattener.fault(line, "expected keys with values, as in `key: value`"));
        }
        flattener.walk(document, "", line, 0)?;
        Ok(std::mem::take(&mut flattener.entries))
    };
    documents.iter().map(flatten).collect()
}

struct Flattener<'a> {
    file: &'a str,
    entries: Vec<Entry>,
    bytes: usize,
}

impl Flattener<'_> {
    fn walk(
        &mut self,
        node: &MarkedYaml<'_>,
        key: &str,
        line: usize,
        depth: usize,
    ) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err(self.fault(line, &format!("keys nest more than {MAX_DEPTH} deep")));
        }
        match &node.data {
            YamlData::Tagged(_, inner) => self.walk(inner, key, line, depth + 1),
            YamlData::Mapping(map) if !map.is_empty() => {
                let (merged, own): (Vec<_>, Vec<_>) =
                    map.iter().partition(|(name, _)| scalar(name) == Some("<<"));
                for (_, sources) in merged {
                    self.merge(sources, &own, key, depth)?;
                }
                own.into_iter().try_for_each(|pair| self.child(pair, key, depth))
            }
            YamlData::Sequence(items) => match items.iter().map(scalar).collect::<Option<Vec<_>>>()
            {
                Some(texts) => self.leaf(key, line, &texts.join(",")),
                None => items.iter().enumerate().try_for_each(|(index, item)| {
                    self.walk(item, &format!("{key}[{index}]"), item.span.start.line(), depth + 1)
                }),
            },
            _ => self.leaf(key, line, scalar(node).unwrap_or_default()),
        }
    }

    fn child(
        &mut self,
        (name, value): Pair<'_, '_>,
        parent: &str,
        depth: usize,
    ) -> Result<(), Fault> {
        let line = name.span.start.line();
        let key = match (scalar(name), &name.data) {
            (Some(name), _) if parent.is_empty() => name.to_owned(),
            (Some(name), _) => format!("{parent}.{name}"),
            // An unquoted `[a.b]`, which Spring users write for a key that holds dots.
            (None, YamlData::Sequence(items)) if items.len() == 1 => {
                format!("{parent}[{}]", scalar(&items[0]).unwrap_or_default())
            }
            _ => {
                return Err(
                    self.fault(line, "a key must be text; quote a value that starts with `{`")
                );
            }
        };
        self.walk(value, &key, line, depth + 1)
    }

    /// A merge key adds the keys that the mapping lacks, the earliest source first.
    fn merge(
        &mut self,
        sources: &MarkedYaml<'_>,
        own: &[Pair<'_, '_>],
        key: &str,
        depth: usize,
    ) -> Result<(), Fault> {
        let mut taken: foldhash::HashSet<_> = own.iter().map(|(name, _)| scalar(name)).collect();
        let mut pending = vec![sources];
        while let Some(source) = pending.pop() {
            match &source.data {
                YamlData::Sequence(items) => pending.extend(items.iter().rev()),
                YamlData::Mapping(map) => {
                    for (name, value) in map {
                        if scalar(name) == Some("<<") {
                            pending.push(value);
                        } else if taken.insert(scalar(name)) {
                            self.child((name, value), key, depth)?;
                        }
                    }
                }
                _ => return Err(self.fault(source.span.start.line(), "`<<` takes a mapping")),
            }
        }
        Ok(())
    }

    fn leaf(&mut self, key: &str, line: usize, text: &str) -> Result<(), Fault> {
        self.bytes += key.len() + text.len();
        if self.bytes > MAX_FLAT_BYTES {
            return Err(self.fault(line, "the keys and values expand to more than 64 MB"));
        }
        if !key.is_empty() {
            let place = format!("{}:{line}", self.file);
            self.entries.push(Entry { place, key: key.to_owned(), text: text.to_owned() });
        }
        Ok(())
    }

    fn fault(&self, line: usize, message: &str) -> Fault {
        Fault::at(format!("{}:{line}", self.file), message)
    }
}

type Pair<'a, 'input> = (&'a MarkedYaml<'input>, &'a MarkedYaml<'input>);

/// A null is empty text.
fn scalar<'a>(node: &'a MarkedYaml<'_>) -> Option<&'a str> {
    match &node.data {
        YamlData::Representation(text, ScalarStyle::Plain, _)
            if matches!(&**text, "~" | "null" | "Null" | "NULL") =>
        {
            Some("")
        }
        YamlData::Representation(text, ..) => Some(text),
        YamlData::Tagged(_, inner) => scalar(inner),
        YamlData::Value(_) | YamlData::BadValue => Some(""),
        _ => None,
    }
}
