//! Settings and declared functions to a [`Plan`].

use foldhash::{HashMap, HashSet};

use super::{
    Fault, FunctionPlan, InputDefaults, OutputPlan, Plan, PollerSettings, Reader, Schema, Section,
    Shape, Signature,
    binders::Binders,
    fault::did_you_mean,
    functions::{Functions, Ports, items},
    key::{BROKERS, fold, is_port_name},
    partitions,
    settings::{self, AppSettings, BindingSettings, ConsumerSettings, ProducerSettings},
    spring,
};
use crate::codec::Format;

/// What the program brings to the configuration.
pub(crate) struct Wishes<'a> {
    pub(crate) functions: &'a [Signature],
    /// The binder types that are compiled in.
    pub(crate) binder_types: &'a [&'a str],
    /// Asks a binder type about a binding.
    pub(crate) input_defaults: &'a dyn Fn(&str, &str, &Section<'_>) -> InputDefaults,
    pub(crate) default_binder: Option<&'a str>,
    /// A binder type that replaces whichever the configuration names.
    pub(crate) only_binder: Option<&'a str>,
}

/// The plan is sound only if `reader` has no faults afterwards. Adds our keys to `schema`.
pub(crate) fn resolve(reader: &Reader, wishes: &Wishes<'_>, schema: &mut Schema) -> Plan {
    settings::declare(schema);
    spring::declare(schema);
    for (_, subtrees) in BROKERS.iter().filter(|(name, _)| !wishes.binder_types.contains(name)) {
        subtrees.iter().for_each(|subtree| schema.key(&format!("{subtree}.**")));
    }
    spring::check_app(reader);

    let root = reader.root();
    let app = root.read::<AppSettings>();
    let mut resolver = Resolver {
        functions: Functions::new(root.clone(), wishes.functions),
        binders: Binders::new(root.clone(), wishes, app.default_binder),
        spellings: root
            .at("bindings")
            .children()
            .into_iter()
            .map(|(name, _)| (fold(name), name))
            .collect(),
        outputs: Vec::new(),
        output_index: HashMap::default(),
        root: root.clone(),
    };
    let bound = resolver.functions.bound();
    let mut functions: Vec<_> = bound.iter().map(|ports| resolver.function(ports)).collect();
    let mut inputs: HashSet<_> =
        bound.iter().flat_map(|ports| &ports.inputs).map(|name| fold(name)).collect();
    let polled: Vec<_> = listed(&app.input_bindings, &app.pollable_source, "in").collect();
    for name in polled.iter().filter(|name| inputs.insert(fold(name))) {
        let inputs = resolver.inputs(name, 0, None);
        functions.push(FunctionPlan { function: None, inputs, outputs: Vec::new(), poller: None });
    }
    listed(&app.output_bindings, &app.source, "out").for_each(|name| _ = resolver.output(&name));
    resolver.bindings_without_functions(&bound, &polled);
    let defaults = root.at("default");
    let dynamic = resolver.binders.for_dynamic(defaults.get("binder"));

    let stages = bound.iter().flat_map(|ports| &wishes.functions[ports.function].stages);
    let stages = stages.filter_map(|name| resolver.functions.find(name));
    let is_bound: HashSet<_> = bound.iter().map(|ports| ports.function).chain(stages).collect();
    let unbound =
        resolver.functions.bindable().into_iter().filter(|p| !is_bound.contains(&p.function));
    let unbound = unbound.map(|ports| wishes.functions[ports.function].name.clone()).collect();
    resolver.functions.check_renames();
    Plan {
        binders: resolver.binders.in_use,
        functions,
        outputs: resolver.outputs,
        dynamic: dynamic.map(|binder| output("", binder, &defaults)),
        dynamic_cache_size: app.dynamic_destination_cache_size.0,
        unbound,
        shutdown: root.at("shutdown").read(),
    }
}

/// The names in `whole`, and those in `stems` as first ports.
fn listed(whole: &str, stems: &str, direction: &str) -> impl Iterator<Item = String> {
    let stems = items(stems).filter(|stem| *stem != "none");
    items(whole).map(Into::into).chain(stems.map(move |stem| format!("{stem}-{direction}-0")))
}

pub(super) struct Resolver<'a> {
    pub(super) root: Section<'a>,
    pub(super) functions: Functions<'a>,
    pub(super) binders: Binders<'a>,
    /// Each configured binding's name as written, by its folded name.
    spellings: HashMap<String, &'a str>,
    outputs: Vec<OutputPlan>,
    output_index: HashMap<String, usize>,
}

impl<'a> Resolver<'a> {
    fn function(&mut self, ports: &Ports) -> FunctionPlan {
        let signature = &self.functions.declared[ports.function];
        let is_supplier = signature.shape == Shape::Supplier;
        let inputs = ports.inputs.iter().enumerate();
        FunctionPlan {
            function: Some(ports.function),
            inputs: inputs
                .flat_map(|(port, name)| self.inputs(name, port, Some(signature)))
                .collect(),
            outputs: ports.outputs.iter().map(|name| self.output(name)).collect(),
            poller: ports.outputs.first().filter(|_| is_supplier).map(|name| self.poller(name)),
        }
    }

    /// A binding's settings over the defaults, and its name as the configuration spells it.
    pub(super) fn binding(&self, name: &str) -> (Section<'a>, String) {
        let section = self.root.binding(name);
        (section, self.spellings.get(&fold(name)).copied().unwrap_or(name).to_owned())
    }

    /// Functions whose outputs are renamed alike share one output.
    fn output(&mut self, name: &str) -> usize {
        if let Some(index) = self.output_index.get(&fold(name)) {
            return *index;
        }
        let (section, name) = self.binding(name);
        let binder = self.binders.for_binding(&section, section.get("binder"));
        self.output_index.insert(fold(&name), self.outputs.len());
        self.outputs.push(output(&name, binder, &section));
        self.outputs.len() - 1
    }

    /// A binding's own poller replaces the global one whole, as in Spring.
    fn poller(&self, binding: &str) -> PollerSettings {
        let mut poller = self.binding(binding).0.at("producer.poller");
        if poller.any_entry().is_none() {
            poller = self.root.outside("spring.integration.poller").or(&self.root.at("poller"));
        }
        poller.check_unserved(spring::POLLER);
        poller.read()
    }

    /// Reports keys that are meant for the other direction, and checks their values all the same.
    fn check_side(&self, name: &str, is_input: bool) {
        let (side, role) =
            if is_input { ("producer", "an input") } else { ("consumer", "an output") };
        let section = self.root.at("bindings").named(name).at(side);
        let Some(entry) = section
            .any_value(true)
            .filter(|_| !(is_input && self.output_index.contains_key(&fold(name))))
        else {
            return;
        };
        self.root.reader().warn(entry.fault(format!("has no effect, since `{name}` is {role}")));
        if is_input {
            section.read::<ProducerSettings>();
        } else {
            section.read::<ConsumerSettings>();
        }
    }

    /// A configured binding that belongs to no function is an output for the bridge, unless it
    /// is plainly meant as an input.
    fn bindings_without_functions(&mut self, bound: &[Ports], polled: &[String]) {
        let bindable = self.functions.bindable();
        let inputs: Vec<_> = bindable
            .iter()
            .flat_map(|ports| &ports.inputs)
            .chain(polled)
            .map(String::as_str)
            .collect();
        let is_input: HashSet<_> = inputs.iter().map(|name| fold(name)).collect();
        let mut unconfigured: Vec<_> = bindable.iter().flat_map(Ports::names).collect();
        unconfigured.retain(|name| !self.functions.is_configured(name));
        let (reader, of_stages) = (self.root.reader(), self.functions.bindings_of_stages(bound));

        for (name, entry) in self.root.at("bindings").children() {
            if let Some(why) =
                of_stages.get(&fold(name)).filter(|_| !self.output_index.contains_key(&fold(name)))
            {
                reader.reject_unknown(entry, why.clone());
                continue;
            }
            if is_input.contains(&fold(name)) || self.output_index.contains_key(&fold(name)) {
                self.check_side(name, is_input.contains(&fold(name)));
                continue;
            }
            if is_port_name(name, "in") {
                let hint = did_you_mean(name, inputs.iter().copied());
                let hint =
                    if hint.is_empty() { "; to poll it, see `pollable-source`" } else { &hint };
                reader.reject_unknown(entry, format!("no function has the input `{name}`{hint}"));
                continue;
            }
            let own = self.root.at("bindings").named(name);
            let hint = did_you_mean(name, unconfigured.iter().copied());
            let reads =
                own.at("consumer").any_entry().is_some() || own.at("group").entry().is_some();
            let owner = name
                .rsplitn(3, ['-', '_'])
                .nth(2)
                .filter(|_| is_port_name(name, "out") && !name.ends_with("-0"));
            let is_beyond =
                hint.is_empty() && owner.is_some_and(|owner| self.functions.find(owner).is_some());
            let hint = if is_beyond { "; see `#[function(outputs = N)]`".into() } else { hint };
            if !hint.is_empty() || (reads && !is_port_name(name, "out")) {
                let message = format!(
                    "no function has the binding `{name}`, so only the bridge can use it{hint}"
                );
                reader.warn(Fault::at(&entry.place, message));
            }
            self.output(name);
        }
    }
}

fn output(name: &str, binder: usize, section: &Section<'_>) -> OutputPlan {
    let binding = section.read::<BindingSettings>();
    if binding.destination.len() > 1 && !name.is_empty() {
        section.fail("destination", format!("the output `{name}` can have only one destination"));
    }
    section.at("producer").check_unserved(spring::PRODUCER);
    let producer = section.at("producer").read::<ProducerSettings>();
    OutputPlan {
        binding: name.to_owned(),
        binder,
        destination: binding.destination.into_iter().next().unwrap_or_else(|| name.to_owned()),
        auto_startup: producer.auto_startup,
        format: Format {
            content_type: binding.content_type.into(),
            type_header: producer.type_header,
        },
        required_groups: producer.required_groups,
        partitioner: partitions::partitioner(&section.at("producer")),
        send_timeout: producer.send_timeout,
        on_unrouted: producer.on_unrouted,
        max_in_flight: producer.max_in_flight.map(|count| count.0),
    }
}
