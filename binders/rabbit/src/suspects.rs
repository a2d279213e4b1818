//! Queues that may hold a message which the client library cannot read. Its delivery breaks the
//! connection.

use foldhash::HashMap;
use parking_lot::Mutex;

/// By name. Each gets a connection of its own, so that only the one with that message suffers.
#[derive(Default)]
pub(crate) struct Suspects(Mutex<HashMap<String, Suspicion>>);

#[derive(Clone, Copy)]
enum Suspicion {
    Unproven,
    /// It broke its own connection. With its depth at the last look since.
    Proven(u32),
}

impl Suspects {
    /// Notes that the queue's connection broke, and returns what to tell the user.
    pub(crate) fn accuse(&self, queue: &str) -> String {
        let mut suspects = self.0.lock();
        let known = suspects.entry(queue.to_owned()).and_modify(|old| *old = Suspicion::Proven(0));
        match known.or_insert(Suspicion::Unproven) {
            Suspicion::Unproven => {
                format!("a message that cannot be read broke the connection that `{queue}` shared")
            }
            Suspicion::Proven(_) => advice(queue),
        }
    }

    pub(crate) fn includes(&self, queue: &str) -> bool {
        self.0.lock().contains_key(queue)
    }

    pub(crate) fn is_proven(&self, queue: &str) -> bool {
        matches!(self.0.lock().get(queue), Some(Suspicion::Proven(_)))
    }

    /// For a queue that would delete the message after enough tries: allows another only once
    /// someone has taken messages from it.
    pub(crate) fn allow_try(&self, queue: &str, depth: u32) -> Result<(), String> {
        let mut suspects = self.0.lock();
        let Some(suspicion) = suspects.get_mut(queue) else { return Ok(()) };
        if matches!(*suspicion, Suspicion::Proven(before) if depth >= before.max(1)) {
            *suspicion = Suspicion::Proven(depth);
            return Err(format!(
                "{}. More tries could make RabbitMQ delete it, so the next waits until the queue shrinks or the app restarts",
                advice(queue)
            ));
        }
        *suspicion = Suspicion::Unproven;
        Ok(())
    }
}

fn advice(queue: &str) -> String {
    format!(
        "the queue `{queue}` holds a message that cannot be read: a name or property that is not \
         UTF-8, or headers that nest too deep; move it away with the management pages or a shovel"
    )
}
