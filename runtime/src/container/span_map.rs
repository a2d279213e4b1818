use std::collections::BTreeMap;

use super::{Seq, Span};

/// A value that stands for some consecutive numbers.
pub(super) trait Run {
    fn len(&self) -> u64;

    /// Keeps the first `at`, which is neither none nor all, and returns the rest.
    fn split_off(&mut self, at: u64) -> Self;
}

/// Runs under rising numbers. A run is split only where its parts come to differ, so messages that
/// travel together cost one entry.
pub(super) struct SpanMap<T> {
    runs: BTreeMap<Seq, T>,
    len: u64,
    next: Seq,
}

impl<T> Default for SpanMap<T> {
    fn default() -> Self {
        Self { runs: BTreeMap::new(), len: 0, next: 0 }
    }
}

impl<T: Run> SpanMap<T> {
    /// How many numbers have a value.
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    /// The number at which the next run will start.
    pub(super) fn next(&self) -> Seq {
        self.next
    }

    pub(super) fn push(&mut self, run: T) -> Span {
        let span = self.next..self.next + run.len();
        self.len += run.len();
        self.next = span.end;
        self.runs.insert(span.start, run);
        span
    }

    /// The runs within `span`, split to fit it.
    pub(super) fn within(&mut self, span: Span) -> impl Iterator<Item = (Span, &mut T)> {
        self.cut_around(&span);
        self.runs.range_mut(span).map(|(start, run)| (*start..start + run.len(), run))
    }

    /// Shows `unwanted` the runs within `span`, and removes those that it says.
    pub(super) fn remove_if(&mut self, span: Span, mut unwanted: impl FnMut(Span, &mut T) -> bool) {
        self.cut_around(&span);
        let removed =
            self.runs.extract_if(span, |start, run| unwanted(*start..start + run.len(), run));
        self.len -= removed.map(|(_, run)| run.len()).sum::<u64>();
    }

    /// The run that has `seq`, and the place of `seq` in it.
    pub(super) fn find(&self, seq: Seq) -> Option<(&T, u64)> {
        let (start, run) = self.runs.range(..=seq).next_back()?;
        (seq - start < run.len()).then_some((run, seq - start))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Seq, &T)> {
        self.runs.iter().map(|(start, run)| (*start, run))
    }

    fn cut_around(&mut self, span: &Span) {
        for at in [span.start, span.end] {
            if let Some((start, run)) = self.runs.range_mut(..at).next_back()
                && at - start < run.len()
            {
                let rest = run.split_off(at - start);
                self.runs.insert(at, rest);
            }
        }
    }
}
