//! A place in `spring.config.location` or `.import`, and the files that it stands for.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::resource::{Format, Resource, is_hidden};

#[derive(Clone)]
pub(super) struct Location {
    /// One of its folders may be `*`.
    pattern: PathBuf,
    /// `None` for a folder to look in.
    format: Option<Format>,
    /// A profile's file may be in another format.
    is_given: bool,
}

/// Why a text is no [`Location`].
pub(super) enum Unusable {
    /// It names a service, with this scheme. The rest may hold a password.
    Remote(String),
    Malformed(String),
}

impl Location {
    /// What the program names: a folder to look in, or a file that is YAML unless it says otherwise.
    pub(super) fn given(path: PathBuf) -> Self {
        let format = (!path.is_dir()).then(|| Format::of_file(&path).unwrap_or(Format::Yaml));
        Self { pattern: path, format, is_given: true }
    }

    /// A path with `file:` or `configtree:` starts at `base`, and any other at `beside`.
    pub(super) fn parse(text: &str, base: &Path, beside: &Path) -> Result<Self, Unusable> {
        let is_scheme =
            |word: &str| word.len() > 1 && word.chars().all(|c| c.is_alphanumeric() || c == '-');
        let (scheme, path) =
            text.split_once(':').filter(|(word, _)| is_scheme(word)).unwrap_or(("", text));
        let (folder, path) = match (scheme, path.trim()) {
            ("", path) => (beside, path),
            ("classpath", path) => (beside, path.trim_start_matches('/')),
            ("file" | "configtree", path) => (base, path.strip_prefix("//").unwrap_or(path)),
            _ => return Err(Unusable::Remote(scheme.into())),
        };
        let hinted = path.strip_suffix(']').and_then(|path| path.rsplit_once("[."));
        let (path, format) = match hinted {
            _ if scheme == "configtree" => (path, Some(Format::Tree)),
            Some((path, extension)) => (path, Format::of_extension(extension)),
            None => (path, Format::of_file(path.as_ref())),
        };
        let path = path.trim_start_matches("./");
        if format.is_none() && !(path.is_empty() || path.ends_with(std::path::is_separator)) {
            // It may be the rest of a URL whose password has a comma.
            let path = path.rsplit('@').next().unwrap_or_default();
            return Err(Unusable::Malformed(format!(
                "`{path}` is neither YAML nor `.properties`; end a folder with `/`, or add the format as in `{path}[.yaml]`"
            )));
        }
        let mut pattern = folder.join(path);
        // Java's class path starts above `config/`.
        if let Some(root) =
            folder.parent().filter(|_| scheme == "classpath" && folder.ends_with("config"))
            && (exists(&root.join(path)) || !exists(&pattern))
        {
            pattern = root.join(path);
        }
        Ok(Self { pattern, format, is_given: false })
    }

    pub(super) fn is_absolute(&self) -> bool {
        self.pattern.has_root()
    }

    /// What to say if there is nothing at this place.
    pub(super) fn absence(&self) -> Option<String> {
        let is_missing = !self.paths().iter().any(|path| exists(path));
        is_missing.then(|| format!("`{}` does not exist", self.pattern.display()))
    }

    /// Those that exist, lowest precedence first. `names` are those to look for in a folder.
    pub(super) fn resources(&self, names: &[String], profile: Option<&str>) -> Vec<Resource> {
        let suffix = profile.map(|profile| format!("-{profile}")).unwrap_or_default();
        let folder = self.format.and(self.pattern.parent()).unwrap_or(&self.pattern);
        let resource = |path, format| Resource {
            path,
            format,
            folder: folder.into(),
            profile: profile.map(Into::into),
        };
        let (paths, mut resources) = (self.paths(), Vec::new());
        match self.format {
            Some(Format::Tree) if profile.is_some() => {}
            Some(_)
                if self.is_given
                    && profile.is_some()
                    && Format::of_file(&self.pattern).is_some() =>
            {
                let path = variant(&self.pattern, &suffix);
                resources.extend(
                    Format::EXTENSIONS.map(|(extension, format)| {
                        resource(path.with_extension(extension), format)
                    }),
                );
            }
            Some(format) => {
                resources.extend(paths.iter().map(|path| resource(variant(path, &suffix), format)));
            }
            None => {
                for name in names {
                    for (extension, format) in Format::EXTENSIONS {
                        let file = format!("{name}{suffix}.{extension}");
                        resources
                            .extend(paths.iter().map(|path| resource(path.join(&file), format)));
                    }
                }
            }
        }
        resources.retain(|resource| exists(&resource.path));
        resources
    }

    fn paths(&self) -> Vec<PathBuf> {
        let mut parts = self.pattern.iter();
        let start: PathBuf = parts.by_ref().take_while(|part| *part != "*").collect();
        if start == self.pattern {
            return vec![start];
        }
        let found = fs::read_dir(Path::new(".").join(&start)).into_iter().flatten().flatten();
        let mut folders: Vec<_> = found.map(|found| start.join(found.file_name())).collect();
        folders.retain(|path| path.is_dir() && !is_hidden(path));
        folders.sort();
        folders.into_iter().map(|folder| folder.join(parts.as_path())).collect()
    }
}

/// What may exist, and cannot be looked at, is read so that the error shows.
fn exists(path: &Path) -> bool {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    let found = fs::metadata(Path::new(".").join(path));
    !found.is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

/// `path`, with `suffix` before its extension.
fn variant(path: &Path, suffix: &str) -> PathBuf {
    if suffix.is_empty() {
        return path.into();
    }
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(suffix);
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}
