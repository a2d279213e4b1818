use std::{any::Any, sync::Arc, time::Duration};

use foldhash::HashMap;
use serde::Serialize;
use tokio::time::Instant;

use super::{
    Output, Passed, StreamBridge,
    stamp::{Stamp, Unfit},
};
use crate::{
    codec::Encoder,
    message::{Envelope, Envelopes, Headers, Message},
};

/// What calls have made, and is not yet submitted. A call's results count once they are committed,
/// so one that fails half way leaves none behind.
#[derive(Default)]
pub(crate) struct Outbox {
    /// That of the first output.
    stamp: Arc<Stamp>,
    outputs: Vec<Arc<Output>>,
    /// Finds the destinations that messages choose.
    bridge: Option<StreamBridge>,
    encoder: Encoder,
    messages: Vec<Envelope>,
    /// The index of each message that is not for the first output, with its own.
    detours: Vec<(usize, Arc<Output>)>,
    /// In place of messages, for the next stage.
    pub(crate) passed: Option<Vec<Passed>>,
    /// In place of messages, for a function over a stream.
    pub(crate) decoded: Vec<Box<dyn Any + Send>>,
    committed: usize,
    /// The size of what was pushed since it was last emptied.
    bytes: usize,
}

/// Those of an outbox's messages that are for one output.
pub(crate) struct Share {
    pub(crate) output: Arc<Output>,
    pub(crate) messages: Envelopes,
    /// Their indexes in the outbox, unless they were all that it had.
    pub(crate) places: Option<Vec<usize>>,
}

impl Outbox {
    /// An outbox is submitted at this many messages or bytes, if nothing makes it go sooner.
    pub(crate) const FULL: (usize, usize) = (512, 1 << 20);

    pub(crate) fn new(outputs: &[Arc<Output>], bridge: Option<&StreamBridge>) -> Self {
        let stamp = outputs.first().map(|first| first.0.stamp.clone()).unwrap_or_default();
        Self { stamp, outputs: outputs.to_vec(), bridge: bridge.cloned(), ..Self::default() }
    }

    pub(crate) fn between_stages() -> Self {
        Self { passed: Some(Vec::new()), ..Self::default() }
    }

    /// Adds a message for the output at `port`, or for its own destination.
    pub(crate) fn push<T: Serialize>(
        &mut self,
        port: usize,
        mut message: Message<T>,
    ) -> Result<(), Unfit> {
        let chosen =
            self.bridge.as_ref().and_then(|bridge| Some(bridge.find(&message.destination.take()?)));
        let detour = chosen.transpose().map_err(Unfit::encoding)?.or_else(|| self.detour(port));
        let stamp = detour.as_ref().map_or(&self.stamp, |output| &output.0.stamp);
        let envelope = stamp.seal(&mut self.encoder, message)?;
        self.add(envelope, detour);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn push_value<T: Serialize>(
        &mut self,
        port: usize,
        value: &T,
        headers: Headers,
    ) -> Result<(), Unfit> {
        let detour = self.detour(port);
        let stamp = detour.as_ref().map_or(&self.stamp, |output| &output.0.stamp);
        let envelope = stamp.seal_value(&mut self.encoder, value, headers)?;
        self.add(envelope, detour);
        Ok(())
    }

    #[inline(always)]
    fn detour(&self, port: usize) -> Option<Arc<Output>> {
        (port > 0).then(|| self.outputs[port].clone())
    }

    #[inline(always)]
    fn add(&mut self, envelope: Envelope, detour: Option<Arc<Output>>) {
        if let Some(output) = detour {
            self.detours.push((self.messages.len(), output));
        }
        self.bytes += envelope.size();
        self.messages.push(envelope);
    }

    /// Keeps what was added since the last commit, and counts it.
    #[inline(always)]
    pub(crate) fn commit(&mut self) -> usize {
        let len = self.messages.len() + self.decoded.len();
        len - std::mem::replace(&mut self.committed, len)
    }

    /// Drops what was added since the last commit.
    pub(crate) fn roll_back(&mut self) {
        self.messages.truncate(self.committed);
        self.decoded.truncate(self.committed);
        self.detours.retain(|(index, _)| *index < self.committed);
    }

    pub(crate) fn committed(&self) -> usize {
        self.committed
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.committed >= Self::FULL.0 || self.bytes >= Self::FULL.1
    }

    /// Takes the committed values.
    pub(crate) fn take_decoded(&mut self) -> impl Iterator<Item = Box<dyn Any + Send>> {
        self.decoded.drain(..std::mem::take(&mut self.committed))
    }

    /// Takes the committed messages, and expects as many next time.
    pub(crate) fn take(&mut self) -> Vec<Share> {
        let count = std::mem::take(&mut self.committed);
        let Some(first) = self.outputs.first().filter(|_| count > 0) else { return Vec::new() };
        self.bytes = 0;
        if self.detours.is_empty() {
            let messages = if count == 1 {
                self.messages.remove(0).into()
            } else {
                let mut rest = Vec::with_capacity(count);
                rest.extend(self.messages.drain(count..));
                std::mem::replace(&mut self.messages, rest).into()
            };
            return vec![Share { output: first.clone(), messages, places: None }];
        }
        let (mut shares, mut by_output) = (Vec::new(), HashMap::default());
        let mut detours = std::mem::take(&mut self.detours).into_iter().peekable();
        for (index, message) in self.messages.drain(..count).enumerate() {
            let detour = detours.next_if(|(at, _)| *at == index);
            let output = detour.as_ref().map_or(first, |(_, output)| output);
            let share = *by_output.entry(Arc::as_ptr(output)).or_insert_with(|| {
                shares.push((output.clone(), Vec::new(), Vec::new()));
                shares.len() - 1
            });
            shares[share].1.push(message);
            shares[share].2.push(index);
        }
        self.detours.extend(detours.map(|(index, output)| (index - count, output)));
        let share = |(output, messages, places): (_, Vec<_>, _)| Share {
            output,
            messages: messages.into(),
            places: Some(places),
        };
        shares.into_iter().map(share).collect()
    }
}

/// Whether a batch that was begun at `start`, and has taken `calls` calls of the user's code, has
/// kept its first results waiting long enough. The clock costs too much to read after each call.
#[inline]
pub(crate) fn is_overdue(calls: usize, start: Instant) -> bool {
    (calls.is_power_of_two() || calls.is_multiple_of(16))
        && start.elapsed() >= Duration::from_millis(1)
}
