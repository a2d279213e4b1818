//! Reading one file, text or tree of files.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::{java, yaml};
use crate::config::{Fault, entry::Entry, placeholder};

const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_BYTES: usize = 64 << 20;
const MAX_FILES: usize = 10_000;
const MAX_KEYS: usize = 100_000;
const MAX_KEY_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Yaml,
    Properties,
    /// A folder in which each file's path is a key, and its content the value.
    Tree,
}

impl Format {
    /// Lowest precedence first, as in Spring Boot.
    pub(super) const EXTENSIONS: [(&str, Self); 3] =
        [("yaml", Self::Yaml), ("yml", Self::Yaml), ("properties", Self::Properties)];

    pub(super) fn of_extension(extension: &str) -> Option<Self> {
        let known = Self::EXTENSIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(extension));
        known.map(|(_, format)| *format)
    }

    pub(super) fn of_file(path: &Path) -> Option<Self> {
        Self::of_extension(path.extension()?.to_str()?)
    }
}

#[derive(Clone)]
pub(super) struct Resource {
    pub(super) path: PathBuf,
    pub(super) format: Format,
    /// Where its imports start. As in Spring, a `*` by which it was found stays in this.
    pub(super) folder: PathBuf,
    /// The profile that its name has.
    pub(super) profile: Option<String>,
}

/// Counts what has been read, against the limits for a whole configuration.
#[derive(Default)]
pub(super) struct Budget {
    files: usize,
    keys: usize,
    bytes: usize,
}

impl Budget {
    /// The entries of each document.
    pub(super) fn read(&mut self, resource: &Resource) -> Result<Vec<Vec<Entry>>, Fault> {
        let (path, name) = (&resource.path, resource.path.display().to_string());
        let documents = match resource.format {
            Format::Yaml => yaml::parse(&name, &self.text(path)?)?,
            Format::Properties => java::parse(&name, &self.text(path)?)?,
            Format::Tree => vec![self.tree(path)?],
        };
        self.admit(documents)
    }

    /// The same for YAML that is not in a file.
    pub(super) fn read_text(&mut self, name: &str, text: &str) -> Result<Vec<Vec<Entry>>, Fault> {
        check_size(name, text.as_bytes())?;
        self.admit(yaml::parse(name, text.trim_start_matches('\u{feff}'))?)
    }

    fn admit(&mut self, documents: Vec<Vec<Entry>>) -> Result<Vec<Vec<Entry>>, Fault> {
        for Entry { place, key, text } in documents.iter().flatten() {
            self.keys += 1;
            if self.keys > MAX_KEYS {
                return Err(Fault::at(place, format!("is past the limit of {MAX_KEYS} keys")));
            }
            if key.len() > MAX_KEY_BYTES {
                return Err(Fault::at(
                    place,
                    format!("the key is longer than the limit of {MAX_KEY_BYTES} bytes"),
                ));
            }
            self.spend(place, text.len())?;
        }
        Ok(documents)
    }

    fn text(&mut self, path: &Path) -> Result<String, Fault> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Fault::at(&name, format!("cannot be read: {error}")))?;
        check_size(&name, &bytes)?;
        self.spend(&name, bytes.len())?;
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
    }

    fn tree(&mut self, root: &Path) -> Result<Vec<Entry>, Fault> {
        let (name, mut entries) = (root.display().to_string(), Vec::new());
        let walk = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name();
        for found in walk.into_iter().filter_entry(|found| !is_hidden(found.path())) {
            let found =
                found.map_err(|error| Fault::at(&name, format!("cannot be read: {error}")))?;
            self.files += 1;
            if self.files > MAX_FILES {
                return Err(Fault::at(
                    name,
                    format!("has more than the limit of {MAX_FILES} files"),
                ));
            }
            if found.file_type().is_file() {
                let parts = found.path().strip_prefix(root).unwrap_or(found.path());
                let key = Vec::from_iter(parts.iter().map(|part| part.to_string_lossy())).join(".");
                // A secret is no template.
                let text =
                    placeholder::escape(self.text(found.path())?.trim_end_matches(['\r', '\n']));
                entries.push(Entry { place: found.path().display().to_string(), key, text });
            }
        }
        Ok(entries)
    }

    fn spend(&mut self, name: &str, bytes: usize) -> Result<(), Fault> {
        self.bytes += bytes;
        match self.bytes > MAX_BYTES {
            true => Err(Fault::at(name, "takes the configuration past its limit of 64 MB")),
            false => Ok(()),
        }
    }
}

fn check_size(name: &str, bytes: &[u8]) -> Result<(), Fault> {
    match bytes.len() > MAX_FILE_BYTES {
        true => Err(Fault::at(name, "is larger than the limit of 4 MB")),
        false => Ok(()),
    }
}

/// Kubernetes keeps a second copy of a mounted folder under `..data`.
pub(super) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".."))
}
