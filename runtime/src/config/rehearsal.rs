//! The bindings that a configuration has, whatever the program's functions turn out to be.

use foldhash::{HashMap, HashSet};

use super::{
    entry::Entry,
    fault::did_you_mean,
    functions::{definition, items, stages_of},
    input::Taker,
    key::{fold, is_port_name, owner_of},
    resolve::Resolver,
    strays::to_read,
};

/// The function that a name like `invoice-in-0` belongs to.
fn owner(port: &str) -> Option<&str> {
    owner_of(port, "in").or(owner_of(port, "out"))
}

/// What `function.definition` lists, by folded name.
struct Defined<'a> {
    whole: HashMap<String, &'a str>,
    /// Each stage, with its composition.
    stages: HashMap<String, &'a str>,
}

impl<'a> Resolver<'a> {
    /// Plans each configured binding. Returns those whose direction is only a guess.
    pub(super) fn rehearse(&mut self) -> HashSet<String> {
        let reader = self.root.reader();
        let definition =
            definition(&self.root).filter(|_| self.root.is_settled("function.definition"));
        let defined = definition.as_deref().map(|text| Defined {
            whole: items(text).map(|item| (fold(item), item)).collect(),
            stages: items(text)
                .flat_map(|item| stages_of(item).map(move |stage| (fold(stage), item)))
                .collect(),
        });
        let (mut taken, mut owners, mut undirected) =
            (HashSet::default(), HashSet::default(), HashSet::default());

        let (renames, configured) = (self.renames(), self.configured());
        let renamed: HashMap<_, _> =
            renames.iter().map(|(port, name, _)| (fold(port), name)).collect();
        let mut targets: HashSet<_> = renames.iter().map(|(_, name, _)| fold(name)).collect();
        targets.extend(self.polled.iter().chain(&self.bridged).map(|name| fold(name)));
        let mut for_binders = self.configured_for_binders();
        for_binders.retain(|(name, _)| !targets.contains(&fold(name)));
        let is_defined = |name: &str| {
            owner(name).is_some_and(|owner| {
                defined.as_ref().is_some_and(|d| d.whole.contains_key(&fold(owner)))
            })
        };
        let of_functions: Vec<_> =
            for_binders.extract_if(.., |(name, _)| is_defined(name)).collect();
        let named = configured
            .iter()
            .chain(&of_functions)
            .filter(|(name, _)| !targets.contains(&fold(name)));

        // With `@StreamListener`, any name could be an input's.
        let is_old_style =
            defined.is_none() && configured.iter().all(|(name, _)| owner(name).is_none());
        for (port, name, entry) in
            renames.iter().map(|(p, n, e)| (p, n, e)).chain(named.map(|(n, e)| (n, n, e)))
        {
            let is_input = is_port_name(port, "in");
            if let Some(new) =
                renamed.get(&fold(name)).filter(|new| is_input && fold(new) != fold(name))
            {
                reader.reject_unknown(
                    entry,
                    format!("has no effect, since this binding is renamed to `{new}`"),
                );
                continue;
            }
            if let Some((defined, owner)) = defined.as_ref().zip(owner(port)) {
                owners.insert(fold(owner));
                self.check_owner(defined, owner, is_input, entry);
            }
            let reads = if owner(port).is_some() { Some(false) } else { self.seems_to_read(name) };
            let seems_input = reads == Some(true);
            if seems_input || (reads.is_none() && is_old_style) {
                reader.warn(
                    entry.fault(format!("only the bridge can use `{name}`{}", to_read(name))),
                );
                undirected.insert(self.binding(name).1);
            }
            if !is_input && !seems_input {
                self.output(name);
                self.poller(name);
            } else if taken.insert(fold(name)) {
                self.lone_input(name, Taker::Unknown);
            }
        }
        for name in self.polled.clone().iter().filter(|name| taken.insert(fold(name))) {
            self.lone_input(name, Taker::Poll);
        }
        self.bridged.clone().iter().for_each(|name| _ = self.output(name));

        let known: Vec<_> = configured.into_iter().map(|(name, _)| name).collect();
        for name in known.iter().filter(|name| !undirected.contains(*name)) {
            self.check_side(name, taken.contains(&fold(name)));
        }
        for_binders.iter().for_each(|(name, entry)| self.binder_only(name, entry, &known));
        for name in items(definition.as_deref().unwrap_or_default())
            .filter(|name| !owners.contains(&fold(name)))
        {
            let stem: String = stages_of(name).collect();
            let why = format!(
                "`{name}` has no configured binding, so its destinations have names like `{stem}-in-0`"
            );
            self.root.warn("function.definition", why);
        }
        undirected
    }

    /// From `function.bindings`: each binding of a function, with its new name.
    fn renames(&self) -> Vec<(String, String, &'a Entry)> {
        let renames = self.root.at("function.bindings");
        let rename = |(port, entry): (String, _)| {
            if owner(&port).is_none() {
                let why = "is not the name of a function's binding, such as `invoice-in-0`";
                self.root.reader().reject_unknown(entry, why.into());
                return None;
            }
            Some((port.clone(), renames.get(&fold(&port))?, entry))
        };
        renames.children(&[]).into_iter().filter_map(rename).collect()
    }

    /// An output that has no bound function is for the bridge.
    fn check_owner(&self, defined: &Defined<'_>, owner: &str, is_input: bool, entry: &Entry) {
        let reader = self.root.reader();
        if defined.whole.contains_key(&fold(owner)) {
        } else if let Some(whole) = defined.stages.get(&fold(owner)) {
            let stem: String = stages_of(whole).collect();
            let why = format!(
                "`{owner}` is bound only as a part of `{whole}`, whose bindings have names like `{stem}-in-0`"
            );
            reader.reject_unknown(entry, why);
        } else if is_input {
            let hint = did_you_mean(owner, defined.whole.values().copied());
            reader.warn(entry.fault(format!(
                "is not bound, since `{owner}` is not in `function.definition`{hint}"
            )));
        }
    }
}
