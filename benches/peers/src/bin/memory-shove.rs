//! shove on its in-memory broker.

use std::time::Duration;

use harness::{Order, Run, SENDERS};
use shove::{
    BatchConsumerOptions, BatchMessageHandler, Broker, ConsumerGroupConfig, InMemory,
    MessageHandler, MessageMetadata, Outcome, Publisher, Topic, TopologyBuilder, define_topic,
    inmemory::{InMemoryConfig, InMemoryConsumerGroupConfig},
};
use tokio_util::sync::CancellationToken;

define_topic!(Orders, Order, TopologyBuilder::new("orders").dlq().build());
define_topic!(Priced, Order, TopologyBuilder::new("priced").dlq().build());

#[derive(Clone)]
struct Price(Publisher<InMemory>);

impl MessageHandler<Orders> for Price {
    type Context = ();

    async fn handle(&self, order: Order, _: MessageMetadata, (): &()) -> Outcome {
        self.0.publish::<Priced>(&order.priced()).await.map_or(Outcome::Retry, |()| Outcome::Ack)
    }
}

impl BatchMessageHandler<Orders> for Price {
    type Context = ();

    async fn handle_batch(&self, orders: Vec<(Order, MessageMetadata)>, (): &()) -> Outcome {
        let priced: Vec<_> = orders.into_iter().map(|(order, _)| order.priced()).collect();
        self.0.publish_batch::<Priced>(&priced).await.map_or(Outcome::Retry, |()| Outcome::Ack)
    }
}

#[derive(Clone)]
struct Count;

impl MessageHandler<Priced> for Count {
    type Context = ();

    async fn handle(&self, order: Order, _: MessageMetadata, (): &()) -> Outcome {
        harness::arrived(&order);
        Outcome::Ack
    }
}

impl BatchMessageHandler<Priced> for Count {
    type Context = ();

    async fn handle_batch(&self, orders: Vec<(Order, MessageMetadata)>, (): &()) -> Outcome {
        orders.iter().for_each(|(order, _)| harness::arrived(order));
        Outcome::Ack
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Tuning {
    /// Batch consumers of this size, in place of a consumer group.
    batch: Option<usize>,
    one_thread: bool,
}

async fn run<T: Topic<Message = Order>>(senders: u64, tuning: Tuning, messages: u64) {
    let broker = Broker::<InMemory>::new(InMemoryConfig::default()).await.expect("a broker");
    broker.topology().declare::<Orders>().await.expect("a queue");
    broker.topology().declare::<Priced>().await.expect("a queue");
    let publisher = broker.publisher().await.expect("a publisher");
    let stop = CancellationToken::new();
    let price = Price(publisher.clone());
    if let Some(size) = tuning.batch {
        let options = || {
            let options =
                BatchConsumerOptions::new().with_max_batch_size(size).without_handler_timeout();
            options.with_max_batch_age(Duration::from_millis(1)).with_shutdown(stop.clone())
        };
        let (consumer, with) = (broker.batch_consumer(), options());
        tokio::spawn(async move { consumer.run::<Orders, _>(price, (), with).await });
        let (consumer, with) = (broker.batch_consumer(), options());
        tokio::spawn(async move { consumer.run::<Priced, _>(Count, (), with).await });
    } else {
        let config = || ConsumerGroupConfig::new(InMemoryConsumerGroupConfig::new(1..=1));
        let mut group = broker.consumer_group();
        group.register::<Orders, _>(config(), move || price.clone()).await.expect("a group");
        group.register::<Priced, _>(config(), || Count).await.expect("a group");
        tokio::spawn(
            group.run_until_timeout(stop.clone().cancelled_owned(), Duration::from_secs(5)),
        );
    }
    // `memory/send` is one call for each message; a pipeline's supplier may batch.
    let batch = tuning.batch.filter(|_| senders == 1);
    harness::from_tasks(senders, messages, |mut orders| {
        let publisher = publisher.clone();
        async move {
            while let Some(order) = orders.next() {
                let sent = match batch {
                    Some(size) => {
                        let batch: Vec<_> =
                            [order].into_iter().chain(orders.by_ref().take(size - 1)).collect();
                        publisher.publish_batch::<T>(&batch).await
                    }
                    None => publisher.publish::<T>(&order).await,
                };
                sent.expect("a publish");
            }
        }
    })
    .await;
    stop.cancel();
}

fn runs<T: Topic<Message = Order>>(scenario: &str, senders: u64) -> Vec<Run> {
    let with = |tuning: Tuning| {
        Run::new(scenario, "shove", move |messages| run::<T>(senders, tuning, messages))
            .single_threaded(tuning.one_thread)
    };
    let tunings = [64, 500]
        .into_iter()
        .flat_map(|size| [false, true].map(|one_thread| Tuning { batch: Some(size), one_thread }));
    let tuned = tunings.map(|tuning| with(tuning).tuned(format!("{tuning:?}")));
    [with(Tuning::default()).unordered()].into_iter().chain(tuned).collect()
}

fn main() {
    let (pipeline, send) =
        (runs::<Orders>("memory/pipeline", 1), runs::<Priced>("memory/send", SENDERS));
    harness::main(pipeline.into_iter().chain(send).collect());
}
