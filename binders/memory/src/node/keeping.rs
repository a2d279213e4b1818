//! The queues that keep unrouted messages, and those that record for the test kit.

use std::{
    cmp::Reverse,
    sync::{Arc, Weak},
    task::{Context, Waker},
    time::Duration,
};

use foldhash::HashMap;
use streambind_exchanges::{declaration, headers::set_aside};
use streambind_runtime::binder::{Envelope, Envelopes};

use super::{Firmness, Node};
use crate::{
    agenda::{Time, after},
    queue::{Limit, Queue, Terms},
    run::detached,
};

/// For the unrouted messages of all destinations together.
const MAX_BYTES: usize = 256 << 20;

/// About what a queue with one small message takes in memory.
const QUEUE_COST: usize = 2048;

#[derive(Default)]
pub(super) struct Keeping {
    queues: HashMap<u64, Weak<Queue>>,
    swept: Time,
    bytes_since: usize,
}

impl Keeping {
    pub(super) fn restore(&mut self, queue: &Queue) {
        if queue.is_for_keeping() {
            self.queues.insert(queue.id, queue.weak.clone());
        }
    }
}

impl Node {
    /// Puts some first ones of `messages` in the queue `name`, and counts them. It can be full only
    /// if a group has declared it for itself.
    pub(crate) fn keep(
        &self,
        name: &str,
        messages: &[Envelope],
        limit: Limit,
        cx: &Context<'_>,
    ) -> Result<usize, Arc<Queue>> {
        let queue =
            self.declare_queue(&declaration::Queue::keeping(name.to_owned()), Firmness::Assumed);
        let mut bytes = QUEUE_COST;
        let mut offers = messages.iter().map(|message| {
            let mut copy = detached(message.clone());
            set_aside(&mut copy.headers);
            bytes += copy.size();
            Queue::offer(std::slice::from_ref(&queue), &copy.into(), Terms::default(), limit, cx)
        });
        let count = offers.next().unwrap_or(Ok(0))? + offers.map_while(Result::ok).sum::<usize>();

        let (mut keeping, now) = (self.keeping.lock(), self.agenda.now());
        keeping.restore(&queue);
        keeping.bytes_since += bytes;
        if now >= after(keeping.swept, Duration::from_secs(60))
            || keeping.bytes_since >= MAX_BYTES / 16
        {
            (keeping.swept, keeping.bytes_since) = (now, 0);
            keeping
                .queues
                .retain(|_, queue| queue.upgrade().is_some_and(|queue| queue.is_for_keeping()));
            let queues = keeping.queues.values().filter_map(Weak::upgrade).collect();
            drop(keeping);
            self.sweep(queues);
        }
        Ok(count)
    }

    /// The one that was written to longest ago gives way first.
    fn sweep(&self, mut queues: Vec<Arc<Queue>>) {
        queues.sort_by_cached_key(|queue| Reverse(queue.footprint().1));
        let mut room = MAX_BYTES;
        for queue in queues {
            queue.trim(room);
            room = room.saturating_sub(queue.footprint().0 + QUEUE_COST);
            // The topology holds it, and so does this loop.
            self.delete_if(&queue, || queue.footprint().0 == 0 && Arc::strong_count(&queue) == 2);
        }
    }

    pub(crate) fn recorder(&self, destination: &str) -> Arc<Queue> {
        // No group's queue can have this name.
        let mut queue = declaration::Queue::keeping(format!("{destination}\0recorded"));
        queue.arguments.remove("x-message-ttl");
        self.declare_queue(&queue, Firmness::Assumed)
    }

    pub(crate) fn record(&self, destination: &str, messages: &Envelopes) {
        let (limit, cx) =
            (Limit { messages: usize::MAX, bytes: usize::MAX }, Context::from_waker(Waker::noop()));
        let _ = Queue::offer(&[self.recorder(destination)], messages, Terms::default(), limit, &cx);
    }
}
