//! Which functions are bound, and under which binding names.

use foldhash::HashMap;

use super::{Fault, Section, fault::did_you_mean, key::fold, settings::FunctionSettings};
use crate::expression::{Expression, Root};

/// The name of the function that chooses another for each message.
pub(crate) const ROUTER: &str = "functionRouter";

/// What the configuration needs to know about a declared function.
#[derive(Default)]
pub(crate) struct Signature {
    pub(crate) name: String,
    pub(crate) shape: Shape,
    /// For each input, whether it takes a `Batch`.
    pub(crate) inputs: Vec<bool>,
    pub(crate) outputs: usize,
    pub(crate) takes_ack: bool,
    /// The functions that it calls, if it is a composition or the router.
    pub(crate) stages: Vec<String>,
}

impl Signature {
    /// The message for a name that is none of `known`.
    pub(crate) fn unknown<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
        let hint = did_you_mean(name, known);
        if hint.is_empty() {
            format!(
                "unknown function `{name}`; if another crate declares it, link that crate with \
                 `use that_crate as _;`"
            )
        } else {
            format!("unknown function `{name}`{hint}")
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Shape {
    Supplier,
    /// A function or consumer that is called for each message or batch.
    #[default]
    Handler,
    /// One that is called with a stream of its inputs.
    Stream,
    /// A consumer of `ErrorMessage`, which has no binding of its own.
    Recoverer,
}

/// The functions that the configuration asks to have made from the declared ones.
pub(crate) struct Requests {
    pub(crate) compositions: Vec<String>,
    /// The router's expression, if there is to be a router.
    pub(crate) routing: Option<Expression>,
}

impl Requests {
    pub(crate) fn read(root: &Section<'_>) -> Self {
        let definition = definition(root).unwrap_or_default();
        let is_routed =
            items(&definition).flat_map(stages_of).any(|name| fold(name) == fold(ROUTER));
        let (key, springs) =
            ("function.routing-expression", "headers['spring.cloud.function.definition']");
        let routing = || root.expression(key).or_else(|| root.compile(key, springs, Root::Message));
        let compositions = items(&definition).filter(|item| item.contains(['|', ',']));
        Self {
            compositions: compositions.map(Into::into).collect(),
            routing: is_routed.then(routing).flatten(),
        }
    }
}

pub(super) fn definition(root: &Section<'_>) -> Option<String> {
    let section = root.at("function");
    let is_routed = section.get("routing.enabled") == Some(true)
        || section.get::<String>("routing-expression").is_some();
    section.read::<FunctionSettings>().definition.or(is_routed.then(|| ROUTER.into()))
}

/// The parts of a list that has `;` between them.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(';').map(str::trim).filter(|item| !item.is_empty())
}

/// The names in `a|b`. As in Spring, a comma composes too.
pub(crate) fn stages_of(composition: &str) -> impl Iterator<Item = &str> {
    composition.split(['|', ',']).map(str::trim)
}

/// A function with the names of its bindings.
pub(super) struct Ports {
    pub(super) function: usize,
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
}

impl Ports {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().chain(&self.outputs).map(String::as_str)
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
        Signature::unknown(name, self.declared.iter().map(|function| function.name.as_str()))
    }

    /// Every function that can have bindings.
    pub(super) fn bindable(&self) -> Vec<Ports> {
        let bindable =
            self.declared.iter().enumerate().filter(|(_, f)| f.shape != Shape::Recoverer);
        bindable.map(|(index, function)| self.ports(index, &function.name)).collect()
    }

    pub(super) fn bound(&self) -> Vec<Ports> {
        let settings = self.root.at("function").read::<FunctionSettings>();
        match definition(&self.root) {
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

    /// The folded names of the bindings of functions that are only stages, each with what to say
    /// if it is configured.
    pub(super) fn bindings_of_stages(&self, bound: &[Ports]) -> HashMap<String, String> {
        let mut idle = HashMap::default();
        for whole in bound {
            let Signature { name, stages, .. } = &self.declared[whole.function];
            let own = Vec::from_iter(whole.names()).join("` and `");
            for (index, stage) in stages.iter().filter_map(|stage| Some((self.find(stage)?, stage)))
            {
                let why =
                    format!("`{stage}` is bound only as a part of `{name}`, which has `{own}`");
                idle.extend(self.ports(index, stage).names().map(|port| (fold(port), why.clone())));
            }
        }
        bound.iter().flat_map(Ports::names).for_each(|port| drop(idle.remove(&fold(port))));
        idle
    }

    pub(super) fn is_configured(&self, binding: &str) -> bool {
        self.root.at("bindings").named(binding).any_entry().is_some()
    }

    fn defined(&self, definition: &str) -> Vec<Ports> {
        let mut bound: Vec<Ports> = Vec::new();
        let mut seen = vec![false; self.declared.len()];
        for name in items(definition) {
            let fault = match self.find(name) {
                // It could not be composed, which has its own fault.
                None if name.contains(['|', ',']) => continue,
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
        let ports = |direction, count| {
            let names = (0..count).map(|index| port_name(name, direction, index));
            names.map(|generated| renames.get(&fold(&generated)).unwrap_or(generated)).collect()
        };
        let Signature { inputs, outputs, .. } = &self.declared[function];
        Ports { function, inputs: ports("in", inputs.len()), outputs: ports("out", *outputs) }
    }

    /// Reports each key of `function.bindings` that renames no function's binding.
    pub(super) fn check_renames(&self) {
        for (generated, entry) in self.root.at("function.bindings").children(&[]) {
            if !self.root.reader().has_read(entry) {
                let names = self.declared.iter().flat_map(|function| {
                    ["in", "out"].map(|direction| port_name(&function.name, direction, 0))
                });
                let names: Vec<_> = names.filter(|name| *name != generated).collect();
                let hint = did_you_mean(&generated, names.iter().map(String::as_str));
                self.root
                    .reader()
                    .reject_unknown(entry, format!("no function has this binding{hint}"));
            }
        }
    }
}

fn port_name(function: &str, direction: &str, index: usize) -> String {
    format!("{}-{direction}-{index}", stages_of(function).collect::<String>())
}
