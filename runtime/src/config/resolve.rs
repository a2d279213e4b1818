//! Settings and declared functions to a [`Plan`].

use foldhash::{HashMap, HashSet};

use super::{
    AckMode, BackOff, Fault, FunctionPlan, InputDefaults, InputPlan, OutputPlan, Plan,
    PollerSettings, Reader, Recoverer, Recovery, Schema, Section, Shape, Signature,
    binders::Binders,
    fault::did_you_mean,
    functions::{Functions, Ports},
    key::{BROKERS, fold, is_port_name},
    partitions,
    settings::{self, AppSettings, BindingSettings, ConsumerSettings, ProducerSettings},
    spring,
};

const MAX_CONCURRENCY: usize = 4096;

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
    let functions: Vec<_> = bound.iter().map(|ports| resolver.function(ports)).collect();
    for name in app.output_bindings.split(';').map(str::trim).filter(|name| !name.is_empty()) {
        resolver.output(name);
    }
    resolver.bindings_without_functions();
    let defaults = root.at("default");
    let dynamic = resolver.binders.for_dynamic(defaults.get("binder"));

    let is_bound: HashSet<_> = bound.iter().map(|ports| ports.function).collect();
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

struct Resolver<'a> {
    root: Section<'a>,
    functions: Functions<'a>,
    binders: Binders<'a>,
    /// Each configured binding's name as written, by its folded name.
    spellings: HashMap<String, &'a str>,
    outputs: Vec<OutputPlan>,
    output_index: HashMap<String, usize>,
}

impl<'a> Resolver<'a> {
    fn function(&mut self, ports: &Ports) -> FunctionPlan {
        let signature = &self.functions.declared[ports.function];
        let supplied = ports.output.as_deref().filter(|_| signature.shape == Shape::Supplier);
        FunctionPlan {
            function: ports.function,
            inputs: ports.input.as_ref().map_or_else(Vec::new, |name| self.inputs(name, signature)),
            output: ports.output.as_ref().map(|name| self.output(name)),
            poller: supplied.map(|name| self.poller(name)),
        }
    }

    /// A binding's settings over the defaults, and its name as the configuration spells it.
    fn binding(&self, name: &str) -> (Section<'a>, String) {
        let section = self.root.binding(name);
        (section, self.spellings.get(&fold(name)).copied().unwrap_or(name).to_owned())
    }

    fn inputs(&mut self, name: &str, signature: &Signature) -> Vec<InputPlan> {
        let (section, name) = self.binding(name);
        let binding = section.read::<BindingSettings>();
        let consumer = section.at("consumer");
        consumer.check_unserved(spring::CONSUMER);
        let of_binder = self.binders.input_defaults(&name, binding.binder.as_ref());
        let settings = consumer.read::<ConsumerSettings>();
        if settings.concurrency.0 > MAX_CONCURRENCY {
            consumer.fail("concurrency", format!("is above the limit of {MAX_CONCURRENCY}"));
        }
        let plan = InputPlan {
            binder: self.binders.for_binding(&section, binding.binder),
            destination: name.clone(),
            group: binding.group,
            partition: None,
            instance: partitions::instance(&consumer),
            ordering_key: consumer.expression("ordering-key-expression"),
            content_type: binding.content_type,
            ack_mode: ack_mode(&consumer, settings.ack_mode.or(of_binder.ack_mode), signature),
            concurrency: settings
                .concurrency
                .0
                .max(of_binder.max_concurrency.unwrap_or(1).min(MAX_CONCURRENCY)),
            prefetch: settings.prefetch.map(|count| count.0).or(of_binder.prefetch),
            max_attempts: settings.max_attempts.0 as u32,
            back_off: BackOff {
                initial: settings.back_off_initial_interval,
                multiplier: settings.back_off_multiplier.0,
                max: settings.back_off_max_interval,
            },
            default_retryable: settings.default_retryable,
            timeout: settings.timeout.filter(|timeout| !timeout.is_zero()),
            recoverer: self.recoverer(&name).unwrap_or(match of_binder.recovery {
                Some(Recovery::Nack) => Recoverer::Nack,
                Some(Recovery::Requeue) => Recoverer::Requeue,
                None => Recoverer::DeadLetter,
            }),
            binding: name,
        };
        if plan.ack_mode == AckMode::None && plan.recoverer == Recoverer::Nack {
            let message = "`ack-mode: none` leaves the broker nothing to nack, so failed messages are dead-lettered";
            consumer.warn("recoverer", message);
        }
        if settings.partitioned && plan.group.is_none() {
            consumer.fail(
                "partitioned",
                format!("the partitioned input `{}` needs a `group`", plan.binding),
            );
        }
        let indexes = if settings.partitioned {
            partitions::indexes(&consumer).into_iter().map(Some).collect()
        } else {
            vec![None]
        };
        let mut destinations = binding.destination;
        let mut seen = HashSet::default();
        destinations.retain(|name| seen.insert(name.clone()));
        destinations.extend(destinations.is_empty().then(|| plan.binding.clone()));
        let input = |destination: &String, partition| InputPlan {
            destination: destination.clone(),
            partition,
            ..plan.clone()
        };
        destinations
            .iter()
            .flat_map(|name| indexes.iter().map(move |index| input(name, *index)))
            .collect()
    }

    /// Two keys can choose the recoverer. Either one on the binding beats both in the defaults.
    fn recoverer(&self, binding: &str) -> Option<Recoverer> {
        for section in [self.root.at("bindings").named(binding), self.root.at("default")] {
            let choice = section.at("consumer").read::<ConsumerSettings>().recoverer;
            let (key, name) =
                match (choice, section.read::<BindingSettings>().error_handler_definition) {
                    (Some(name), _) => ("consumer.recoverer", name),
                    (None, Some(name)) => ("error-handler-definition", name),
                    (None, None) => continue,
                };
            let built_in = if key == "consumer.recoverer" { &Recoverer::BUILT_IN[..] } else { &[] };
            if let Some((_, recoverer)) =
                built_in.iter().find(|(word, _)| fold(word) == fold(&name))
            {
                return Some(recoverer.clone());
            }
            let near_built_in = did_you_mean(&name, built_in.iter().map(|(word, _)| *word));
            let message = match self.functions.find(&name) {
                Some(index) if self.functions.declared[index].shape == Shape::Recoverer => {
                    return Some(Recoverer::Function(name, index));
                }
                Some(_) => format!(
                    "`{name}` cannot recover: it must be a `#[consumer]` whose payload is `ErrorMessage`"
                ),
                None if near_built_in.is_empty() => self.functions.unknown(&name),
                None => format!("unknown recoverer `{name}`{near_built_in}"),
            };
            section.fail(key, message);
        }
        None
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
    fn bindings_without_functions(&mut self) {
        let bindable = self.functions.bindable();
        let inputs: Vec<_> = bindable.iter().filter_map(|ports| ports.input.as_deref()).collect();
        let is_input: HashSet<_> = inputs.iter().map(|name| fold(name)).collect();
        let mut unconfigured: Vec<_> = bindable.iter().flat_map(Ports::names).collect();
        unconfigured.retain(|name| !self.functions.is_configured(name));
        let reader = self.root.reader();

        for (name, entry) in self.root.at("bindings").children() {
            if is_input.contains(&fold(name)) || self.output_index.contains_key(&fold(name)) {
                self.check_side(name, is_input.contains(&fold(name)));
                continue;
            }
            if is_port_name(name, "in") {
                let hint = did_you_mean(name, inputs.iter().copied());
                reader.reject_unknown(entry, format!("no function has the input `{name}`{hint}"));
                continue;
            }
            let own = self.root.at("bindings").named(name);
            let hint = did_you_mean(name, unconfigured.iter().copied());
            let reads =
                own.at("consumer").any_entry().is_some() || own.at("group").entry().is_some();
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
        content_type: binding.content_type,
        required_groups: producer.required_groups,
        partitioner: partitions::partitioner(&section.at("producer")),
        send_timeout: producer.send_timeout,
        on_unrouted: producer.on_unrouted,
        max_in_flight: producer.max_in_flight.map(|count| count.0),
    }
}

fn ack_mode(consumer: &Section<'_>, configured: Option<AckMode>, function: &Signature) -> AckMode {
    let name = &function.name;
    match (configured, function.takes_ack) {
        (None | Some(AckMode::Manual), true) => return AckMode::Manual,
        (Some(AckMode::Manual), false) => consumer.fail(
            "ack-mode",
            format!(
                "manual acknowledgement needs the function `{name}` to take an `Ack` parameter"
            ),
        ),
        (Some(_), true) => consumer.fail(
            "ack-mode",
            format!("the function `{name}` takes an `Ack`, so its mode can only be `manual`"),
        ),
        (_, false) => {}
    }
    configured.unwrap_or(AckMode::Auto)
}
