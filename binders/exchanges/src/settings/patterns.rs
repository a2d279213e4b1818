use streambind_binder_common::matches;
use streambind_runtime::binder::FromSetting;

/// Which headers pass. `*` matches any text, case does not matter, and a pattern that starts
/// with `!` stops a header whatever the others say.
#[derive(Clone)]
pub struct HeaderPatterns(Vec<String>);

impl FromSetting for HeaderPatterns {
    fn from_setting(text: &str) -> Result<Self, String> {
        Vec::from_setting(&text.to_lowercase()).map(Self)
    }
}

impl HeaderPatterns {
    pub fn all() -> Self {
        Self(vec!["*".into()])
    }

    #[inline]
    pub fn admit(&self, name: &str) -> bool {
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
