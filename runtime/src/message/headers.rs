use std::{borrow::Cow, fmt, sync::Arc};

use compact_str::CompactString;

use super::HeaderValue;

pub(crate) const CONTENT_TYPE: &str = "contentType";

static COMMON_TYPES: [HeaderValue; 3] = [
    HeaderValue::Text(Cow::Borrowed("application/json")),
    HeaderValue::Text(Cow::Borrowed("text/plain")),
    HeaderValue::Text(Cow::Borrowed("application/octet-stream")),
];

/// A message's headers. Names are case-sensitive. Clones share their storage until one changes.
#[derive(Clone, Default)]
pub struct Headers {
    /// A usual `contentType` lives here, so that most messages allocate nothing for headers.
    common_type: Option<&'static HeaderValue>,
    others: Option<Arc<Entries>>,
}

#[derive(Clone, Default)]
struct Entries {
    list: Vec<(CompactString, HeaderValue)>,
    size: usize,
}

impl Headers {
    /// The value of a header.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&HeaderValue> {
        if self.common_type.is_some() && name == CONTENT_TYPE {
            return self.common_type;
        }
        self.others().iter().rfind(|(n, _)| n == name).map(|(_, value)| value)
    }

    /// The value of a header that holds text.
    #[inline]
    pub fn get_str(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// The value of a header that holds an integer.
    pub fn get_i64(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_i64()
    }

    /// Every header.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &HeaderValue)> {
        let content_type = self.common_type.map(|value| (CONTENT_TYPE, value));
        content_type.into_iter().chain(self.others().iter().map(|(n, value)| (n.as_str(), value)))
    }

    /// Sets a header, replacing one of that name.
    pub fn insert(&mut self, name: impl AsRef<str>, value: impl Into<HeaderValue>) {
        self.remove(name.as_ref());
        self.push(name.as_ref(), value.into());
    }

    /// Removes a header.
    #[inline]
    pub fn remove(&mut self, name: &str) {
        if name == CONTENT_TYPE {
            self.common_type = None;
        }
        self.remove_where(|n| n == name);
    }

    /// Gives these headers the `contentType` of `other`.
    #[inline]
    pub(crate) fn copy_content_type(&mut self, other: &Self) {
        self.remove(CONTENT_TYPE);
        self.common_type = other.common_type;
        if let (None, Some(value)) = (other.common_type, other.get(CONTENT_TYPE)) {
            self.push(CONTENT_TYPE, value.clone());
        }
    }

    /// `unwanted` is not asked about a usual `contentType`.
    #[inline]
    pub(super) fn remove_where(&mut self, unwanted: impl Fn(&str) -> bool) {
        let Some(entries) = &mut self.others else { return };
        if entries.list.iter().any(|(name, _)| unwanted(name)) {
            let entries = Arc::make_mut(entries);
            for (name, value) in entries.list.extract_if(.., |(name, _)| unwanted(name)) {
                entries.size -= name.len() + value.size();
            }
        }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.others.as_ref().map_or(0, |entries| entries.size)
    }

    #[inline]
    fn others(&self) -> &[(CompactString, HeaderValue)] {
        self.others.as_ref().map_or(&[], |entries| &entries.list)
    }

    fn push(&mut self, name: &str, value: HeaderValue) {
        if name == CONTENT_TYPE {
            self.common_type = COMMON_TYPES.iter().find(|common| **common == value);
            if self.common_type.is_some() {
                return;
            }
        }
        let entries = Arc::make_mut(self.others.get_or_insert_default());
        entries.size += name.len() + value.size();
        entries.list.push((name.into(), value));
    }
}

/// Takes time in proportion to the count. Where a name repeats, [`Headers::get`] finds the last.
impl<N: AsRef<str>, V: Into<HeaderValue>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut headers = Self::default();
        for (name, value) in pairs {
            headers.push(name.as_ref(), value.into());
        }
        headers
    }
}

/// Order does not matter.
impl PartialEq for Headers {
    fn eq(&self, other: &Self) -> bool {
        self.iter().chain(other.iter()).all(|(name, _)| self.get(name) == other.get(name))
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_content_type_replaces_the_last_whether_or_not_it_is_a_usual_one() {
        let mut headers = Headers::default();
        for content_type in ["application/json", "image/png", "text/plain"] {
            headers.insert(CONTENT_TYPE, content_type);
            assert_eq!(headers.iter().collect::<Vec<_>>(), [(CONTENT_TYPE, &content_type.into())]);
        }
    }

    #[test]
    fn changing_a_clone_leaves_the_original() {
        let original = Headers::from_iter([("a", 1), ("b", 2)]);
        let mut clone = original.clone();
        clone.insert("a", "changed");
        clone.remove("b");
        assert_eq!((original.get_i64("a"), original.get_i64("b")), (Some(1), Some(2)));
        assert_eq!((original.size(), clone.size()), (18, 8));
    }
}
