use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use streambind_runtime::binder::{
    BinderError, Confirm, Envelopes, ErrorKind, Publisher, Routing, Taken,
};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::{
    client::{lost, transient},
    producer::{Flight, MAX_FLIGHT, Producer},
    route::Route,
    settings::Client,
    wire::Writer,
};

/// A connection's producers. Publishers whose settings are alike share one, and its sockets.
#[derive(Default)]
pub(crate) struct Producers(Mutex<HashMap<Client, Weak<Producer>>>);

impl Producers {
    pub(crate) fn get(&self, client: &Client) -> Result<Arc<Producer>, BinderError> {
        let mut all = self.0.lock();
        if let Some(shared) = all.get(client).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        let producer = Arc::new(Producer::start(client)?);
        all.insert(client.clone(), Arc::downgrade(&producer));
        Ok(producer)
    }

    /// It may have failed for good, or remember a topic that is gone, so no new publisher gets it.
    fn retire(&self, producer: &Arc<Producer>) {
        self.0.lock().retain(|_, known| known.as_ptr() != Arc::as_ptr(producer));
    }
}

pub(crate) struct KafkaPublisher {
    producer: Arc<Producer>,
    producers: Arc<Producers>,
    route: Route,
    writer: Writer,
    flights: VecDeque<Sent>,
    /// About the flights that have landed.
    confirms: VecDeque<Confirm>,
    connection: CancellationToken,
    ended: Pin<Box<WaitForCancellationFutureOwned>>,
}

struct Sent {
    flight: Flight,
    messages: Envelopes,
    /// It is one message, and no other was in flight with it.
    is_alone: bool,
}

impl KafkaPublisher {
    /// `connection` is cancelled when that ends.
    pub(crate) fn new(
        route: Route,
        producer: Arc<Producer>,
        producers: Arc<Producers>,
        connection: CancellationToken,
    ) -> Self {
        Self {
            producer,
            producers,
            route,
            writer: Writer::default(),
            flights: VecDeque::new(),
            confirms: VecDeque::new(),
            ended: Box::pin(connection.clone().cancelled_owned()),
            connection,
        }
    }

    fn confirm(&mut self, count: usize) {
        match self.confirms.back_mut() {
            _ if count == 0 => {}
            Some(Confirm { count: before, result: Ok(_) }) => *before += count,
            _ => self.confirms.push_back(Confirm { count, result: Ok(Routing::Routed) }),
        }
    }
}

impl Publisher for KafkaPublisher {
    fn poll_publish(
        &mut self,
        _: &mut Context<'_>,
        messages: &Envelopes,
    ) -> Poll<Result<Taken, BinderError>> {
        if self.connection.is_cancelled() {
            return Poll::Ready(Err(transient(lost())));
        }
        let messages = messages.slice(0..messages.len().min(MAX_FLIGHT));
        let (count, flight) =
            (messages.len(), self.producer.launch(&self.route, &messages, &mut self.writer));
        let before = self.flights.back_mut().map(|before| before.is_alone = false);
        self.flights.push_back(Sent { flight, messages, is_alone: before.is_none() && count == 1 });
        Poll::Ready(Ok(Taken::Sent(count)))
    }

    fn poll_confirm(&mut self, cx: &mut Context<'_>) -> Poll<Confirm> {
        while let Some(oldest) = self.flights.front()
            && let Poll::Ready(failures) = self.producer.poll_landing(&oldest.flight, cx)
            && let Some(Sent { messages, is_alone, .. }) = self.flights.pop_front()
        {
            let mut next = 0;
            for (index, failure) in failures {
                self.confirm(index - next);
                let error = self.route.judge(failure, &messages[index], is_alone);
                if error.kind() != ErrorKind::Refused {
                    self.producers.retire(&self.producer);
                }
                self.confirms.push_back(Confirm { count: 1, result: Err(error) });
                next = index + 1;
            }
            self.confirm(messages.len() - next);
        }
        match self.confirms.pop_front() {
            Some(confirm) => Poll::Ready(confirm),
            None => {
                self.ended.as_mut().poll(cx).map(|()| Confirm { count: 1, result: Err(lost()) })
            }
        }
    }

    fn obstacle(&self) -> Option<String> {
        let cause = self.producer.troubles().latest()?;
        Some(format!("Kafka does not confirm; the last trouble was: {cause}"))
    }
}
