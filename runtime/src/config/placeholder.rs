//! `${NAME}` and `${NAME:default}`.

use super::Properties;

const MAX_DEPTH: usize = 32;
const MAX_EXPANSIONS: usize = 1000;
const MAX_BYTES: usize = 1 << 20;

pub(super) fn resolve(text: &str, properties: &Properties) -> Result<String, String> {
    Resolver { properties, expansions: 0 }.expand(text, 0)
}

struct Resolver<'a> {
    properties: &'a Properties,
    expansions: usize,
}

impl Resolver<'_> {
    fn expand(&mut self, text: &str, depth: usize) -> Result<String, String> {
        let mut resolved = String::new();
        let mut rest = text;
        while let Some((before, inside)) = rest.split_once("${") {
            let Some((body, after)) = split_outside_braces(inside, '}') else { break };
            resolved.push_str(before);
            resolved.push_str(&self.substitute(body, depth + 1)?);
            if resolved.len() > MAX_BYTES {
                return Err("the placeholders expand to more than 1 MB".into());
            }
            rest = after;
        }
        Ok(resolved + rest)
    }

    fn substitute(&mut self, body: &str, depth: usize) -> Result<String, String> {
        self.expansions += 1;
        if depth > MAX_DEPTH {
            return Err(format!("placeholders form a cycle, or nest more than {MAX_DEPTH} deep"));
        }
        if self.expansions > MAX_EXPANSIONS {
            return Err(format!("the value expands more than {MAX_EXPANSIONS} placeholders"));
        }
        let (name, default) = match split_outside_braces(body, ':') {
            Some((name, default)) => (name, Some(default)),
            None => (body, None),
        };
        let name = self.expand(name, depth)?;
        let name = name.trim();
        match (self.properties.placeholder(name).or(default), name) {
            (Some(text), _) => self.expand(text, depth),
            (None, "random.uuid") => Ok(uuid::Uuid::new_v4().to_string()),
            (None, "random.value") => Ok(uuid::Uuid::new_v4().simple().to_string()),
            (None, "random.int") => Ok(fastrand::i32(..).to_string()),
            (None, "random.long") => Ok(fastrand::i64(..).to_string()),
            (None, _) => Err(format!(
                "`{name}` is not set; set it, or give a default as in `${{{name}:value}}`"
            )),
        }
    }
}

fn split_outside_braces(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut open = 0usize;
    let (at, _) = text.char_indices().find(|&(_, c)| {
        let found = c == separator && open == 0;
        match c {
            '{' => open += 1,
            '}' => open = open.saturating_sub(1),
            _ => {}
        }
        found
    })?;
    Some((&text[..at], &text[at + 1..]))
}
