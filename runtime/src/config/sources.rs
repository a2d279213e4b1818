//! Finding and reading configuration files.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use super::{Fault, properties::Entry, yaml};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Lowest precedence first, as in Spring Boot.
const FILE_NAMES: [&str; 3] = ["application.yaml", "application.yml", "application.properties"];

/// Where some configuration comes from.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    File(PathBuf),
    Yaml(String),
}

impl Origin {
    /// The entries of each document.
    pub(super) fn read(&self) -> Result<Vec<Vec<Entry>>, Fault> {
        match self {
            Self::Yaml(text) => parse("config_yaml", text.as_bytes()),
            Self::File(path) => {
                let name = path.display().to_string();
                if path.extension().is_some_and(|extension| extension == "properties") {
                    return Err(Fault::at(name, "only YAML files are supported"));
                }
                let mut bytes = Vec::new();
                fs::File::open(path)
                    .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                    .map_err(|error| Fault::at(&name, format!("cannot be read: {error}")))?;
                parse(&name, &bytes)
            }
        }
    }
}

fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Vec<Entry>>, Fault> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Fault::at(name, "is larger than the limit of 4 MB"));
    }
    yaml::parse(name, &encoding_rs::UTF_8.decode(bytes).0)
}

/// The files in `base`, `base/config` and `base/config/*`, lowest precedence first.
pub(super) fn search(base: &Path) -> Vec<Origin> {
    let config = base.join("config");
    let mut nested: Vec<_> = fs::read_dir(base.join(".").join("config"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
        // Kubernetes keeps a second copy of a mounted folder under `..data`.
        .filter(|name| !name.as_encoded_bytes().starts_with(b".."))
        .map(|name| config.join(name))
        .collect();
    nested.sort();
    [base.to_owned(), config]
        .into_iter()
        .chain(nested)
        .flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)))
        .filter(|path| path.is_file())
        .map(Origin::File)
        .collect()
}

pub(super) fn nothing_found(base: &Path) -> Fault {
    let base = std::path::absolute(base.join(".")).unwrap_or_default();
    let [here, config, nested] = [base.clone(), base.join("config"), base.join("config").join("*")];
    Fault::new(format!(
        "no configuration found: looked for application.yml and application.yaml in {}, {} and \
         {}; add one, or name a file with `App::builder().config_file(path)`",
        here.display(),
        config.display(),
        nested.display(),
    ))
}
