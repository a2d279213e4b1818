/// The value of a `contentType` header, which some senders wrap in quotes.
#[derive(Clone, Copy)]
pub(super) struct ContentType<'a>(pub(super) &'a str);

impl<'a> ContentType<'a> {
    #[inline]
    pub(super) fn is_json(self) -> bool {
        self.0 == "application/json" || {
            let essence = self.essence();
            essence.ends_with("/json") || essence.ends_with("+json")
        }
    }

    pub(super) fn is_text(self) -> bool {
        self.essence().starts_with("text/")
    }

    /// The `charset` parameter.
    #[inline]
    pub(super) fn charset(self) -> Option<&'a str> {
        if self.0 == "application/json" {
            return None;
        }
        let mut parameters = self.parts().skip(1).filter_map(|part| part.split_once('='));
        let (_, value) = parameters.find(|(name, _)| name.eq_ignore_ascii_case("charset"))?;
        Some(value.trim_matches(['"', '\\']))
    }

    fn essence(self) -> String {
        self.parts().next().unwrap_or_default().to_ascii_lowercase()
    }

    fn parts(self) -> impl Iterator<Item = &'a str> {
        self.0.trim().trim_matches('"').split(';').map(str::trim)
    }
}
