use std::ops::Range;

use streambind_runtime::{
    Bytes,
    binder::{Envelope, Envelopes},
};

use crate::agenda::Time;

/// Consecutive messages of one queue that are alike in all that a [`Mark`] says.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) mark: Mark,
    pub(crate) messages: Envelopes,
}

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    /// The number of the first, among the queue's messages of that priority.
    pub(crate) first: u64,
    pub(crate) priority: u8,
    pub(crate) redeliveries: u32,
    pub(crate) expires: Time,
}

// Anything larger is moved by a call to `memcpy`, which shows in the rate of single sends.
const _: () = assert!(size_of::<Run>() <= 128);

impl Run {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.messages.len()
    }

    #[inline]
    pub(crate) fn numbers(&self) -> Range<u64> {
        self.mark.first..self.mark.first + self.len() as u64
    }

    /// Keeps the first `at`, and returns the rest.
    pub(crate) fn split_off(&mut self, at: usize) -> Self {
        let mark = Mark { first: self.mark.first + at as u64, ..self.mark };
        Self { mark, messages: self.messages.split_off(at) }
    }

    /// Those whose numbers are `numbers`.
    pub(crate) fn slice(&self, numbers: Range<u64>) -> Self {
        let [start, end] =
            [numbers.start, numbers.end].map(|number| (number - self.mark.first) as usize);
        Self {
            mark: Mark { first: numbers.start, ..self.mark },
            messages: self.messages.slice(start..end),
        }
    }

    /// About what it takes in memory.
    pub(crate) fn weight(&self) -> usize {
        self.messages.size() + self.len() * size_of::<Self>()
    }
}

pub(crate) fn count(runs: &[Run]) -> usize {
    runs.iter().map(Run::len).sum()
}

pub(crate) fn body_size(message: &Envelope) -> usize {
    message.payload.as_ref().map_or(0, Bytes::len)
}

/// Makes it share no buffer, so that a message that stays long keeps no others alive.
pub(crate) fn detached(mut message: Envelope) -> Envelope {
    message.payload = message.payload.as_deref().map(Bytes::copy_from_slice);
    message
}
