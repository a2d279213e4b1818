use std::{slice, sync::Arc};

use super::Span;

/// Where some consecutive outputs came from.
#[derive(Clone, Debug)]
pub(super) enum Cause {
    /// Each from one of as many inputs.
    Each(Span),
    /// This many, each from all the inputs of a batch.
    Joint(Arc<[Span]>, u64),
}

impl Cause {
    pub(super) fn count(&self) -> u64 {
        match self {
            Self::Each(span) => span.end - span.start,
            Self::Joint(_, count) => *count,
        }
    }

    pub(super) fn inputs(&self) -> &[Span] {
        match self {
            Self::Each(span) => slice::from_ref(span),
            Self::Joint(spans, _) => spans,
        }
    }

    /// How many of the outputs hold each of the inputs.
    pub(super) fn holds(&self) -> u32 {
        match self {
            Self::Each(_) => 1,
            Self::Joint(_, count) => *count as u32,
        }
    }

    /// That of the outputs at `indexes`.
    pub(super) fn slice(&self, indexes: Span) -> Self {
        match self {
            Self::Each(span) => Self::Each(span.start + indexes.start..span.start + indexes.end),
            Self::Joint(spans, _) => Self::Joint(spans.clone(), indexes.end - indexes.start),
        }
    }

    /// Adds it to a list, as a part of the last if it can.
    #[inline(always)]
    pub(super) fn append_to(self, causes: &mut Vec<Self>) {
        match (causes.last_mut(), self) {
            (Some(Self::Each(last)), Self::Each(next)) if last.end == next.start => {
                last.end = next.end
            }
            (Some(Self::Joint(last, count)), Self::Joint(next, more))
                if Arc::ptr_eq(last, &next) =>
            {
                *count += more
            }
            (_, cause) => causes.push(cause),
        }
    }

    /// One for each output.
    pub(super) fn singly(causes: &[Self]) -> impl Iterator<Item = Self> {
        causes
            .iter()
            .flat_map(|cause| (0..cause.count()).map(|index| cause.slice(index..index + 1)))
    }
}
