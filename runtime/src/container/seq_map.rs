use std::collections::VecDeque;

use super::Seq;

/// Values under rising numbers that mostly leave in order. Its memory follows the count of
/// values, even while an old one stays and millions pass.
pub(super) struct SeqMap<T> {
    /// Sorted. The first is never a gap.
    entries: VecDeque<(Seq, Option<T>)>,
    len: usize,
    next: Seq,
}

impl<T> Default for SeqMap<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), len: 0, next: 0 }
    }
}

impl<T> SeqMap<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The number that the next value will get.
    pub(super) fn next(&self) -> Seq {
        self.next
    }

    #[inline]
    pub(super) fn push(&mut self, value: T) -> Seq {
        self.entries.push_back((self.next, Some(value)));
        self.len += 1;
        self.next += 1;
        self.next - 1
    }

    #[inline]
    pub(super) fn get_mut(&mut self, seq: Seq) -> Option<&mut T> {
        let index = self.index(seq)?;
        self.entries[index].1.as_mut()
    }

    #[inline]
    pub(super) fn remove(&mut self, seq: Seq) -> Option<T> {
        let index = self.index(seq)?;
        let value = self.entries[index].1.take()?;
        self.len -= 1;
        while self.entries.front().is_some_and(|(_, value)| value.is_none()) {
            self.entries.pop_front();
        }
        if self.entries.len() > 2 * self.len + 64 {
            self.entries.retain(|(_, value)| value.is_some());
        }
        Some(value)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Seq, &T)> {
        self.entries.iter().filter_map(|(seq, value)| Some((*seq, value.as_ref()?)))
    }

    #[inline]
    fn index(&self, seq: Seq) -> Option<usize> {
        let guess = seq.checked_sub(self.entries.front()?.0)? as usize;
        match self.entries.get(guess) {
            Some((found, _)) if *found == seq => Some(guess),
            _ => self.entries.binary_search_by_key(&seq, |(seq, _)| *seq).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_value_that_stays_does_not_make_the_map_grow() {
        let mut map = SeqMap::default();
        let stuck = map.push("stuck");
        for _ in 0..100_000 {
            let seq = map.push("passing");
            assert_eq!(map.remove(seq), Some("passing"));
            assert_eq!(map.remove(seq), None);
        }
        assert!(map.entries.len() < 100);
        assert_eq!(map.iter().collect::<Vec<_>>(), [(stuck, &"stuck")]);
    }
}
