mod files;
mod generated;
mod own;
mod planning;
mod reading;

use std::{path::Path, time::Duration};

use super::{environment::Environment, *};

/// How many inputs and outputs a function has.
#[derive(Clone, Copy)]
struct Shape(super::Shape, usize, usize);

impl Shape {
    const SUPPLIER: Self = Self(super::Shape::Supplier, 0, 1);
    const FUNCTION: Self = Self(super::Shape::Handler, 1, 1);
    const CONSUMER: Self = Self(super::Shape::Handler, 1, 0);
    const RECOVERER: Self = Self(super::Shape::Recoverer, 1, 0);
}

const FUNCTIONS: [(&str, Shape); 4] = [
    ("orders", Shape::SUPPLIER),
    ("invoice", Shape::FUNCTION),
    ("audit_log", Shape::CONSUMER),
    ("on_error", Shape::RECOVERER),
];

#[derive(Default)]
struct Setup<'a> {
    yaml: &'a [&'a str],
    folder: Option<&'a Path>,
    profiles: &'a [&'a str],
    environment: &'a [(&'a str, &'a str)],
    functions: Option<&'a [(&'a str, Shape)]>,
    no_default_binder: bool,
}

impl Setup<'_> {
    fn reader(&self) -> Result<Reader, Vec<String>> {
        let sources = Sources {
            origins: self.yaml.iter().map(|text| Origin::Yaml((*text).into())).collect(),
            profiles: self.profiles.iter().map(|name| (*name).into()).collect(),
            ..Sources::default()
        };
        let variables =
            self.environment.iter().map(|(name, text)| ((*name).into(), (*text).into()));
        let (base, environment) =
            (self.folder.unwrap_or(Path::new("")), Environment::new(variables.collect()));
        let properties = Properties::load_from(&sources, base, environment);
        Ok(Reader::new(
            properties.map_err(|error| lines(error.faults()))?,
            Some(Default::default()),
        ))
    }

    /// The plan and the warnings, or the faults.
    fn resolve(&self) -> Result<(Plan, Vec<String>), Vec<String>> {
        let reader = self.reader()?;
        let signature = |(name, shape): &(&str, Shape)| Signature {
            name: (*name).into(),
            shape: shape.0,
            inputs: vec![false; shape.1],
            outputs: shape.2,
            stages: Vec::new(),
            takes_ack: name.contains("manual"),
        };
        let wishes = Wishes {
            functions: &self
                .functions
                .unwrap_or(&FUNCTIONS)
                .iter()
                .map(signature)
                .collect::<Vec<_>>(),
            binder_types: &["memory", "pigeon"],
            declared_on: &[],
            default_binder: (!self.no_default_binder).then_some("memory"),
            only_binder: None,
            input_defaults: &|_, _, _| InputDefaults::default(),
        };
        let mut schema = Schema::default();
        let plan = resolve(&reader, &wishes, &mut schema);
        schema.check(&reader);
        reader
            .finish()
            .map(|warnings| (plan, lines(&warnings)))
            .map_err(|error| lines(error.faults()))
    }

    fn plan(&self) -> Plan {
        let (plan, warnings) = self.resolve().unwrap();
        assert_eq!(warnings, [""; 0]);
        plan
    }

    fn faults(&self) -> String {
        self.resolve().err().expect("a fault").join("\n")
    }
}

fn lines(faults: &[Fault]) -> Vec<String> {
    faults.iter().map(Fault::to_string).collect()
}

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

fn plan(yaml: &str) -> Plan {
    Setup { yaml: &[yaml], ..Setup::default() }.plan()
}

fn faults(yaml: &str) -> String {
    Setup { yaml: &[yaml], ..Setup::default() }.faults()
}

fn warnings(yaml: &str) -> String {
    Setup { yaml: &[yaml], ..Setup::default() }.resolve().unwrap().1.join("\n")
}

fn input(plan: &Plan) -> &InputPlan {
    plan.functions.iter().flat_map(|function| &function.inputs).next().unwrap()
}

fn bindings(plan: &Plan) -> Vec<&str> {
    let inputs = plan
        .functions
        .iter()
        .flat_map(|function| &function.inputs)
        .map(|input| input.binding.as_str());
    inputs.chain(plan.outputs.iter().map(|output| output.binding.as_str())).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}
