use std::{cell::Cell, fmt, sync::Arc};

use uuid::Uuid;

/// The identity of a message: a generated UUID, or any text that the sender chose.
///
/// Two ids are equal when their text is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MessageId(Repr);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Uuid(u64, u64),
    /// Never the text of a `Uuid`, so that derived equality holds.
    Text(Arc<str>),
}

/// The bits of a version 4 UUID's low half that are free to count.
const COUNTER: u64 = u64::MAX >> 2;

impl MessageId {
    /// Each thread counts on from a random UUID, which spares a system call for each message.
    #[inline]
    pub(crate) fn generate() -> Self {
        thread_local!(static LAST: Cell<(u64, u64)> = Cell::new(Uuid::new_v4().as_u64_pair()));
        LAST.with(|last| {
            let (high, low) = last.get();
            let low = (low & !COUNTER) | (low.wrapping_add(1) & COUNTER);
            last.set((high, low));
            Self(Repr::Uuid(high, low))
        })
    }

    /// The id whose text is the UUID with these halves. It costs no allocation.
    #[inline]
    pub fn from_uuid_halves(high: u64, low: u64) -> Self {
        Self(Repr::Uuid(high, low))
    }

    /// Those halves, if the id is a UUID.
    #[inline]
    pub fn uuid_halves(&self) -> Option<(u64, u64)> {
        if let Repr::Uuid(high, low) = self.0 { Some((high, low)) } else { None }
    }

    fn with_text<R>(&self, f: impl FnOnce(&str) -> R) -> R {
        match &self.0 {
            Repr::Uuid(high, low) => {
                let uuid = Uuid::from_u64_pair(*high, *low).hyphenated();
                f(uuid.encode_lower(&mut Uuid::encode_buffer()))
            }
            Repr::Text(text) => f(text),
        }
    }
}

impl From<&str> for MessageId {
    fn from(text: &str) -> Self {
        let is_usual = text.len() == 36
            && text.bytes().fold(true, |all, byte| all & !byte.is_ascii_uppercase());
        match is_usual.then(|| Uuid::try_parse(text).ok()).flatten().map(|uuid| uuid.as_u64_pair())
        {
            Some((high, low)) => Self(Repr::Uuid(high, low)),
            None => Self(Repr::Text(text.into())),
        }
    }
}

impl From<String> for MessageId {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for MessageId {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&MessageId> for MessageId {
    fn from(id: &MessageId) -> Self {
        id.clone()
    }
}

impl PartialEq<str> for MessageId {
    fn eq(&self, other: &str) -> bool {
        self.with_text(|text| text == other)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| f.pad(text))
    }
}

impl fmt::Debug for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| fmt::Debug::fmt(text, f))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn generated_ids_are_distinct_version_4_uuids_that_survive_text() {
        let generate = || (0..1000).map(|_| MessageId::generate()).collect::<Vec<_>>();
        let other_thread = std::thread::spawn(generate).join().unwrap();
        let ids: HashSet<_> = generate().into_iter().chain(other_thread).collect();
        assert_eq!(ids.len(), 2000);
        for id in ids {
            assert_eq!(Uuid::parse_str(&id.to_string()).unwrap().get_version_num(), 4);
            assert_eq!(MessageId::from(id.to_string()), id);
        }
    }

    #[test]
    fn a_chosen_id_keeps_its_spelling() {
        for text in ["order-7", "123E4567-E89B-12D3-A456-426614174000", &"a".repeat(32)] {
            assert_eq!(MessageId::from(text).to_string(), text);
        }
    }
}
