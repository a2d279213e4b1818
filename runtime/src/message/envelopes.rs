use std::{
    ops::{Deref, Range},
    slice,
    sync::Arc,
};

use super::Envelope;

/// Consecutive envelopes, which move as one. Cloning and splitting copy none of them.
#[derive(Clone, Debug)]
pub struct Envelopes {
    repr: Repr,
    size: usize,
}

#[derive(Clone, Debug)]
enum Repr {
    /// Needs no allocation. A lone message that stays long also keeps no others alive.
    One(Envelope),
    Shared(Arc<Vec<Envelope>>, Range<usize>),
}

impl Envelopes {
    /// The sum of their [`size`](Envelope::size)s.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Those in `range`.
    ///
    /// # Panics
    /// If `range` is out of bounds.
    #[inline]
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        let part = &self[range.clone()];
        match (&self.repr, part) {
            _ if part.len() == self.len() => self.clone(),
            (_, [one]) => one.clone().into(),
            (Repr::One(_), _) => Vec::new().into(),
            (Repr::Shared(all, own), _) => Self {
                repr: Repr::Shared(all.clone(), own.start + range.start..own.start + range.end),
                // Whichever side is shorter, so that peeling them off one by one takes linear time.
                size: if 2 * part.len() <= self.len() {
                    size(part)
                } else {
                    self.size - size(&self[..range.start]) - size(&self[range.end..])
                },
            },
        }
    }

    /// Keeps the first `at`, and returns the rest.
    ///
    /// # Panics
    /// If there are fewer than `at`.
    #[must_use]
    pub fn split_off(&mut self, at: usize) -> Self {
        let rest = self.slice(at..self.len());
        *self = self.slice(0..at);
        rest
    }

    /// Appends them to `list`. A lone one is moved, and others are cloned.
    #[inline]
    pub fn append_to(self, list: &mut Vec<Envelope>) {
        match self.repr {
            Repr::One(one) => list.push(one),
            Repr::Shared(..) => list.extend_from_slice(&self),
        }
    }
}

fn size(envelopes: &[Envelope]) -> usize {
    envelopes.iter().map(Envelope::size).sum()
}

impl Deref for Envelopes {
    type Target = [Envelope];

    #[inline]
    fn deref(&self) -> &[Envelope] {
        match &self.repr {
            Repr::One(one) => slice::from_ref(one),
            Repr::Shared(all, range) => &all[range.clone()],
        }
    }
}

impl From<Envelope> for Envelopes {
    #[inline]
    fn from(one: Envelope) -> Self {
        Self { size: one.size(), repr: Repr::One(one) }
    }
}

impl From<Vec<Envelope>> for Envelopes {
    fn from(mut all: Vec<Envelope>) -> Self {
        if all.len() == 1 {
            return all.swap_remove(0).into();
        }
        if all.capacity() > 2 * all.len() {
            all.shrink_to_fit();
        }
        let range = 0..all.len();
        Self { size: size(&all), repr: Repr::Shared(Arc::new(all), range) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_split_keeps_the_envelopes_and_their_size() {
        for count in 0..6 {
            let all: Vec<_> =
                (0..count).map(|n| Envelope::new(Some(vec![0; 1 << n].into()))).collect();
            for at in 0..=count {
                let mut first = Envelopes::from(all.clone());
                let rest = first.split_off(at);
                assert_eq!((&*first, &*rest), all.split_at(at));
                assert_eq!((first.size(), rest.size()), (size(&first), size(&rest)));
            }
        }
    }
}
