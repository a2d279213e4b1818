//! Records and offsets that Kafka takes together or not at all.

use std::{future::poll_fn, sync::Arc};

use rdkafka::producer::Producer as _;
use streambind_runtime::binder::{Aborted, BinderError, ErrorKind, Source, Target, Transaction};
use tokio::sync::Mutex;

use super::{Shared, commits};
use crate::{
    client::{CALL_TIMEOUT, classify, transient},
    connection::KafkaConnection,
    producer::{MAX_FLIGHT, Producer},
    route::Route,
    wire::Writer,
};

/// A route is cheap to keep and dear to make, but a handler may name any number of destinations.
const MAX_ROUTES: usize = 256;

/// A subscription's own transactional producer.
pub(super) struct Transactor {
    producer: Arc<Producer>,
    routes: Mutex<Vec<(Target, Arc<Route>)>>,
}

impl Transactor {
    /// `None` if the binder has no transactions.
    pub(super) async fn open(
        connection: &KafkaConnection,
        source: &Source,
    ) -> Result<Option<Self>, BinderError> {
        let plan = &connection.plan;
        let Some((prefix, client)) = &plan.transactions else { return Ok(None) };
        // A group fences a member that it has replaced, so instances can share a prefix. With
        // static assignment, only a successor with the same id does.
        let id = match plan.consumer(&source.binding).keys.auto_rebalance_enabled {
            true => format!("{prefix}{:032x}", fastrand::u128(..)),
            false => format!(
                "{prefix}{}.{}.{}",
                plan.group(source),
                source.destination,
                source.readers.index
            ),
        };
        let producer = Producer::start(&client.clone().with("transactional.id", id))?;
        let failed = |error| classify("cannot set transactions up", &error);
        producer
            .call(move |producer| producer.init_transactions(CALL_TIMEOUT).map_err(failed))
            .await?;
        Ok(Some(Self { producer: producer.into(), routes: Mutex::default() }))
    }

    pub(super) async fn run(
        &self,
        shared: &Shared,
        transaction: Transaction,
    ) -> Result<(), Aborted> {
        let failed = |error| classify("a transaction failed", &error);
        let mut routes = Vec::new();
        for (index, (target, _)) in transaction.sends.iter().enumerate() {
            routes.push(
                self.route(&shared.connection, target)
                    .await
                    .map_err(|error| blame(target, index, 0, error))?,
            );
        }
        let (offsets, generation) = {
            let state = shared.state.lock();
            let offsets = state.lanes.offsets_after(&transaction.settlements);
            offsets
                .zip(state.generation.clone())
                .ok_or_else(|| transient("a transaction's partitions are gone"))?
        };
        self.producer.begin_transaction().map_err(failed)?;
        let mut result = self.send(&routes, &transaction).await;
        if result.is_ok() {
            let committing = self.producer.call(move |producer| {
                producer
                    .send_offsets_to_transaction(
                        &commits::list(&offsets),
                        &generation,
                        CALL_TIMEOUT,
                    )
                    .map_err(failed)?;
                producer.commit_transaction(CALL_TIMEOUT).map_err(failed)
            });
            result = committing.await.map_err(Aborted::Failed);
        }
        match result {
            Ok(()) => shared.state.lock().lanes.settle(&transaction.settlements),
            Err(_) => {
                // Left open, it would hold readers up until its timeout.
                let aborted = self
                    .producer
                    .call(move |producer| producer.abort_transaction(CALL_TIMEOUT).map_err(failed))
                    .await;
                if matches!(result, Err(Aborted::Refused { .. })) {
                    aborted?;
                }
            }
        }
        result
    }

    /// Waits until each record is delivered or has failed.
    async fn send(
        &self,
        routes: &[Arc<Route>],
        Transaction { sends, .. }: &Transaction,
    ) -> Result<(), Aborted> {
        let (mut flights, mut writer) = (Vec::new(), Writer::default());
        for (index, (_, messages)) in sends.iter().enumerate() {
            for (first, chunk) in (0..).step_by(MAX_FLIGHT).zip(messages.chunks(MAX_FLIGHT)) {
                flights.push((
                    index,
                    first,
                    self.producer.launch(&routes[index], chunk, &mut writer),
                ));
            }
        }
        let mut verdict = Ok(());
        for (index, first, flight) in flights {
            let (target, messages) = &sends[index];
            for (place, failure) in poll_fn(|cx| self.producer.poll_landing(&flight, cx)).await {
                let error =
                    routes[index].judge(failure, &messages[first + place], messages.len() == 1);
                // One failure makes the others fail, so look for the one that says why.
                if verdict.is_ok()
                    || (error.kind() != ErrorKind::Unknown
                        && matches!(verdict, Err(Aborted::Failed(_))))
                {
                    verdict = Err(blame(target, index, first + place, error));
                }
            }
        }
        verdict
    }

    async fn route(
        &self,
        connection: &KafkaConnection,
        target: &Target,
    ) -> Result<Arc<Route>, BinderError> {
        let mut routes = self.routes.lock().await;
        if let Some((_, route)) = routes.iter().find(|(known, _)| known == target) {
            return Ok(route.clone());
        }
        let route = Arc::new(connection.route(target, |_, _| Ok(self.producer.clone())).await?.0);
        if routes.len() == MAX_ROUTES {
            routes.remove(0);
        }
        routes.push((target.clone(), route.clone()));
        Ok(route)
    }
}

/// A binding that may not publish ends the app. Any other target that is denied refuses its messages.
fn blame(to: &Target, target: usize, message: usize, error: BinderError) -> Aborted {
    let is_binding = matches!(to, Target::Destination { binding, .. } if !binding.is_empty());
    match error.kind() {
        ErrorKind::Refused => Aborted::Refused { target, message, error },
        ErrorKind::Fatal if !is_binding => Aborted::Refused { target, message, error },
        _ => Aborted::Failed(error),
    }
}
