use streambind_runtime::binder::FromSetting;

/// Which headers pass. `*` matches any text, case does not matter, and a pattern that starts
/// with `!` stops a header whatever the others say.
#[derive(Clone)]
pub(crate) struct HeaderPatterns(Vec<String>);

impl FromSetting for HeaderPatterns {
    fn from_setting(text: &str) -> Result<Self, String> {
        Vec::from_setting(&text.to_lowercase()).map(Self)
    }
}

impl HeaderPatterns {
    pub(crate) fn all() -> Self {
        Self(vec!["*".into()])
    }

    #[inline]
    pub(crate) fn admit(&self, name: &str) -> bool {
        if matches!(&self.0[..], [all] if all == "*") {
            return true;
        }
        let name = name.to_lowercase();
        let is_stopped = self
            .0
            .iter()
            .any(|pattern| pattern.strip_prefix('!').is_some_and(|p| matches(p, &name)));
        !is_stopped && self.0.iter().any(|pattern| matches(pattern, &name))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negations_come_first_and_case_does_not_matter() {
        let patterns = HeaderPatterns::from_setting("x-*, !*Secret*, tenant, a*b*c").unwrap();
        let names = ["X-Trace", "x-secret-key", "tenant", "tenants", "abc", "a-b-c", "acb"];
        assert_eq!(
            names.map(|name| patterns.admit(name)),
            [true, false, true, false, true, true, false]
        );
    }
}
