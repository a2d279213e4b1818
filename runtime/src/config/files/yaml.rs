//! YAML text to flat keys, each with its line.

use saphyr::{MarkedYaml, ScalarStyle, ScanError, YamlData, YamlLoader};
use saphyr_parser::{Event, Parser, Span, SpannedEventReceiver};

use crate::config::{Fault, entry::Entry};

const MAX_DEPTH: usize = 64;
const MAX_ALIAS_NODES: usize = 100_000;
/// Aliases and long parent keys both multiply a file's size when it is flattened.
const MAX_FLAT_BYTES: usize = 64 << 20;

/// The entries of each document, in the order written. Scalars stay as written: `007` is not 7.
pub(super) fn parse(file: &str, text: &str) -> Result<Vec<Vec<Entry>>, Fault> {
    let text: String =
        text.split_inclusive('\n').map(|line| unfiltered(plainly_spaced(line))).collect();
    let syntax = |error: &ScanError| {
        let place = format!("{file}:{}", error.marker().line());
        let line = text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
        let indent = &line[..line.len() - line.trim_start().len()];
        let hint = if error.info().contains("anchor") {
            "; quote a value that starts with `*`"
        } else if indent.contains(|letter| letter != ' ') {
            "; indent with plain spaces"
        } else {
            ""
        };
        Fault::at(place, format!("not valid YAML: {}{hint}", error.info()))
    };
    let mut loader = YamlLoader::<MarkedYaml<'_>>::default();
    loader.early_parse(false);
    loader.alias_limit(MAX_ALIAS_NODES);
    loader.alias_depth_limit(MAX_DEPTH);
    let mut scale =
        Scale { loader, bytes: 0, open: Vec::new(), anchors: foldhash::HashMap::default() };
    Parser::new_from_str(&text).load(&mut scale, true).map_err(|error| syntax(&error))?;
    let Scale { loader, bytes, .. } = scale;
    if let Some(error) = loader.error() {
        return Err(syntax(error));
    }
    if bytes > MAX_FLAT_BYTES {
        return Err(Fault::at(file, "the aliases expand to more than 64 MB"));
    }
    let mut flattener = Flattener { file, entries: Vec::new(), bytes: 0 };
    let documents = loader.into_documents();
    let flatten = |document: &MarkedYaml<'_>| {
        let line = document.span.start.line();
        if !document.data.is_mapping() && scalar(document) != Some("") {
            let why = "expected keys with values, as in `key: value`; `key=value` is for a `.properties` file";
            return Err(flattener.fault(line, why));
        }
        flattener.walk(document, "", line, 0)?;
        Ok(std::mem::take(&mut flattener.entries))
    };
    documents.iter().map(flatten).collect()
}

/// Text from a web page has no-break spaces in its indentation and after a key's colon, where YAML
/// would take them for a part of the key.
fn plainly_spaced(line: &str) -> String {
    let key = line.trim_start_matches([' ', '\u{a0}']);
    let indent = " ".repeat(line[..line.len() - key.len()].chars().count());
    match key.split_once(":\u{a0}").filter(|(name, _)| !name.contains([' ', '"', '\''])) {
        Some((name, value)) => format!("{indent}{name}: {value}"),
        None => indent + key,
    }
}

/// Maven fills in `key: @name@` as it builds, and until then that is not YAML. Here it is a placeholder.
fn unfiltered(line: String) -> String {
    let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let parts = line.split_once(": @").and_then(|(key, value)| Some((key, value.split_once('@')?)));
    match parts {
        Some((key, (name, rest))) if is_name(key.trim()) && is_name(name) => {
            format!("{key}: ${{{name}}}{rest}")
        }
        _ => line,
    }
}

/// Cuts the loader off once aliases have copied too much text. Its own limit counts only nodes.
struct Scale<'a> {
    loader: YamlLoader<'a, MarkedYaml<'a>>,
    bytes: usize,
    /// The anchor of each open collection, and `bytes` at its start.
    open: Vec<(usize, usize)>,
    /// The bytes that each anchor stands for.
    anchors: foldhash::HashMap<usize, usize>,
}

impl<'a> SpannedEventReceiver<'a> for Scale<'a> {
    fn on_event(&mut self, event: Event<'a>, span: Span) {
        let (ended, added) = match &event {
            Event::Scalar(text, _, anchor, _) => (Some((*anchor, self.bytes)), text.len()),
            Event::Alias(anchor) => (None, self.anchors.get(anchor).copied().unwrap_or(0)),
            Event::SequenceStart(anchor, ..) | Event::MappingStart(anchor, ..) => {
                self.open.push((*anchor, self.bytes));
                (None, 0)
            }
            Event::SequenceEnd | Event::MappingEnd => (self.open.pop(), 0),
            _ => (None, 0),
        };
        self.bytes = self.bytes.saturating_add(added);
        self.anchors.extend(ended.map(|(anchor, start)| (anchor, self.bytes - start)));
        if self.bytes <= MAX_FLAT_BYTES {
            self.loader.on_event(event, span);
        }
    }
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
            YamlData::Tagged(tag, _) | YamlData::Representation(.., Some(tag))
                if !tag.is_yaml_core_schema() =>
            {
                Err(self.fault(line, "quote a value that starts with `!`"))
            }
            YamlData::Tagged(_, inner) => self.walk(inner, key, line, depth + 1),
            YamlData::Mapping(map) if !map.is_empty() => {
                let (merged, own): (Vec<_>, Vec<_>) =
                    map.iter().partition(|(name, _)| scalar(name) == Some("<<"));
                for (_, sources) in merged {
                    self.merge(sources, &own, key, depth)?;
                }
                own.into_iter().try_for_each(|pair| self.child(pair, key, depth))
            }
            YamlData::Sequence(items) if !items.is_empty() => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    self.walk(item, &format!("{key}[{index}]"), item.span.start.line(), depth + 1)
                })
            }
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
