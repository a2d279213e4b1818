//! Profiles, and the conditions that documents put on them.

use crate::config::{environment::Environment, key::fold};

const MAX_PROFILES: usize = 100;
const MAX_DEPTH: usize = 64;

/// Each platform of `on-cloud-platform`, with a variable that it sets.
const PLATFORMS: [(&str, &str); 7] = [
    ("cloudfoundry", "VCAP_APPLICATION"),
    ("heroku", "DYNO"),
    ("sap", "HC_LANDSCAPE"),
    ("nomad", "NOMAD_ALLOC_ID"),
    ("kubernetes", "KUBERNETES_SERVICE_HOST"),
    ("azureappservice", "WEBSITE_SITE_NAME"),
    ("awsecs", "ECS_CONTAINER_METADATA_URI_V4"),
];

/// Whether the app runs on `wanted`. `stated` is `spring.main.cloud-platform`.
pub(super) fn is_on_platform(
    wanted: &str,
    stated: Option<&str>,
    environment: &Environment,
) -> Result<bool, String> {
    if fold(wanted) != "none" && !PLATFORMS.iter().any(|(name, _)| *name == fold(wanted)) {
        return Err(format!("`{wanted}` is no platform, such as `kubernetes` or `none`"));
    }
    let found = PLATFORMS.iter().find(|(_, variable)| environment.variable(variable).is_some());
    Ok(fold(wanted) == fold(stated.or(found.map(|(name, _)| *name)).unwrap_or("none")))
}

/// A name becomes part of a file's, so it can hold nothing that a path gives a meaning.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    match name.chars().all(|letter| letter.is_alphanumeric() || "-_.+@".contains(letter)) {
        true => Ok(()),
        false => Err(format!("the profile `{name}` may hold only letters, digits and `-_.+@`")),
    }
}

/// `profiles`, each followed by the members of its group.
pub(super) fn expand(
    mut profiles: Vec<String>,
    mut members: impl FnMut(&str) -> Vec<String>,
) -> Result<Vec<String>, String> {
    let mut expanded = Vec::new();
    profiles.reverse();
    while let Some(profile) = profiles.pop() {
        if expanded.contains(&profile) {
            continue;
        }
        if expanded.len() == MAX_PROFILES {
            return Err(format!("more than the limit of {MAX_PROFILES} profiles are active"));
        }
        profiles.extend(members(&profile).into_iter().rev());
        expanded.push(profile);
    }
    Ok(expanded)
}

/// Whether any of a list of expressions holds, such as `prod & (eu | us), !local`. `is_active` is
/// asked about every name.
pub(crate) fn holds(text: &str, is_active: &mut dyn FnMut(&str) -> bool) -> Result<bool, String> {
    let mut any = false;
    for expression in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let mut parser = Parser { rest: expression, is_active };
        let value = parser.chain(0).filter(|_| parser.rest.is_empty());
        any |= value.ok_or_else(|| {
            format!(
                "`{expression:.200}` is not a profile expression, such as `a & (b | !c)`, of at most {MAX_DEPTH} levels"
            )
        })?;
    }
    Ok(any)
}

struct Parser<'a> {
    /// Never starts with white space.
    rest: &'a str,
    is_active: &'a mut dyn FnMut(&str) -> bool,
}

impl Parser<'_> {
    /// As in Spring, `&` and `|` do not mix without parentheses.
    fn chain(&mut self, depth: usize) -> Option<bool> {
        let mut value = self.operand(depth)?;
        let operator = if self.rest.starts_with('&') { '&' } else { '|' };
        while self.eat(operator) {
            let next = self.operand(depth)?;
            value = if operator == '&' { value & next } else { value | next };
        }
        Some(value)
    }

    fn operand(&mut self, depth: usize) -> Option<bool> {
        if depth > MAX_DEPTH {
            None
        } else if self.eat('!') {
            Some(!self.operand(depth + 1)?)
        } else if self.eat('(') {
            self.chain(depth + 1).filter(|_| self.eat(')'))
        } else {
            let end = self.rest.find(['!', '&', '|', '(', ')']).unwrap_or(self.rest.len());
            let (name, rest) = self.rest.split_at(end);
            self.rest = rest;
            (!name.is_empty()).then(|| (self.is_active)(name.trim_end()))
        }
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }
}
