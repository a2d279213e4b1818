//! What the broker does with a message that expires, overflows or is nacked.

use std::{
    sync::Arc,
    task::{Context, Waker},
    time::{Duration, UNIX_EPOCH},
};

use streambind_exchanges::headers::{DEATHS, EXPIRATION, RECEIVED_EXCHANGE, RECEIVED_ROUTING_KEY};
use streambind_runtime::{HeaderValue, Headers, binder::Envelope};

use super::{Firmness, Node, list};
use crate::{
    queue::{Chores, DeadLetters, Death, Limit, Queue, Reason},
    run::detached,
};

impl Node {
    /// Sees to a queue whose alarm has rung. A dead letter that finds no room stays, and is tried again.
    pub(super) fn attend(&self, queue: &Queue, limit: Limit) {
        let Chores { mut dying, dead_letters, fallback, has_expired } = queue.attend();
        let origin = fallback.as_ref().map_or("", |fallback| &fallback.exchange);
        let to_fallback = || {
            let dlq = self.declare_queue(&fallback.as_ref()?.queue, Firmness::Assumed);
            Some(Arc::new(DeadLetters { exchange: String::new(), key: Some(dlq.name.clone()) }))
        };
        let way = dead_letters.or_else(|| dying.front().and_then(|_| to_fallback()));
        let (mut count, mut obstacle) = (0, None);
        while let Some(Death { run, reason }) = dying.front_mut() {
            let sent = way
                .as_ref()
                .map(|way| self.send_on(&run.messages[0], (queue, origin), *reason, way, limit));
            if let Some(Err(full)) = sent {
                obstacle = Some(full.obstacle());
                break;
            }
            let rest = run.split_off(1);
            queue.forget(&std::mem::replace(run, rest));
            dying.pop_front_if(|death| death.run.len() == 0);
            count += 1;
        }
        if queue.buried(count, dying) {
            tracing::warn!(
                "the dead letters of `{}` wait, because {}",
                queue.name,
                obstacle.unwrap_or_default()
            );
        }
        if has_expired {
            self.delete_if(queue, || queue.is_unwanted());
        }
    }

    /// `origin` stands for the exchange and the key of a message that does not name them.
    fn send_on(
        &self,
        message: &Envelope,
        (queue, origin): (&Queue, &str),
        reason: Reason,
        way: &DeadLetters,
        limit: Limit,
    ) -> Result<(), Arc<Queue>> {
        let [exchange, key] = [RECEIVED_EXCHANGE, RECEIVED_ROUTING_KEY]
            .map(|name| message.headers.get_str(name).unwrap_or(origin));
        let mut letter = detached(message.clone());
        let deaths = self.record_death(&mut letter.headers, &queue.name, reason, (exchange, key));
        if way.key.is_some() {
            letter.headers.remove("CC");
        }
        let key = way.key.as_deref().unwrap_or(key);
        letter.headers.insert(RECEIVED_EXCHANGE, &way.exchange);
        letter.headers.insert(RECEIVED_ROUTING_KEY, key);
        // As on RabbitMQ, a message does not go round a ring in which no consumer has a say.
        let unattended =
            || deaths.iter().take_while(|death| death.get_str("reason") != Some("rejected"));
        let is_new =
            |next: &Queue| !unattended().any(|death| death.get_str("queue") == Some(&next.name));
        let cx = Context::from_waker(Waker::noop());
        let is_routed = self.place((&way.exchange, key), letter.clone(), limit, &cx, is_new)?;
        // If it came before the queue had its dead-letter exchange, its key is only a guess.
        let is_guess = way.key.is_none() && message.headers.get(RECEIVED_ROUTING_KEY).is_none();
        if !is_routed && (is_guess || !self.has_exchange(&way.exchange)) {
            self.keep(&format!("{}.unrouted", queue.name), &[letter], limit, &cx)?;
        }
        Ok(())
    }

    /// Writes RabbitMQ's headers. Returns the deaths, of which the latest is first.
    fn record_death(
        &self,
        headers: &mut Headers,
        queue: &str,
        reason: Reason,
        (exchange, key): (&str, &str),
    ) -> Vec<Headers> {
        let reason = match reason {
            Reason::Rejected => "rejected",
            Reason::Expired => "expired",
            Reason::Overflow => "maxlen",
        };
        let earlier = list(headers, DEATHS);
        let as_table = |death: &HeaderValue| {
            if let HeaderValue::Map(death) = death { Some(death.clone()) } else { None }
        };
        let mut deaths: Vec<_> = earlier.iter().filter_map(as_table).collect();
        let is_same = |death: &Headers| {
            death.get_str("queue") == Some(queue) && death.get_str("reason") == Some(reason)
        };
        let place = [("queue", queue), ("reason", reason), ("exchange", exchange)];
        let mut death = deaths
            .iter()
            .position(is_same)
            .map(|index| deaths.remove(index))
            .unwrap_or_else(|| {
                let mut death = Headers::from_iter(place);
                let copies = list(headers, "CC");
                death.insert("routing-keys", HeaderValue::List([&[key.into()], copies].concat()));
                death.insert(
                    "time",
                    UNIX_EPOCH + Duration::from_secs(self.agenda.now() / 1_000_000_000),
                );
                headers
                    .get(EXPIRATION)
                    .inspect(|ttl| death.insert("original-expiration", ttl.to_string()));
                death
            });
        death.insert("count", death.get_i64("count").unwrap_or(0).saturating_add(1));
        for end in if earlier.is_empty() { &["first", "last"][..] } else { &["last"] } {
            place
                .iter()
                .for_each(|(name, value)| headers.insert(format!("x-{end}-death-{name}"), *value));
        }
        deaths.insert(0, death);
        headers.remove(EXPIRATION);
        headers.insert(
            DEATHS,
            HeaderValue::List(deaths.iter().cloned().map(HeaderValue::Map).collect()),
        );
        deaths
    }
}
