use streambind_binder_common::matches;
use streambind_runtime::binder::FromSetting;

/// Which headers are written. `*` matches any text, and case does not matter. The first pattern
/// that matches decides, against the header if it starts with `!`.
#[derive(Clone)]
pub(crate) struct HeaderPatterns(Vec<String>);

impl FromSetting for HeaderPatterns {
    fn from_setting(text: &str) -> Result<Self, String> {
        Vec::from_setting(&text.to_lowercase()).map(Self)
    }
}

impl HeaderPatterns {
    #[inline]
    pub(super) fn admit(&self, name: &str) -> bool {
        self.0.first().is_some_and(|first| first == "*") || {
            let name = name.to_lowercase();
            let first =
                self.0.iter().find(|pattern| matches(pattern.trim_start_matches('!'), &name));
            first.is_some_and(|pattern| !pattern.starts_with('!'))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_match_decides() {
        let patterns = HeaderPatterns::from_setting("x-open, !X-*, *t*").unwrap();
        let admitted = ["X-Open", "x-tenant", "tenant", "id"].map(|name| patterns.admit(name));
        assert_eq!(admitted, [true, false, true, false]);
    }
}
