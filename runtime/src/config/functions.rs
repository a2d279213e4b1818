//! Which functions are bound, and under which binding names.

use foldhash::HashMap;

use super::{Fault, Section, fault::did_you_mean, key::fold, settings::FunctionSettings};

/// What the configuration needs to know about a declared function.
pub(crate) struct Signature {
    pub(crate) name: String,
    pub(crate) shape: Shape,
    pub(crate) takes_ack: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Supplier,
    Function,
    Consumer,
    /// A consumer of `ErrorMessage`, which has no binding of its own.
    Recoverer,
}

/// A function with the names of its bindings.
pub(super) struct Ports {
    pub(super) function: usize,
    pub(super) input: Option<String>,
    pub(super) output: Option<String>,
}

impl Ports {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.input.as_deref().into_iter().chain(self.output.as_deref())
    }
}

pub(super) struct Functions<'a> {
    root: Section<'a>,
    pub(super) declared: &'a [Signature],
    by_name: HashMap<String, usize>,
}

impl<'a> Functions<'a> {
    pub(super) fn new(root: Section<'a>, declared: &'a [Signature]) -> Self {
        let mut by_name = HashMap::default();
        for (index, Signature { name, .. }) in declared.iter().enumerate() {
            if let Some(twin) = by_name.insert(fold(name), index) {
                root.reader().fail(Fault::new(format!(
                    "two functions are named `{}` and `{name}`, and names ignore case, `-` and \
                     `_`; give one another, as in `#[function(name = \"...\")]`",
                    declared[twin].name
                )));
            }
        }
        Self { root, declared, by_name }
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(&fold(name)).copied()
    }

    /// The message for a name that no function has.
    pub(super) fn unknown(&self, name: &str) -> String {
        let hint = did_you_mean(name, self.declared.iter().map(|function| function.name.as_str()));
        if hint.is_empty() {
            format!(
                "unknown function `{name}`; if another crate declares it, link that crate with \
                 `use that_crate as _;`"
            )
        } else {
            format!("unknown function `{name}`{hint}")
        }
    }

    /// Every function that can have bindings.
    pub(super) fn bindable(&self) -> Vec<Ports> {
        let bindable =
            self.declared.iter().enumerate().filter(|(_, f)| f.shape != Shape::Recoverer);
        bindable.map(|(index, function)| self.ports(index, &function.name)).collect()
    }

    pub(super) fn bound(&self) -> Vec<Ports> {
        let settings = self.root.at("function").read::<FunctionSettings>();
        match settings.definition {
            Some(definition) => self.defined(&definition),
            None if !settings.autodetect => Vec::new(),
            None => {
                let mut bindable = self.bindable();
                if bindable.len() > 1 {
                    bindable.retain(|ports| ports.names().any(|name| self.is_configured(name)));
                }
                bindable
            }
        }
    }

    pub(super) fn is_configured(&self, binding: &str) -> bool {
        self.root.at("bindings").named(binding).any_entry().is_some()
    }

    fn defined(&self, definition: &str) -> Vec<Ports> {
        let mut bound: Vec<Ports> = Vec::new();
        let mut seen = vec![false; self.declared.len()];
        for name in definition.split(';').map(str::trim).filter(|name| !name.is_empty()) {
            let fault = match self.find(name) {
                _ if name.contains(['|', ',']) => {
                    format!(
                        "`{name}` composes functions, which is not supported; part names with `;`"
                    )
                }
                None => self.unknown(name),
                Some(index) if self.declared[index].shape == Shape::Recoverer => continue,
                Some(index) if std::mem::replace(&mut seen[index], true) => continue,
                Some(index) => {
                    bound.push(self.ports(index, name));
                    continue;
                }
            };
            self.root.fail("function.definition", fault);
        }
        bound
    }

    fn ports(&self, function: usize, name: &str) -> Ports {
        let renames = self.root.at("function.bindings");
        let port = |direction: &str| {
            let generated = format!("{name}-{direction}-0");
            renames.get(&fold(&generated)).unwrap_or(generated)
        };
        let shape = self.declared[function].shape;
        Ports {
            function,
            input: (shape != Shape::Supplier).then(|| port("in")),
            output: (shape != Shape::Consumer).then(|| port("out")),
        }
    }

    /// Reports each key of `function.bindings` that renames no function's binding.
    pub(super) fn check_renames(&self) {
        for (generated, entry) in self.root.at("function.bindings").children() {
            if !self.root.reader().has_read(entry) {
                let names = self
                    .declared
                    .iter()
                    .flat_map(|f| ["in", "out"].map(|d| format!("{}-{d}-0", f.name)));
                let names: Vec<_> = names.filter(|name| name != generated).collect();
                let hint = did_you_mean(generated, names.iter().map(String::as_str));
                self.root
                    .reader()
                    .reject_unknown(entry, format!("no function has this binding{hint}"));
            }
        }
    }
}
