//! The keys of a schema, as the manual has them.

use std::fmt::Write;

use super::Unserved;

#[derive(Clone, PartialEq)]
pub(super) enum Meaning {
    Setting { default: &'static str, doc: String },
    Unserved(Unserved),
}

/// The declared keys. One that means the same in several places is there once.
#[derive(Default)]
pub(super) struct Reference(Vec<Row>);

struct Row {
    paths: Vec<String>,
    key: String,
    meaning: Meaning,
}

impl Reference {
    pub(super) fn add(&mut self, path: &str, key: &str, meaning: Meaning) {
        // The manual says once that `default` has the keys of a binding.
        if path.split('.').any(|name| name == "default") {
            return;
        }
        let known = self.0.iter_mut().find(|row| row.key == key && row.meaning == meaning);
        match known {
            Some(row) => row.paths.push(path.into()),
            None => self.0.push(Row { paths: vec![path.into()], key: key.into(), meaning }),
        }
    }

    /// Markdown, with a table for each set of places.
    pub(super) fn markdown(&self) -> String {
        let mut groups: Vec<&[String]> = Vec::new();
        self.0
            .iter()
            .for_each(|row| groups.extend((!groups.contains(&&*row.paths)).then_some(&*row.paths)));
        let mut text = String::new();
        for paths in groups {
            let (mut table, mut harmless) = (String::new(), Vec::new());
            for Row { key, meaning, .. } in self.0.iter().filter(|row| row.paths == paths) {
                let (default, doc) = match meaning {
                    Meaning::Setting { default, doc } => (*default, doc.trim().to_owned()),
                    Meaning::Unserved(Unserved::Advice(advice)) => {
                        ("", format!("No effect: {advice}."))
                    }
                    Meaning::Unserved(Unserved::Refused([])) => ("", "Refused.".into()),
                    Meaning::Unserved(Unserved::Refused(but)) => {
                        ("", format!("Refused, unless it is `{}`.", but.join("` or `")))
                    }
                    Meaning::Unserved(Unserved::Harmless) => {
                        harmless.push(code(key));
                        continue;
                    }
                };
                let default =
                    if default.is_empty() { String::new() } else { format!("`{default}`") };
                let _ =
                    writeln!(table, "| {} | {default} | {} |", code(key), doc.replace('|', "\\|"));
            }
            let place = |path: &String| code(if path.is_empty() { "streambind" } else { path });
            let _ =
                write!(text, "\nUnder {}", Vec::from_iter(paths.iter().map(place)).join(" and "));
            if !harmless.is_empty() {
                let _ = write!(
                    text,
                    ", which may also have these to no effect: {}",
                    harmless.join(", ")
                );
            }
            text += if table.is_empty() {
                ".\n"
            } else {
                ".\n\n| Key | Default | Meaning |\n|---|---|---|\n"
            };
            text += &table;
        }
        text
    }
}

fn code(path: &str) -> String {
    let name = |name| match name {
        "*" if path.contains(".topology.") => "[n]",
        "*" => "<name>",
        "**" => "*",
        _ => name,
    };
    format!("`{}`", Vec::from_iter(path.split('.').map(name)).join(".").replace(".[", "["))
}
